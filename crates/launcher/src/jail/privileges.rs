//! Who a child is, and what it may do. The child has one thread, so what these calls change for the
//! thread, they change for the process.

use std::fs;

use rustix::io::Errno;
use rustix::process::{Gid, Resource, Rlimit, Uid, getegid, geteuid, getrlimit, setrlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::Jail;
use crate::Error;
use crate::error::Step;
use crate::users::User;

const MAX_CORE: u64 = 2 * 1024 * 1024 * 1024;
/// In all of a member's processes together.
const MAX_THREADS: u64 = 4096;
/// Where all of the user's count, it leaves room for a desktop and still stops a runaway `fork`.
const MAX_USERS_THREADS: u64 = 4 * MAX_THREADS;
/// Enough to keep a few keys out of swap.
const MAX_LOCKED: u64 = 64 * 1024;

pub(super) fn own_ids() -> (Uid, Gid) {
    (geteuid(), getegid())
}

/// Keeps the same IDs in a new user namespace. Not being its root, the program has no capability
/// there after `exec`.
pub(super) fn map_ids((uid, gid): (Uid, Gid)) -> Result<(), Error> {
    let (uid, gid) = (uid.as_raw(), gid.as_raw());
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")))
        .step("map IDs into a user namespace")
}

pub(super) fn set_limits(jail: &Jail) -> Result<(), Error> {
    let (walls, may_dump_core) = (&jail.walls, jail.may_dump_core);
    let limits = [
        (Resource::Core, if may_dump_core { MAX_CORE } else { 0 }),
        // With neither a UID nor a user namespace of its own, all of the user's threads would count.
        (
            Resource::Nproc,
            if walls.has_capabilities() {
                MAX_THREADS
            } else if jail.launch.grants.runs_programs {
                MAX_USERS_THREADS
            } else {
                u64::MAX
            },
        ),
        (Resource::Memlock, MAX_LOCKED),
        (Resource::Sigpending, MAX_THREADS),
        (Resource::Msgqueue, 0),
        (Resource::Nice, 0),
        (Resource::Rtprio, 0),
    ];
    limits.into_iter().try_for_each(|(resource, limit)| {
        let limit = Some(limit.min(getrlimit(resource).maximum.unwrap_or(u64::MAX)));
        setrlimit(
            resource,
            Rlimit {
                current: limit,
                maximum: limit,
            },
        )
        .step(format_args!("limit {resource:?}"))
    })
}

pub(super) fn drop_bounding_set() -> Result<(), Error> {
    for bit in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit))
        {
            // This is past the last one that the kernel has.
            Err(Errno::INVAL) if bit > 0 => break,
            result => result.step("empty the capability bounding set")?,
        }
    }
    Ok(())
}

pub(super) fn become_user(user: User) -> Result<(), Error> {
    let (uid, gid) = (Uid::from_raw(user.id()), Gid::from_raw(user.id()));
    thread::set_thread_groups(&[]).step("leave root's groups")?;
    thread::set_thread_res_gid(gid, gid, gid).step(format_args!("become GID {}", user.id()))?;
    thread::set_thread_res_uid(uid, uid, uid).step(format_args!("become UID {}", user.id()))
}

/// Empties every set, the ambient one with them, and sees that there is no way back.
pub(super) fn drop_capabilities() -> Result<(), Error> {
    let none = CapabilitySets {
        effective: CapabilitySet::empty(),
        permitted: CapabilitySet::empty(),
        inheritable: CapabilitySet::empty(),
    };
    thread::set_capabilities(None, none).step("drop capabilities")?;
    thread::set_no_new_privs(true).step("set no_new_privs")?;
    match thread::set_thread_uid(Uid::ROOT) {
        Ok(()) => Err(Error::new("the process could become root again")),
        Err(_) => Ok(()),
    }
}
