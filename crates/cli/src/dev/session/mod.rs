//! The loop. Whatever takes time has a thread, which sends an event when it ends, so this one is
//! always free to pass on a signal.

mod changes;

use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use casemate_config::Config;
use casemate_wire::admin::Answer;
use casemate_wire::control::Role;
use nix::sys::signal::{SIGHUP, SIGINT, SIGTERM, SigSet};
use rustix::process::Signal;

use super::agenda::{Agenda, Ending, Errand, Step};
use super::build::{Build, Failure, Recipe};
use super::inputs::Inputs;
use super::launcher::{self, Launcher};
use super::leash::Leash;
use super::migrations::Bookmark;
use super::progress::{self, complain, say};
use super::shelf::Shelf;
use super::snapshot::Change;
use super::watch::Watcher;
use crate::Result;
use crate::arguments::SiteArguments;

/// One save is several events, and a checkout is many saves. They are over after this much quiet.
const QUIET: Duration = Duration::from_millis(50);
/// Files that never go quiet are looked at this often.
const LONGEST_BURST: Duration = Duration::from_secs(1);
/// Beyond this, a stir is dropped: those that wait say the same.
const MAX_EVENTS: usize = 256;

enum Event {
    Stirred,
    HungUp,
    Interrupted,
    Built(Box<Build>, std::result::Result<(), Failure>),
    Answered(Errand, Instant, std::result::Result<Option<Answer>, String>),
    Exited(ExitStatus),
}

struct Session<'a> {
    arguments: &'a SiteArguments,
    profile: Option<&'a str>,
    events: SyncSender<Event>,
    agenda: Agenda,
    inputs: Inputs,
    watcher: Watcher,
    /// What changed during the build. Only its end shows which of those it reads.
    held: Vec<Change>,
    /// The last good config, and the shelf in its state directory.
    site: Option<(Config, Arc<Shelf>)>,
    /// That of the binaries on the shelf, unless a build of another has been tried since.
    built: Option<Recipe>,
    /// When the build that the next reload swaps in began.
    build_began: Option<Instant>,
    bookmark: Option<Bookmark>,
    launcher: Option<Launcher>,
    leash: Leash,
}

pub(super) fn run(arguments: &SiteArguments, profile: Option<&str>) -> Result<ExitCode> {
    let (sender, events) = mpsc::sync_channel(MAX_EVENTS);
    hear_signals(sender.clone())?;
    let mut session = Session {
        arguments,
        profile,
        events: sender,
        agenda: Agenda::default(),
        inputs: Inputs::new(&config_files(arguments)?),
        watcher: Watcher::default(),
        held: Vec::new(),
        site: None,
        built: None,
        build_began: None,
        bookmark: None,
        launcher: None,
        leash: Leash::default(),
    };
    let served = session.serve(&events);
    let stopped = session.stop(&events);
    Ok(served?.unwrap_or(stopped))
}

/// Before any other thread starts, so that all have the signals blocked.
fn hear_signals(events: SyncSender<Event>) -> Result<()> {
    let signals = SigSet::from_iter([SIGHUP, SIGINT, SIGTERM]);
    signals.thread_block()?;
    thread::spawn(move || {
        while let Ok(signal) = signals.wait() {
            let _ = events.send(match signal {
                SIGHUP => Event::HungUp,
                _ => Event::Interrupted,
            });
        }
    });
    Ok(())
}

/// One that is missing is a slip in the command, which no edit will cure.
fn config_files(arguments: &SiteArguments) -> Result<Vec<PathBuf>> {
    let config = std::path::absolute(&arguments.config)?;
    let overlay = (arguments.env.iter().filter(|env| !env.contains('/')))
        .map(|env| config.with_extension(format!("{env}.toml")));
    let files: Vec<_> = [config.clone()].into_iter().chain(overlay).collect();
    if files.iter().filter(|file| file.is_file()).count() <= arguments.env.iter().count() {
        casemate_config::load(&arguments.config, arguments.env.as_deref())?;
    }
    Ok(files)
}

