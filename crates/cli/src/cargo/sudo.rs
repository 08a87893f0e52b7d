//! Under `sudo`, cargo runs as the user who typed it. So no build script runs as root, and nothing
//! in the sources, `target` or `~/.cargo` comes to be root's.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::{Gid, Uid, User, initgroups, setresgid, setresuid};

use crate::Result;

type Environment = BTreeMap<OsString, OsString>;

/// `sudo cargo run` sets these to root's, where the user may not look.
const TOOLS: [&str; 3] = ["CARGO", "CARGO_HOME", "RUSTUP_HOME"];

/// Shows that this process is not root by way of `sudo`, and has its user's environment.
pub(crate) struct Invoker(Environment);

impl Invoker {
    /// There is no way back. It changes nothing unless this process is root by way of `sudo`.
    pub(crate) fn assume() -> Result<Self> {
        let mut environment: Environment = std::env::vars_os().collect();
        // `cargo run` sets these. A build script that watches them, as ring's does, would run again.
        environment.retain(|name, _| {
            let name = name.to_string_lossy();
            !name.starts_with("CARGO_PKG_") && !name.starts_with("CARGO_MANIFEST_")
        });
        become_invoker(&mut environment)?;
        Ok(Self(environment))
    }

    pub(crate) fn cargo(&self) -> Command {
        let program = self.0.get(OsStr::new("CARGO"));
        let mut cargo = Command::new(program.map_or(OsStr::new("cargo"), |program| program));
        cargo.env_clear().envs(&self.0);
        cargo
    }
}

fn become_invoker(environment: &mut Environment) -> Result<()> {
    let is_sudo = casemate_launcher::is_root() && environment.contains_key(OsStr::new("SUDO_UID"));
    if !is_sudo {
        return Ok(());
    }
    let uid = Uid::from_raw(id(environment, "SUDO_UID")?);
    if uid.is_root() {
        return Ok(());
    }
    let gid = Gid::from_raw(id(environment, "SUDO_GID")?);
    let user = User::from_uid(uid)?.ok_or_else(|| {
        format!(
            "SUDO_UID is {uid}, and no user has that UID\n\
             help: run `sudo` as a user of this host, or unset SUDO_UID to work as root"
        )
    })?;
    let name = CString::new(user.name.as_str())?;
    initgroups(&name, gid)
        .and_then(|()| setresgid(gid, gid, gid))
        .and_then(|()| setresuid(uid, uid, uid))
        .map_err(|error| format!("cannot become {}, who ran `sudo`: {error}", user.name))?;

    let roots_home = User::from_uid(Uid::from_raw(0))?.map(|root| root.dir);
    move_home(environment, &user.name, &user.dir, roots_home.as_deref())
}

fn id(environment: &Environment, name: &str) -> Result<u32> {
    let text = environment.get(OsStr::new(name));
    let id = text.and_then(|text| text.to_str()?.parse().ok());
    // To the kernel, the highest means "leave it as it is".
    Ok(id.filter(|&id| id != u32::MAX).ok_or_else(|| {
        format!(
            "{name} is not an ID, so the user behind `sudo` is unknown\n\
             help: let `sudo` set SUDO_UID and SUDO_GID, or unset both to work as root"
        )
    })?)
}

fn move_home(
    environment: &mut Environment,
    name: &str,
    home: &Path,
    roots_home: Option<&Path>,
) -> Result<()> {
    let is_roots = |path: &Path| roots_home.is_some_and(|root| path.starts_with(root));
    environment
        .retain(|key, value| !(TOOLS.iter().any(|tool| key == tool) && is_roots(value.as_ref())));
    let get = |key: &str| environment.get(OsStr::new(key));
    // sudo's `secure_path` leaves this out.
    let cargo_home = get("CARGO_HOME").map_or_else(|| home.join(".cargo"), PathBuf::from);
    let rest = get("PATH").into_iter().flat_map(std::env::split_paths);
    let path = [cargo_home.join("bin")].into_iter().chain(rest);
    let path = std::env::join_paths(path.filter(|directory| !is_roots(directory)))?;
    environment.extend([
        ("PATH".into(), path),
        ("HOME".into(), home.into()),
        ("USER".into(), name.into()),
        ("LOGNAME".into(), name.into()),
    ]);
    Ok(())
}
