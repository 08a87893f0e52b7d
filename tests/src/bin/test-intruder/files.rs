//! Reads and changes files.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};

use rustix::fs::{CWD, symlinkat};

use crate::{Outcome, unknown};

pub(crate) fn attempt(action: &str, arguments: &[&str]) -> Outcome {
    match (action, arguments) {
        ("read", [path]) => return Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned()),
        ("list", [path]) => return Ok(fs::read_dir(path)?.count().to_string()),
        ("write", [path, text]) => {
            let mut options = File::options();
            options.write(true).create(true).truncate(true).mode(0o600);
            options.open(path)?.write_all(text.as_bytes())?;
        }
        ("append", [path, line]) => {
            let mut file = File::options().append(true).open(path)?;
            file.write_all(format!("{line}\n").as_bytes())?;
        }
        ("rename", [from, to]) => fs::rename(from, to)?,
        ("remove", [path]) => fs::remove_file(path)?,
        ("link", [target, path]) => symlinkat(*target, CWD, *path)?,
        ("make-directory", [path]) => fs::create_dir(path)?,
        ("enter", [path]) => std::env::set_current_dir(path)?,
        ("seal", [path]) => File::open(path)?.set_permissions(Permissions::from_mode(0o000))?,
        _ => unknown(action, arguments),
    }
    Ok(String::new())
}
