//! Keeps each job's timetable in step with the site, the clock and the disk, and takes triggers.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use casemate_wire::admin::Answer;
use casemate_wire::control::{Member, Role};
use casemate_wire::log::Level;

use super::Supervisor;
use super::commands::Asker;
use super::runs::Running;
use crate::site::Slot;
use crate::timetable::stored::{self, Timetables};
use crate::timetable::{Debt, Phase, Times, Timetable, Turn};
use crate::{Error, Schedule};

#[derive(Default)]
pub(super) struct Jobs {
    /// Each service that gets no requests, and each that has left the site and is still running.
    pub all: BTreeMap<Member, Job>,
    /// What the file has, unless the last write failed.
    stored: Timetables,
    write_failed: bool,
}

#[derive(Default)]
pub(super) struct Job {
    pub schedule: Option<Schedule>,
    pub timetable: Timetable,
    pub running: Option<Running>,
    /// The trigger that waits for the result of the run that is due or in progress.
    pub waiter: Asker,
}

fn times(schedule: &Option<Schedule>) -> Times<'_> {
    match schedule {
        Some(schedule) => &*schedule.next_after,
        None => &|_| None,
    }
}

fn comes_after(member: &Member, earlier: &Member) -> Error {
    let cause = format!("{member} comes after {earlier}, which has not finished");
    Error::new(cause).help("`casemate status` shows why")
}

