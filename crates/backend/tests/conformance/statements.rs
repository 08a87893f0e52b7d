//! Checking and running one statement.

use casemate_test_databases::Test;
use casemate_wire::database::{Failure, Kind, Value};

use crate::sql::Sql;
use crate::subject::Subject;

const SCHEMA: &str = "CREATE TABLE t (a BIGINT, b TEXT); INSERT INTO t VALUES (1, 'x'), (2, 'y');";

pub(crate) fn tests() -> Vec<Test> {
    cases![
        a_check_finds_mistakes_and_runs_nothing,
        columns_are_found_by_name,
        a_write_counts_the_rows_that_it_matched,
        a_star_can_widen,
        a_reader_cannot_write,
        constraints_are_told_apart,
        reads_are_answered_in_order,
        more_statements_run_than_stay_prepared,
    ]
    .chain(cases![a_check_knows_a_columns_type].map(Test::on_servers))
    .collect()
}

async fn a_check_finds_mistakes_and_runs_nothing(subject: &Subject) {
    let mut link = subject.create(SCHEMA).await;
    assert!(
        link.check(&Sql::read("SELECT a FROM t WHERE WHERE"))
            .await
            .unwrap_err()
            .is_syntax
    );
    for wrong in [
        "SELECT a FROM missing",
        "SELECT b FROM t",
        "SELECT a, a FROM t",
    ] {
        let fault = link
            .check(&Sql::read(wrong).column("a", Kind::I64))
            .await
            .expect_err(wrong);
        assert!(!fault.is_syntax && fault.detail.is_some(), "{fault:?}");
    }
    link.check(&Sql::write("DELETE FROM t")).await.unwrap();
    assert_eq!(link.count("t").await, 2);
}

async fn a_check_knows_a_columns_type(subject: &Subject) {
    let mut link = subject.create(SCHEMA).await;
    let sql = Sql::read("SELECT b FROM t WHERE a = ?").bind(Kind::I64, Value::I64(1));
    let fault = link.check(&sql.column("b", Kind::I64)).await.unwrap_err();
    assert!(fault.to_string().contains("`b`"), "{fault}");
}

