//! Names of files within a tree: templates, and what a static service serves.

use crate::error::{Result, quote};
use crate::walk::Value;

/// The most bytes in a name: far more than a real one, and far less than the kernel allows.
const MAX_NAME: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    File,
    /// A file, or a directory with a final `/`.
    FileOrDirectory,
    /// The start of a name, which may be empty, and may stop anywhere.
    Start,
}

/// Checks `text`, which is at `value`. `tree` is such as "the template directory".
pub(crate) fn check(text: &str, shape: Shape, tree: &str, value: Value<'_>) -> Result<String> {
    let from_tree = format!("give its name from {tree}, such as \"docs/intro.html\"");
    let parts = || text.split_terminator('/');
    let (problem, help) = if text.len() > MAX_NAME {
        ("is too long", &*format!("keep it within {MAX_NAME} bytes"))
    } else if text.contains(|c: char| c == '\\' || c.is_control()) {
        // TOML has already made a control character of the `\n` in "mail\new.html".
        let help = "separate the parts of a name with `/`, as in \"docs/intro.html\"";
        ("has a backslash or a control character", help)
    } else if text.contains('*') {
        let help = match shape {
            Shape::File => "name one file",
            _ => "\"docs/\" already stands for everything under that directory",
        };
        ("has a `*`, and there are no patterns", help)
    } else if text.is_empty() && shape != Shape::Start {
        ("names nothing", &*from_tree)
    } else if text.starts_with('/') {
        ("begins with `/`", &*from_tree)
    } else if parts().any(|part| matches!(part, "" | "." | "..")) {
        ("has an empty, `.` or `..` part", &*from_tree)
    } else if parts().any(|part| part.starts_with('.')) && shape != Shape::Start {
        let help = "rename it; a name that begins with `.` is never used";
        ("is a hidden file", help)
    } else if text.ends_with('/') && shape == Shape::File {
        ("is a directory", "name one file")
    } else {
        return Ok(text.to_owned());
    };
    let cause = format!("in `{}`, {} {problem}", value.key(), quote(text));
    Err(value.error(cause, help))
}
