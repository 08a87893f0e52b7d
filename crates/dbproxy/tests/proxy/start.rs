//! What stops a proxy from starting, and what it says.

use std::fs;

use casemate_backend::StartError;
use casemate_dbproxy::MigratedBy;

use super::*;

pub(crate) fn tests() -> Vec<Test> {
    let everywhere = suite![
        a_procedure_that_does_not_fit_the_schema_is_named_with_its_line,
        an_applied_migration_may_not_be_edited_or_removed,
        an_older_release_starts_on_a_database_that_a_newer_one_has_migrated,
        migrations_that_are_the_operators_are_not_applied,
    ];
    // MySQL cannot roll a migration back.
    let atomic = suite![a_failed_migration_changes_nothing_and_can_be_corrected];
    let atomic = atomic.map(|test| test.only(&[Engine::Sqlite, Engine::Postgres]));
    let sqlite = suite![
        a_file_that_is_not_a_database_is_refused,
        a_locked_database_is_worth_another_try,
    ];
    let sqlite = sqlite.map(|test| test.only(&[Engine::Sqlite]));
    everywhere.chain(atomic).chain(sqlite).collect()
}

async fn refusal(site: &Site) -> String {
    match site.try_start(site.settings()).await.err().unwrap() {
        StartError::Invalid(error) => error.to_string(),
        StartError::Unavailable(error) => panic!("{error}"),
    }
}

async fn start_and_stop(site: &Site) {
    site.start().await;
    site.proxy().close().await;
}

async fn a_procedure_that_does_not_fit_the_schema_is_named_with_its_line(site: &Site) {
    for (sql, cause) in [
        ("SELECT x FROM missing", "missing"),
        (
            "-- params: t text?\nSELECT x FROM tab WHERE (:t IS NULL OR typo = :t)",
            "typo",
        ),
        ("SELECT x FROM tab WHERE", "cannot prepare `main.a`"),
        ("SELECT y FROM tab", "returns no column `x`"),
        ("SELECT * FROM tab, part", "more than one column `x`"),
        ("DELETE FROM tab", "returns no column `x`"),
    ] {
        site.declare(&format!("\n-- name: a :many\n-- returns: x i64\n{sql}"));
        let error = refusal(site).await;
        assert!(error.contains(cause), "{error}");
        let place = format!("own.sql:{}\nhelp: ", 3 + sql.lines().count());
        assert!(error.contains(&place), "{error}");
    }
}

async fn a_failed_migration_changes_nothing_and_can_be_corrected(site: &Site) {
    let good = "INSERT INTO note (body) VALUES ('once');";
    site.write("migrations/3_more.sql", &format!("{good} DROP TABLE gone;"));
    let error = refusal(site).await;
    assert!(
        error.contains("gone") && error.contains("3_more.sql"),
        "{error}"
    );

    site.write("migrations/3_more.sql", good);
    start_and_stop(site).await;
    assert_eq!(site.start().await.notes().await, ["once"]);
}

async fn an_applied_migration_may_not_be_edited_or_removed(site: &Site) {
    start_and_stop(site).await;
    site.write("migrations/2_rows.sql", "SELECT 1;");
    assert!(refusal(site).await.contains("has been edited"));
    fs::remove_file(site.path("migrations/2_rows.sql")).unwrap();
    site.write("migrations/3_later.sql", "SELECT 1;");
    assert!(refusal(site).await.contains("its file is gone"));
}

async fn an_older_release_starts_on_a_database_that_a_newer_one_has_migrated(site: &Site) {
    site.write("migrations/3_later.sql", "CREATE TABLE more (a INTEGER);");
    start_and_stop(site).await;
    fs::remove_file(site.path("migrations/3_later.sql")).unwrap();
    start_and_stop(site).await;
    site.write("migrations/2_rows.sql", "SELECT 1;");
    assert!(refusal(site).await.contains("has been edited"));
}

async fn migrations_that_are_the_operators_are_not_applied(site: &Site) {
    start_and_stop(site).await;
    site.write("migrations/3_later.sql", "CREATE TABLE more (a INTEGER);");
    site.start_with(|s| s.migrated_by = MigratedBy::Operator)
        .await;
    assert!(site.log().contains("help: run `casemate migrate`"));
    site.declare("-- name: more :count\nDELETE FROM more;");
    let mut settings = site.settings();
    settings.migrated_by = MigratedBy::Operator;
    let error = site.try_start(settings).await.err().unwrap().to_string();
    assert!(error.contains("help: run `casemate migrate`"), "{error}");
}

async fn a_file_that_is_not_a_database_is_refused(site: &Site) {
    fs::write(site.database.file(), "not SQLite ".repeat(100)).unwrap();
    let error = refusal(site).await;
    assert!(
        error.contains("not a database") && error.contains(site.database.name()),
        "{error}"
    );
}

async fn a_locked_database_is_worth_another_try(site: &Site) {
    let mut holder = site.start().await;
    holder.begin();
    holder.note("held").await.unwrap();
    site.write("migrations/3_more.sql", "CREATE TABLE more (x);");
    let started = site.try_start(site.settings()).await;
    assert!(matches!(started, Err(StartError::Unavailable(_))));
    holder.commit().await.unwrap();
    site.start().await;
}
