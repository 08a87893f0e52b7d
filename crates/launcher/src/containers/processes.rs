//! What `/proc` and the CPU clocks say of a process. This needs no cgroup.

use std::fs;

use nix::time::clock_getcpuclockid;
use nix::unistd::{Pid, SysconfVar, sysconf};

use super::cgroup::Cgroup;
use super::hierarchy::read;
use crate::Error;

/// As many as a member can have. It also ends a walk among processes that keep forking.
const MAX_FAMILY: usize = 4096;
/// A child is born in its parent's cgroup, so the second pass seldom finds any.
const MAX_PASSES: usize = 8;
/// Half of the host's memory, as the kernel counts when it chooses what to kill.
const OOM_HANDICAP: i32 = 500;

/// One process's use. A process that has exited still has it, until it is reaped.
#[derive(Clone, Copy, Default)]
pub(super) struct Use {
    pub own_nanoseconds: u64,
    /// Of the children that it has reaped.
    pub reaped_nanoseconds: u64,
    pub resident_bytes: u64,
}

impl Use {
    pub(super) fn of(pid: u32) -> Self {
        let clock = clock_getcpuclockid(Pid::from_raw(pid as i32)).and_then(|clock| clock.now());
        let stat = read(format!("/proc/{pid}/stat"));
        // The second field is a name that the process chose. Only numbers follow its last bracket.
        let fields = stat.rsplit_once(") ").unwrap_or_default().1.split(' ');
        let field = |number: usize| {
            fields
                .clone()
                .nth(number - 3)
                .and_then(|text| text.parse().ok())
                .unwrap_or(0u64)
        };
        let unit = |name| sysconf(name).ok().flatten().unwrap_or(1) as u64;
        Self {
            own_nanoseconds: clock
                .map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64),
            reaped_nanoseconds: (field(16) + field(17))
                * (1_000_000_000 / unit(SysconfVar::CLK_TCK)),
            resident_bytes: field(24) * unit(SysconfVar::PAGE_SIZE),
        }
    }

    pub(super) fn cpu_nanoseconds(self) -> u64 {
        self.own_nanoseconds + self.reaped_nanoseconds
    }
}

/// The process and its descendants, each before its children, so that one which is reaped meanwhile
/// is not counted twice.
pub(super) fn family(pid: u32) -> Vec<u32> {
    let (mut found, mut next) = (vec![pid], 0);
    while let Some(parent) = found.get(next).filter(|_| found.len() < MAX_FAMILY) {
        let threads = fs::read_dir(format!("/proc/{parent}/task"));
        for thread in threads.into_iter().flatten().flatten() {
            let children = read(thread.path().join("children"));
            found.extend(children.split_whitespace().flat_map(str::parse::<u32>));
        }
        next += 1;
    }
    found
}

/// If the host runs out of memory, the kernel then kills this process before any daemon. A jail has
/// no `/proc` in which to undo it.
pub(crate) fn go_before_daemons() {
    const FILE: &str = "/proc/self/oom_score_adj";
    let score = read(FILE).trim().parse().unwrap_or(0) + OOM_HANDICAP;
    // Raising it takes no privilege, so only a kernel that has no such file refuses.
    let _ = fs::write(FILE, score.min(1000).to_string());
}

/// Goes round again for those that were forked meanwhile.
pub(super) fn move_family(pid: u32, cgroup: &Cgroup) -> Result<(), Error> {
    for _ in 0..MAX_PASSES {
        let inside = cgroup.processes();
        let mut outside = family(pid);
        outside.retain(|pid| !inside.contains(pid));
        if outside.is_empty() {
            break;
        }
        for pid in outside {
            let has_gone = || !std::path::Path::new(&format!("/proc/{pid}")).exists();
            (cgroup.admit(pid)).or_else(|error| has_gone().then_some(()).ok_or(error))?;
        }
    }
    Ok(())
}
