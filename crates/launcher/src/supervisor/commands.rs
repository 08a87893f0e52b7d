//! The operator's commands. They are carried out one at a time, and answered once they hold.

use std::time::{Duration, Instant};

use casemate_wire::admin::{Answer, Command, MAX_COMMANDS};
use casemate_wire::control::{Instance, Member, Order, Role};
use casemate_wire::log::Level;

use super::Supervisor;
use crate::Error;
use crate::site::{Logs, Site, Slot};

/// The longest that a change may take, with its migrations and the jobs that it waits for.
const LONGEST_CHANGE: Duration = Duration::from_secs(15 * 60);
/// The longest that a change waits with nothing of its own at work, as for a database that is down.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(30);
/// How long into a change a new daemon is tried again while what it needs is down. After that the
/// likelier cause is a wrong address, and the operator is waiting.
const LONGEST_OUTAGE: Duration = Duration::from_secs(5);

/// The monitor that passed a command on, and its number for it. A signal has none.
type Asker = Option<(Instance, u32)>;

pub(super) struct Request {
    asker: Asker,
    command: Command,
}

pub(super) struct Work {
    asker: Asker,
    /// What to say when it is done.
    summary: String,
    stage: Stage,
}

enum Stage {
    /// The members that are new in this site are starting, beside the old ones.
    Starting(Box<Change>),
    /// It is final, and the orders have yet to go out.
    Decided,
    /// These processes have yet to answer these pings, which followed the orders.
    Confirming(Vec<(Instance, u64)>),
}

struct Change {
    next: Site,
    /// A stopped member that this starts.
    resumes: Option<Member>,
    began: Instant,
    last_busy: Instant,
}

