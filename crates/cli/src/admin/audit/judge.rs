//! Decides from the kernel's facts which protections a process has.

use casemate_wire::admin::ProcessStatus;

use super::kernel::Facts;
use super::report::{ProcessReport, Protections, Verdict};

/// The value of `Seccomp:` for a process that has filters.
const FILTER_MODE: u32 = 2;

/// `strangers` are the processes of the site's other members.
pub(super) fn process(
    status: &ProcessStatus,
    facts: &Facts,
    launcher: &Facts,
    strangers: &[&Facts],
) -> ProcessReport {
    let differs = |own: Option<_>, launchers: Option<_>| Some(own? != launchers?);
    let [
        mount_namespace,
        network_namespace,
        ipc_namespace,
        pid_namespace,
    ] = std::array::from_fn(|kind| {
        differs(facts.namespaces[kind], launcher.namespaces[kind]).into()
    });
    let held = facts.capabilities.as_ref().map(|sets| {
        let held = sets.iter().filter(|(_, bits)| **bits != 0);
        held.map(|(set, bits)| (*set, format!("{bits:x}")))
            .collect()
    });
    let has_none = held.as_ref().map(std::collections::BTreeMap::is_empty);
    ProcessReport {
        pid: status.pid,
        draining: status.is_draining,
        protections: Protections {
            own_uid: has_own_id(|facts| facts.uids, facts, launcher, strangers).into(),
            own_gid: has_own_id(|facts| facts.gids, facts, launcher, strangers).into(),
            no_capabilities: has_none.into(),
            no_new_privs: facts.no_new_privs.into(),
            seccomp: has_own_filter(facts, launcher).into(),
            landlock: Some(status.landlock.is_some()).into(),
            mount_namespace,
            network_namespace: match network_namespace {
                Verdict::Off if status.is_granted_network => Verdict::Granted,
                measured => measured,
            },
            ipc_namespace,
            pid_namespace,
            own_root: differs(facts.root, launcher.root).into(),
        },
        uid: facts.uids.map(|[_, effective, ..]| effective),
        gid: facts.gids.map(|[_, effective, ..]| effective),
        groups: facts.groups.clone(),
        capabilities: held,
        seccomp_mode: facts.seccomp_mode.and_then(|mode| match mode {
            0 => Some("disabled"),
            1 => Some("strict"),
            FILTER_MODE => Some("filter"),
            _ => None,
        }),
        seccomp_filters: facts.seccomp_filters,
        landlock_abi: status.landlock,
        writable_mounts: facts.writable_mounts.clone(),
        limits: facts.limits.clone(),
    }
}

/// A process can switch among its four ids, so none may be root's or another's.
fn has_own_id(
    ids: fn(&Facts) -> Option<[u32; 4]>,
    facts: &Facts,
    launcher: &Facts,
    strangers: &[&Facts],
) -> Option<bool> {
    let mut taken = vec![0];
    taken.extend(ids(launcher)?);
    taken.extend(strangers.iter().filter_map(|facts| ids(facts)).flatten());
    Some(!ids(facts)?.iter().any(|id| taken.contains(id)))
}

/// Under systemd or in a container the launcher has filters itself, which every child inherits.
fn has_own_filter(facts: &Facts, launcher: &Facts) -> Option<bool> {
    if facts.seccomp_mode? != FILTER_MODE {
        return Some(false);
    }
    if launcher.seccomp_mode? != FILTER_MODE {
        return Some(true);
    }
    Some(facts.seccomp_filters? > launcher.seccomp_filters?)
}

#[cfg(test)]
mod tests {
    use super::super::report::Verdict::{Off, On, Unknown};
    use super::*;

    /// Each number gives another user, namespaces and root.
    fn facts(number: u32) -> Facts {
        Facts {
            uids: Some([number; 4]),
            gids: Some([number; 4]),
            capabilities: Some([("effective", 0), ("bounding", 0)].into()),
            no_new_privs: Some(true),
            seccomp_mode: Some(FILTER_MODE),
            seccomp_filters: Some(number),
            namespaces: [Some((1, number.into())); 4],
            root: Some((2, number.into())),
            ..Facts::default()
        }
    }

    fn judge(own: &Facts) -> Protections {
        let status = ProcessStatus {
            pid: 1,
            uptime_seconds: 0,
            is_draining: false,
            landlock: Some(6),
            is_granted_network: false,
        };
        process(&status, own, &facts(1), &[&facts(2)]).protections
    }

    fn names_with(verdict: &str, own: &Facts) -> Vec<String> {
        let all = serde_json::to_value(judge(own)).unwrap();
        let all = all.as_object().unwrap().iter();
        all.filter(|(_, one)| *one == verdict)
            .map(|(name, _)| name.clone())
            .collect()
    }

    #[test]
    fn a_full_jail_is_all_on_and_what_is_inherited_does_not_count() {
        assert_eq!(names_with("on", &facts(3)).len(), 11);
        assert_eq!(
            names_with("on", &facts(1)),
            ["landlock", "no_capabilities", "no_new_privs"]
        );
    }

    #[test]
    fn what_cannot_be_read_is_unknown() {
        assert_eq!(names_with("unknown", &Facts::default()).len(), 10);
        let mut uncounted = facts(3);
        uncounted.seccomp_filters = None;
        assert_eq!(judge(&uncounted).seccomp, Unknown);
    }

    #[test]
    fn a_grant_of_the_network_excuses_that_namespace_alone() {
        let status = ProcessStatus {
            pid: 1,
            uptime_seconds: 0,
            is_draining: false,
            landlock: None,
            is_granted_network: true,
        };
        let report = process(&status, &facts(1), &facts(1), &[]);
        let expected = [Off, Verdict::Granted, Off, Off];
        assert_eq!(report.protections.namespaces(), expected);
    }

    #[test]
    fn one_gap_turns_off_its_own_protection() {
        let mut own = facts(3);
        own.uids = Some([3, 3, 0, 3]);
        own.gids = Some([2; 4]);
        own.capabilities = Some([("effective", 0), ("bounding", 4)].into());
        own.namespaces[1] = facts(1).namespaces[1];
        let expected = ["network_namespace", "no_capabilities", "own_gid", "own_uid"];
        assert_eq!(names_with("off", &own), expected);
        assert_eq!(judge(&own).namespaces(), [On, Off, On, On]);
    }
}
