use std::fs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

use crate::{Error, Merge, Procedure, read_migrations, read_procedures};

const LOOKUP: &str = "\
-- Look-ups. See https://example.com.

-- name: hash_of :opt
-- Note: the hot path.
-- params: id i64,
-- params: note text?
-- returns: x i64, y bytes
-- row: Hash
-- merge: id = x
SELECT x, y::blob FROM tab -- why: because
WHERE x IN (:id) AND (:note IS NULL OR z = :note);
";

fn directory(files: &[(&str, &str)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (name, text) in files {
        fs::write(dir.path().join(name), text).unwrap();
    }
    dir
}

fn parse(text: &str) -> Result<Vec<Procedure>, Error> {
    read_procedures(directory(&[("a.sql", text)]).path())
}

fn sql(procedure: &Procedure) -> String {
    procedure.statement.render(|place| format!("<{place}>"))
}

#[test]
fn annotations_become_a_signature() {
    let [procedure] = &parse(LOOKUP).unwrap()[..] else {
        panic!("there is one procedure");
    };
    let signature = &procedure.signature;
    let fields = signature.parameters.iter().chain(&signature.columns);
    let fields: Vec<_> = fields.map(|f| format!("{} {}", f.name, f.ty)).collect();
    assert_eq!(fields, ["id i64", "note text?", "x i64", "y bytes"]);
    assert_eq!(signature.name, "hash_of");
    assert_eq!(procedure.row.as_deref(), Some("Hash"));
    let (parameter, column) = (0, 0);
    assert_eq!(procedure.merge, Some(Merge { parameter, column }));
    assert_eq!(procedure.location.line, Some(3));
    let expected = "SELECT x, y::blob FROM tab  \nWHERE x IN (<0>) AND (<1> IS NULL OR z = <1>)";
    assert_eq!(sql(procedure), expected);
}

#[test]
fn the_verb_after_a_with_clause_says_whether_a_statement_writes() {
    let procedures = parse(
        "-- name: a :count\nwith recursive n(i) as (select 1) insert into t select i from n\n\
         -- name: b :one\n-- returns: s text\nWITH n AS (SELECT 1) SELECT replace(s, 1, 2) s FROM n",
    );
    let writes = procedures.unwrap().into_iter().map(|p| p.statement.writes);
    assert_eq!(writes.collect::<Vec<_>>(), [true, false]);
}

#[test]
fn each_mistake_is_refused_with_its_line() {
    for (from, to, line, cause) in [
        ("-- name:", "-- nmae:", 3, "misspelt"),
        ("-- name:", "-- Name:", 3, "misspelt"),
        ("-- merge:", "-- merge", 9, "misspelt"),
        ("-- returns:", "-- return:", 7, "misspelt"),
        ("-- merge:", "-- batch:", 9, "not an annotation"),
        (":opt", ":maybe", 3, "does not say what"),
        ("hash_of", "HashOf", 3, "cannot be a name"),
        ("id i64,", "id int", 5, "not a type"),
        ("id i64,", "id", 5, "not a name and a type"),
        ("id i64,", "id i64, id i64", 5, "listed twice"),
        ("id i64,", "id i64, more i64", 3, "never used"),
        ("id i64,", "id i64, current_user i64", 5, "reserved"),
        ("z = :note", "z = :current_user", 11, "reserved"),
        ("z = :note", "z = :other", 11, "not declared"),
        ("z = :note", "z = ?", 11, "does not mark"),
        ("z = :note", "z = $1", 11, "does not mark"),
        ("z = :note", "z = 'a", 11, "never closed"),
        ("z = :note", "z = (1", 11, "no partner"),
        ("z = :note", "z = :id", 9, "only once"),
        (";\n", ";\nSELECT 1;", 12, "a second"),
        (";\n", ";\n-- row: Late", 12, "no procedure"),
        (";\n", ";\n-- name: b :count\n", 12, "no statement"),
        (";\n", ";\n-- name: b :count\nBEGIN", 13, "not a SELECT"),
        (";\n", ";\n-- name: b :count\nSELECT 1", 12, "changes none"),
        (";\n", ";\n-- name: b :one\nSELECT 1", 12, "its columns"),
        ("-- Look-ups.", "SELECT 1; --", 1, "no name"),
        ("row: Hash", "row: hash", 8, "Rust type"),
        ("row: Hash", "merge: id = x", 9, "twice"),
        (":opt", ":count", 3, "no rows"),
        ("id = x", "id = z", 9, "not in `-- returns:`"),
        ("id = x", "id = y", 9, "like its key"),
        ("id = x", "note = x", 9, "a key of"),
        ("SELECT x, y::blob", "DELETE", 9, "needs a SELECT"),
        ("tab", "t\0b", 10, "UTF-8"),
    ] {
        let error = parse(&LOOKUP.replace(from, to)).expect_err(to);
        assert!(error.cause.contains(cause), "{to}: {error}");
        assert_eq!(error.location.line, Some(line), "{to}: {error}");
    }
}

#[test]
fn a_name_is_declared_once_among_all_files() {
    let dir = directory(&[("a.sql", LOOKUP), ("b.sql", LOOKUP)]);
    let path = dir.path().display();
    assert_eq!(
        read_procedures(dir.path()).unwrap_err().to_string(),
        format!(
            "`hash_of` is already declared at {path}/a.sql:3\n  --> {path}/b.sql:3\n\
             help: rename one of them"
        )
    );
}

#[test]
fn a_shared_row_has_the_same_columns_everywhere() {
    let other = LOOKUP.replace("hash_of", "other");
    assert_eq!(parse(&format!("{LOOKUP}{other}")).unwrap().len(), 2);
    let other = other.replace("y bytes", "y bytes?");
    let error = parse(&format!("{LOOKUP}{other}")).unwrap_err();
    assert!(error.cause.contains("other columns"), "{error}");
}

#[test]
fn overrides_and_editors_files_are_skipped() {
    let names = ["1_a.postgres.sql", "1_a.mysql.sql", ".#1_a.sql", "1_a.sql~"];
    let dir = directory(&names.map(|name| (name, "nonsense")));
    fs::write(dir.path().join("1_a.sql"), LOOKUP).unwrap();
    assert_eq!(read_procedures(dir.path()).unwrap().len(), 1);
    assert_eq!(read_migrations(dir.path()).unwrap().len(), 1);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let dir = directory(&[("1_a.sql", LOOKUP)]);
    let read = || {
        let procedures = read_procedures(dir.path()).unwrap();
        (procedures, read_migrations(dir.path()).unwrap())
    };
    let plain = read();
    let windows = format!("\u{feff}{}", LOOKUP.replace('\n', "\r\n"));
    fs::write(dir.path().join("1_a.sql"), windows).unwrap();
    assert_eq!(read(), plain);
}

#[test]
fn migrations_are_in_order_of_version() {
    let names = ["10_add_note.up.sql", "10_add_note.down.sql", "9_first.sql"];
    let migrations = read_migrations(directory(&names.map(|name| (name, ""))).path()).unwrap();
    let found = migrations.iter().map(|m| (m.version, &*m.description));
    assert_eq!(found.collect::<Vec<_>>(), [(9, "first"), (10, "add note")]);
}

#[test]
fn a_badly_named_migration_is_refused() {
    for name in ["a.sql", "2.sql", "2-a.sql", "V2__a.sql", "01_again.sql"] {
        let dir = directory(&[("1_a.sql", ""), (name, "")]);
        let error = read_migrations(dir.path()).expect_err(name);
        assert!(error.to_string().contains(name), "{error}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn nothing_inside_quotes_or_comments_is_a_parameter_or_an_annotation(
        inside in "(:a|:b|;|\\?|\\(|é|''|\n-- name: b :one\n|--){0,8}",
        (open, close) in prop::sample::select(&[("'", "'"), ("\"", "\""), ("`", "`"), ("[", "]"), ("/*", "*/")]),
    ) {
        let hidden = format!("{open}{inside}{close}");
        let text = format!("-- name: a :count\n-- params: a i64\nDELETE FROM t WHERE {hidden} = :a;");
        let kept = if open == "/*" { " " } else { &hidden };
        let found: Vec<_> = parse(&text).unwrap().iter().map(sql).collect();
        prop_assert_eq!(found, [format!("DELETE FROM t WHERE {kept} = <0>")]);
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_at_one_of_its_lines(
        start in 0..LOOKUP.len(),
        removed in 0..12usize,
        inserted in "[-:;,'()=?/* \na-zé\u{a0}]{0,4}",
    ) {
        let mut text = LOOKUP.to_owned();
        text.replace_range(start..LOOKUP.len().min(start + removed), &inserted);
        if let Err(error) = parse(&text) {
            prop_assert!((1..=text.lines().count()).contains(&error.location.line.unwrap()));
        }
    }
}
