//! What only MariaDB and MySQL have.

use std::time::Duration;

use casemate_backend::Isolation;
use casemate_test_databases::{Engine, Test};
use casemate_wire::database::{Failure, Kind, Value};

use crate::sql::Sql;
use crate::subject::{Subject, login};

pub(crate) fn tests() -> Vec<Test> {
    cases![
        its_own_types_are_read_exactly,
        returning_works_where_there_is_any,
        the_session_has_the_limit
    ]
    .chain(cases![the_servers_defaults_change_nothing].map(Test::with_own_server))
    .map(|test| test.only(&[Engine::Mysql]))
    .collect()
}

fn is_mariadb(subject: &Subject) -> bool {
    subject
        .database
        .sql("SELECT VERSION();")
        .contains("MariaDB")
}

async fn its_own_types_are_read_exactly(subject: &Subject) {
    let text = |text: &str| Some(Value::Text(text.into()));
    let uuid = Some(Value::Uuid(*b"0123456789abcdef"));
    let uuid_type = if is_mariadb(subject) {
        "UUID"
    } else {
        "CHAR(36)"
    };
    let mut link = subject.writer().await;
    for (number, (column, stored, kind, wanted)) in [
        ("TINYINT UNSIGNED", "255", Kind::I32, Some(Value::I64(255))),
        (
            "TINYINT(1) UNSIGNED",
            "255",
            Kind::I32,
            Some(Value::I64(255)),
        ),
        (
            "MEDIUMINT",
            "-8388608",
            Kind::I32,
            Some(Value::I64(-8_388_608)),
        ),
        ("INT UNSIGNED", "4294967295", Kind::I32, None),
        ("BIGINT UNSIGNED", "18446744073709551615", Kind::I64, None),
        (
            "BIGINT UNSIGNED",
            "18446744073709551615",
            Kind::Decimal,
            Some(Value::Decimal(u64::MAX.to_string())),
        ),
        ("BOOLEAN", "2", Kind::Bool, None),
        ("BIT(1)", "1", Kind::Bool, Some(Value::Bool(true))),
        ("BIT(16)", "258", Kind::I64, Some(Value::I64(258))),
        ("YEAR", "2024", Kind::I32, Some(Value::I64(2024))),
        ("FLOAT", "0.5", Kind::F64, Some(Value::F64(0.5))),
        ("DOUBLE", "0.5", Kind::Decimal, None),
        ("DATE", "'0000-00-00'", Kind::Date, None),
        ("DATE", "'2024-00-01'", Kind::Date, None),
        ("DATETIME", "'0000-00-00'", Kind::Timestamp, None),
        ("DATETIME", "'2024-01-01'", Kind::Date, None),
        (
            "TIMESTAMP NULL",
            "'1970-01-02 02:00:00'",
            Kind::Timestamp,
            Some(Value::Timestamp(86_400_000_000)),
        ),
        ("TIME", "'01:00'", Kind::Text, None),
        (
            "VARCHAR(9) COLLATE utf8mb4_bin",
            "'é'",
            Kind::Text,
            text("é"),
        ),
        ("VARCHAR(9) COLLATE utf8mb4_bin", "'é'", Kind::Bytes, None),
        (
            "VARCHAR(9) CHARACTER SET latin1",
            "'é'",
            Kind::Text,
            text("é"),
        ),
        ("VARBINARY(9)", "'a'", Kind::Text, None),
        ("ENUM('a', 'b')", "'b'", Kind::Text, text("b")),
        ("BINARY(16)", "'0123456789abcdef'", Kind::Uuid, uuid.clone()),
        ("BINARY(15)", "'0123456789abcde'", Kind::Uuid, None),
        (
            uuid_type,
            "'30313233-3435-3637-3839-616263646566'",
            Kind::Uuid,
            uuid,
        ),
    ]
    .into_iter()
    .enumerate()
    {
        subject.database.sql(&format!(
            "SET sql_mode = '', time_zone = '+02:00';
             CREATE TABLE t{number} (v {column}); INSERT INTO t{number} VALUES ({stored});"
        ));
        let sql = Sql::read(&format!("SELECT v FROM t{number}")).nullable("v", kind);
        let found = link
            .run(&sql)
            .await
            .map(|rows| rows.values)
            .map_err(|fault| fault.failure);
        assert_eq!(
            found,
            wanted.map(|value| vec![value]).ok_or(Failure::BadValue),
            "{column}"
        );
    }
}

async fn returning_works_where_there_is_any(subject: &Subject) {
    let mut link = subject.create("CREATE TABLE t (a BIGINT);").await;
    let insert = Sql::write("INSERT INTO t VALUES (1), (2) RETURNING a");
    let with_rows = insert.clone().column("a", Kind::I64);
    if !is_mariadb(subject) {
        return assert!(link.check(&with_rows).await.unwrap_err().is_syntax);
    }
    link.check(&with_rows).await.unwrap();
    assert_eq!(
        link.failure(&with_rows.clone().within(1, usize::MAX)).await,
        Failure::ManyRows
    );
    assert_eq!(link.count("t").await, 0);
    assert_eq!(
        link.values(&with_rows).await,
        [Value::I64(1), Value::I64(2)]
    );
    assert_eq!(link.run(&insert.within(1, 0)).await.unwrap().count, 2);
}

/// It is what ends a statement whose proxy has died.
async fn the_session_has_the_limit(subject: &Subject) {
    let database = &subject.database;
    let mut link = Subject::at(database, &login(database), Duration::from_millis(90_500))
        .writer()
        .await;
    let limits = match is_mariadb(subject) {
        true => "@@max_statement_time = 90.5 AND @@idle_transaction_timeout = 91",
        false => "@@max_execution_time = 90500",
    };
    let waits = "@@lock_wait_timeout = 91 AND @@innodb_lock_wait_timeout = 91";
    assert_eq!(
        link.count(&format!("DUAL WHERE {limits} AND {waits}"))
            .await,
        1
    );
}

async fn the_servers_defaults_change_nothing(subject: &Subject) {
    subject.database.sql(
        "SET GLOBAL sql_mode = '', GLOBAL time_zone = '+05:00', GLOBAL autocommit = 0, \
         GLOBAL completion_type = 'RELEASE', GLOBAL lc_messages = 'de_DE';",
    );
    let mut link = subject
        .create("CREATE TABLE t (s VARCHAR(1), CONSTRAINT once UNIQUE (s));")
        .await;
    link.begin(Isolation::Statement).await;
    link.write("INSERT INTO t VALUES ('a')").await;
    link.commit().await.unwrap();
    let insert = |text| Sql::write(&format!("INSERT INTO t VALUES ('{text}')"));
    assert_eq!(
        link.failure(&insert("a")).await,
        Failure::Unique(Some("once".into()))
    );
    assert_eq!(link.failure(&insert("bc")).await, Failure::BadArgument);
    assert_eq!(link.count("t WHERE NOW() = UTC_TIMESTAMP()").await, 1);
}
