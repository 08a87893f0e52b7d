//! From changed files to the agenda.

use std::path::PathBuf;
use std::time::SystemTime;

use super::{Event, Session};
use crate::Result;
use crate::arguments::SiteArguments;
use crate::dev::agenda::Need;
use crate::dev::build::{Build, Failure, Recipe};
use crate::dev::progress::{self, complain};
use crate::dev::shelf::Shelf;
use crate::dev::snapshot::Change;

impl Session<'_> {
    pub(super) fn look(&mut self, since: Option<SystemTime>) -> Vec<Change> {
        let events = self.events.clone();
        let wake = move || _ = events.try_send(Event::Stirred);
        self.watcher.look(&self.inputs.scope(), since, wake)
    }

    fn catch_up(&mut self, since: Option<SystemTime>) -> Result<()> {
        let changes = self.look(since);
        self.on_changes(changes)
    }

    pub(super) fn on_changes(&mut self, changes: Vec<Change>) -> Result<()> {
        let mut shown = Vec::new();
        for Change { path, .. } in &changes {
            let needs = self.inputs.prompt_needs(path);
            shown.extend(needs.first().map(|_| path.clone()));
            needs.into_iter().for_each(|need| self.agenda.note(need));
        }
        if self.agenda.is_building() {
            progress::changed(&shown);
            self.held.extend(changes);
            return Ok(());
        }
        for change in &changes {
            self.inputs.forget_digest(&change.path);
        }
        self.act_on(changes, shown, false)
    }

    fn act_on(
        &mut self,
        changes: Vec<Change>,
        mut shown: Vec<PathBuf>,
        was_building: bool,
    ) -> Result<()> {
        let mut is_config_changed = false;
        for change in changes {
            if self.inputs.is_config(&change.path) {
                is_config_changed = true;
            } else if let Some(need) = self.inputs.need(&change, was_building) {
                let is_retry = need == Need::Retry;
                self.agenda.note(need);
                if is_retry && !self.agenda.wants_reload() {
                    continue;
                }
            } else {
                continue;
            }
            shown.push(change.path);
        }
        shown.sort();
        shown.dedup();
        progress::changed(&shown);
        match is_config_changed {
            true => self.read_config(),
            false => Ok(()),
        }
    }

    pub(super) fn read_config(&mut self) -> Result<()> {
        let (SiteArguments { config, env, .. }, began) = (self.arguments, SystemTime::now());
        let config = match casemate_config::load(config, env.as_deref()) {
            Ok(config) => config,
            Err(error) => {
                complain(error);
                self.bookmark = None;
                self.wait_for_a_change("the config was refused");
                return Ok(());
            }
        };
        let shelf = match self.site.take() {
            Some((_, shelf)) => shelf,
            None => Shelf::open(&crate::site::state_directory(self.arguments)?)?.into(),
        };
        let is_built = self.built == Some(Recipe::new(&config, self.profile));
        (self.agenda).note(if is_built { Need::Reload } else { Need::Build });
        self.inputs.follow(&config, &shelf.state_directory());
        self.site = Some((config, shelf));
        self.catch_up(Some(began))
    }

    pub(super) fn on_built(
        &mut self,
        build: Build,
        result: std::result::Result<(), Failure>,
    ) -> Result<()> {
        self.catch_up(None)?;
        let Build { mut code, .. } = build;
        if result.is_err() {
            code.keep(&self.inputs.code);
        }
        self.inputs.code = code;
        self.catch_up(Some(build.began))?;
        self.agenda.built(result.is_ok());
        match result {
            Ok(()) => self.built = Some(build.recipe),
            Err(failure) => {
                self.build_began = None;
                if let Failure::Unshown(error) = failure {
                    complain(error);
                }
                self.wait_for_a_change("the build failed");
            }
        }

        let mut held = self.inputs.without_echoes(std::mem::take(&mut self.held));
        held.retain(|Change { path, .. }| {
            Some(path) != self.inputs.code.lock.as_ref() || std::fs::read(path).ok() != build.lock
        });
        self.act_on(held, Vec::new(), true)
    }
}
