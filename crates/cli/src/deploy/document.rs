//! The config as text that can be edited, with its comments and its order.

use std::path::Path;

use fs_err as fs;
use toml_edit::{DocumentMut, Item, Key, Table, TableLike, Value};

use crate::Result;

pub(super) struct Document(DocumentMut);

impl Document {
    /// Reads the config, with its overlay merged in.
    pub(super) fn read(config: &Path, env: Option<&str>) -> Result<Self> {
        let parse = |path: &Path| -> Result<DocumentMut> {
            let parsed = fs::read_to_string(path)?.parse();
            Ok(parsed.map_err(|error| format!("cannot read {}: {error}", path.display()))?)
        };
        let mut document = Self(parse(config)?);
        if let Some(env) = env {
            document.merge(&parse(&config.with_extension(format!("{env}.toml")))?);
        }
        Ok(document)
    }

    fn merge(&mut self, overlay: &DocumentMut) {
        // A key that is displaced gives its place and its comments to the overlay's.
        for (kind, rivals) in casemate_config::RIVALS {
            for name in self.names(kind) {
                let changes = overlay.get(kind).and_then(|tables| tables.get(&name));
                let is_set = |key: &&&str| changes.is_some_and(|own| own.get(**key).is_some());
                if let Some(winner) = rivals.iter().find(is_set) {
                    for rival in rivals.iter().filter(|rival| *rival != winner) {
                        self.rename(&[kind, &name], rival, winner);
                    }
                }
            }
        }
        merge(self.0.as_item_mut(), overlay.as_item());
    }

    /// The text at a path of keys.
    pub(super) fn get(&self, keys: &[&str]) -> Option<&str> {
        self.item(keys)?.as_str()
    }

    /// The names of the tables `[kind.NAME]`.
    pub(super) fn names(&self, kind: &str) -> Vec<String> {
        let tables = self.item(&[kind]).and_then(Item::as_table_like);
        let entries = tables.into_iter().flat_map(TableLike::iter);
        entries.map(|(name, _)| name.to_owned()).collect()
    }

    /// The texts of the list at a path of keys.
    pub(super) fn list(&self, keys: &[&str]) -> impl Iterator<Item = &str> + use<'_> {
        let list = self.item(keys).and_then(Item::as_array);
        list.into_iter().flatten().filter_map(Value::as_str)
    }

    pub(super) fn set(&mut self, table: &[&str], key: &str, path: &Path) -> Result<()> {
        let text = (path.to_str())
            .ok_or_else(|| format!("{path:?} is not UTF-8, as a config is\nhelp: rename it"))?;
        let mut value = Value::from(text);
        let item = &mut self.table(table)[key];
        if let Some(old) = item.as_value() {
            *value.decor_mut() = old.decor().clone();
        }
        *item = value.into();
        Ok(())
    }

    pub(super) fn remove(&mut self, table: &[&str], key: &str) {
        if let Some(table) = self.table(table).as_table_like_mut() {
            table.remove(key);
        }
    }

    /// Removes the key at a path of keys, if it is there.
    pub(super) fn forget(&mut self, keys: &[String]) {
        let keys: Vec<_> = keys.iter().map(String::as_str).collect();
        if let (Some(_), Some((key, table))) = (self.item(&keys), keys.split_last()) {
            self.remove(table, key);
        }
    }

    /// The key keeps its place and its comments.
    pub(super) fn rename(&mut self, table: &[&str], from: &str, to: &str) {
        let Some(table) = self.table(table).as_table_like_mut() else {
            return;
        };
        let entries = entries(table);
        table.clear();
        for (mut key, item) in entries {
            if key.get() == from {
                key = Key::new(to).with_leaf_decor(key.leaf_decor().clone());
            }
            table.entry_format(&key).or_insert(item);
        }
    }

    pub(super) fn into_text(mut self) -> String {
        forget_positions(self.0.as_table_mut());
        self.0.to_string()
    }

    fn item(&self, keys: &[&str]) -> Option<&Item> {
        (keys.iter()).try_fold(self.0.as_item(), |item, key| match place(item, key) {
            Some(place) => item.get(place),
            None => item.get(key),
        })
    }

    fn table(&mut self, keys: &[&str]) -> &mut Item {
        (keys.iter()).fold(self.0.as_item_mut(), |item, key| match place(item, key) {
            Some(place) => &mut item[place],
            None => item[key].or_insert(toml_edit::table()),
        })
    }
}

/// In a list, a key is a number.
fn place(item: &Item, key: &str) -> Option<usize> {
    (key.parse().ok()).filter(|_| item.is_array() || item.is_array_of_tables())
}

/// As the config's own reader does it: tables merge by key, and any other value replaces.
fn merge(base: &mut Item, overlay: &Item) {
    let is_inline = base.is_inline_table();
    let (Some(table), Some(changes)) = (base.as_table_like_mut(), overlay.as_table_like()) else {
        *base = overlay.clone();
        return;
    };
    for (key, mut change) in entries(changes) {
        if is_inline {
            // Headings and comments cannot stand between braces.
            change.make_value();
        }
        match table.get_mut(key.get()) {
            Some(item) => merge(item, &change),
            None if is_inline => drop(table.insert(key.get(), change)),
            None => drop(table.entry_format(&key).or_insert(change)),
        }
    }
}

fn entries(table: &dyn TableLike) -> Vec<(Key, Item)> {
    let entries = table
        .iter()
        .filter_map(|(name, _)| table.get_key_value(name));
    let owned = entries.map(|(key, item)| (key.clone(), item.clone()));
    owned.collect()
}

/// Tables remember their places in two different files. Without them, they follow the keys' order.
fn forget_positions(table: &mut Table) {
    table.set_position(None);
    for (_, item) in table.iter_mut() {
        match item {
            Item::Table(table) => forget_positions(table),
            Item::ArrayOfTables(tables) => tables.iter_mut().for_each(forget_positions),
            Item::None | Item::Value(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overlay_merges_whichever_way_its_tables_are_written() {
        let bases = [
            "[[l]]\na = 1\n[[l]]\na = 2\n[s.x]\nk = 1 # one\nm = 1",
            "l = [{ a = 1 }]\ns = { x = { k = 1, m = 1 } }",
            "l = [{ a = 1 }] # one\ns.x.k = 1\ns.x.m = 1",
        ];
        let overlays = [
            "[[l]]\na = 3\n[s.x]\n# two\nk = 2 # two\n[s.y]\n# three\nk = 3 # three",
            "l = [{ a = 3 }] # two\ns = { x = { k = 2 }, y = { k = 3 } }",
            "l = [{ a = 3 }]\ns.x.k = 2 # two\n# three\ns.y.k = 3 # three",
        ];
        let expected = "l = [{ a = 3 }]\ns = { x = { k = 2, m = 1 }, y = { k = 3 } }";
        let expected: toml::Table = expected.parse().unwrap();
        for (base, overlay) in bases.iter().flat_map(|base| overlays.map(|o| (base, o))) {
            let mut document = Document(base.parse().unwrap());
            document.merge(&overlay.parse().unwrap());
            let text = document.into_text();
            assert_eq!(text.parse().as_ref(), Ok(&expected), "{text}");
        }
    }

    #[test]
    fn a_replaced_key_keeps_its_place_and_comments() {
        let mut document = Document("[s]\n# above\na = 'x' # beside\nb = 1\n".parse().unwrap());
        document.rename(&["s"], "a", "c");
        document.set(&["s"], "c", Path::new("y")).unwrap();
        let expected = "[s]\n# above\nc = \"y\" # beside\nb = 1\n";
        assert_eq!(document.into_text(), expected);
    }
}
