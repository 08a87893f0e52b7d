//! The commands that look after databases, keys and listeners.

mod backup;
mod check;
mod keygen;
mod listeners;
mod migrate;

use std::fs;

use crate::accounts::Accounts;
pub(crate) use listeners::status_over_tls;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let tests = [
        check::tests(),
        listeners::tests(),
        migrate::tests(),
        backup::tests(),
        keygen::tests(),
    ];
    tests.into_iter().flatten().collect()
}

const TAGS_MIGRATION: &str = "db/migrations/3_tags.sql";
const TAGS_PROCEDURE: &str = "db/procedures/tags.sql";

/// A new release: a table, and a procedure that needs it.
fn add_tags(site: &Accounts) {
    site.write(
        TAGS_MIGRATION,
        "CREATE TABLE tags (id BIGINT PRIMARY KEY);\n",
    );
    let procedure = "-- name: tags :many\n-- returns: id i64\nSELECT id FROM tags;\n";
    site.write(TAGS_PROCEDURE, procedure);
}

fn remove_tags(site: &Accounts) {
    for file in [TAGS_MIGRATION, TAGS_PROCEDURE] {
        fs::remove_file(site.path(file)).unwrap();
    }
}

/// The names in one of the site's directories, in order.
#[track_caller]
fn names_in(site: &Accounts, directory: &str) -> Vec<String> {
    let entries = fs::read_dir(site.path(directory)).unwrap();
    let name = |entry: fs::DirEntry| entry.file_name().into_string().unwrap();
    let mut names: Vec<_> = entries.flatten().map(name).collect();
    names.sort();
    names
}
