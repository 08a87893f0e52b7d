//! A service with `command`: an existing HTTP server, and where its code is.

use std::path::{Path, PathBuf};

use crate::error::{Result, excerpt, quote};
use crate::source::Located;
use crate::tree::Content;
use crate::walk::{MAX_ITEMS, Table, Value};
use crate::{Config, reach, scalar};

/// The most bytes in all of its words. The kernel may refuse a program twice as much.
const MAX_BYTES: usize = 64 * 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    /// It has no `..`, and need not exist.
    pub program: PathBuf,
    /// As written, with `{socket}` still in them. None has a NUL.
    pub arguments: Vec<String>,
}

/// `value` is the `command` of `table`.
pub(crate) fn read(value: Value<'_>, table: &Table<'_>, site: &Config) -> Result<Command> {
    let code = code(table, site)?;
    let items = value.items("a list", &as_a_list(value), MAX_ITEMS)?;
    let words: Vec<_> = items.iter().copied().map(word).collect::<Result<_>>()?;
    let Some(first) = items.first() else {
        return Err(value.error("`command` is empty", value.like_the_example()));
    };
    if words.iter().map(String::len).sum::<usize>() > MAX_BYTES {
        let cause = format!("`command` is over the limit of {MAX_BYTES} bytes");
        return Err(value.error(cause, "put a long script in a file under `code`"));
    }
    Ok(Command {
        program: program(*first, code.as_ref().map(|own| &*own.value))?,
        arguments: words[1..].to_vec(),
    })
}

pub(crate) fn code(table: &Table<'_>, site: &Config) -> Result<Option<Located<PathBuf>>> {
    table.read("code", |value| reach::path(value, &site.directory))
}

/// The help for one that is not a list.
fn as_a_list(value: Value<'_>) -> String {
    let how = match value.content() {
        Content::Text(line) if !line.contains(['"', '\'', '\\']) => {
            let line = excerpt(line);
            let words: Vec<_> = line.split_whitespace().collect();
            format!("write `command = [\"{}\"]`", words.join("\", \""))
        }
        _ => value.like_the_example(),
    };
    format!("no shell splits it into words, so {how}")
}

fn word(item: Value<'_>) -> Result<String> {
    let text = item.text()?;
    if text.contains('\0') {
        let help = "remove it; no argument can hold one";
        return Err(item.error("`command` has a NUL character", help));
    }
    Ok(text.to_owned())
}

fn program(item: Value<'_>, code: Option<&Path>) -> Result<PathBuf> {
    let text = item.text()?;
    let base = match code {
        _ if text.starts_with('/') => Path::new("/"),
        Some(code) if text.starts_with("./") => code,
        _ => {
            let cause = format!("the program {} is not an absolute path", quote(text));
            let help = "no PATH is searched: give what `command -v` prints, such as \
                        \"/usr/bin/python3\", or \"./NAME\" for a program under `code`";
            return Err(item.error(cause, help));
        }
    };
    Ok(scalar::without_parents(&scalar::path(item, base)?.value))
}
