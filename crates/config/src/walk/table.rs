//! Reads the keys of one table.

use std::fmt::Display;

use super::{Keys, Place, Value, key_of};
use crate::error::{ConfigError, Result, quote};
use crate::source::Location;
use crate::tree::Node;

/// A table whose keys are all known.
pub(crate) struct Table<'a> {
    pub(super) value: Value<'a>,
    pub(super) entries: Vec<&'a (String, Node)>,
    pub(super) keys: Keys,
}

impl<'a> Table<'a> {
    pub(crate) fn get(&self, key: &str) -> Option<Value<'a>> {
        let (example, place) = (self.example(key), Place::Key);
        let (_, node) = self.entries.iter().copied().find(|(own, _)| own == key)?;
        Some(Value {
            node,
            example,
            place,
        })
    }

    /// Of its heading.
    pub(crate) fn location(&self) -> &'a Location {
        self.value.location()
    }

    /// In the order of the file.
    pub(crate) fn values(&self) -> Vec<Value<'a>> {
        self.entries
            .iter()
            .filter_map(|(key, _)| self.get(key))
            .collect()
    }

    /// From now on it reads as if it were left out.
    pub(crate) fn forget(&mut self, key: &str) {
        self.entries.retain(|(own, _)| own != key);
    }

    /// Refuses each of `dependents` that is given without `key`.
    pub(crate) fn require_with(&self, key: &str, dependents: &[&str]) -> Result<()> {
        match dependents.iter().find_map(|dependent| self.get(dependent)) {
            Some(dependent) if self.get(key).is_none() => {
                let cause = format!("`{}` means nothing without `{key}`", dependent.key());
                let help = format!("remove it, or add a line such as `{}`", self.example(key));
                Err(dependent.error(cause, help))
            }
            _ => Ok(()),
        }
    }

    /// Reads a key that may be left out.
    pub(crate) fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(Value<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// Reads a list that may be left out, and is then empty.
    pub(crate) fn list<T>(
        &self,
        key: &str,
        read: impl Fn(Value<'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self
            .read(key, |value| value.list(read))?
            .unwrap_or_default())
    }

    pub(crate) fn require(&self, key: &str) -> Result<Value<'a>> {
        self.get(key).ok_or_else(|| {
            let help = format!("add a line such as `{}`", self.example(key));
            self.error(format_args!("needs `{key}`"), help)
        })
    }

    /// An error at the table's heading, whose cause goes on from that heading.
    pub(crate) fn error(&self, predicate: impl Display, help: impl Display) -> ConfigError {
        let cause = format!("{} {predicate}", self.heading());
        self.value.error(cause, help)
    }

    pub(super) fn heading(&self) -> String {
        match (self.value.example, self.value.place) {
            ("", _) => "the config".to_owned(),
            (example, _) if !example.starts_with('[') => quote(key_of(example)),
            (example, Place::Named(name)) => example.replace("NAME", name),
            (example, _) => example.to_owned(),
        }
    }

    fn example(&self, key: &str) -> &'static str {
        let example = self.keys.iter().find(|example| key_of(example) == key);
        example.expect("a key that is read is among its table's `KEYS`")
    }
}
