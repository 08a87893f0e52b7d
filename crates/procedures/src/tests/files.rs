use casemate_wire::database::Engine::{Mysql, Postgres, Sqlite};

use super::*;
use crate::{read_for_any_engine, read_migrations, sql_files};

#[test]
fn a_name_is_declared_once_among_all_files() {
    let dir = directory(&[("a.sql", LOOKUP), ("b.sql", LOOKUP)]);
    let path = dir.path().display();
    assert_eq!(
        read_procedures(dir.path(), Sqlite).unwrap_err().to_string(),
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
fn migrations_are_in_order_of_version() {
    let names = ["10_add_note.up.sql", "10_add_note.down.sql", "9_first.sql"];
    let migrations =
        read_migrations(directory(&names.map(|name| (name, "x"))).path(), Sqlite).unwrap();
    let found = migrations.iter().map(|m| (m.version, &*m.description));
    assert_eq!(found.collect::<Vec<_>>(), [(9, "first"), (10, "add note")]);
}

#[test]
fn the_last_migrations_are_left_out_until_they_have_a_statement() {
    let versions = |files: &[(&str, &str)]| {
        let dir = directory(files);
        let read = |engine| read_migrations(dir.path(), engine).unwrap();
        Engine::ALL.map(|engine| read(engine).last().map_or(0, |own| own.version))
    };
    for (sql, expected) in [
        ("", [0; 3]),
        ("\u{feff} \r\n;\r\n", [0; 3]),
        ("-- it's to do\n/* a\n-- b */ -- c", [0; 3]),
        ("# to do", [1, 1, 0]),
        ("-- a\nx", [1; 3]),
        ("/* a */ x /* b */", [1; 3]),
        ("/*! x */", [1; 3]),
        ("/* never closed", [1; 3]),
    ] {
        let files = [("1_a.sql", sql), ("2_b.sql", "")];
        assert_eq!(versions(&files), expected, "{sql}");
    }
    // Each engine goes by the file that it would apply.
    for (plain, postgres, expected) in [("x", "", [1, 0, 1]), ("", "x", [0, 1, 0])] {
        let files = [("1_a.sql", plain), ("1_a.postgres.sql", postgres)];
        assert_eq!(versions(&files), expected);
    }
    let dir = directory(&[("1_a.sql", ""), ("2_b.sql", "x")]);
    assert_eq!(read_migrations(dir.path(), Sqlite).unwrap().len(), 2);
}

#[test]
fn a_badly_named_migration_is_refused() {
    for name in ["a.sql", "2.sql", "2-a.sql", "V2__a.sql", "01_again.sql"] {
        let dir = directory(&[("1_a.sql", ""), (name, "")]);
        let error = read_migrations(dir.path(), Sqlite).expect_err(name);
        assert!(error.to_string().contains(name), "{error}");
    }
}

#[test]
fn a_record_is_shared_with_later_procedures() {
    let later =
        "-- name: b :count\n-- params: all Line[]\n-- each: all\nDELETE FROM t WHERE a = :all.sku";
    let read = |files: &[(&str, &str)]| read_procedures(directory(files).path(), Mysql);
    let both = read(&[("a.sql", INVOICE), ("b.sql", later)]).unwrap();
    assert_eq!(
        both[1].signature.parameters[0].shape,
        both[0].signature.parameters[1].shape
    );
    assert!(read(&[("z.sql", INVOICE), ("b.mysql.sql", later)]).is_ok());
    let error = read(&[("z.sql", INVOICE), ("b.sql", later)]).unwrap_err();
    assert!(error.cause.contains("not declared here"), "{error}");
    let other = INVOICE.replace("create", "other").replace("i32", "i64");
    for first in ["a.sql", "a.postgres.sql"] {
        let error = read(&[(first, INVOICE), ("b.mysql.sql", &other)]).unwrap_err();
        assert!(error.cause.contains("other fields"), "{error}");
    }
}

#[test]
fn an_override_replaces_its_procedures_and_inherits_the_rest() {
    let dir = directory(&[
        ("a.sql", &format!("{SEARCH}{LOOKUP}")),
        ("a.postgres.sql", &SEARCH.replace("notes", "pg_notes")),
        ("b.mysql.sql", INVOICE),
        (".#a.sql", "nonsense"),
        ("a.sql~", "nonsense"),
    ]);
    let files = |procedures: Result<Vec<Procedure>, Error>| {
        let name = |p: Procedure| p.location.file.rsplit('/').next().unwrap().to_owned();
        Vec::from_iter(procedures.unwrap().into_iter().map(name))
    };
    let path = dir.path();
    assert_eq!(files(read_procedures(path, Sqlite)), ["a.sql", "a.sql"]);
    assert_eq!(
        files(read_procedures(path, Postgres)),
        ["a.postgres.sql", "a.sql"]
    );
    assert_eq!(
        files(read_procedures(path, Mysql)),
        ["a.sql", "a.sql", "b.mysql.sql"]
    );
    assert_eq!(
        files(read_for_any_engine(path)),
        ["a.sql", "a.sql", "b.mysql.sql"]
    );
    assert_eq!(sql_files(path).unwrap().len(), 3);
}

#[test]
fn an_override_for_any_engine_must_mean_the_same_to_a_service() {
    for (plain, from, to, cause) in [
        (SEARCH, ":many", ":opt", "is `:many`"),
        (SEARCH, "most i64", "most i32", "other parameters"),
        (SEARCH, "order: title", "order: name", "sort orders"),
        (
            SEARCH,
            "returns: id i64",
            "returns: id i64?",
            "`-- returns:`",
        ),
        (LOOKUP, "row: Hash", "row: Other", "`-- row:`"),
        (INVOICE, "Line", "Item", "records"),
        (
            SEARCH,
            "-- identity",
            "-- writes: true\n-- identity",
            "only reads",
        ),
        (SEARCH, "-- identity: optional", "", "`-- identity:`"),
        (INVOICE, ":current_user", "1", "other claims"),
        (
            SEARCH,
            "name: search",
            "name: serach",
            "no `serach` to override",
        ),
        (SEARCH, "notes", "notes, @x", "outlive"),
    ] {
        let dir = directory(&[("a.sql", plain), ("a.mysql.sql", &plain.replace(from, to))]);
        for result in [
            read_procedures(dir.path(), Sqlite),
            read_for_any_engine(dir.path()),
        ] {
            let error = result.expect_err(to);
            assert!(error.cause.contains(cause), "{error}");
            assert!(error.location.file.ends_with("a.mysql.sql"), "{error}");
        }
    }
}

#[test]
fn files_that_stand_alone_agree_with_each_other_and_replace_nothing() {
    let other = SEARCH.replace("most i64", "most i32");
    let dir = directory(&[("a.postgres.sql", SEARCH), ("a.mysql.sql", &other)]);
    assert!(
        read_for_any_engine(dir.path())
            .unwrap_err()
            .cause
            .contains("other parameters")
    );
    let dir = directory(&[("a.sql", SEARCH), ("b.mysql.sql", SEARCH)]);
    assert!(
        read_for_any_engine(dir.path())
            .unwrap_err()
            .help
            .contains("`a.mysql.sql`")
    );
}

#[test]
fn plain_sql_need_not_suit_an_engine_that_overrides_it() {
    let plain = SEARCH.replace("id IN", "tags ? 'a' AND id IN");
    let dir = directory(&[("a.sql", &plain), ("a.sqlite.sql", SEARCH)]);
    assert!(read_for_any_engine(dir.path()).is_ok());
    let readable = Engine::ALL.map(|engine| read_procedures(dir.path(), engine).is_ok());
    assert_eq!(readable, [true, true, false]);
}

#[test]
fn an_engine_spelt_another_way_is_refused() {
    for (name, meant) in [
        ("1_a.postgresql.sql", "1_a.postgres.sql"),
        ("1_a.MariaDB.sql", "1_a.mysql.sql"),
    ] {
        let dir = directory(&[(name, LOOKUP)]);
        assert!(
            read_procedures(dir.path(), Sqlite)
                .unwrap_err()
                .help
                .contains(meant)
        );
        assert!(
            read_migrations(dir.path(), Sqlite)
                .unwrap_err()
                .help
                .contains(meant)
        );
    }
}

#[test]
fn an_override_replaces_a_whole_migration() {
    let dir = directory(&[
        ("1_a.up.sql", "plain"),
        ("1_a.up.postgres.sql", "postgres"),
        ("1_a.down.postgres.sql", "down"),
        ("1_a.mysql.up.sql", "mysql"),
        ("1_a.mysql.down.sql", "down"),
        ("2_b.postgres.sql", "extra"),
    ]);
    let read = |engine| read_migrations(dir.path(), engine);
    let texts = |engine| Vec::from_iter(read(engine).unwrap().into_iter().map(|m| m.sql)).join(" ");
    assert_eq!(Engine::ALL.map(texts), ["plain", "postgres extra", "mysql"]);
    fs::write(dir.path().join("2_c.sql"), "").unwrap();
    assert!(
        read(Postgres)
            .unwrap_err()
            .cause
            .contains("also has version 2")
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = format!("{LOOKUP}{INVOICE}{SEARCH}");
    let dir = directory(&[("1_a.sql", &text)]);
    let (path, file) = (dir.path(), dir.path().join("1_a.sql"));
    let plain = (read_procedures(path, Sqlite), read_migrations(path, Sqlite));
    assert!(plain.0.is_ok());
    fs::write(&file, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    assert_eq!(read_migrations(path, Sqlite), plain.1);
    for saved in [
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        text.replace('\n', "\r"),
        format!("{LOOKUP}\u{feff}{INVOICE}\u{feff}{SEARCH}"),
        text.replace(' ', "\u{a0}"),
        text.replace("\n-- ", "\n--"),
        text.replace(";\n-- name", "\n-- name"),
        text.replace(";\n", ";; \t\n"),
        text.trim_end_matches([';', '\n']).to_owned(),
    ] {
        fs::write(&file, &saved).unwrap();
        assert_eq!(read_procedures(path, Sqlite), plain.0, "{saved}");
    }
    fs::write(
        &file,
        Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)),
    )
    .unwrap();
    assert!(
        read_procedures(path, Sqlite)
            .unwrap_err()
            .help
            .contains("UTF-8")
    );
}
