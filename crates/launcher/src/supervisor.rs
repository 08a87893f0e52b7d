//! The launcher's loop: start what is due, wait for something to happen, and deal with it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use casemate_wire::ChannelError;
use casemate_wire::control::{Instance, Member, Order, Purpose, Report, Role};
use casemate_wire::log::Level;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{WaitOptions, wait};

use crate::Error;
use crate::error::Step;
use crate::process::Process;
use crate::restart::RestartPolicy;
use crate::site::{Logs, Prepared, Site};
use crate::state::StateDirectory;

/// Each role is stopped after those that use it, and is killed if it takes longer than this.
const STOP_ORDER: [(Role, Duration); 4] = [
    (Role::Dispatcher, Duration::from_secs(5)),
    (Role::Service, Duration::from_secs(2)),
    (Role::Proxy, Duration::from_secs(5)),
    (Role::Logger, Duration::from_secs(2)),
];

pub(crate) struct Supervisor {
    _state: StateDirectory,
    logs: Logs,
    slots: BTreeMap<Member, Slot>,
    processes: BTreeMap<Instance, Process>,
    last_instance: u32,
    signals: SignalFd,
    /// How many times the operator has asked the site to stop.
    interrupts: u32,
    is_stopping: bool,
    has_announced: bool,
}

struct Slot {
    member: Prepared,
    state: State,
    restarts: RestartPolicy,
    was_ready: bool,
    has_failed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// To be started at this time, or when what it waits for is there.
    Due(Instant),
    Running,
    Finished,
}

impl Supervisor {
    pub(crate) fn new(site: Site) -> Result<Self, Error> {
        let signals = SigSet::from_iter([
            Signal::SIGCHLD,
            Signal::SIGTERM,
            Signal::SIGINT,
            Signal::SIGHUP,
        ]);
        signals.thread_block().step("block signals")?;
        let slots = site.members.into_iter().map(|member| {
            let slot = Slot {
                member,
                state: State::Due(Instant::now()),
                restarts: RestartPolicy::default(),
                was_ready: false,
                has_failed: false,
            };
            (slot.member.plan.member.clone(), slot)
        });
        if let Some(shortfall) = site.walls.shortfall() {
            show(Level::Warn, shortfall);
        }
        show(
            Level::Info,
            format_args!("data and logs are in {}", site.state.path().display()),
        );
        Ok(Self {
            slots: slots.collect(),
            _state: site.state,
            logs: site.logs,
            processes: BTreeMap::new(),
            last_instance: 0,
            signals: SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
                .step("watch signals")?,
            interrupts: 0,
            is_stopping: false,
            has_announced: false,
        })
    }

    pub(crate) fn run(mut self) -> Result<(), Error> {
        let served = self.serve();
        served.and(self.stop())
    }

    fn serve(&mut self) -> Result<(), Error> {
        while self.interrupts == 0 {
            let next = self.start_one_that_is_due()?;
            self.announce_when_ready();
            self.wait(next)?;
        }
        Ok(())
    }

    fn stop(&mut self) -> Result<(), Error> {
        self.is_stopping = true;
        self.note(Level::Info, "stopping");
        self.slots
            .values_mut()
            .for_each(|slot| slot.member.listener = None);
        for (role, patience) in STOP_ORDER {
            self.processes_of(role)
                .for_each(|process| process.order(Order::Stop));
            let deadline = Instant::now() + patience;
            while self.processes_of(role).next().is_some() {
                let is_late = Instant::now() >= deadline || self.interrupts > 1;
                if is_late {
                    self.processes_of(role)
                        .for_each(|process| _ = process.kill());
                }
                self.wait((!is_late).then_some(deadline))?;
            }
        }
        Ok(())
    }

    /// Tells when to call it again, if nothing happens before that.
    fn start_one_that_is_due(&mut self) -> Result<Option<Instant>, Error> {
        let startable = self
            .slots
            .iter()
            .filter_map(|(member, slot)| match slot.state {
                State::Due(time) if self.has_what_it_needs(slot) => Some((time, member.clone())),
                _ => None,
            });
        let Some((time, member)) = startable.min() else {
            return Ok(None);
        };
        if time <= Instant::now() {
            match self.start(&member) {
                Err(error) if self.has_announced => self.restart(&member, Duration::ZERO, error),
                started => started?,
            }
        }
        Ok(Some(time))
    }