/// Since 1970.
pub(super) fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Supervisor<'_> {
    /// Takes up the timetables that the last launcher left.
    pub(super) fn recover_jobs(&mut self) {
        self.jobs.stored = stored::read(self.host.state.path()).unwrap_or_else(|warning| {
            self.note(Level::Warn, warning);
            Timetables::new()
        });
        for (name, mut timetable) in self.jobs.stored.clone() {
            let member = Member::new(Role::Service, &name);
            let slot = self.current.slots.get(&member);
            let schedule @ Some(_) = slot.and_then(|slot| slot.plan.schedule.clone()) else {
                continue;
            };
            if let Some(debt) = timetable.recover(wall_clock().as_secs(), times(&schedule)) {
                let what = match debt {
                    Debt::Missed => "missed a run while the site was down",
                    Debt::CutShort => "had a run cut short when the site last ended",
                };
                self.note(Level::Info, format_args!("{member} {what}, so it runs now"));
            }
            let job = Job {
                schedule,
                timetable,
                ..Job::default()
            };
            self.jobs.all.insert(member, job);
        }
    }

    /// Tells when to call it next. The wait for that is on a clock that is never set and stands
    /// still in a suspend, so it must also be called at every tick.
    pub(super) fn tend_jobs(&mut self) -> Option<Instant> {
        for (member, slot) in &self.current.slots {
            if slot.is_job() && !self.jobs.all.contains_key(member) {
                self.jobs.all.insert(member.clone(), Job::default());
            }
        }
        let now = wall_clock().as_secs();
        for member in Vec::from_iter(self.jobs.all.keys().cloned()) {
            self.tend_job(&member, now);
        }
        let again = self.tend_runs();
        self.store_jobs();
        let next = (self.jobs.all.values()).filter_map(|job| job.timetable.next());
        let wait = next.min().map(Duration::from_secs);
        let next =
            wait.and_then(|time| Instant::now().checked_add(time.saturating_sub(wall_clock())));
        again.into_iter().chain(next).min()
    }

    fn tend_job(&mut self, member: &Member, now: u64) {
        let slot = self.current.slots.get(member).filter(|slot| slot.is_job());
        let is_paused = self.stopped.contains(member);
        let (is_in_site, takes_runs) = (slot.is_some(), slot.is_some_and(Slot::takes_runs));
        let hopeless = slot.and_then(|slot| self.hopeless_before(slot)).cloned();
        let job = self.jobs.all.get_mut(member).expect("it was listed");

        let turn = job.timetable.advance(now, times(&job.schedule), is_paused);
        let schedule = slot.and_then(|slot| slot.plan.schedule.as_ref());
        if schedule != job.schedule.as_ref() {
            job.schedule = schedule.cloned();
            job.timetable.plan(now, times(&job.schedule));
        }
        let mut refusal = None;
        if job.timetable.phase() == Phase::Due {
            let cause = if is_paused || !takes_runs {
                Some(format!(
                    "{member} was stopped or changed before its run began"
                ))
            } else {
                // A run that nobody waits for stays owed, since the earlier job may be mended.
                let earlier = hopeless.filter(|_| job.waiter.is_some());
                earlier.map(|earlier| comes_after(member, &earlier).to_string())
            };
            if let Some(cause) = cause {
                job.timetable.cancel();
                refusal = Some((job.waiter.take(), cause));
            }
        }
        if !is_in_site && job.running.is_none() {
            self.jobs.all.remove(member);
        }

        if let Some((waiter @ Some(_), cause)) = refusal {
            self.refuse(waiter, cause);
        }
        let cause = match turn {
            Some(Turn::Skipped) => "its last has not ended".to_owned(),
            Some(Turn::Merged) if takes_runs => self.why_waiting(&self.current.slots[member]),
            _ => return,
        };
        self.note(
            Level::Warn,
            format_args!("{member} skips a run, since {cause}"),
        );
    }

    fn why_waiting(&self, slot: &Slot) -> String {
        let record = |member: &Member| self.current.slots[member].edition.record.borrow();
        let is_missing = |used: &&Member| used.role != Role::Service && !record(used).was_ready;
        if let Some(earlier) = slot.plan.after.iter().find(|own| !record(own).is_finished) {
            format!("it comes after {earlier}, which has not finished")
        } else if let Some(daemon) = slot.plan.uses.keys().find(is_missing) {
            format!("it needs {daemon}, which is not ready")
        } else {
            "its last has not begun".to_owned()
        }
    }

    /// A job that it comes after, and that will not finish unless the operator acts.
    fn hopeless_before<'a>(&self, slot: &'a Slot) -> Option<&'a Member> {
        slot.plan.after.iter().find(|&earlier| {
            let slot = &self.current.slots[earlier];
            let record = slot.edition.record.borrow();
            !record.is_finished
                && (record.is_broken
                    || self.stopped.contains(earlier)
                    || (!record.was_ready && self.hopeless_before(slot).is_some()))
        })
    }

    /// Writes the timetables, if they have changed. If that fails, jobs go on running, and each
    /// call tries again.
    pub(super) fn store_jobs(&mut self) {
        let scheduled = (self.jobs.all.iter()).filter(|(_, job)| job.schedule.is_some());
        let timetables = scheduled.map(|(member, job)| (&member.name, &job.timetable));
        if !self.jobs.write_failed && timetables.clone().eq(&self.jobs.stored) {
            return;
        }
        self.jobs.stored = timetables
            .map(|(name, own)| (name.clone(), own.clone()))
            .collect();
        let written = stored::write(self.host.state.path(), self.jobs.stored.clone());
        let has_warned = std::mem::replace(&mut self.jobs.write_failed, written.is_err());
        if !has_warned && let Err(error) = written {
            let state = self.host.state.path().display();
            let text = format!(
                "cannot record the jobs' runs in {state}: {error}; \
                 until that is mended, a start of the site may repeat a run, or miss one"
            );
            self.note(Level::Warn, text);
        }
    }

    /// It is no change of the site, so it waits for none, and none waits for it.
    pub(super) fn trigger(&mut self, asker: Asker, index: u32, waits: bool) {
        match self.ask_for_run(index) {
            Ok(member) if waits => self.job(&member).waiter = asker,
            Ok(member) => self.answer(asker, Answer::Done(format!("triggered {member}"))),
            Err(error) => self.refuse(asker, error.to_string()),
        }
    }

    fn ask_for_run(&mut self, index: u32) -> Result<Member, Error> {
        let slot = self.named(index)?.clone();
        let (member, name) = (&slot.plan.member, &slot.plan.member.name);
        let refuse =
            |what: &str, help: &str| Err(Error::new(format!("{member} {what}")).help(help));
        if self.is_stopping {
            return Err(Error::new("the site is stopping"));
        } else if !slot.is_job() {
            let help = "`trigger` is for a service that gets no requests; see `restart`";
            return refuse("is not a job", help);
        } else if self.stopped.contains(member) {
            return refuse("is stopped", &format!("run `casemate start {name}` first"));
        } else if !slot.takes_runs() {
            let help = format!("`casemate restart {name}` starts it afresh");
            return refuse("has no `schedule`, and has not finished", &help);
        } else if let Some(earlier) = self.hopeless_before(&slot) {
            return Err(comes_after(member, earlier));
        }
        let timetable = &mut self.job(member).timetable;
        if timetable.trigger() {
            return Ok(member.clone());
        }
        let what = match timetable.phase() {
            Phase::Running { .. } => "has a run in progress, so no second was started",
            _ => "has a run that is waiting to begin, so no second was started",
        };
        refuse(what, "`casemate status` shows when it has ended")
    }

    pub(super) fn job(&mut self, member: &Member) -> &mut Job {
        self.jobs.all.entry(member.clone()).or_default()
    }
}
