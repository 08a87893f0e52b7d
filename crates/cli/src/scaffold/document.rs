//! A user's TOML file, edited so that all else in it stays as it was saved.

use std::path::Path;

use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::shown;
use crate::Result;

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(super) struct Document {
    pub toml: DocumentMut,
    /// The parser keeps neither of these.
    has_mark: bool,
    has_crlf: bool,
}

impl Document {
    /// Cargo or the config's reader has accepted it already, and they say best what is wrong.
    pub(super) fn read(path: &Path) -> Result<Self> {
        Self::parse(&fs_err::read_to_string(path)?).ok_or_else(|| {
            let path = shown(path);
            format!("{path} changed while it was being read\nhelp: try again").into()
        })
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let plain = text.trim_start_matches(BYTE_ORDER_MARK);
        Some(Self {
            toml: plain.replace("\r\n", "\n").parse().ok()?,
            has_mark: plain.len() < text.len(),
            has_crlf: 2 * text.matches("\r\n").count() > text.matches('\n').count(),
        })
    }

    pub(super) fn text(&self) -> String {
        let mark = if self.has_mark { BYTE_ORDER_MARK } else { "" };
        let newline = if self.has_crlf { "\r\n" } else { "\n" };
        format!("{mark}{}", self.toml).replace('\n', newline)
    }

    /// The table at these keys. One that is missing gets its heading at the end of the file.
    pub(super) fn table(&mut self, keys: &[&str]) -> Result<&mut dyn TableLike> {
        let mut fresh = Table::new();
        fresh.set_implicit(true);
        fresh.set_position(Some(isize::MAX));
        let (mut found, mut is_inline) = (Some(self.toml.as_item()), false);
        for key in keys {
            is_inline |= found.is_some_and(Item::is_inline_table);
            found = found.and_then(|item| item.get(key));
        }
        let mut last = fresh.clone();
        if found.is_none() && !is_inline {
            // Comments at the end are about what is above them, so the heading goes below them.
            let comments = self.toml.trailing().as_str().unwrap_or_default().trim_end();
            let gap = if comments.is_empty() { "\n" } else { "\n\n" };
            last.decor_mut().set_prefix(format!("{comments}{gap}"));
            last.set_implicit(false);
            self.toml.set_trailing("");
        }

        let mut table: &mut dyn TableLike = self.toml.as_table_mut();
        for (index, key) in keys.iter().enumerate() {
            if !table.contains_key(key) {
                let new = if index + 1 == keys.len() {
                    &last
                } else {
                    &fresh
                };
                table.insert(key, Item::Table(new.clone()));
            }
            table = (table.get_mut(key).and_then(Item::as_table_like_mut))
                .ok_or_else(|| format!("`{key}` is not a table\nhelp: write it as `[{key}]`"))?;
        }
        Ok(table)
    }
}

/// Appends to a list, on a line of its own if the last item has one.
pub(super) fn push(list: &mut Array, item: &str) {
    let text = |raw: Option<&toml_edit::RawString>| raw?.as_str().map(str::to_owned);
    let before_last = list
        .iter()
        .last()
        .and_then(|last| text(last.decor().prefix()));
    let Some((_, indent)) = before_last
        .as_deref()
        .and_then(|text| text.rsplit_once('\n'))
    else {
        list.push(item);
        return;
    };
    // A comment after the last item stays with it.
    let mut after_last = text(Some(list.trailing())).unwrap_or_default();
    if let Some(last) = list.iter_mut().last() {
        after_last.insert_str(0, &text(last.decor().suffix()).unwrap_or_default());
        last.decor_mut().set_suffix("");
    }
    let prefix = format!("{}\n{indent}", after_last.trim_end());
    list.push_formatted(Value::from(item).decorated(prefix, ""));
    list.set_trailing("\n");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_table_comes_last_and_all_else_is_kept() {
        let add = |text: &str| {
            let mut document = Document::parse(text).unwrap();
            let table = document.table(&["service", "b"]).unwrap();
            table.insert("x", toml_edit::value(1));
            document.text()
        };
        for before in [
            "# Top\n[service.a]\nx  =  1 # One\n\n[log]\ny = '''\n'''\n# level = 1\n",
            "service.a.x = 1\n\n[[listener]]\n\n[[listener]]\n",
            "[log]\n",
        ] {
            let after = format!("{before}\n[service.b]\nx = 1\n");
            assert_eq!(add(before), after);
            assert_eq!(add(before.trim_end()), after);
            let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
            assert_eq!(add(&windows(before)), windows(&after));
        }
        let inline = add("service = { a = { x = 2 } }\n# End\n");
        assert!(inline.ends_with("b = { x = 1 } }\n# End\n"), "{inline}");
        assert!(Document::parse(&inline).is_some());
    }

    #[test]
    fn a_list_keeps_its_layout() {
        for (before, after) in [
            ("[]", r#"["b"]"#),
            ("['a']", r#"['a', "b"]"#),
            ("[\n  'a', # A\n]", "[\n  'a', # A\n  \"b\",\n]"),
            ("[\n\t'a' # A\n]", "[\n\t'a', # A\n\t\"b\"\n]"),
        ] {
            let mut list: Value = before.parse().unwrap();
            push(list.as_array_mut().unwrap(), "b");
            assert_eq!(list.to_string(), after);
        }
    }
}