    /// A member's first start waits for the daemons that it uses. Nothing waits for a service.
    fn has_what_it_needs(&self, slot: &Slot) -> bool {
        let plan = &slot.member.plan;
        plan.uses
            .iter()
            .all(|used| used.role == Role::Service || self.slots[used].was_ready)
            && plan
                .after
                .iter()
                .all(|earlier| self.slots[earlier].state == State::Finished)
    }

    fn start(&mut self, member: &Member) -> Result<(), Error> {
        self.last_instance += 1;
        let instance = Instance(self.last_instance);
        let slot = self.slots.get_mut(member).expect("it is in the plan");
        let mut process = Process::start(&slot.member, instance, self.logs.level)?;
        slot.state = State::Running;
        if let Some(listener) = &slot.member.listener {
            process.give(Purpose::Listener, listener.socket.clone());
        }
        if member.role == Role::Logger {
            process.give(Purpose::AccessLog, self.logs.access.clone());
            process.give(Purpose::ServiceLog, self.logs.service.clone());
        }
        self.processes.insert(instance, process);
        for provider in self.instances(|process| process.is_ready) {
            self.link(instance, provider);
        }
        Ok(())
    }

    /// Makes a channel between two processes, if the plan has one.
    fn link(&mut self, user: Instance, provider: Instance) {
        let peers = [user, provider].map(|instance| self.processes[&instance].peer.clone());
        let [user_peer, provider_peer] = peers;
        if !self.slots[&user_peer.member]
            .member
            .plan
            .uses
            .contains(&provider_peer.member)
        {
            return;
        }
        let (one, other) = match UnixStream::pair() {
            Ok(pair) => pair,
            Err(error) => {
                return self.kill(user, format_args!("cannot make its channels: {error}"));
            }
        };
        if provider_peer.member.role == Role::Logger
            && let Some(output) = self.process(user).output.clone()
        {
            self.process(provider)
                .give(Purpose::OutputOf(user_peer.member.clone()), output);
        }
        self.process(user)
            .give(Purpose::Link(provider_peer), OwnedFd::from(one));
        self.process(provider)
            .give(Purpose::Link(user_peer), OwnedFd::from(other));
    }

    fn announce_when_ready(&mut self) {
        if self.has_announced
            || !self
                .slots
                .values()
                .all(|slot| slot.was_ready || slot.has_failed)
        {
            return;
        }
        self.has_announced = true;
        let listeners = self
            .slots
            .values()
            .filter_map(|slot| slot.member.listener.as_ref());
        let addresses: Vec<_> = listeners
            .map(|listener| format!("http://{}", listener.address))
            .collect();
        self.note(
            Level::Info,
            format_args!("ready on {}", addresses.join(" and ")),
        );
    }

    /// Sends orders, waits for a report or a signal, and deals with what came.
    fn wait(&mut self, deadline: Option<Instant>) -> Result<(), Error> {
        let channels = self
            .processes
            .iter_mut()
            .filter_map(|(id, process)| Some((*id, process.flush()?)));
        let (instances, mut polled): (Vec<Instance>, Vec<PollFd<'_>>) = channels.unzip();
        polled.push(PollFd::new(&self.signals, PollFlags::IN));
        let timeout = deadline.and_then(|time| {
            time.saturating_duration_since(Instant::now())
                .try_into()
                .ok()
        });
        rustix::io::retry_on_intr(|| poll(&mut polled, timeout.as_ref()))
            .step("wait for children")?;

        let heard = instances
            .into_iter()
            .zip(polled)
            .filter(|(_, channel)| !channel.revents().is_empty());
        for instance in heard.map(|(instance, _)| instance).collect::<Vec<_>>() {
            self.hear(instance);
        }
        while let Some(signal) = self.signals.read_signal().step("read a signal")? {
            self.interrupts += u32::from(signal.ssi_signo != Signal::SIGCHLD as u32);
        }
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            for instance in self.instances(|process| process.pid == pid) {
                self.on_exit(instance, ExitStatus::from_raw(status.as_raw()))?;
            }
        }
        Ok(())
    }

