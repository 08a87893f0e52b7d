//! The lines that `dev` itself prints. The launcher says what it swapped, and why it could not.

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::admin::escaped_lines;

/// How long a line waits for the terminal. One that is blocked must not hold up a signal.
const PATIENCE: Timespec = Timespec {
    tv_sec: 1,
    tv_nsec: 0,
};

pub(super) fn say(text: impl Display) {
    print("", text);
}

pub(super) fn complain(error: impl Display) {
    print("error: ", error);
}

pub(super) fn done(what: &str, since: Instant) {
    say(format_args!(
        "{what} in {:.2}s",
        since.elapsed().as_secs_f32()
    ));
}

pub(super) fn changed(paths: &[PathBuf]) {
    match paths {
        [] => {}
        [one] => say(format_args!("{} changed", shown(one))),
        [one, rest @ ..] => say(format_args!(
            "{} and {} more changed",
            shown(one),
            rest.len()
        )),
    }
}

/// As it would be typed here.
pub(super) fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let path = path.strip_prefix(here).unwrap_or(path);
    path.display().to_string()
}

fn print(label: &str, text: impl Display) {
    let text = escaped_lines(&text.to_string());
    let line = match casemate_logger::Settings::for_this_terminal().is_coloured {
        true => format!("\x1b[1mdev:\x1b[0m \x1b[1;31m{label}\x1b[0m{text}\n"),
        false => format!("dev: {label}{text}\n"),
    };
    let mut terminal = std::io::stderr();
    let mut room = [PollFd::new(&terminal, PollFlags::OUT)];
    if poll(&mut room, Some(&PATIENCE)) == Ok(1) {
        let _ = terminal.write_all(line.as_bytes());
    }
}
