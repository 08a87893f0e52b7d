//! A parsed file in which every value knows its line, so that it still does after a merge.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use toml::de::{DeTable, DeValue};

use crate::error::Result;
use crate::source::{Location, Source};
use crate::{program, syntax};

/// Sets of keys of which a `[TABLE.NAME]` has one, so that an overlay's displaces the config's.
pub const RIVALS: [(&str, &[&str]); 2] = [
    ("service", &program::KINDS),
    ("secret", &["file", "credential"]),
];

pub(crate) struct Node {
    pub(crate) content: Content,
    pub(crate) location: Location,
}

pub(crate) enum Content {
    Text(String),
    /// `None` if it does not fit.
    Integer(Option<i64>),
    Flag(bool),
    List(Vec<Node>),
    /// In the order of the file.
    Table(Vec<(String, Node)>),
    Float(f64),
    /// A date, a time or both, as RFC 3339 writes them.
    Datetime(String),
}

/// `env` is the name that an overlay was asked for by.
pub(crate) fn read(path: &Path, env: Option<&str>) -> Result<Node> {
    let source = Source::read(path, env)?;
    let table = DeTable::parse(&source.text).map_err(|error| syntax::explain(&source, &error))?;
    Ok(Node::new(&source, 0, &DeValue::Table(table.into_inner())))
}

/// A table with at most this top-level key. Bad syntax is an error only if it may affect the key.
pub(crate) fn read_key(path: &Path, env: Option<&str>, key: &str) -> Result<Node> {
    let source = Source::read(path, env)?;
    let (table, errors) = DeTable::parse_recoverable(&source.text);
    let mut table = table.into_inner();
    let mut only = DeTable::new();
    only.extend(table.remove_entry(key));
    let has_key = |line: &str| {
        line.trim_start()
            .trim_start_matches(['"', '\''])
            .starts_with(key)
    };
    let may_be_lost = only.is_empty() && source.text.lines().any(has_key);
    for error in &errors {
        let location = source.at(error.span().unwrap_or_default().start);
        if may_be_lost || has_key(location.line()) {
            return Err(syntax::explain(&source, error));
        }
    }
    Ok(Node::new(&source, 0, &DeValue::Table(only)))
}

impl Node {
    /// The parser bounds the depth of `value`.
    fn new(source: &Arc<Source>, offset: usize, value: &DeValue<'_>) -> Self {
        let content = match value {
            DeValue::String(text) => Content::Text(text.to_string()),
            DeValue::Integer(number) => {
                Content::Integer(i64::from_str_radix(number.as_str(), number.radix()).ok())
            }
            DeValue::Float(number) => Content::Float(number.as_str().parse().unwrap_or(f64::NAN)),
            DeValue::Boolean(flag) => Content::Flag(*flag),
            DeValue::Datetime(moment) => Content::Datetime(moment.to_string()),
            DeValue::Array(items) => {
                let items = items.iter();
                let nodes = items.map(|item| Self::new(source, item.span().start, item.get_ref()));
                Content::List(nodes.collect())
            }
            DeValue::Table(table) => {
                let mut entries: Vec<_> = table.iter().collect();
                entries.sort_by_key(|(key, _)| key.span().start);
                let entries = entries.into_iter().map(|(key, value)| {
                    let node = Self::new(source, key.span().start, value.get_ref());
                    (key.get_ref().to_string(), node)
                });
                Content::Table(entries.collect())
            }
        };
        let location = source.at(offset);
        Self { content, location }
    }

    /// For the roots of two files.
    pub(crate) fn overlay(&mut self, overlay: Self) {
        for (table, rivals) in RIVALS {
            let (Some(own), Some(changes)) = (self.get_mut(table), overlay.get(table)) else {
                continue;
            };
            for (name, node) in own.entries_mut().into_iter().flatten() {
                let sets = |key: &&str| changes.get(name).and_then(|node| node.get(key)).is_some();
                if let Some(entries) = node.entries_mut().filter(|_| rivals.iter().any(sets)) {
                    entries.retain(|(key, _)| !rivals.contains(&key.as_str()));
                }
            }
        }
        self.merge(overlay, &[]);
    }

    fn get(&self, key: &str) -> Option<&Self> {
        let Content::Table(entries) = &self.content else {
            return None;
        };
        entries
            .iter()
            .find(|(own, _)| own == key)
            .map(|(_, node)| node)
    }

    fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let mut entries = self.entries_mut()?.iter_mut();
        entries.find(|(own, _)| own == key).map(|(_, node)| node)
    }

    fn entries_mut(&mut self) -> Option<&mut Vec<(String, Self)>> {
        match &mut self.content {
            Content::Table(entries) => Some(entries),
            _ => None,
        }
    }

    /// The NAME of `{ secret = "NAME" }`, and its line. Beside other keys, `secret` is like any other.
    pub(crate) fn secret(&self) -> Option<(&str, &Location)> {
        if let Content::Table(entries) = &self.content
            && let [(key, name)] = &entries[..]
            && key == "secret"
            && let Content::Text(text) = &name.content
        {
            return Some((text, &name.location));
        }
        None
    }

    /// Tables merge by key, with new keys last. Any other value replaces this one.
    fn merge(&mut self, overlay: Self, path: &[&str]) {
        // A setting that names a secret is one value: with more keys it would be a plain table.
        let is_secret = matches!(path, ["service", _, "settings", _, ..])
            && (self.secret().is_some() || overlay.secret().is_some());
        match (&mut self.content, overlay.content) {
            (Content::Table(entries), Content::Table(changes)) if !is_secret => {
                let keys = entries.iter().map(|(key, _)| key.clone());
                let places: HashMap<_, usize> = keys.zip(0..).collect();
                for (key, change) in changes {
                    match places.get(&key) {
                        Some(&place) => entries[place].1.merge(change, &[path, &[&key]].concat()),
                        None => entries.push((key, change)),
                    }
                }
            }
            (_, content) => {
                let location = overlay.location;
                *self = Self { content, location };
            }
        }
    }
}
