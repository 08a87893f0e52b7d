//! Finds out which processes the kernel killed for want of memory, and at which limit.

use std::collections::BTreeMap;

use super::cgroup::Cgroup;
use super::{Container, Containers, Resource};

#[derive(Default)]
pub(super) struct Kills {
    /// Of each service's cgroup, the kills that have been told.
    told: BTreeMap<Container, u64>,
    /// Those that the last call of `tend` found. The exit that one causes may be yet to come.
    latest: BTreeMap<Container, String>,
    /// How often each memory limit had been reached, at the last two calls of `tend`, the older first.
    times_full: BTreeMap<Container, [u64; 2]>,
}

impl Kills {
    pub(super) fn forget(&mut self, container: &Container) {
        self.told.remove(container);
    }
}

impl Containers {
    pub(super) fn reason_for_exit(&mut self, container: &Container) -> Option<String> {
        (self.take_kill(container)).or_else(|| self.kills.latest.remove(container))
    }

    /// A server's worker can be killed while the process that the launcher waits for goes on.
    pub(super) fn look_for_kills(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        self.kills.latest.clear();
        for container in self.ledger.with_children() {
            if let Some(why) = self.take_kill(&container) {
                lines.push(format!("a process of {container} was killed because {why}"));
                let all = self.read(&container, Cgroup::oom_kills);
                self.kills.told.insert(container.clone(), all);
                self.kills.latest.insert(container, why);
            }
        }
        let limited = (self.wanted.iter()).filter(|(_, own)| own.contains_key(&Resource::Memory));
        let look = |(container, _): (&Container, _)| {
            let last = self.kills.times_full.get(container).map_or(0, |own| own[1]);
            (
                container.clone(),
                [last, self.read(container, Cgroup::times_full)],
            )
        };
        self.kills.times_full = limited.map(look).collect();
        lines
    }

    /// The kernel does not say which limit it killed for, so that is the innermost one that has
    /// just been reached.
    fn take_kill(&mut self, container: &Container) -> Option<String> {
        let kills = self.read(container, Cgroup::oom_kills);
        let told = self.kills.told.entry(container.clone()).or_default();
        if kills <= *told {
            return None;
        }
        *told += 1;
        let why = container.outwards().find_map(|own| {
            let limit = self.wanted.get(&own)?.get(&Resource::Memory)?;
            let before = self.kills.times_full.get(&own).map_or(0, |times| times[0]);
            (self.read(&own, Cgroup::times_full) > before).then(|| {
                format!(
                    "it ran out of memory, at `memory_limit` of [{own}] ({})",
                    limit.location
                )
            })
        });
        Some(
            why.unwrap_or_else(|| {
                "the host, or the launcher's own cgroup, ran out of memory".into()
            }),
        )
    }
}
