//! Whoever follows the tutorial: a user other than root, offline, in an empty directory.
//!
//! Root's toolchain, crates and checkout may be closed to other users. So if the tests run as root,
//! each command gets a mount namespace with read-only views of them, and the host stays as it is.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{as_ordinary_user, program, repository};

/// Run by root, in the top directory. The checkout is a copy, so that its modes can be opened.
const PREPARE: &str = r#"
mkdir -p toolchain checkout cargo/registry/cache cargo/registry/index
cp -R --preserve=timestamps "$CHECKOUT/Cargo.toml" "$CHECKOUT/crates" checkout
[ ! -e "$CRATES/config.toml" ] || cp "$CRATES/config.toml" cargo
chown -R "$ID:$ID" .
"#;

/// Run by root in a new mount namespace. The checkout must be where `casemate` was built, so
/// whatever is closed on the way there is covered over.
const ENTER: &str = r#"
umask 022
mount --bind -o ro "$TOOLCHAIN" "$TOP/toolchain"
mount --bind -o ro "$CRATES/registry/cache" "$TOP/cargo/registry/cache"
mount --bind -o ro "$CRATES/registry/index" "$TOP/cargo/registry/index"
[ -z "$CLOSED" ] || mount -t tmpfs -o mode=755 tmpfs "$CLOSED"
mkdir -p "$CHECKOUT"
mount --bind -o ro "$TOP/checkout" "$CHECKOUT"
export HOME="$TOP" CARGO_HOME="$TOP/cargo"
exec setpriv --reuid "$ID" --regid "$ID" --clear-groups sh -c "$0"
"#;

pub(super) struct Reader {
    /// The working directory.
    pub here: PathBuf,
    /// If the tests run as root.
    id: Option<u32>,
    sysroot: PathBuf,
    top: TempDir,
}

impl Reader {
    pub(super) fn new() -> Self {
        let top = TempDir::with_prefix("casemate-test-").unwrap();
        fs::set_permissions(&top, Permissions::from_mode(0o700)).unwrap();
        let sysroot = Command::new("rustc").arg("--print=sysroot").output();
        let sysroot = String::from_utf8(sysroot.unwrap().stdout).unwrap();
        let reader = Self {
            here: top.path().join("Mes projets d'été"),
            id: as_ordinary_user(&mut Command::new("sh")),
            sysroot: sysroot.trim_end().into(),
            top,
        };
        fs::create_dir(&reader.here).unwrap();
        if let Some(id) = reader.id {
            let mut prepare = Command::new("sh");
            prepare.args(["-ec", PREPARE]).current_dir(&reader.top);
            reader.describe(id, &mut prepare);
            assert!(prepare.status().unwrap().success());
        }
        reader
    }

    /// A line for the shell, which becomes the program that it names.
    pub(super) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(if self.id.is_some() { "unshare" } else { "sh" });
        // None of what cargo sets for a test, or CI for its own builds.
        command.env_clear();
        let mut toolchain = self.sysroot.clone();
        if let Some(id) = self.id {
            command.args(["--mount", "--propagation=private", "sh", "-ec", ENTER]);
            self.describe(id, &mut command);
            toolchain = self.top.path().join("toolchain");
        } else {
            command.arg("-c").env("CARGO_HOME", cargo_home());
        }
        let mut path = vec![program(""), toolchain.join("bin")];
        path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
        command
            .arg(format!("exec {line}"))
            .current_dir(&self.here)
            .env("PATH", std::env::join_paths(path).unwrap())
            .env("HOME", self.top.path())
            .env("CARGO_NET_OFFLINE", "true");
        command
    }

    fn describe(&self, id: u32, command: &mut Command) {
        let checkout = repository().canonicalize().unwrap();
        let is_closed = |path: &&Path| path.metadata().unwrap().permissions().mode() & 1 == 0;
        let closed = checkout.ancestors().filter(is_closed).last();
        command
            .env("ID", id.to_string())
            .env("TOP", self.top.path())
            .env("TOOLCHAIN", &self.sysroot)
            .env("CRATES", cargo_home())
            .env("CLOSED", closed.unwrap_or(Path::new("")))
            .env("CHECKOUT", &checkout);
    }
}

fn cargo_home() -> PathBuf {
    let usual = || std::env::home_dir().unwrap().join(".cargo");
    std::env::var_os("CARGO_HOME").map_or_else(usual, PathBuf::from)
}
