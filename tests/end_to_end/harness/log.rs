//! One of a site's log files.

use std::fs;
use std::path::PathBuf;

use super::wait_for;

pub(crate) struct Log(pub(super) PathBuf);

impl Log {
    /// Its whole lines, so far. A log is always UTF-8, whatever was written to it.
    #[track_caller]
    pub(crate) fn text(&self) -> String {
        let mut bytes = fs::read(&self.0).unwrap();
        let last_newline = bytes.iter().rposition(|&byte| byte == b'\n');
        bytes.truncate(last_newline.map_or(0, |at| at + 1));
        String::from_utf8(bytes).expect("the log is UTF-8")
    }

    #[track_caller]
    pub(crate) fn lines_with(&self, text: &str) -> Vec<String> {
        let log = self.text();
        let lines = log.lines().filter(|line| line.contains(text));
        lines.map(String::from).collect()
    }

    /// The first line that has `text`.
    #[track_caller]
    pub(crate) fn wait_for(&self, text: &str) -> String {
        self.wait_for_lines(1, text).swap_remove(0)
    }

    /// The lines that have `text`, once there are at least `count`.
    #[track_caller]
    pub(crate) fn wait_for_lines(&self, count: usize, text: &str) -> Vec<String> {
        let what = format!("{count} of {text:?} in {}", self.0.display());
        wait_for(&what, || {
            Some(self.lines_with(text)).filter(|lines| lines.len() >= count)
        })
    }
}
