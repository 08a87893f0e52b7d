//! Explains text that is not TOML.

use std::sync::Arc;

use crate::error::{ConfigError, quote};
use crate::scalar::USE_SLASHES;
use crate::source::Source;

pub(crate) fn explain(source: &Arc<Source>, error: &toml::de::Error) -> ConfigError {
    let span = error.span().unwrap_or_default();
    let location = source.at(span.start);
    let (message, line) = (error.message(), location.line());

    if message.starts_with("duplicate key") {
        let key = quote(source.text.get(span).unwrap_or_default());
        let help = "remove or rename one of the two; a file gives each key and table once";
        return location.error(format!("{key} is given twice"), help);
    }
    if message.contains("escape") || message.contains("unicode value") {
        let cause = "in double quotes, `\\` begins an escape, and this is not one";
        return location.error(cause, USE_SLASHES);
    }
    // To the parser, a bare address is a bad number.
    let is_bare = message.contains("must be quoted") || message.starts_with("invalid float");
    let help = if line.contains('\r') {
        "save the file with LF or CRLF line endings, not CR alone"
    } else if line.contains(['“', '”', '‘', '’']) {
        "use straight quotes (\") in place of curly ones"
    } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "retype the spaces on this line; one of them is not a plain space"
    } else if line.trim_start().starts_with(['/', ';']) {
        "begin a comment with `#`"
    } else if is_bare {
        let cause = "a value here is missing, or is text without quotes";
        let help = "put text in double quotes, such as \"127.0.0.1:8080\", \"10s\" or [\"/blog\"]";
        return location.error(cause, help);
    } else if message.contains("array") {
        "write a list as [\"a\", \"b\"]; check the commas and the closing `]` here and just above"
    } else if line.trim_start().starts_with('[') {
        "write a heading on a line of its own, such as [service.NAME] or [[listener]]"
    } else {
        "write each line as `key = value`, with text in double quotes, such as `level = \"info\"`"
    };
    location.error(format!("this is not valid TOML: {message}"), help)
}
