//! Names the functions on the stack.
//!
//! The standard library finds the program's file through `/proc`, which a jail lacks. This reads
//! only the table of symbols, so it is quick in any build, and keeps nothing in memory.

use std::error::Error;
use std::fs::File;

use elf::ElfStream;
use elf::abi::STT_FUNC;
use elf::endian::NativeEndian;

use crate::system;

/// Of the `depth` innermost calls on this thread, those to functions of the program's own file.
pub fn functions(depth: usize) -> Result<Vec<String>, Box<dyn Error>> {
    let (path, entry) = system::program().ok_or("the program's file is unknown")?;
    let mut file = ElfStream::<NativeEndian, _>::open_stream(File::open(path)?)?;
    let shift = entry.wrapping_sub(file.ehdr.e_entry);
    let (symbols, strings) = file.symbol_table()?.ok_or("the program is stripped")?;

    // A call's return address can be past the end of its function.
    let in_file = |(place, address): (_, u64)| (address.wrapping_sub(shift).wrapping_sub(1), place);
    let addresses = system::return_addresses(depth).into_iter().enumerate();
    let mut calls: Vec<_> = addresses.map(in_file).collect();
    calls.sort_unstable();

    let mut names = vec![None; calls.len()];
    for symbol in symbols.iter().filter(|s| s.st_symtype() == STT_FUNC) {
        let first = calls.partition_point(|&(address, _)| address < symbol.st_value);
        let is_inside = |(address, _): &&(u64, usize)| address - symbol.st_value < symbol.st_size;
        for &(_, place) in calls[first..].iter().take_while(is_inside) {
            names[place] = Some(strings.get(symbol.st_name as usize)?);
        }
    }
    let readable = |name| format!("{:#}", rustc_demangle::demangle(name));
    Ok(names.into_iter().flatten().map(readable).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_caller_is_named() {
        let names = super::functions(8).unwrap();
        let own = "casemate_child::backtrace::tests::the_caller_is_named";
        assert!(
            names.len() <= 8 && names.iter().any(|name| name == own),
            "{names:#?}"
        );
    }
}