    fn hear(&mut self, instance: Instance) {
        match self.process(instance).read_reports() {
            Ok(reports) => reports
                .into_iter()
                .for_each(|report| self.on_report(instance, report)),
            // It is exiting, and its own status says more than a kill would.
            Err(ChannelError::Closed) => self.process(instance).hang_up(),
            Err(error) => self.kill(instance, error),
        }
    }

    fn on_report(&mut self, from: Instance, report: Report) {
        let member = self.process(from).peer.member.clone();
        match report {
            Report::Ready if !self.process(from).is_ready => {
                self.process(from).is_ready = true;
                self.slots
                    .get_mut(&member)
                    .expect("it is in the plan")
                    .was_ready = true;
                self.instances(|_| true)
                    .into_iter()
                    .for_each(|user| self.link(user, from));
            }
            Report::Faulty(accused) if member.role != Role::Service => {
                let uses =
                    |one: &Member, other: &Member| self.slots[one].member.plan.uses.contains(other);
                let peer = self
                    .processes
                    .get(&accused)
                    .map(|process| &process.peer.member);
                if peer.is_some_and(|peer| uses(peer, &member) || uses(&member, peer)) {
                    self.kill(accused, format_args!("it broke the protocol with {member}"));
                }
            }
            _ => self.kill(from, "it sent a report that it may not"),
        }
    }

    fn on_exit(&mut self, instance: Instance, status: ExitStatus) -> Result<(), Error> {
        let process = self.processes.remove(&instance).expect("it was running");
        let member = &process.peer.member;
        let slot = self.slots.get_mut(member).expect("it is in the plan");
        if self.is_stopping {
            if !status.success() {
                self.note(
                    Level::Warn,
                    format_args!("{member} did not stop cleanly ({status})"),
                );
            }
        } else if status.success() && slot.member.plan.may_finish {
            (slot.state, slot.was_ready) = (State::Finished, true);
            self.note(Level::Info, format_args!("{member} has finished"));
        } else if member.role != Role::Service && !slot.was_ready {
            let error = Error::new(format_args!("{member} could not start ({status})"));
            return Err(error.help("its own message, above, says why"));
        } else {
            self.restart(
                member,
                process.started.elapsed(),
                format_args!("{member} exited ({status})"),
            );
        }
        Ok(())
    }

    fn restart(&mut self, member: &Member, lifetime: Duration, why: impl Display) {
        let slot = self.slots.get_mut(member).expect("it is in the plan");
        let delay = slot.restarts.on_exit(lifetime);
        (slot.state, slot.has_failed) = (State::Due(Instant::now() + delay), true);
        self.note(
            Level::Error,
            format_args!("{why}; starting it again in {delay:?}"),
        );
    }

    fn kill(&mut self, instance: Instance, why: impl Display) {
        let process = self.process(instance);
        if process.kill() {
            let text = format!("killed {}: {why}", process.peer.member);
            self.note(Level::Error, text);
        }
    }

    /// Tells the operator, and the service log.
    fn note(&mut self, level: Level, text: impl Display) {
        show(level, &text);
        self.processes_of(Role::Logger)
            .for_each(|logger| logger.order(Order::Note(level, text.to_string())));
    }

    fn process(&mut self, instance: Instance) -> &mut Process {
        self.processes
            .get_mut(&instance)
            .expect("it has not been reaped")
    }

    fn processes_of(&mut self, role: Role) -> impl Iterator<Item = &mut Process> {
        self.processes
            .values_mut()
            .filter(move |process| process.peer.member.role == role)
    }

    fn instances(&self, wanted: impl Fn(&Process) -> bool) -> Vec<Instance> {
        self.processes
            .values()
            .filter(|process| wanted(process))
            .map(|process| process.peer.instance)
            .collect()
    }
}

/// Unlike `eprintln!`, this outlives the terminal.
fn show(level: Level, text: impl Display) {
    let label = match level {
        Level::Error => "error: ",
        Level::Warn => "warning: ",
        _ => "",
    };
    let _ = std::io::stderr().write_all(format!("casemate: {label}{text}\n").as_bytes());
}
