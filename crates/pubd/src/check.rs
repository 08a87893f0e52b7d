//! Checks the templates against each other, and the config's names against them.

use std::collections::{BTreeMap, BTreeSet};

use casemate_templates::outline;

use crate::error::Mistake;
use crate::files::Sources;
use crate::{Named, Settings};

/// A name is taken for a slip if it has at most one wrong character in this many.
const CHARACTERS_PER_SLIP: usize = 3;
/// Past this many mistakes no name is suggested: each search goes through the whole tree.
const MAX_SUGGESTIONS: usize = 20;

/// For each template, those that it names.
pub(crate) type Needs = BTreeMap<String, BTreeSet<String>>;

pub(crate) struct Check<'a> {
    pub settings: &'a Settings,
    pub sources: &'a Sources,
    pub mistakes: Vec<Mistake>,
}

impl Check<'_> {
    pub(crate) fn templates(&mut self) -> Needs {
        let (mut needs, mut parents) = (Needs::new(), Needs::new());
        let mut inheritances = Vec::new();
        for (name, source) in self.sources {
            let references = match source.as_ref().map(|source| outline(name, source)) {
                Some(Ok(references)) => references,
                Some(Err(error)) => {
                    self.mistakes.push(self.settings.explain(error, name));
                    continue;
                }
                None => continue,
            };
            for reference in references {
                let location = || format!("{}:{}", self.settings.show(name), reference.line);
                let mut choices = reference.choices.iter();
                let Some(target) = choices.find(|choice| self.sources.contains_key(*choice)) else {
                    if reference.is_required {
                        self.missing(&reference.choices[0], &location());
                    }
                    continue;
                };
                needs
                    .entry(name.clone())
                    .or_default()
                    .insert(target.clone());
                let is_new_parent = reference.is_parent
                    && (parents.entry(name.clone()).or_default()).insert(target.clone());
                if is_new_parent {
                    inheritances.push((name, target.clone(), location()));
                }
            }
        }
        for (name, parent, location) in inheritances {
            if reach(&parents, [&parent]).contains(name) {
                let cause = format_args!("`{name}` extends `{parent}`, and so itself");
                let help = "extend a template that does not lead back here";
                self.mistakes.push(Mistake::new(cause, &location, help));
            }
        }
        needs
    }

    /// The templates that a service's `templates` stands for.
    pub(crate) fn grants(&mut self, grants: &[Named]) -> BTreeSet<String> {
        let mut granted = BTreeSet::new();
        for Named { name, location } in grants {
            let is_meant = |known: &&String| match name.ends_with('/') {
                true => known.starts_with(name),
                false => *known == name,
            };
            let meant: Vec<_> = self.sources.keys().filter(is_meant).cloned().collect();
            if meant.is_empty() {
                self.missing(name, location);
            }
            granted.extend(meant);
        }
        granted
    }

    pub(crate) fn error_pages(&mut self) {
        for Named { name, location } in self.settings.error_pages.values() {
            if !self.sources.contains_key(name) {
                self.missing(name, location);
            }
        }
    }

    fn missing(&mut self, name: &str, location: &str) {
        let (top, quoted) = (&self.settings.shown_as, name.escape_debug());
        let cause = match name.ends_with('/') {
            true => format!("there is no template under `{quoted}` in {top}"),
            false => format!("there is no template `{quoted}` in {top}"),
        };
        let help = match self.nearest(name) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("create it, or give its path from the top of {top}"),
        };
        self.mistakes.push(Mistake::new(cause, location, help));
    }

    /// Among templates and directories: a slip of the pen, or the same file in another directory.
    fn nearest(&self, name: &str) -> Option<&str> {
        if self.mistakes.len() >= MAX_SUGGESTIONS || name.len() > libc::PATH_MAX as usize {
            return None;
        }
        let name = name.to_lowercase();
        let file = name.rsplit('/').next().filter(|file| !file.is_empty());
        let choices = self.sources.keys().flat_map(|known| {
            let directories = known.match_indices('/').map(|(at, _)| &known[..=at]);
            directories.chain([known.as_str()])
        });
        let scored = choices.filter_map(|choice| {
            let lower = choice.to_lowercase();
            let distance = strsim::osa_distance(&name, &lower);
            let is_misplaced = lower.rsplit('/').next() == file
                || lower.rsplit_once('.').is_some_and(|(stem, _)| stem == name);
            let is_slip = distance <= (lower.len() / CHARACTERS_PER_SLIP).max(1);
            (is_misplaced || is_slip).then_some((distance > 1 && !is_misplaced, distance, choice))
        });
        scored.min().map(|(.., choice)| choice)
    }
}

/// `first`, and all that they lead to.
pub(crate) fn reach<'a>(
    needs: &'a Needs,
    first: impl IntoIterator<Item = &'a String>,
) -> BTreeSet<&'a String> {
    let mut waiting = Vec::from_iter(first);
    let mut reached = BTreeSet::new();
    while let Some(name) = waiting.pop() {
        if reached.insert(name) {
            waiting.extend(needs.get(name).into_iter().flatten());
        }
    }
    reached
}
