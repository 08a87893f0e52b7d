//! `casemate dev`, with real cargo. The packages are jobs with no dependencies, which build in a
//! moment and print what they were built from. Pages come from binaries that are built already.

mod code;
mod files;
mod internet;
mod project;
mod signals;
mod starts;
mod sudo;
mod terminal;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let lists = [
        code::tests(),
        files::tests(),
        internet::tests(),
        signals::tests(),
        starts::tests(),
        sudo::tests(),
        terminal::tests(),
    ];
    lists.into_iter().flatten().collect()
}
