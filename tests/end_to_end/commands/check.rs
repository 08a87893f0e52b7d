//! `casemate check`, with each engine's own verdict on the SQL.

use std::fs;

use casemate_test_databases::{Database, Engine};

use super::{TAGS_MIGRATION, TAGS_PROCEDURE, add_tags, names_in};
use crate::accounts::{Accounts, Ledger, Operator, SQLITE, config, succeed};
use crate::harness::{assert_has, tests};

tests! {
    it_finds_a_mistake_in_sql_whether_or_not_the_site_runs on EachEngine,
    it_applies_no_migration_and_leaves_nothing_behind on EachEngine,
    it_finds_a_mistake_in_a_sqlite_migration,
    it_says_that_a_database_is_down_and_offline_needs_none on ServersAlone,
}

fn it_finds_a_mistake_in_sql_whether_or_not_the_site_runs(database: &Database) {
    for operator in Operator::each() {
        let mut site = Accounts::new(&config(&database.server().database().url()), operator);
        let check = |site: &Accounts| {
            assert_has(&site.casemate(&["check"]), "accepts its procedures");
            let file = "db/procedures/ledger.sql";
            site.edit(file, "INTO transfers (id)", "INTO transfers (number)");
            let refusal = site.casemate_refusal(&["check"]);
            assert_has(&refusal, "cannot prepare `main.record_transfer`");
            assert_has(&refusal, "number");
            assert_has(&refusal, &site.place_of(file, "INSERT INTO transfers"));
            site.casemate(&["check", "--offline"]);
            site.edit(file, "INTO transfers (number)", "INTO transfers (id)");
        };
        site.casemate(&["migrate"]);
        check(&site);
        site.launch();
        site.post("/app/transfers/1", "").ok();
        check(&site);
        assert_eq!(Ledger::stored(&site), [1].into());
    }
}

fn it_applies_no_migration_and_leaves_nothing_behind(database: &Database) {
    for operator in Operator::each() {
        let site = Accounts::new(&config(&database.url()), operator);
        site.shell("mkdir tmp");
        add_tags(&site);
        let before = names_in(&site, "");
        let check = || {
            let mut command = site.as_operator(site.admin_command(&["check"]));
            command.env("TMPDIR", site.path("tmp"));
            command
        };
        let output = succeed(&mut check());
        // Without the tables, a server can still find this.
        site.edit(TAGS_PROCEDURE, "FROM tags", "FROM tags WHERE ORDER");
        let refusal = site.refusal(&mut check());
        assert_has(&refusal, &site.place_of(TAGS_PROCEDURE, "SELECT"));

        assert_eq!(names_in(&site, ""), before);
        assert_eq!(names_in(&site, "tmp"), [""; 0]);
        if database.engine() == Engine::Sqlite {
            assert_has(&output, "accepts its procedures");
            continue;
        }
        assert_has(&output, "lacks migrations 1, 2, 3, so only the syntax");
        let tables = format!(
            "SELECT table_name FROM information_schema.tables WHERE table_schema IN ('public', '{}')",
            database.name()
        );
        assert_eq!(database.sql(&tables), "");
    }
}

fn it_finds_a_mistake_in_a_sqlite_migration() {
    let site = Accounts::new(&config(SQLITE), Operator::Own);
    site.casemate(&["migrate"]);
    let live = || fs::read(site.path("state/dbproxy.main/files/main.db")).unwrap();
    let before = live();
    add_tags(&site);
    site.casemate(&["check"]);

    site.write(TAGS_MIGRATION, "ALTER TABLE absent ADD COLUMN id BIGINT;\n");
    let refusal = site.casemate_refusal(&["check"]);
    assert_has(&refusal, "migration 3 failed: no such table: absent");
    assert_has(&refusal, TAGS_MIGRATION);
    assert!(live() == before);
}

fn it_says_that_a_database_is_down_and_offline_needs_none(database: &Database) {
    let site = Accounts::new(&config(&database.url()), Operator::Own);
    database.server().stop();
    let refusal = site.casemate_refusal(&["check"]);
    assert_has(&refusal, "that the server is running");
    assert_has(&refusal, "casemate check --offline");
    site.casemate(&["check", "--offline"]);
    let refusals = refusal + &site.casemate_refusal(&["migrate"]);
    assert_has(&refusals, "could not be migrated");
    assert!(!refusals.contains(database.password()));
}
