//! A site in a temporary directory:
//!
//! ```text
//! casemate.toml   the test's config, with a listener on port 0 unless it has its own
//! bin/            casemate and the test services
//! db/             a copy of this package's SQL
//! state/          the state directory
//! ```

mod admin;
mod observe;

use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use super::launch::Launch;
use super::wait::PATIENCE;
use super::{Delivery, Need, Signal, program, programs};

/// The UID and GID that root takes in order to be an ordinary user.
const ORDINARY_USER: u32 = 64_321;

/// Where a launcher that is root records its UIDs, each as a link to its state directory.
const CLAIMS: &str = "/var/lib/casemate-uids";

const READY: &str = "casemate: ready on ";

pub(crate) struct Site {
    /// One for each listener, in the order of their names.
    pub addresses: Vec<SocketAddr>,
    /// Of every listener, if the test does not leave it to the config.
    delivery: Option<Delivery>,
    // Before the directory, so that it is dropped first.
    launch: Option<Launch>,
    directory: TempDir,
}

impl Site {
    /// Returns when it is ready.
    #[track_caller]
    pub(crate) fn start(config: &str) -> Self {
        let mut site = Self::new(config);
        site.run(&mut site.command());
        site
    }

    /// Writes the files, and starts nothing.
    pub(crate) fn new(config: &str) -> Self {
        Self::with(None, config)
    }

    pub(super) fn with(delivery: Option<Delivery>, config: &str) -> Self {
        let site = Self {
            addresses: Vec::new(),
            delivery,
            launch: None,
            directory: programs::open_directory(),
        };
        site.configure(config);
        symlink(programs::directory(), site.path("bin")).unwrap();
        site.copy_sql("db");
        site
    }

    /// Replaces `db/` with the migrations and procedures in this directory of the package.
    pub(crate) fn copy_sql(&self, from: &str) {
        let _ = fs::remove_dir_all(self.path("db"));
        let from = Path::new(env!("CARGO_MANIFEST_DIR")).join(from);
        for part in ["migrations", "procedures"] {
            for file in fs::read_dir(from.join(part)).unwrap() {
                let file = file.unwrap();
                let name = format!("db/{part}/{}", file.file_name().display());
                self.write(&name, &fs::read_to_string(file.path()).unwrap());
            }
        }
    }

    pub(crate) fn configure(&self, config: &str) {
        let listener = match config.contains("[[listener]]") {
            true => "",
            false => "\n[[listener]]\naddress = \"127.0.0.1:0\"\n",
        };
        let mut config = format!("{config}{listener}");
        if let Some(delivery) = self.delivery {
            let table = format!("[[listener]]\ndelivery = \"{}\"", delivery.name());
            config = config.replace("[[listener]]", &table);
        }
        self.write("casemate.toml", &config);
    }

    /// Writes a file that any user can read, whatever the umask.
    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        for part in Path::new(name).ancestors() {
            let part = self.directory.path().join(part);
            let mode = if part.is_dir() { 0o755 } else { 0o644 };
            fs::set_permissions(part, Permissions::from_mode(mode)).unwrap();
        }
    }

    /// `casemate run`, for this site.
    pub(crate) fn command(&self) -> Command {
        self.command_through(&[])
    }

    /// The same, as the last arguments of a program that ends by executing them.
    pub(crate) fn command_through(&self, wrapper: &[&str]) -> Command {
        let casemate = program("casemate");
        let run = [casemate.to_str().unwrap(), "run", "--state-dir=state"];
        let words = [wrapper, &run].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.directory);
        // A backtrace is slow to make, and it would be in the logs that tests read.
        command.env_remove("RUST_BACKTRACE");
        command
    }

    /// Runs it as a user other than root, whoever runs the tests.
    #[track_caller]
    pub(crate) fn run_without_root(&mut self, command: &mut Command) {
        if let Some(id) = as_ordinary_user(command) {
            chown(&self.directory, Some(id), Some(id)).unwrap();
        }
        self.run(command);
    }

    /// Returns when it is ready.
    #[track_caller]
    pub(crate) fn run(&mut self, command: &mut Command) {
        self.spawn(command);
        self.wait_until_ready(PATIENCE);
    }

    /// Returns at once. Any earlier run is killed first.
    pub(crate) fn spawn(&mut self, command: &mut Command) {
        self.spawn_with_input(command, Stdio::null());
    }

    pub(crate) fn spawn_with_input(&mut self, command: &mut Command, input: Stdio) {
        self.launch = None;
        self.launch = Some(Launch::with_input(command, input));
    }

    #[track_caller]
    pub(crate) fn wait_until_ready(&mut self, patience: Duration) {
        let line = self.wait_for_output_within(READY, patience);
        let urls = line.split(' ');
        let addresses = urls.filter_map(|url| Some(url.split_once("://")?.1));
        self.addresses = addresses.map(|text| text.parse().unwrap()).collect();
    }

    /// Runs a command that must fail by itself, beside any that is running, and gives its output.
    #[track_caller]
    pub(crate) fn refusal(&self, command: &mut Command) -> String {
        let mut launch = Launch::new(command);
        assert_eq!(launch.wait_for_exit().code(), Some(1));
        assert!(!launch.output().contains(READY));
        launch.output()
    }

    /// With SIGTERM. It must go cleanly, and after it the logs are complete.
    #[track_caller]
    pub(crate) fn stop(&mut self) {
        self.launcher().signal(Signal::TERM);
        self.expect_clean_exit();
    }

    #[track_caller]
    pub(crate) fn expect_clean_exit(&mut self) {
        assert_eq!(self.wait_for_exit().code(), Some(0));
        let output = self.output();
        let (_, last_words) = output.split_once("casemate: stopping").unwrap();
        assert!(!last_words.contains("casemate: warning: "));
    }

    #[track_caller]
    pub(crate) fn wait_for_exit(&mut self) -> ExitStatus {
        self.launch.as_mut().expect("it was run").wait_for_exit()
    }

    #[track_caller]
    pub(crate) fn restart(&mut self) {
        self.stop();
        self.run(&mut self.command());
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.launch = None;
        let Ok(directory) = self.directory.path().canonicalize() else {
            return;
        };
        for claim in fs::read_dir(CLAIMS).into_iter().flatten().flatten() {
            if fs::read_link(claim.path()).is_ok_and(|state| state.starts_with(&directory)) {
                let _ = fs::remove_file(claim.path());
            }
        }
    }
}

/// Gives the ID that it will take, if the tests run as root.
pub(crate) fn as_ordinary_user(command: &mut Command) -> Option<u32> {
    Need::Root.is_met().then(|| {
        command.uid(ORDINARY_USER).gid(ORDINARY_USER);
        ORDINARY_USER
    })
}
