//! What the kernel says of a process. Each fact is absent on its own if it cannot be read: kernels
//! differ in what they show, and so does what this user may see.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{StatVfsMountFlags, statvfs};

/// Each as it is reported, and as `/proc` has it.
pub(super) const NAMESPACES: [(&str, &str); 4] = [
    ("mount", "mnt"),
    ("network", "net"),
    ("ipc", "ipc"),
    ("pid", "pid"),
];
const CAPABILITY_SETS: [(&str, &str); 5] = [
    ("effective", "CapEff"),
    ("permitted", "CapPrm"),
    ("inheritable", "CapInh"),
    ("ambient", "CapAmb"),
    ("bounding", "CapBnd"),
];
const LIMITS: [(&str, &str); 5] = [
    ("open_files", "Max open files"),
    ("processes", "Max processes"),
    ("address_space", "Max address space"),
    ("file_size", "Max file size"),
    ("core_size", "Max core file size"),
];

/// A device and an inode.
type Identity = (u64, u64);

#[derive(Clone, Default)]
pub(super) struct Facts {
    pub parent: Option<u32>,
    /// Real, effective, saved and file-system.
    pub uids: Option<[u32; 4]>,
    pub gids: Option<[u32; 4]>,
    pub groups: Option<Vec<u32>>,
    pub capabilities: Option<BTreeMap<&'static str, u64>>,
    pub no_new_privs: Option<bool>,
    pub seccomp_mode: Option<u32>,
    pub seccomp_filters: Option<u32>,
    /// In the order of [`NAMESPACES`].
    pub namespaces: [Option<Identity>; 4],
    pub root: Option<Identity>,
    pub writable_mounts: Option<Vec<String>>,
    /// The hard limits, since a process can raise the soft ones to these. `None` is unlimited.
    pub limits: Option<BTreeMap<&'static str, Option<u64>>>,
}

impl Facts {
    pub(super) fn read(pid: u32) -> Self {
        let directory = Path::new("/proc").join(pid.to_string());
        let text = |name| {
            let bytes = fs::read(directory.join(name)).ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let identity = |name: &str| {
            let metadata = fs::metadata(directory.join(name)).ok()?;
            Some((metadata.dev(), metadata.ino()))
        };
        // The list of mounts leaves out the one that holds a chroot, so that is asked by itself.
        let root_mount = statvfs(directory.join("root")).ok();
        let writable_mounts = root_mount.zip(text("mountinfo")).map(|(root, mounts)| {
            writable_mounts(!root.f_flag.contains(StatVfsMountFlags::RDONLY), &mounts)
        });
        Self {
            namespaces: NAMESPACES.map(|(_, file)| identity(&format!("ns/{file}"))),
            root: identity("root"),
            writable_mounts,
            limits: text("limits").and_then(|text| limits(&text)),
            ..Self::of_status(&text("status").unwrap_or_default())
        }
    }

    fn of_status(status: &str) -> Self {
        let fields: BTreeMap<_, _> = status
            .lines()
            .filter_map(|line| line.split_once(':'))
            .collect();
        let numbers = |name| -> Option<Vec<u32>> {
            let words = fields.get(name)?.split_whitespace();
            words.map(|word| word.parse().ok()).collect()
        };
        let number = |name| numbers(name)?.first().copied();
        let set =
            |(set, name)| Some((set, u64::from_str_radix(fields.get(name)?.trim(), 16).ok()?));
        Self {
            parent: number("PPid"),
            uids: numbers("Uid").and_then(|ids| ids.try_into().ok()),
            gids: numbers("Gid").and_then(|ids| ids.try_into().ok()),
            groups: numbers("Groups"),
            capabilities: CAPABILITY_SETS.into_iter().map(set).collect(),
            no_new_privs: number("NoNewPrivs").map(|flag| flag == 1),
            seccomp_mode: number("Seccomp"),
            seccomp_filters: number("Seccomp_filters"),
            ..Self::default()
        }
    }
}

/// The paths keep the kernel's escapes, such as `\040` for a space.
fn writable_mounts(root_is_writable: bool, mountinfo: &str) -> Vec<String> {
    let writable = mountinfo.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(4);
        let (path, options) = (fields.next()?, fields.next()?);
        (options.split(',').any(|option| option == "rw") && path != "/").then_some(path)
    });
    let root = root_is_writable.then_some("/");
    root.into_iter().chain(writable).map(String::from).collect()
}

fn limits(text: &str) -> Option<BTreeMap<&'static str, Option<u64>>> {
    let hard_limit = |(name, label)| {
        let values = text.lines().find_map(|line| line.strip_prefix(label))?;
        match values.split_whitespace().nth(1)? {
            "unlimited" => Some((name, None)),
            number => Some((name, Some(number.parse().ok()?))),
        }
    };
    LIMITS.into_iter().map(hard_limit).collect()
}

#[cfg(test)]
mod tests {
    use rustix::process::{Resource, geteuid, getrlimit};

    use super::*;

    #[test]
    fn this_process_reads_as_its_system_calls_say() {
        let facts = Facts::read(std::process::id());
        assert_eq!(facts.parent, Some(std::os::unix::process::parent_id()));
        assert_eq!(facts.uids.unwrap()[1], geteuid().as_raw());
        let open_files = getrlimit(Resource::Nofile).maximum;
        assert_eq!(facts.limits.unwrap()["open_files"], open_files);
        assert!(facts.namespaces.iter().all(Option::is_some));
        assert!(facts.capabilities.is_some() && facts.no_new_privs.is_some());
    }

    #[test]
    fn a_field_that_is_missing_leaves_the_others() {
        let facts = Facts::of_status("Gid:\t1\t2\t3\t4\nGroups:\t\nCapEff:\t00\nSeccomp:\t2\n");
        assert_eq!(facts.gids, Some([1, 2, 3, 4]));
        assert_eq!(facts.groups, Some(Vec::new()));
        assert_eq!((facts.seccomp_mode, facts.seccomp_filters), (Some(2), None));
        assert_eq!((facts.capabilities, facts.no_new_privs), (None, None));
    }

    #[test]
    fn a_mount_is_writable_by_its_own_flag_and_not_its_file_system_s() {
        let mounts = "1 0 8:1 /s/bin /bin/a ro,nosuid - ext4 /dev/a rw\n\
                      2 0 8:1 /s/a /home rw,nosuid - ext4 /dev/a rw\n";
        assert_eq!(writable_mounts(false, mounts), ["/home"]);
        assert_eq!(writable_mounts(true, mounts), ["/", "/home"]);
    }
}
