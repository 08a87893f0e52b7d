//! What stops a proxy from starting, and what it says.

use super::*;

async fn refusal(site: &Site) -> String {
    match site.start().await.err().unwrap() {
        StartError::Invalid(error) => error.to_string(),
        StartError::Unavailable(error) => panic!("{error}"),
    }
}

#[tokio::test(flavor = "local")]
async fn a_procedure_that_does_not_fit_the_schema_is_named_with_its_line() {
    for (sql, cause) in [
        ("SELECT x FROM missing", "no such table: missing"),
        ("SELECT x FROM tab WHERE", "cannot prepare `main.p`"),
        ("SELECT y FROM tab", "returns no column `x`"),
        ("SELECT * FROM tab, part", "more than one column `x`"),
        ("DELETE FROM tab", "returns no column `x`"),
    ] {
        let site = Site::new(&format!("\n-- name: p :many\n-- returns: x i64\n{sql}"));
        let error = refusal(&site).await;
        assert!(error.contains(cause), "{error}");
        assert!(error.contains("all.sql:2\nhelp: "), "{error}");
    }
}

#[tokio::test(flavor = "local")]
async fn a_failed_migration_changes_nothing_and_can_be_corrected() {
    let site = Site::new(PROCEDURES);
    let good = "INSERT INTO note (body) VALUES ('once');";
    site.write("migrations/2_more.sql", &format!("{good} DROP TABLE gone;"));
    let error = refusal(&site).await;
    assert!(error.contains("no such table: gone") && error.contains("2_more.sql:1"));

    site.write("migrations/2_more.sql", good);
    site.start().await.unwrap().close().await;
    let mut proxy = site.start().await.unwrap();
    assert_eq!(site.client(&mut proxy, "a").notes().await, [text("once")]);
}

#[tokio::test(flavor = "local")]
async fn an_applied_migration_may_not_be_edited_or_removed() {
    let site = Site::new("");
    site.start().await.unwrap().close().await;
    site.write("migrations/1_schema.sql", "SELECT 1;");
    assert!(refusal(&site).await.contains("has been edited"));
    fs::remove_file(site.dir.path().join("migrations/1_schema.sql")).unwrap();
    site.write("migrations/2_later.sql", "SELECT 1;");
    assert!(refusal(&site).await.contains("its file is gone"));
}

#[tokio::test(flavor = "local")]
async fn an_older_release_starts_on_a_database_that_a_newer_one_has_migrated() {
    let site = Site::new("");
    site.write("migrations/2_later.sql", "CREATE TABLE later (a);");
    site.start().await.unwrap().close().await;
    fs::remove_file(site.dir.path().join("migrations/2_later.sql")).unwrap();
    site.start().await.unwrap().close().await;
    site.write("migrations/1_schema.sql", "SELECT 1;");
    assert!(refusal(&site).await.contains("has been edited"));
}

#[tokio::test(flavor = "local")]
async fn a_file_that_is_not_a_database_is_refused() {
    let site = Site::new("");
    site.write("main.db", &"not SQLite ".repeat(100));
    let error = refusal(&site).await;
    assert!(error.contains("not a database") && error.contains("main.db"));
}

#[tokio::test(flavor = "local")]
async fn a_locked_database_is_worth_another_try() {
    use sqlx::{Connection, Executor, SqliteConnection};

    let site = Site::new("");
    site.start().await.unwrap().close().await;
    site.write("migrations/2_more.sql", "CREATE TABLE more (x);");
    let mut other = SqliteConnection::connect(&site.settings().file)
        .await
        .unwrap();
    other.execute("BEGIN IMMEDIATE").await.unwrap();
    assert!(matches!(
        site.start().await,
        Err(StartError::Unavailable(_))
    ));
    other.close().await.unwrap();
    site.start().await.unwrap();
}
