//! All of a transaction, or none.

use std::cell::Cell;
use std::fs::File;

use casemate_backend::Isolation;
use casemate_test_databases::{Engine, Test};
use casemate_wire::database::Failure;

use crate::sql::Sql;
use crate::subject::{Link, Subject};

const SCHEMA: &str =
    "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT); INSERT INTO t VALUES (1, 0), (2, 0);";

pub(crate) fn tests() -> Vec<Test> {
    let on_servers = cases![
        a_deadlock_is_a_conflict,
        write_skew_is_a_conflict,
        a_statement_sees_the_latest_commit
    ];
    cases![only_a_commit_is_seen, a_commit_after_a_failure_does_not_lie]
        .chain(on_servers.map(Test::on_servers))
        .chain(cases![a_backup_during_writes_is_whole].map(|test| test.only(&[Engine::Sqlite])))
        .collect()
}

async fn only_a_commit_is_seen(subject: &Subject) {
    let (mut writer, mut reader) = (subject.create(SCHEMA).await, subject.reader().await);
    for (isolation, rows) in [(Isolation::Statement, 2), (Isolation::Serializable, 3)] {
        let insert = format!("INSERT INTO t VALUES ({}, 0)", rows + 1);
        writer.begin(isolation).await;
        writer.write(&insert).await;
        assert_eq!(
            (writer.count("t").await, reader.count("t").await),
            (rows + 1, rows)
        );
        writer.rollback().await;
        writer.rollback().await;
        assert_eq!(writer.count("t").await, rows);

        writer.begin(isolation).await;
        writer.write(&insert).await;
        writer.commit().await.unwrap();
        reader.begin(isolation).await;
        assert_eq!(reader.count("t").await, rows + 1);
        reader.commit().await.unwrap();
    }
}

async fn a_commit_after_a_failure_does_not_lie(subject: &Subject) {
    let mut link = subject.create(SCHEMA).await;
    link.begin(Isolation::Serializable).await;
    link.write("INSERT INTO t VALUES (3, 0)").await;
    link.failure(&Sql::write("INSERT INTO t VALUES (1, 0)"))
        .await;
    let is_committed = link.commit().await.is_ok();
    assert_eq!(link.count("t").await, 2 + i64::from(is_committed));
}

/// Runs the last statement of a transaction, and ends it.
async fn finish(link: &mut Link, text: &str) -> Option<Failure> {
    if let Err(fault) = link.run(&Sql::write(text)).await {
        link.rollback().await;
        return Some(fault.failure);
    }
    link.commit().await.err().map(|fault| fault.failure)
}

async fn assert_one_wins([first, second]: &mut [Link; 2], texts: [&str; 2]) {
    let outcomes = tokio::join!(finish(first, texts[0]), finish(second, texts[1]));
    let conflict = Some(Failure::Conflict);
    assert!(
        outcomes == (None, conflict.clone()) || outcomes == (conflict, None),
        "{outcomes:?}"
    );
    assert!(!first.is_broken() && !second.is_broken());
}

const UPDATES: [&str; 2] = [
    "UPDATE t SET n = n + 1 WHERE id = 1",
    "UPDATE t SET n = n + 1 WHERE id = 2",
];

async fn a_deadlock_is_a_conflict(subject: &Subject) {
    let mut links = [subject.create(SCHEMA).await, subject.writer().await];
    for (link, update) in links.iter_mut().zip(UPDATES) {
        link.begin(Isolation::Statement).await;
        link.write(update).await;
    }
    assert_one_wins(&mut links, [UPDATES[1], UPDATES[0]]).await;
    assert_eq!(links[0].count("t WHERE n = 1").await, 2);
}

async fn write_skew_is_a_conflict(subject: &Subject) {
    let mut links = [subject.create(SCHEMA).await, subject.writer().await];
    for link in &mut links {
        link.begin(Isolation::Serializable).await;
        assert_eq!(link.count("t WHERE n = 0").await, 2);
    }
    assert_one_wins(&mut links, UPDATES).await;
    assert_eq!(links[0].count("t WHERE n = 0").await, 1);
}

async fn a_statement_sees_the_latest_commit(subject: &Subject) {
    let (mut link, mut other) = (subject.create(SCHEMA).await, subject.writer().await);
    // Its level must not outlast it.
    link.begin(Isolation::Serializable).await;
    link.commit().await.unwrap();
    link.begin(Isolation::Statement).await;
    assert_eq!(link.count("t").await, 2);
    other.write("DELETE FROM t").await;
    assert_eq!(link.count("t").await, 0);
}

async fn a_backup_during_writes_is_whole(subject: &Subject) {
    let mut writer = subject
        .create("CREATE TABLE t (n BIGINT, filler BLOB);")
        .await;
    let mut pair = async || {
        writer.begin(Isolation::Serializable).await;
        writer
            .write("INSERT INTO t VALUES (1, zeroblob(20000))")
            .await;
        writer
            .write("INSERT INTO t VALUES (-1, zeroblob(20000))")
            .await;
        writer.commit().await.unwrap();
    };
    for _ in 0..50 {
        pair().await;
    }
    let (copy, is_done) = (subject.database.server().database(), Cell::new(false));
    let back_up = async {
        let size = subject
            .sqlite()
            .back_up(File::create(copy.file()).unwrap())
            .await;
        is_done.set(true);
        size.unwrap()
    };
    let write = async {
        while !is_done.get() {
            pair().await;
        }
    };
    let (size, ()) = tokio::join!(back_up, write);
    assert_eq!(size, copy.file().metadata().unwrap().len());
    let mut restored = Subject::new(&copy).writer().await;
    assert_eq!(
        restored
            .count("pragma_integrity_check WHERE integrity_check = 'ok'")
            .await,
        1
    );
    let credits = restored.count("t WHERE n = 1").await;
    assert!(credits >= 50);
    assert_eq!(restored.count("t WHERE n = -1").await, credits);
}