impl Supervisor<'_> {
    pub(super) fn request(&mut self, asker: Asker, command: Command) {
        if command == Command::Status {
            let status = self.status();
            self.answer(asker, Answer::Status(status));
        } else if self.requests.len() < MAX_COMMANDS {
            self.requests.push_back(Request { asker, command });
        } else {
            let cause = format!(
                "{MAX_COMMANDS} commands are waiting already\nhelp: try again when they have ended"
            );
            self.answer(
                asker,
                Answer::Failed {
                    cause,
                    member: None,
                },
            );
        }
    }

    pub(super) fn advance_work(&mut self) {
        while self.work.is_none()
            && let Some(Request { asker, command }) = self.requests.pop_front()
        {
            self.is_unsettled = true;
            match self.begin(command) {
                Ok((summary, stage)) => {
                    self.work = Some(Work {
                        asker,
                        summary,
                        stage,
                    })
                }
                Err(error) => self.fail(asker, error.to_string(), None),
            }
        }
        self.advance_change();
    }

    fn begin(&mut self, command: Command) -> Result<(String, Stage), Error> {
        Ok(match command {
            Command::Status => unreachable!("it is answered at once"),
            Command::Reload => {
                let plan = (self.load)(Some(&self.current.memo)).map_err(Error::new)?;
                let warning = plan.warning.as_ref().map(|own| format!("\nwarning: {own}"));
                let next = self.host.prepare(plan, Some(&self.current))?;
                let summary = describe_reload(&self.current, &next) + &warning.unwrap_or_default();
                (summary, starting(next, None))
            }
            Command::Restart(index) | Command::Start(index) => {
                let slot = self.named(index)?.clone();
                let member = slot.plan.member.clone();
                let is_start = matches!(command, Command::Start(_));
                if is_start && slot.edition.record.borrow().live > 0 {
                    return Ok((format!("{member} is running already"), Stage::Decided));
                }
                let edition = self
                    .host
                    .renew(&slot.plan, &self.current)
                    .map_err(|error| error.at(&slot.plan.location))?;
                let mut next = self.current.clone();
                // The copy is what will run, whatever becomes of the original.
                let program = &edition.jail.program.copy;
                next.memo = (self.vet)(&next.memo, &member, program).map_err(Error::new)?;
                next.slots.insert(member.clone(), Slot { edition, ..slot });
                let verb = if is_start { "started" } else { "restarted" };
                (describe(verb, &member), starting(next, Some(member)))
            }
            Command::Stop(index) => {
                let member = self.named(index)?.plan.member.clone();
                if member.role != Role::Service {
                    return Err(Error::new(format_args!("{member} is not a service"))
                        .help("use `restart`, or stop the whole site"));
                }
                self.stopped.insert(member.clone());
                (format!("stopped {member}"), Stage::Decided)
            }
            Command::ReopenLogs => {
                self.current.logs = Logs::open(&self.current.logs.directory)?;
                ("reopened the logs".to_owned(), Stage::Decided)
            }
        })
    }

    fn named(&self, index: u32) -> Result<&Slot, Error> {
        let slot = self
            .known
            .get(index as usize)
            .and_then(|member| self.current.slots.get(member));
        match slot.ok_or_else(|| Error::new("that member is not in the site now"))? {
            slot if matches!(slot.plan.member.role, Role::Logger | Role::Monitor) => {
                Err(Error::new(format_args!(
                    "{} runs for as long as the site does",
                    slot.plan.member
                ))
                .help("restart the whole site"))
            }
            slot => Ok(slot),
        }
    }

    /// Makes the next site current once every process that is new in it is ready, and every new
    /// job that a service comes after has finished.
    fn advance_change(&mut self) {
        let slots = self
            .next_site()
            .into_iter()
            .flat_map(|next| next.slots.values());
        let awaited: Vec<&Member> = slots.flat_map(|slot| &slot.plan.after).collect();
        let is_ready = |slot: &&Slot| {
            let ready = self.processes.values().filter(|process| {
                process.is_ready
                    && std::rc::Rc::ptr_eq(&process.edition, &slot.edition)
                    && !awaited.contains(&&slot.plan.member)
            });
            slot.edition.record.borrow().is_finished || ready.count() >= self.workers_wanted(slot)
        };
        let unready = self
            .candidates()
            .find(|slot| !is_ready(slot))
            .map(|slot| slot.plan.member.clone());
        let is_busy = self.candidates().any(|slot| {
            slot.edition.record.borrow().live > 0
                && (slot.plan.launch.may_finish || !is_ready(&slot))
        });
        let Some(Work {
            stage: stage @ Stage::Starting(_),
            ..
        }) = &mut self.work
        else {
            return;
        };
        match (unready, &mut *stage) {
            (Some(member), Stage::Starting(change)) => {
                if is_busy {
                    change.last_busy = Instant::now();
                }
                if change.began.elapsed() > LONGEST_CHANGE
                    || change.last_busy.elapsed() > LONGEST_STANDSTILL
                {
                    let cause = format!(
                        "{member} was not ready in time\nhelp: `casemate status` shows what is down or still at work"
                    );
                    self.give_up_change(cause, Some(member));
                }
            }
            _ => {
                if let Stage::Starting(change) = std::mem::replace(stage, Stage::Decided) {
                    self.current = change.next;
                    self.stopped.retain(|member| {
                        self.current.slots.contains_key(member)
                            && change.resumes.as_ref() != Some(member)
                    });
                    self.is_unsettled = true;
                    self.remove_unused_programs();
                }
            }
        }
    }

    pub(super) fn give_up_change(&mut self, cause: String, member: Option<Member>) {
        if let Some(work) = self.work.take() {
            self.fail(work.asker, cause, member);
        }
    }

    /// Answers once the dispatchers and the logger have carried out their orders, and pubd's users
    /// have its templates, so that the operator's next request meets the new site.
    pub(super) fn confirm_work(&mut self) {
        let Some(mut work) = self.work.take() else {
            return;
        };
        if let Stage::Decided = work.stage {
            let witnesses = self.instances(|process| {
                (matches!(process.role(), Role::Dispatcher | Role::Logger)
                    || process.pings.answered < process.pings.after_publication)
                    && process.is_ready
                    && !process.is_draining()
            });
            work.stage = Stage::Confirming(
                witnesses
                    .into_iter()
                    .map(|instance| (instance, self.process(instance).ping()))
                    .collect(),
            );
        }
        let has_answered = |(instance, ping): &(Instance, u64)| {
            self.processes
                .get(instance)
                .is_none_or(|process| process.pings.answered >= *ping)
        };
        match &work.stage {
            Stage::Confirming(pings) if pings.iter().all(has_answered) => {
                self.note(Level::Info, &work.summary);
                self.answer(work.asker, Answer::Done(work.summary));
                self.is_unsettled = true;
            }
            _ => self.work = Some(work),
        }
    }

    fn fail(&mut self, asker: Asker, cause: String, member: Option<Member>) {
        self.is_unsettled = true;
        self.note(
            Level::Error,
            format_args!("the site goes on as it was: {cause}"),
        );
        self.answer(asker, Answer::Failed { cause, member });
        self.remove_unused_programs();
    }

    fn answer(&mut self, asker: Asker, answer: Answer) {
        if let Some((monitor, id)) = asker
            && let Some(monitor) = self.processes.get_mut(&monitor)
        {
            monitor.order(Order::Answer(id, answer));
        }
    }

    fn change(&self) -> Option<&Change> {
        match &self.work.as_ref()?.stage {
            Stage::Starting(change) => Some(change),
            Stage::Decided | Stage::Confirming(_) => None,
        }
    }

    pub(super) fn next_site(&self) -> Option<&Site> {
        self.change().map(|change| &change.next)
    }

    /// The members that need new processes for the next site: they are added, are in another
    /// edition, or have more workers. No change waits for acmed, which starts once it is final.
    pub(super) fn candidates(&self) -> impl Iterator<Item = &Slot> {
        let slots = self
            .next_site()
            .into_iter()
            .flat_map(|next| next.slots.values());
        slots.filter(|slot| {
            let now = self.current.slot_of(&slot.edition);
            slot.plan.member.role != Role::Acmed
                && now.is_none_or(|now| now.plan.workers < slot.plan.workers)
        })
    }

    pub(super) fn change_can_wait(&self) -> bool {
        self.change()
            .is_some_and(|change| change.began.elapsed() < LONGEST_OUTAGE)
    }

    pub(super) fn is_being_started(&self, member: &Member) -> bool {
        self.change()
            .is_some_and(|change| change.resumes.as_ref() == Some(member))
    }
}

fn starting(next: Site, resumes: Option<Member>) -> Stage {
    let began = Instant::now();
    Stage::Starting(Box::new(Change {
        next,
        resumes,
        began,
        last_busy: began,
    }))
}

/// A new pubd is only the means.
fn describe(verb: &str, member: &Member) -> String {
    match member.role {
        Role::Publisher => "published the templates".to_owned(),
        _ => format!("{verb} {member}"),
    }
}

fn describe_reload(old: &Site, new: &Site) -> String {
    let added_or_replaced = new
        .slots
        .iter()
        .filter(|(_, slot)| old.slot_of(&slot.edition).is_none())
        .map(|(member, _)| {
            let verb = if old.slots.contains_key(member) {
                "replaced"
            } else {
                "added"
            };
            describe(verb, member)
        });
    let removed = old
        .slots
        .keys()
        .filter(|member| !new.slots.contains_key(member))
        .map(|member| format!("removed {member}"));
    let changes: Vec<_> = added_or_replaced.chain(removed).collect();
    match changes.is_empty() {
        true => "reloaded; no process had to be replaced".to_owned(),
        false => format!("reloaded: {}", changes.join(", ")),
    }
}
