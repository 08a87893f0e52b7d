//! A server's processes.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};

const NOBODY: u32 = 65534;

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(180);

/// Whom servers run as, if not this process's user. They refuse to run as root.
pub(crate) fn server_user() -> Option<u32> {
    geteuid().is_root().then_some(NOBODY)
}

/// A program that sees none of this process's environment.
pub(crate) fn isolated(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin")
        .env("LC_ALL", "C.UTF-8");
    command.current_dir("/");
    command
}

/// It gets `signal` when the thread that started it ends.
pub(crate) fn unprivileged(program: &Path, signal: &str) -> Command {
    let mut command = isolated("setpriv");
    if let Some(id) = server_user() {
        command.args([
            &format!("--reuid={id}"),
            &format!("--regid={id}"),
            "--clear-groups",
        ]);
    }
    command.args(["--pdeathsig", signal]).arg(program);
    command
}

/// What it prints, without the last line's end, or else its complaint.
pub(crate) fn output(command: &mut Command, input: &str) -> Result<String, String> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let program = command.get_program().to_owned();
    let mut child = command
        .spawn()
        .map_err(|error| format!("{}: {error}", program.display()))?;
    let mut stdin = child.stdin.take().unwrap();
    let output = thread::scope(|scope| {
        // If it stops reading, its status says why.
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    let printed = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        Ok(printed.strip_suffix('\n').unwrap_or(&printed).into())
    } else {
        Err(format!(
            "{}{printed}",
            String::from_utf8_lossy(&output.stderr)
        ))
    }
}

pub(crate) fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_so() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// Dropping it is `kill -9` for it and its children, and returns when they are gone.
pub(crate) struct Process {
    child: Child,
    _parent: mpsc::Sender<()>,
}

impl Process {
    pub(crate) fn spawn(mut command: Command, log: &Path) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .process_group(0);
        // The death signal follows the parent thread, and a shared server outlives the test that
        // started it. So it has a thread of its own.
        let (give, take) = mpsc::channel();
        let (_parent, released) = mpsc::channel();
        thread::spawn(move || {
            give.send(command.spawn()).unwrap();
            let _ = released.recv();
        });
        let child = take
            .recv()
            .unwrap()
            .expect("cannot run `setpriv`; install util-linux");
        Self { child, _parent }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub(crate) fn stop(mut self, signal: Signal) {
        if !self.has_exited() {
            send(self.id(), signal);
            wait_until("the server has stopped", || self.has_exited());
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.has_exited() {
            return;
        }
        // Each of PostgreSQL's children has its own process group. While their parent is stopped it
        // forks no more, and reaps none, so their ids stay theirs.
        let id = self.id();
        send(id, Signal::STOP);
        wait_until("the server is still", || {
            !is_alive(id) || matches!(status(id), Some(('T', _)))
        });
        let children = children_of(id);
        children.iter().for_each(|&child| send(child, Signal::KILL));
        wait_until("its children are gone", || {
            !children.iter().any(|&child| is_alive(child))
        });
        send(id, Signal::KILL);
        self.child.wait().unwrap();
    }
}

fn send(id: u32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(id as i32).unwrap(), signal);
}

/// A process's state and parent.
fn status(id: u32) -> Option<(char, u32)> {
    let text = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let mut fields = text.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

fn is_alive(id: u32) -> bool {
    status(id).is_some_and(|(state, _)| !matches!(state, 'Z' | 'X'))
}

fn children_of(parent: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(|&id| status(id).is_some_and(|(_, its)| its == parent))
        .collect()
}
