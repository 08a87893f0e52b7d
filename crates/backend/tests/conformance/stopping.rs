//! A statement that is stopped really ends, and takes no other with it.

use std::future::ready;
use std::time::Duration;

use casemate_backend::Isolation;
use casemate_test_databases::{Engine, Test};
use casemate_wire::database::{Failure, Kind, Value};
use tokio::time::sleep;

use crate::sql::Sql;
use crate::subject::{Link, Subject, login};

/// 10^12 rows.
const ENDLESS: &str = "FROM t a, t b, t c, t d";

pub(crate) fn tests() -> Vec<Test> {
    let on_servers = cases![
        a_stop_works_over_tls,
        the_server_has_its_own_limit,
        a_wait_for_a_lock_can_be_stopped
    ];
    cases![
        a_limit_is_exact,
        passing_a_limit_ends_the_statement,
        a_stop_ends_the_statement,
        a_stop_never_reaches_the_next_statement,
        a_stopped_write_is_rolled_back,
    ]
    .chain(on_servers.map(Test::on_servers))
    .collect()
}

async fn with_rows(subject: &Subject) -> Link {
    let rows: Vec<String> = (0..1000).map(|n| format!("({n})")).collect();
    subject
        .create(&format!(
            "CREATE TABLE t (n BIGINT); INSERT INTO t VALUES {};",
            rows.join(", ")
        ))
        .await
}

/// Statements that give nothing for longer than a test may take.
fn slow(subject: &Subject) -> Vec<Sql> {
    let sleeps: &[&str] = subject.pick(
        &[],
        &["SELECT 1 AS n FROM pg_sleep(500)"],
        // These two succeed when they are killed.
        &[
            "SELECT SLEEP(500) AS n",
            "SELECT BENCHMARK(100000000000, SHA1(RAND())) AS n",
        ],
    );
    let busy = format!("SELECT max(a.n + b.n + c.n + d.n) AS n {ENDLESS}");
    sleeps
        .iter()
        .chain([&&*busy])
        .map(|text| Sql::read(text).nullable("n", Kind::I64))
        .collect()
}

/// Ready once the server is running a statement.
fn under_way(subject: &Subject) -> impl Future<Output = ()> + 'static {
    let watcher = Subject::new(&subject.database);
    async move {
        match watcher.engine() {
            // It cannot be watched. A stop that is early must work too.
            Engine::Sqlite => sleep(Duration::from_millis(50)).await,
            _ => watcher.wait_for(&watcher.running(), "1").await,
        }
    }
}

async fn assert_idle(subject: &Subject, link: &mut Link) {
    assert!(!link.is_broken());
    if subject.engine() != Engine::Sqlite {
        subject.wait_for(&subject.running(), "0").await;
    }
    assert_eq!(link.count("t").await, 1000);
}

async fn a_limit_is_exact(subject: &Subject) {
    let mut link = with_rows(subject).await;
    let all = |rows, bytes| {
        Sql::read("SELECT n FROM t")
            .column("n", Kind::I64)
            .within(rows, bytes)
    };
    let size = 1000 * Value::I64(0).size();
    assert_eq!(link.values(&all(1000, size)).await.len(), 1000);
    assert_eq!(link.failure(&all(999, size)).await, Failure::ManyRows);
    assert_eq!(link.failure(&all(1000, size - 1)).await, Failure::TooLarge);
}

async fn passing_a_limit_ends_the_statement(subject: &Subject) {
    let mut link = with_rows(subject).await;
    // Without the hint MySQL 8 joins for minutes before it sends a row.
    let endless = Sql::read(&format!("SELECT /*+ NO_BNL() */ a.n {ENDLESS}"));
    let numbers = endless.clone().column("n", Kind::I64);
    for (sql, failure) in [
        (numbers.clone().within(10, usize::MAX), Failure::ManyRows),
        (numbers.within(usize::MAX, 4096), Failure::TooLarge),
        (endless.column("n", Kind::Uuid), Failure::BadValue),
    ] {
        assert_eq!(link.failure(&sql).await, failure);
        assert_idle(subject, &mut link).await;
    }
}

async fn a_stop_ends_the_statement(subject: &Subject) {
    let mut link = with_rows(subject).await;
    for sql in slow(subject) {
        let fault = link.run_until(&sql, under_way(subject)).await.unwrap_err();
        assert_eq!(fault.failure, Failure::Cancelled);
        assert_idle(subject, &mut link).await;

        // This one comes before the engine has begun.
        let fault = link.run_until(&sql, ready(())).await.unwrap_err();
        assert_eq!(fault.failure, Failure::Cancelled);
        assert_idle(subject, &mut link).await;
    }
}

async fn a_stop_works_over_tls(subject: &Subject) {
    let server = subject.database.server();
    a_stop_ends_the_statement(&subject.over_tcp(server.port(), Some(server.ca_pem()))).await;
}

async fn a_stop_never_reaches_the_next_statement(subject: &Subject) {
    let mut link = with_rows(subject).await;
    let work = |rows: u64| {
        let sql = Sql::read("SELECT count(*) AS n FROM t a, t b WHERE a.n < ? AND a.n + b.n >= 0");
        sql.bind(Kind::I64, Value::I64(rows as i64))
            .column("n", Kind::I64)
    };
    // The stops fall before, around and after the ends of their statements.
    for round in 0..60 {
        let stop = sleep(Duration::from_millis(round % 4));
        match link.run_until(&work(round * 3), stop).await {
            Ok(rows) => assert_eq!(rows.values, [Value::I64(round as i64 * 3000)]),
            Err(fault) => assert_eq!(fault.failure, Failure::Cancelled),
        }
        assert_eq!(link.values(&work(100)).await, [Value::I64(100_000)]);
    }
}

async fn a_stopped_write_is_rolled_back(subject: &Subject) {
    let mut link = with_rows(subject).await;
    link.begin(Isolation::Serializable).await;
    link.write("INSERT INTO t VALUES (1)").await;
    let sql = Sql::write(&format!(
        "INSERT INTO t SELECT max(a.n + b.n + c.n + d.n) {ENDLESS}"
    ));
    let fault = link.run_until(&sql, under_way(subject)).await.unwrap_err();
    assert_eq!(fault.failure, Failure::Cancelled);
    link.rollback().await;
    assert_idle(subject, &mut link).await;
}

async fn a_wait_for_a_lock_can_be_stopped(subject: &Subject) {
    let (mut holder, mut waiter) = (with_rows(subject).await, subject.writer().await);
    holder.begin(Isolation::Statement).await;
    holder.write("DELETE FROM t").await;
    let fault = waiter
        .run_until(&Sql::write("DELETE FROM t"), under_way(subject))
        .await
        .unwrap_err();
    assert_eq!(fault.failure, Failure::Cancelled);
    holder.rollback().await;
    assert_idle(subject, &mut waiter).await;
}

async fn the_server_has_its_own_limit(subject: &Subject) {
    let mut holder = with_rows(subject).await;
    let database = &subject.database;
    let hasty = Subject::at(database, &login(database), Duration::from_millis(300));
    let mut link = hasty.writer().await;
    for sql in slow(subject) {
        assert_eq!(link.failure(&sql).await, Failure::Timeout);
    }
    holder.begin(Isolation::Statement).await;
    holder.write("DELETE FROM t").await;
    assert_eq!(
        link.failure(&Sql::write("DELETE FROM t")).await,
        Failure::Timeout
    );
}
