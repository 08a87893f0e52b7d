//! Decides what to do next. One build and one request to the site can be under way at once, so a
//! template is published while cargo works.

use std::collections::BTreeSet;

/// What a changed file calls for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Need {
    Build,
    Reload,
    Publish,
    /// Of this static service.
    Restart(String),
    /// Of a start or a reload that has failed. A site that is well is left alone.
    Retry,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Build,
    Start,
    Ask(Errand),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Errand {
    Reload,
    Publish,
    Restart(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Done,
    Failed,
    FailedInTemplates,
}

#[derive(Default)]
pub(super) struct Agenda {
    wants_build: bool,
    is_building: bool,
    is_broken: bool,
    wants_reload: bool,
    /// A reload has failed, and any change may be its cure: a broken template holds up new code.
    owes_reload: bool,
    wants_publish: bool,
    /// The reload that is under way stands in for a publish.
    reload_publishes: bool,
    restarts: BTreeSet<String>,
    errand: Option<Errand>,
    is_up: bool,
    /// A start that fails may have been too early to see the change.
    has_changed_since_start: bool,
}

impl Agenda {
    pub(super) fn note(&mut self, need: Need) {
        self.has_changed_since_start = true;
        self.wants_reload |= self.owes_reload || self.errand == Some(Errand::Reload);
        match need {
            Need::Build => self.wants_build = true,
            Need::Retry => self.wants_reload |= !self.is_up && !self.is_broken,
            // With nothing to serve, there is nothing less to do than to try it all again.
            _ if !self.is_up && self.is_broken && !self.is_building => self.wants_build = true,
            _ if !self.is_up => self.wants_reload = true,
            Need::Reload => self.wants_reload = true,
            Need::Publish => self.wants_publish = true,
            Need::Restart(service) => _ = self.restarts.insert(service),
        }
    }

    /// It counts as begun.
    pub(super) fn next(&mut self) -> Option<Step> {
        if self.wants_build && !self.is_building {
            (self.wants_build, self.is_building) = (false, true);
            return Some(Step::Build);
        }
        if self.errand.is_some() {
            return None;
        }
        // The config and the SQL on disk may fit only the binaries that are on their way.
        let may_reload = self.wants_reload && !self.is_building;
        if may_reload {
            (self.wants_reload, self.owes_reload) = (false, false);
            self.reload_publishes = std::mem::take(&mut self.wants_publish);
        }
        self.errand = Some(match (self.is_up, may_reload) {
            (false, false) => return None,
            (false, true) => {
                (self.is_up, self.has_changed_since_start) = (true, false);
                self.restarts.clear();
                return Some(Step::Start);
            }
            (true, true) => Errand::Reload,
            _ if std::mem::take(&mut self.wants_publish) => Errand::Publish,
            _ => Errand::Restart(self.restarts.pop_first()?),
        });
        self.errand.clone().map(Step::Ask)
    }

    pub(super) fn built(&mut self, has_succeeded: bool) {
        (self.is_building, self.is_broken) = (false, !has_succeeded);
        (self.wants_reload, self.owes_reload) = (has_succeeded, false);
    }

    pub(super) fn answered(&mut self, ending: Ending) {
        if self.errand.take() == Some(Errand::Reload) && ending != Ending::Done {
            self.owes_reload = !self.is_broken;
            self.wants_publish |= self.reload_publishes && ending == Ending::Failed;
        }
    }

    pub(super) fn failed_to_start(&mut self) {
        self.is_up = false;
        self.wants_reload |= self.has_changed_since_start && !self.is_broken;
    }

    pub(super) fn is_building(&self) -> bool {
        self.is_building
    }

    pub(super) fn is_asking(&self) -> bool {
        self.errand.is_some()
    }

    pub(super) fn wants_reload(&self) -> bool {
        self.wants_reload
    }

    pub(super) fn is_up(&self) -> bool {
        self.is_up
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RELOAD: Step = Step::Ask(Errand::Reload);
    const PUBLISH: Step = Step::Ask(Errand::Publish);

    fn steps(agenda: &mut Agenda) -> Vec<Step> {
        std::iter::from_fn(|| agenda.next()).collect()
    }

    fn building() -> Agenda {
        let mut agenda = Agenda::default();
        agenda.note(Need::Reload);
        assert_eq!(steps(&mut agenda), [Step::Start]);
        agenda.note(Need::Build);
        assert_eq!(steps(&mut agenda), [Step::Build]);
        agenda
    }

    #[test]
    fn a_template_is_only_published_during_a_build_and_after_a_failed_one() {
        let mut agenda = building();
        for _ in 0..2 {
            agenda.note(Need::Publish);
            assert_eq!(steps(&mut agenda), [PUBLISH]);
            agenda.answered(Ending::Done);
            agenda.built(false);
            assert_eq!(steps(&mut agenda), []);
        }
    }

    #[test]
    fn code_that_a_template_held_up_is_swapped_in_with_its_fix() {
        let mut agenda = building();
        agenda.built(true);
        for (ending, then) in [
            (Ending::FailedInTemplates, vec![]),
            (Ending::FailedInTemplates, vec![]),
            (Ending::Failed, vec![PUBLISH]),
        ] {
            assert_eq!(steps(&mut agenda), [RELOAD]);
            agenda.answered(ending);
            assert_eq!(steps(&mut agenda), then);
            agenda.note(Need::Publish);
        }
    }

    #[test]
    fn a_retry_follows_only_a_start_or_a_reload_that_failed() {
        let mut agenda = building();
        agenda.built(true);
        assert_eq!(steps(&mut agenda), [RELOAD]);
        for (ending, then) in [(Ending::Failed, vec![RELOAD]), (Ending::Done, vec![])] {
            agenda.answered(ending);
            agenda.note(Need::Retry);
            assert_eq!(steps(&mut agenda), then);
        }
        agenda.failed_to_start();
        agenda.note(Need::Retry);
        assert_eq!(steps(&mut agenda), [Step::Start]);
    }

    /// Each input has a version, and whatever is under way has read the one from when it began.
    #[test]
    fn whatever_fails_and_in_whatever_order_the_last_save_is_served() {
        for seed in 0..2_000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut agenda = Agenda::default();
            let (mut saved, mut served, mut shelved) = ([1, 1, 1], [0, 0, 0], 0);
            let (mut build, mut errand, mut start) = (None, None, None);
            let needs = [Need::Build, Need::Reload, Need::Publish];
            agenda.note(Need::Build);
            for turn in 0..200 {
                let is_wild = turn < 40;
                if turn == 40 || (is_wild && random.u8(..3) == 0) {
                    let input = if is_wild { random.usize(..3) } else { 0 };
                    saved[input] += 1;
                    agenda.note(needs[input].clone());
                }
                while let Some(step) = agenda.next() {
                    let seen = [shelved, saved[1], saved[2]];
                    let works = !is_wild || random.bool();
                    match step {
                        Step::Build => assert!(build.replace((saved[0], works)).is_none()),
                        Step::Start => assert!(start.replace((seen, works)).is_none()),
                        Step::Ask(own) => assert!(errand.replace((own, seen, works)).is_none()),
                    }
                }
                if let Some((version, works)) = build.take_if(|_| random.bool()) {
                    shelved = if works { version } else { shelved };
                    agenda.built(works);
                } else if let Some((seen, works)) = start.take_if(|_| random.bool()) {
                    assert_ne!(seen[0], 0, "seed {seed}: started with nothing built");
                    match works {
                        true => served = seen,
                        false => agenda.failed_to_start(),
                    }
                } else if let Some((own, seen, works)) = errand.take_if(|_| start.is_none()) {
                    let works = works && agenda.is_up();
                    match own {
                        Errand::Reload if works => served = seen,
                        Errand::Publish if works => served[2] = seen[2],
                        _ => {}
                    }
                    agenda.answered(if works { Ending::Done } else { Ending::Failed });
                }
            }
            assert_eq!(served, saved, "seed {seed}");
            assert!(build.is_none() && errand.is_none(), "seed {seed}: it spins");
        }
    }
}
