//! The loop. Whatever takes time has a thread, which sends an event when it ends, so this one is
//! always free to pass on a signal.

mod changes;
mod stopping;

use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use casemate_config::Config;
use casemate_wire::admin::Answer;
use casemate_wire::control::Role;

use self::stopping::{exit_code, hear_signals};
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
    Interrupted,
    Built(Box<Build>, std::result::Result<(), Failure>),
    Answered(Errand, Instant, std::result::Result<Option<Answer>, String>),
    Exited(ExitStatus),
}

/// Why a session ends.
enum End {
    Interrupted,
    Exited(ExitCode),
    /// The admin socket and the shelf went with it, so only another session can go on.
    StateLost,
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
    let config = config_files(arguments)?;
    loop {
        let mut session = Session {
            arguments,
            profile,
            events: sender.clone(),
            agenda: Agenda::default(),
            inputs: Inputs::new(&config),
            watcher: Watcher::default(),
            held: Vec::new(),
            site: None,
            built: None,
            build_began: None,
            bookmark: None,
            launcher: None,
            leash: Leash::default(),
        };
        let end = session.serve(&events);
        let (stopped, was_interrupted) = session.stop(&events);
        match end? {
            End::StateLost if !was_interrupted => {}
            End::StateLost | End::Interrupted => return Ok(stopped),
            End::Exited(code) => return Ok(code),
        }
    }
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
    fn serve(&mut self, events: &Receiver<Event>) -> Result<End> {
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
            if let Some((_, shelf)) = self.site.as_ref().filter(|(_, shelf)| shelf.is_lost()) {
                let state = progress::shown(&shelf.state_directory());
                say(format_args!("{state} was removed; starting afresh"));
                return Ok(End::StateLost);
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
                Ok(Event::Interrupted) => return Ok(End::Interrupted),
                Ok(Event::Built(_, Err(Failure::NoCargo))) => {
                    self.agenda.built(false);
                    return Ok(End::Exited(ExitCode::FAILURE));
                }
                Ok(Event::Built(build, result)) => self.on_built(*build, result)?,
                Ok(Event::Answered(errand, began, answer)) => {
                    self.on_answer(&errand, began, answer)
                }
                Ok(Event::Exited(status)) => {
                    self.launcher = None;
                    if !launcher::needs_an_edit(status) {
                        return Ok(End::Exited(exit_code(status)));
                    }
                    self.agenda.failed_to_start();
                    self.wait_for_a_change("the site could not start");
                }
            }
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
