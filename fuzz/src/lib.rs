//! What the fuzz targets share. Each file in `targets/` says what it holds its parser to.
#![forbid(unsafe_code)]

/// An input's first byte, as a length to cut the rest by, and the rest.
pub fn with_step(input: &[u8]) -> Option<(usize, &[u8])> {
    let (&step, rest) = input.split_first()?;
    Some((usize::from(step) + 1, rest))
}

/// An input's first line, and the rest.
pub fn with_line(input: &[u8]) -> Option<(&str, &[u8])> {
    let end = input.iter().position(|&byte| byte == b'\n')?;
    Some((str::from_utf8(&input[..end]).ok()?, &input[end + 1..]))
}

/// Writes the one file of this process's own directory, for a parser that opens its input.
pub fn as_file(name: &str, input: &[u8]) -> std::path::PathBuf {
    let directory = std::env::temp_dir().join(format!("casemate-fuzz-{}", std::process::id()));
    std::fs::create_dir_all(&directory).expect("there is a temporary directory");
    let path = directory.join(name);
    std::fs::write(&path, input).expect("it can be written");
    path
}

/// An error must name a fix, and must not drive the terminal.
pub fn check_message(error: &dyn std::error::Error) {
    let message = error.to_string();
    assert!(message.contains("\nhelp: "), "{message:?}");
    assert!(!message.contains('\x1b'), "{message:?}");
}
