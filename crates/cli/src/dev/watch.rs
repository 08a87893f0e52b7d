//! Says when the files are worth another look.
//!
//! Only directories are watched, each by itself, so nothing under `target` ever is. The watches are
//! made anew at each look, before the files are read, so they follow whatever has been replaced.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use notify::{ErrorKind, Event, EventKindMask, INotifyWatcher, RecursiveMode, Watcher as _};

use super::progress;
use super::snapshot::{Change, MAX_ENTRIES, Scope, Snapshot, is_clutter};

/// A write counts once its file is closed. So a read is no event, and nor is a log that grows.
const EVENTS: EventKindMask = EventKindMask::CREATE
    .union(EventKindMask::REMOVE)
    .union(EventKindMask::MODIFY_NAME)
    .union(EventKindMask::MODIFY_META)
    .union(EventKindMask::ACCESS_CLOSE);

#[derive(Default)]
pub(super) struct Watcher {
    watches: Option<INotifyWatcher>,
    snapshot: Snapshot,
    /// What was last said to be wrong.
    trouble: Option<String>,
}

impl Watcher {
    /// What has changed since the last look. `since` is as for [`Snapshot::changes`].
    pub(super) fn look(
        &mut self,
        scope: &Scope,
        since: Option<SystemTime>,
        wake: impl Fn() + Send + 'static,
    ) -> Vec<Change> {
        self.watches = None;
        let named = with_parents(scope);
        let parents: BTreeSet<_> = (named.iter())
            .filter_map(|own| Some(own.parent()?.to_owned()))
            .collect();
        let trees = scope.trees.clone();
        let matters = move |path: &PathBuf| {
            named.contains(path)
                || (!is_clutter(path) && path.ancestors().any(|own| trees.contains(own)))
        };
        let hear = move |event: notify::Result<Event>| match event {
            Ok(event) if !event.need_rescan() && !event.paths.iter().any(&matters) => {}
            _ => wake(),
        };

        let config = notify::Config::default().with_event_kinds(EVENTS);
        let (mut watches, mut trouble) = match INotifyWatcher::new(hear, config) {
            Ok(watches) => (Some(watches), None),
            Err(error) => (None, Some(out_of(&error, "instances", 1024))),
        };
        let mut watch = |directory: &Path| {
            let result = watches
                .as_mut()
                .map(|own| own.watch(directory, RecursiveMode::NonRecursive));
            // Any other failure is of a directory that is gone, or that cannot be read either.
            if let Some(Err(error)) = result
                && matches!(error.kind, ErrorKind::MaxFilesWatch)
            {
                trouble = Some(out_of(&"no inotify watch is left", "watches", 524_288));
            }
        };
        parents.iter().for_each(|own| watch(own));
        let snapshot = Snapshot::take(scope, watch);
        if snapshot.is_cut_short() {
            trouble = Some(format!(
                "cannot watch over {MAX_ENTRIES} files, so some changes will be missed\n\
                 help: move what the site does not use out of its packages and its templates"
            ));
        }
        if trouble != self.trouble {
            trouble.iter().for_each(progress::complain);
        }

        let changes = snapshot.changes(&self.snapshot, since);
        *self = Self {
            watches,
            snapshot,
            trouble,
        };
        changes
    }
}

/// All that the scope names, what that links to, and the directories from there up to the config's
/// own or one above it. Any of those can be replaced, or be yet to come.
fn with_parents(scope: &Scope) -> BTreeSet<PathBuf> {
    let mut named = BTreeSet::new();
    for path in scope.entries.iter().chain(&scope.trees) {
        let target = path
            .is_symlink()
            .then(|| path.canonicalize().ok())
            .flatten();
        for path in target.iter().chain([path]) {
            let steps = path
                .ancestors()
                .take_while(|own| !scope.home.starts_with(own));
            named.extend(steps.map(Path::to_owned));
        }
    }
    named
}

fn out_of(cause: &dyn std::fmt::Display, limit: &str, enough: u32) -> String {
    format!(
        "cannot watch the site's files, so changes will be missed: {cause}\n\
         help: run `sudo sysctl fs.inotify.max_user_{limit}={enough}`, and start again"
    )
}
