//! The examples, in the demo's own config.
//!
//! - `pages`, `uploads`, `chat`: over plain HTTP.
//! - `in_a_browser`: as a visitor sees them. `browser` drives Chromium.
//! - `signing_in`: the cookie and cross-site forms, in Chromium, on a site of `test-accounts`.
//! - `over_https`: by curl, nghttp and Chromium.

pub(crate) mod browser;
mod chat;
mod in_a_browser;
mod over_https;
mod pages;
mod signing_in;
mod uploads;

use std::fs;

use libtest_mimic::Trial;

use crate::harness::{Site, repository};

pub(crate) fn tests() -> Vec<Trial> {
    let lists = [
        in_a_browser::tests(),
        over_https::tests(),
        pages::tests(),
        signing_in::tests(),
        uploads::tests(),
        chat::tests(),
    ];
    lists.into_iter().flatten().collect()
}

/// The demo with built programs and a copy of its files, not yet started.
pub(crate) fn copy_of_the_demo(edit: impl FnOnce(String) -> String) -> Site {
    let config = (config().replace(":8080", ":0"))
        .replace("\"../examples/", "\"examples/")
        .replace("package = \"", "binary = \"bin/");
    let site = Site::new(&edit(config));
    copy(&site, "examples");
    site
}

fn config() -> String {
    fs::read_to_string(repository().join("config/demo.toml")).unwrap()
}

fn copy(site: &Site, name: &str) {
    let path = repository().join(name);
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            let entry = entry.unwrap().file_name();
            copy(site, &format!("{name}/{}", entry.display()));
        }
    } else if let Ok(text) = fs::read_to_string(path) {
        site.write(name, &text);
    }
}

fn start() -> Site {
    start_with("")
}

/// The demo, running, with more keys for its listener. In place of the seed's million rows it has
/// the one that the home page links.
fn start_with(keys: &str) -> Site {
    let mut site = copy_of_the_demo(|config| {
        let config = config.replace("[[listener]]\n", &format!("[[listener]]\n{keys}"));
        let config = config.replace("after = [\"seed\"]\n", "");
        let tables = config.split_inclusive("\n\n");
        tables
            .filter(|table| !table.contains("[service.seed]"))
            .collect()
    });
    let row = "INSERT INTO tab (x, y) VALUES (5, x'ac3478d69a3c81fa62e60f5c3696165a4e5e6ac4');";
    site.write("examples/demo/db/migrations/2_add_row.sql", row);
    site.run(&mut site.command());
    site
}
