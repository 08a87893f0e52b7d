//! Makes the kernel's cgroups match what is wanted, and says which limits it could not.

use std::collections::BTreeSet;

use super::ledger::Ledger;
use super::limits::Containment;
use super::tree::Tree;
use super::{Container, Containers, Limit, Place, Resource, processes};
use crate::Error;

const DELEGATE: &str = "start the site in a cgroup that is delegated to it: by the unit that \
    `casemate install` writes, or with `sudo systemd-run --scope -p Delegate=yes casemate run`; in a \
    container, make /sys/fs/cgroup writable; or remove the limit";

impl Containers {
    /// Makes the kernel match `wanted`, with these changes to it.
    pub(super) fn enforce(&mut self, changes: Containment) -> Result<(), Error> {
        self.wanted.extend(changes);
        let newest = self.next.as_ref().unwrap_or(&self.current);
        // A limit that only a commit will write must be found wanting before that.
        let asked: Vec<_> = (self.wanted.iter().chain(&newest.containers))
            .flat_map(|(container, limits)| {
                limits
                    .iter()
                    .map(move |(resource, limit)| (container, *resource, limit))
            })
            .collect();
        let mut failures = Vec::new();
        for place in &mut self.hierarchies {
            let here = asked
                .iter()
                .filter(|(_, resource, _)| place.hierarchy.has(resource.controller()));
            let here: Vec<_> = here.collect();
            if here.is_empty() && !place.is_always_used {
                place.tree.take().into_iter().for_each(Tree::disband);
                continue;
            }
            let mut controllers = place.hierarchy.controllers.clone();
            controllers.retain(|name| {
                place.is_always_used || here.iter().any(|own| own.1.controller() == *name)
            });
            let grown = place.grow(&self.id, controllers, &self.wanted, &self.ledger);
            if let Err(Error { cause, .. }) = grown {
                let error = || Error::new(&cause).help(DELEGATE);
                failures.extend(here.iter().map(|(container, resource, limit)| {
                    blame(container, *resource, Some(limit), error())
                }));
            }
            for (container, resource, error) in place
                .tree
                .iter_mut()
                .flat_map(|tree| tree.limit(&self.wanted))
            {
                let limit = self
                    .wanted
                    .get(&container)
                    .and_then(|own| own.get(&resource));
                failures.push(blame(&container, resource, limit, error));
            }
        }
        for (container, resource, limit) in asked {
            let controller = resource.controller();
            if !self
                .hierarchies
                .iter()
                .any(|place| place.hierarchy.has(controller))
            {
                let error = Error::new(format_args!(
                    "the launcher's cgroup has no {controller} controller"
                ));
                failures.push(blame(
                    container,
                    resource,
                    Some(limit),
                    error.help(DELEGATE),
                ));
            }
        }
        let mut seen = BTreeSet::new();
        failures.retain(|error| seen.insert(error.cause.clone()));
        self.unenforced = failures;
        match self.unenforced.first() {
            Some(first) if !newest.may_go_unenforced => Err(first.clone()),
            _ => Ok(()),
        }
    }
}

impl Place {
    /// Makes what is missing, and moves the processes that are running into it.
    fn grow(
        &mut self,
        id: &str,
        controllers: Vec<&'static str>,
        wanted: &Containment,
        ledger: &Ledger,
    ) -> Result<(), Error> {
        let tree = match &mut self.tree {
            Some(tree) => tree,
            None => self.tree.insert(Tree::open(&self.hierarchy, id)?),
        };
        tree.control(controllers)?;
        let outside = ledger
            .placed()
            .filter(|(_, own)| tree.cgroup(own).is_none());
        let outside: Vec<_> = outside.collect();
        let grown = tree.grow(wanted);
        for (pid, container) in outside {
            if let Some(cgroup) = tree.cgroup(container) {
                processes::move_family(pid, &cgroup)?;
            }
        }
        grown
    }
}

pub(super) fn blame(
    container: &Container,
    resource: Resource,
    limit: Option<&Limit>,
    error: Error,
) -> Error {
    Error {
        cause: format!(
            "`{}` of [{container}] cannot be enforced: {}",
            resource.key(),
            error.cause
        ),
        help: error.help.or(Some("remove the limit".to_owned())),
        location: limit.map(|limit| limit.location.clone()),
    }
}