async fn columns_are_found_by_name(subject: &Subject) {
    let mut link = subject.create(SCHEMA).await;
    let sql = Sql::read(r#"SELECT 0.5 AS other, a AS "A", b FROM t ORDER BY 2"#);
    let rows = link
        .run(&sql.column("b", Kind::Text).column("a", Kind::I64))
        .await
        .unwrap();
    let text = |text: &str| Value::Text(text.into());
    assert_eq!(
        rows.values,
        [text("x"), Value::I64(1), text("y"), Value::I64(2)]
    );
    assert_eq!(rows.count, 2);
}

async fn a_write_counts_the_rows_that_it_matched(subject: &Subject) {
    let mut link = subject.create(SCHEMA).await;
    let unchanging = Sql::write("UPDATE t SET a = a").within(1, 0);
    assert_eq!(link.run(&unchanging).await.unwrap().count, 2);
    assert_eq!(link.write("DELETE FROM t WHERE a = 3").await, 0);
    assert_eq!(
        link.run(&Sql::read("SELECT a FROM t")).await.unwrap().count,
        2
    );
}

async fn a_star_can_widen(subject: &Subject) {
    let mut link = subject.create(SCHEMA).await;
    let sql = Sql::read("SELECT t.*, a + 1 AS next FROM t WHERE a = 1").column("next", Kind::I64);
    let sql = sql.column("b", Kind::Text);
    let before = link.values(&sql).await;
    subject
        .database
        .sql_as_user("ALTER TABLE t ADD COLUMN c TEXT;");
    assert_eq!(link.values(&sql).await, before);
    link.check(&sql.nullable("c", Kind::Text)).await.unwrap();
}

async fn a_reader_cannot_write(subject: &Subject) {
    let _writer = subject.create(SCHEMA).await;
    let mut reader = subject.reader().await;
    for sql in [
        Sql::read("DELETE FROM t"),
        Sql::write("DELETE FROM t"),
        Sql::read("DROP TABLE t"),
    ] {
        assert_eq!(reader.failure(&sql).await, Failure::Failed);
    }
    assert_eq!(reader.count("t").await, 2);
    reader.close().await;
}

async fn constraints_are_told_apart(subject: &Subject) {
    let schema = "CREATE TABLE parent (id BIGINT PRIMARY KEY);
        CREATE TABLE t (
            name VARCHAR(40) NOT NULL, parent BIGINT, n BIGINT,
            CONSTRAINT one_name UNIQUE (name),
            CONSTRAINT has_parent FOREIGN KEY (parent) REFERENCES parent (id),
            CONSTRAINT is_positive CHECK (n > 0)
        );
        INSERT INTO parent VALUES (1);
        INSERT INTO t VALUES ('x'' for key ''secret', 1, 1);";
    let mut link = subject.create(schema).await;
    for (text, kind, name) in [
        (
            "INSERT INTO t VALUES ('x'' for key ''secret', 1, 1)",
            "unique",
            Some("one_name"),
        ),
        ("INSERT INTO parent VALUES (1)", "unique", None),
        (
            "INSERT INTO t VALUES ('y', 2, 1)",
            "foreign",
            Some("has_parent"),
        ),
        ("DELETE FROM parent", "foreign", Some("has_parent")),
        (
            "INSERT INTO t VALUES ('y', 1, 0)",
            "check",
            Some("is_positive"),
        ),
        ("INSERT INTO t VALUES (NULL, 1, 1)", "check", None),
        ("INSERT INTO t (n) VALUES (1)", "check", None),
    ] {
        let found = match (link.failure(&Sql::write(text)).await, kind) {
            (Failure::Unique(it), "unique")
            | (Failure::ForeignKey(it), "foreign")
            | (Failure::Check(it), "check") => it,
            (other, _) => panic!("{other:?} for {text}"),
        };
        assert!(!format!("{found:?}").contains("secret"));
        // SQLite does not name them all.
        if name.is_some() && subject.pick(false, true, true) {
            assert_eq!(found.as_deref(), name);
        }
    }
    assert_eq!(link.count("t").await, 1);
}

async fn reads_are_answered_in_order(subject: &Subject) {
    let _writer = subject.create(SCHEMA).await;
    let mut reader = subject.reader().await;
    let read = |number| match number {
        3 => Sql::read("SELECT a FROM missing").column("a", Kind::I64),
        5 => Sql::read("SELECT a FROM t")
            .column("a", Kind::I64)
            .within(1, usize::MAX),
        _ => Sql::read("SELECT ? AS a")
            .bind(Kind::I64, Value::I64(number))
            .column("a", Kind::I64),
    };
    let all: Vec<Sql> = (0..10).map(read).collect();
    let mut answers = Vec::new();
    while answers.len() < all.len() {
        let more = reader.run_all(&all[answers.len()..]).await;
        assert!(!more.is_empty());
        answers.extend(more);
    }
    for (number, answer) in (0..).zip(answers) {
        let wanted = match number {
            3 => Err(Failure::Failed),
            5 => Err(Failure::ManyRows),
            _ => Ok(vec![Value::I64(number)]),
        };
        assert_eq!(
            answer
                .map(|rows| rows.values)
                .map_err(|fault| fault.failure),
            wanted
        );
    }
    assert!(reader.run_all(&[]).await.is_empty());
}

async fn more_statements_run_than_stay_prepared(subject: &Subject) {
    let mut link = subject.writer().await;
    for number in (0..1200).chain(0..3) {
        let sql = Sql::read(&format!("SELECT {number} AS n")).column("n", Kind::I64);
        assert_eq!(link.values(&sql).await, [Value::I64(number)]);
    }
}
