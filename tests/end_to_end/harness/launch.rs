//! One run of a command. Dropping it ends the process and all that it started.

use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use tempfile::NamedTempFile;

use super::wait::wait_within;
use super::{Process, Signal, wait_for};

/// How much of the output a failed test shows.
const SHOWN_LINES: usize = 60;
const SHOWN_WIDTH: usize = 240;

pub(crate) struct Launch {
    pub process: Process,
    child: Child,
    /// A file, unlike a pipe, never fills and needs no thread to read it.
    output: NamedTempFile,
}

impl Launch {
    pub(crate) fn new(command: &mut Command) -> Self {
        Self::with_input(command, Stdio::null())
    }

    pub(super) fn with_input(command: &mut Command, input: Stdio) -> Self {
        let output = NamedTempFile::with_prefix("casemate-test-").unwrap();
        let open = || File::options().append(true).open(&output).unwrap();
        command.stdin(input).stdout(open()).stderr(open());
        let child = command.spawn().expect("the command starts");
        Self {
            process: Process::find(child.id()).expect("it has not been reaped"),
            child,
            output,
        }
    }

    pub(crate) fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap()).into_owned()
    }

    /// The first whole line that has `text`.
    #[track_caller]
    pub(crate) fn wait_for_line(&self, text: &str, patience: Duration) -> String {
        let line = wait_within(patience, &format!("the output {text:?}"), || {
            let has_exited = self.process.has_exited();
            let output = self.output();
            let mut lines = output.split_inclusive('\n');
            let line = lines.find(|line| line.contains(text) && line.ends_with('\n'));
            (line.is_some() || has_exited).then(|| line.map(|line| line.trim_end().to_owned()))
        });
        let Some(line) = line else {
            panic!("it exited without printing {text:?}");
        };
        line
    }

    #[track_caller]
    pub(crate) fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for("the command to exit", || self.child.try_wait().unwrap())
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let output = self.output();
            let lines = (output.lines())
                .skip(output.lines().count().saturating_sub(SHOWN_LINES))
                .map(|line| format!("  | {line:.SHOWN_WIDTH$}\n"));
            eprintln!("the end of the output:\n{}", lines.collect::<String>());
        }
        // A stopped launcher restarts nothing while its children are listed and killed.
        self.process.signal(Signal::STOP);
        let descendants = self.process.descendants();
        for process in descendants.iter().chain([&self.process]) {
            process.signal(Signal::KILL);
        }
        let _ = self.child.wait();
        // Their directory is about to be removed.
        descendants.iter().for_each(|process| _ = process.outlast());
        let launchers = descendants.iter().chain([&self.process]);
        (launchers.flat_map(Process::cgroup_trees)).for_each(super::cgroup::remove);
    }
}
