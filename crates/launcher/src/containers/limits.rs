//! The containers that a site asks for, and their limits.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Default)]
pub struct Resources {
    /// Every service and group, and all services together, with or without limits.
    pub containers: Containment,
    /// For `dev`: a limit that the host cannot enforce is only a warning.
    pub may_go_unenforced: bool,
}

/// Each container comes before those inside it.
pub(crate) type Containment = BTreeMap<Container, Limits>;
pub type Limits = BTreeMap<Resource, Limit>;

/// With neither name, all services together.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Container {
    pub group: Option<String>,
    pub service: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    /// Against the containers beside it.
    CpuWeight,
    /// In percent of one core.
    Cpu,
    /// In bytes.
    Memory,
    /// Threads count too.
    Processes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub value: u64,
    /// As `file:line`.
    pub location: String,
}

impl Resource {
    pub(super) const ALL: [Self; 4] = [Self::CpuWeight, Self::Cpu, Self::Memory, Self::Processes];
    pub(super) const USUAL_WEIGHT: u64 = 100;

    /// As the config has it.
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::CpuWeight => "cpu_weight",
            Self::Cpu => "cpu_limit",
            Self::Memory => "memory_limit",
            Self::Processes => "process_limit",
        }
    }

    pub(super) fn controller(self) -> &'static str {
        match self {
            Self::CpuWeight | Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::Processes => "pids",
        }
    }
}

impl Container {
    /// Itself, and then each that it is inside.
    pub(super) fn outwards(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), |inner| {
            let mut outer = inner.clone();
            outer.service.take().or_else(|| outer.group.take())?;
            Some(outer)
        })
    }

    /// The prefixes keep a name from being that of one of the kernel's files.
    pub(super) fn path(&self) -> PathBuf {
        let group = self.group.iter().map(|name| format!("group.{name}"));
        let service = self.service.iter().map(|name| format!("service.{name}"));
        group.chain(service).collect()
    }
}

/// Its table in the config.
impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.group, &self.service) {
            (_, Some(service)) => write!(f, "service.{service}"),
            (Some(group), None) => write!(f, "group.{group}"),
            (None, None) => f.write_str("resources"),
        }
    }
}

/// What holds while `next` starts beside `current`: the looser of each limit. So a new process has
/// the room that it was promised, and no old one is squeezed by a reload that then fails.
pub(super) fn during_change(current: &Containment, next: &Containment) -> Containment {
    let mut both = current.clone();
    for (container, new) in next {
        let limits = both.entry(container.clone()).or_insert_with(|| new.clone());
        limits.retain(|resource, _| *resource == Resource::CpuWeight || new.contains_key(resource));
        for (resource, limit) in limits {
            if *resource != Resource::CpuWeight && new[resource].value > limit.value {
                limit.clone_from(&new[resource]);
            }
        }
    }
    both
}

/// The value for the kernel. cgroup v1 refuses a CPU quota that is above an outer one.
pub(super) fn effective(
    all: &Containment,
    container: &Container,
    resource: Resource,
) -> Option<u64> {
    let of = |container: &Container| Some(all.get(container)?.get(&resource)?.value);
    let own = of(container)?;
    match resource {
        Resource::Cpu => container.outwards().filter_map(|outer| of(&outer)).min(),
        _ => Some(own),
    }
}
