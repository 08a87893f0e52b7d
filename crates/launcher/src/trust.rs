//! Whoever can change root's input has root, so no jailed user may be able to.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::Error;
use crate::error::Step;

const STICKY: u32 = 0o1000;

/// Checks `file` and each directory above it, both as it is named and as its links resolve.
pub(crate) fn require_out_of_reach(
    file: &Path,
    is_jailed: impl Fn(u32) -> bool,
) -> Result<(), Error> {
    let shown = file.display();
    let named = std::path::absolute(file).step(format_args!("resolve {shown}"))?;
    let resolved = file.canonicalize().step(format_args!("resolve {shown}"))?;
    for path in resolved.ancestors().chain(named.ancestors()) {
        let status = path
            .metadata()
            .step(format_args!("read {}", path.display()))?;
        // In a sticky directory, such as /tmp, others can add names but not replace them.
        let is_sticky =
            status.is_dir() && status.mode() & STICKY != 0 && path != resolved && path != named;
        let can_write = |bit| status.mode() & bit != 0 && !is_sticky;
        let fix = if is_jailed(status.uid()) {
            "chown root"
        } else if can_write(0o002) || (can_write(0o020) && is_jailed(status.gid())) {
            "chmod go-w"
        } else {
            continue;
        };
        let cause = format!(
            "root will not trust {shown}: a service's user could write to {}",
            path.display()
        );
        return Err(Error::new(cause).help(format_args!("run `{fix} {path:?}`")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_file_is_refused_if_it_or_a_directory_above_it_is_open_to_services() {
        let top = tempfile::tempdir().unwrap();
        let (directory, link) = (top.path().join("site"), top.path().join("link"));
        let file = directory.join("casemate.toml");
        fs::create_dir(&directory).unwrap();
        fs::write(&file, "").unwrap();
        symlink(&file, &link).unwrap();
        let passes = |directory_mode, file_mode| {
            fs::set_permissions(&directory, Permissions::from_mode(directory_mode)).unwrap();
            fs::set_permissions(&file, Permissions::from_mode(file_mode)).unwrap();
            require_out_of_reach(&link, |_| false).is_ok()
        };
        assert!(!passes(0o755, 0o666));
        assert!(!passes(0o777, 0o644));
        assert!(passes(0o1777, 0o644));
        assert!(passes(0o775, 0o664));
        let owner = file.metadata().unwrap().uid();
        assert!(require_out_of_reach(&file, |id| id == owner).is_err());
    }
}