impl Session<'_> {
    /// Gives a status if it ends for any other reason than a signal.
    fn serve(&mut self, events: &Receiver<Event>) -> Result<Option<ExitCode>> {
        self.look(None);
        self.read_config()?;
        // When the files were first stirred, and last.
        let mut burst: Option<(Instant, Instant)> = None;
        loop {
            let due = burst.map(|(first, last)| (first + LONGEST_BURST).min(last + QUIET));
            if due.is_some_and(|due| due <= Instant::now()) {
                burst = None;
                let changes = self.look(None);
                self.on_changes(changes)?;
                continue;
            }
            while let Some(step) = self.agenda.next() {
                self.begin(step)?;
            }
            let wait = due.map_or(Duration::MAX, |due| due - Instant::now());
            match events.recv_timeout(wait) {
                Err(_) => {}
                Ok(Event::Stirred) => {
                    let now = Instant::now();
                    burst = Some((burst.map_or(now, |(first, _)| first), now));
                }
                Ok(Event::Interrupted) => return Ok(None),
                Ok(Event::HungUp) => match &self.launcher {
                    Some(launcher) => launcher.signal(Signal::HUP),
                    None => self.read_config()?,
                },
                Ok(Event::Built(_, Err(Failure::NoCargo))) => {
                    self.agenda.built(false);
                    return Ok(Some(ExitCode::FAILURE));
                }
                Ok(Event::Built(build, result)) => self.on_built(*build, result)?,
                Ok(Event::Answered(errand, began, answer)) => {
                    self.on_answer(&errand, began, answer)
                }
                Ok(Event::Exited(status)) => {
                    self.launcher = None;
                    if !launcher::needs_an_edit(status) {
                        return Ok(Some(exit_code(status)));
                    }
                    self.agenda.failed_to_start();
                    self.wait_for_a_change("the site could not start");
                }
            }
        }
    }

    /// Each interrupt is passed on, so a second one hurries the launcher as it would in `run`.
    fn stop(&mut self, events: &Receiver<Event>) -> ExitCode {
        self.leash.cut();
        let mut code = ExitCode::SUCCESS;
        let mut event = Ok(Event::Interrupted);
        loop {
            match event {
                Ok(Event::Interrupted) => self
                    .launcher
                    .iter()
                    .for_each(|own| own.signal(Signal::TERM)),
                Ok(Event::Built(..)) => self.agenda.built(false),
                Ok(Event::Exited(status)) => (self.launcher, code) = (None, exit_code(status)),
                _ => {}
            }
            if self.launcher.is_none() && !self.agenda.is_building() {
                return code;
            }
            event = events.recv();
        }
    }

    fn begin(&mut self, step: Step) -> Result<()> {
        let (config, shelf) = self.site.as_ref().expect("only a good config gives work");
        let (events, state) = (self.events.clone(), shelf.state_directory());
        if step != Step::Build {
            self.bookmark = Some(Bookmark::at_end(config, &state));
        }
        match step {
            Step::Build => {
                let mut build = Box::new(Build::new(config, self.profile, self.leash.clone()));
                self.built.take_if(|built| *built != build.recipe);
                self.build_began = Some(Instant::now());
                let shelf = shelf.clone();
                thread::spawn(move || {
                    let result = build.run(&shelf);
                    events.send(Event::Built(build, result)).is_ok()
                });
            }
            Step::Start => {
                self.build_began = None;
                let on_exit = move |status| _ = events.send(Event::Exited(status));
                self.launcher = Some(Launcher::start(shelf.path(), on_exit)?);
            }
            Step::Ask(errand) => {
                let launcher = self.launcher.clone().expect("the site is up");
                let began = self.build_began.take_if(|_| errand == Errand::Reload);
                let began = began.unwrap_or_else(Instant::now);
                thread::spawn(move || {
                    let answer = launcher.ask(&state, &errand).map_err(|own| own.to_string());
                    events.send(Event::Answered(errand, began, answer)).is_ok()
                });
            }
        }
        Ok(())
    }

    fn on_answer(
        &mut self,
        errand: &Errand,
        began: Instant,
        answer: std::result::Result<Option<Answer>, String>,
    ) {
        let (done, failed) = match errand {
            Errand::Reload => ("reloaded", "the reload failed"),
            Errand::Publish => ("published", "the templates were refused"),
            Errand::Restart(_) => ("restarted", "the restart failed"),
        };
        self.agenda.answered(match &answer {
            Ok(Some(Answer::Done(_))) => Ending::Done,
            Ok(Some(Answer::Failed {
                member: Some(member),
                ..
            })) if member.role == Role::Publisher => Ending::FailedInTemplates,
            _ => Ending::Failed,
        });
        match answer {
            Ok(Some(Answer::Done(_))) => progress::done(done, began),
            Ok(Some(_)) => self.wait_for_a_change(failed),
            Ok(None) => {}
            Err(error) => complain(error),
        }
    }

    fn wait_for_a_change(&mut self, cause: &str) {
        if let (Some(bookmark), Some((config, _))) = (self.bookmark.take(), &self.site) {
            bookmark.advice(config).into_iter().for_each(say);
        }
        match self.agenda.is_up() {
            true => say(format_args!("{cause}; the old version goes on serving")),
            false => say(format_args!("{cause}; waiting for a change")),
        }
    }
}

fn exit_code(launcher: ExitStatus) -> ExitCode {
    if launcher.code().is_none() {
        complain(format_args!("the launcher was killed ({launcher})"));
    }
    ExitCode::from(u8::from(!launcher.success()))
}
