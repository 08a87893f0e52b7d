//! The file system that a child sees: an empty, read-only directory in memory, with a few of the
//! host's files mounted in it. It exists only in the child's mount namespace, and goes with it.

use std::env::set_current_dir;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::fs::Mode;
use rustix::mount::{self, MountAttrFlags, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process::{chroot, pivot_root, umask};

use super::Jail;
use crate::error::Step;
use crate::{Error, system};

/// Where a child finds its program, and its part of the state directory.
pub(super) const PROGRAMS: &str = "/bin";
pub(super) const HOME: &str = "/home";

const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];
/// Given to every child, if the host has them.
const TIME_ZONES: [&str; 2] = ["/etc/localtime", "/usr/share/zoneinfo"];

#[derive(Clone, Copy)]
enum Access {
    Read,
    Execute,
    Write,
    Device,
}

pub(super) fn enter(jail: &Jail) -> Result<(), Error> {
    umask(Mode::from_raw_mode(0o022));
    mount_empty(&jail.site)?;
    let name = jail.member.to_string();
    furnish(&jail.site.join(&name), jail)?;
    let read_only = MountAttrFlags::MOUNT_ATTR_RDONLY;
    system::set_mount_flags(&jail.site, read_only, MountAttrFlags::empty())
        .step("make the root read-only")?;

    // This takes the host's files out of the namespace altogether.
    set_current_dir(&jail.site).step("enter the new root")?;
    pivot_root(".", ".").step("change to the new root")?;
    mount::unmount(".", UnmountFlags::DETACH).step("let go of the host's root")?;
    // The kernel lets no process in a chroot make a user namespace, and have capabilities there.
    chroot(&name).step("chroot")?;
    set_current_dir("/").step("enter the chroot")
}

pub(super) fn mount_empty(site: &Path) -> Result<(), Error> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount::mount_change("/", private).step("keep mounts from reaching the host")?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount::mount("jail", site, "tmpfs", flags, c"mode=755").step("mount a tmpfs")
}

fn furnish(root: &Path, jail: &Jail) -> Result<(), Error> {
    let program = &jail.program;
    bind(
        &program.copy,
        root,
        &Path::new(PROGRAMS).join(&program.name),
        Access::Execute,
    )?;
    for (inside, library) in &program.libraries {
        bind(library, root, inside, Access::Execute)?;
    }
    for device in DEVICES.map(Path::new) {
        bind(device, root, device, Access::Device)?;
    }
    for zones in TIME_ZONES
        .map(Path::new)
        .into_iter()
        .filter(|zones| zones.exists())
    {
        bind(zones, root, zones, Access::Read)?;
    }
    // Last, so that no path above can lead through a link that the member left there.
    if let Some(home) = &jail.home {
        symlink(Path::new(HOME).join("tmp"), root.join("tmp")).step("make /tmp")?;
        bind(home, root, Path::new(HOME), Access::Write)?;
    }
    Ok(())
}

fn bind(source: &Path, root: &Path, inside: &Path, access: Access) -> Result<(), Error> {
    let target = root.join(inside.strip_prefix("/").unwrap_or(inside));
    let mounted = || {
        if source.is_dir() {
            fs::create_dir_all(&target)?;
        } else {
            fs::create_dir_all(target.parent().unwrap_or(root))?;
            File::create_new(&target)?;
        }
        mount::mount_bind(source, &target)?;
        let (set, clear) = access.flags();
        system::set_mount_flags(&target, set, clear)
    };
    mounted().step(format_args!("mount {source:?} in the jail"))
}

impl Access {
    /// The flags to set, and those to clear.
    fn flags(self) -> (MountAttrFlags, MountAttrFlags) {
        use MountAttrFlags as Flags;
        let (no_write, no_execute) = (Flags::MOUNT_ATTR_RDONLY, Flags::MOUNT_ATTR_NOEXEC);
        let plain = Flags::MOUNT_ATTR_NOSUID | Flags::MOUNT_ATTR_NODEV;
        match self {
            Self::Read => (plain | no_write | no_execute, Flags::empty()),
            Self::Execute => (plain | no_write, no_execute),
            Self::Write => (plain | no_execute, Flags::empty()),
            Self::Device => (
                Flags::MOUNT_ATTR_NOSUID | no_write | no_execute,
                Flags::empty(),
            ),
        }
    }
}
