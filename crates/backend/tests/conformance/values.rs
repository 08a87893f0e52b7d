//! A value comes back as it went in, or not at all.

use casemate_test_databases::Test;
use casemate_wire::database::{DAYS, Failure, Kind, Value};

use crate::sql::Sql;
use crate::subject::Subject;

const DAY: i64 = 86_400_000_000;

pub(crate) fn tests() -> Vec<Test> {
    let on_servers = cases![
        decimals_never_pass_through_a_float,
        an_argument_must_fit_its_column
    ];
    cases![
        every_type_round_trips,
        a_misfit_is_a_bad_value,
        a_whole_sum_is_an_integer,
        a_backslash_is_plain_text
    ]
    .chain(on_servers.map(Test::on_servers))
    .collect()
}

fn column_type(subject: &Subject, kind: Kind) -> &'static str {
    match kind {
        Kind::I32 => "INTEGER",
        Kind::I64 => "BIGINT",
        Kind::F64 => "DOUBLE PRECISION",
        Kind::Bool => "BOOLEAN",
        Kind::Text => subject.pick("TEXT", "TEXT", "LONGTEXT COLLATE utf8mb4_bin"),
        Kind::Bytes => subject.pick("BLOB", "BYTEA", "LONGBLOB"),
        Kind::Timestamp => subject.pick("TEXT", "TIMESTAMPTZ", "DATETIME(6)"),
        Kind::Date => subject.pick("TEXT", "DATE", "DATE"),
        Kind::Uuid => subject.pick("TEXT", "UUID", "CHAR(36)"),
        Kind::Decimal => subject.pick("TEXT", "NUMERIC(28, 2)", "DECIMAL(28, 2)"),
        Kind::Json => subject.pick("TEXT", "JSONB", "JSON"),
    }
}

fn samples(kind: Kind) -> Vec<Value> {
    let (first, last) = (*DAYS.start(), *DAYS.end());
    let texts =
        |make: fn(String) -> Value, all: &[&str]| all.iter().map(|&it| make(it.into())).collect();
    match kind {
        Kind::I32 => [i32::MIN.into(), -1, 0, i32::MAX.into()]
            .map(Value::I64)
            .into(),
        Kind::I64 => [i64::MIN, -1, 0, i64::MAX].map(Value::I64).into(),
        Kind::F64 => [f64::MIN, -0.1, 0.0, f64::MIN_POSITIVE, 3.0, f64::MAX]
            .map(Value::F64)
            .into(),
        Kind::Bool => [false, true].map(Value::Bool).into(),
        Kind::Text => texts(
            Value::Text,
            &["", "007", "'\"\\ ?$1 %_\n", "é🦀", &"x".repeat(300_000)],
        ),
        Kind::Bytes => [vec![], (0..=255).collect(), vec![0; 300_000]]
            .map(Value::Bytes)
            .into(),
        Kind::Timestamp => {
            let ends = [i64::from(first) * DAY, (i64::from(last) + 1) * DAY - 1];
            ends.into_iter()
                .chain([-1, 0, 1_700_000_000_000_100])
                .map(Value::Timestamp)
                .collect()
        }
        Kind::Date => [first, -1, 0, 19_782, last].map(Value::Date).into(),
        Kind::Uuid => [[0; 16], *b"0123456789abcdef", [255; 16]]
            .map(Value::Uuid)
            .into(),
        Kind::Decimal => {
            let most = "99999999999999999999999999.99";
            texts(
                Value::Decimal,
                &["0.00", "0.01", "-19.90", most, &format!("-{most}")],
            )
        }
        // Spaced as the engines that keep no spacing print it.
        Kind::Json => texts(
            Value::Json,
            &["null", "17", r#""é\\""#, r#"{"a": [1, true, {}]}"#],
        ),
    }
}

async fn every_type_round_trips(subject: &Subject) {
    let table = |kind| {
        format!(
            "CREATE TABLE t_{kind} (id BIGINT, v {});",
            column_type(subject, kind)
        )
    };
    let mut link = subject.create(&Kind::ALL.map(table).concat()).await;
    for kind in Kind::ALL {
        for (id, value) in samples(kind).into_iter().chain([Value::Null]).enumerate() {
            let id = Value::I64(id as i64);
            let insert = Sql::write(&format!("INSERT INTO t_{kind} VALUES (?, ?)"));
            let insert = insert.bind(Kind::I64, id.clone()).bind(kind, value.clone());
            link.check(&insert).await.unwrap();
            link.values(&insert).await;

            let select = Sql::read(&format!("SELECT v FROM t_{kind} WHERE id = ?"));
            let select = select.bind(Kind::I64, id.clone()).nullable("v", kind);
            link.check(&select).await.unwrap();
            assert_eq!(
                link.values(&select).await,
                std::slice::from_ref(&value),
                "{kind}"
            );

            // MySQL 8 takes a bare placeholder of bytes for text.
            let is_cast = kind == Kind::Bytes && subject.pick(false, false, true);
            let echo = if is_cast {
                "SELECT CAST(? AS BINARY) AS v"
            } else {
                "SELECT ? AS v"
            };
            let echo = Sql::read(echo)
                .bind(kind, value.clone())
                .nullable("v", kind);
            link.check(&echo).await.unwrap();
            assert_eq!(
                link.values(&echo).await,
                std::slice::from_ref(&value),
                "{kind}"
            );

            if kind != Kind::Json && value != Value::Null {
                let find = Sql::read(&format!("SELECT id FROM t_{kind} WHERE v = ?"));
                let find = find.bind(kind, value).column("id", Kind::I64);
                assert_eq!(link.values(&find).await, [id], "{kind}");
            }
        }
    }
}

async fn a_misfit_is_a_bad_value(subject: &Subject) {
    let mut link = subject.writer().await;
    let misfits = [
        ("NULLIF(1, 1)", Kind::I64),
        ("2147483648", Kind::I32),
        ("9223372036854775808", Kind::I64),
        ("1.5", Kind::I64),
        ("2", Kind::Bool),
        ("9007199254740993", Kind::F64),
        ("lower('12')", Kind::I64),
        ("12", Kind::Text),
        ("lower('text')", Kind::Bytes),
        (subject.pick("x'ff'", "'\\xff'::bytea", "x'ff'"), Kind::Text),
        ("lower('secret')", Kind::Uuid),
        ("lower('secret')", Kind::Json),
        ("lower('secret')", Kind::Decimal),
        ("lower('2023-02-30')", Kind::Date),
        (
            subject.pick(
                "'secret'",
                "'infinity'::timestamptz",
                "TIMESTAMP '9999-12-31 00:00:00'",
            ),
            Kind::Timestamp,
        ),
        ("0.123456789012345678901234567891", Kind::Decimal),
    ];
    for (expression, kind) in misfits {
        let sql = Sql::read(&format!("SELECT {expression} AS v")).column("v", kind);
        let fault = link.run(&sql).await.expect_err(expression);
        assert_eq!(
            fault.failure,
            Failure::BadValue,
            "{expression} as {kind}: {fault}"
        );
        assert!(
            fault.to_string().contains("`v`") && !fault.to_string().contains("secret"),
            "{fault}"
        );
        assert!(!link.is_broken());
    }
}

async fn a_whole_sum_is_an_integer(subject: &Subject) {
    let mut link = subject
        .create("CREATE TABLE t (n BIGINT); INSERT INTO t VALUES (1), (2);")
        .await;
    let sql = Sql::read("SELECT sum(n) AS total, avg(n) AS mean, count(*) > 1 AS many FROM t");
    let sql = sql
        .column("total", Kind::I64)
        .column("mean", Kind::F64)
        .column("many", Kind::Bool);
    link.check(&sql).await.unwrap();
    assert_eq!(
        link.values(&sql).await,
        [Value::I64(3), Value::F64(1.5), Value::Bool(true)]
    );
}

async fn a_backslash_is_plain_text(subject: &Subject) {
    let mut link = subject
        .create(r"CREATE TABLE t (v TEXT); INSERT INTO t VALUES ('a\n' || '\');")
        .await;
    let sql = Sql::read(r"SELECT v || '\' AS v FROM t").column("v", Kind::Text);
    assert_eq!(link.values(&sql).await, [Value::Text(r"a\n\\".into())]);
}

async fn decimals_never_pass_through_a_float(subject: &Subject) {
    let schema = "CREATE TABLE t (v DECIMAL(28, 2));
        INSERT INTO t VALUES (10000000000000000000.01), (10000000000000000000.02);";
    let mut link = subject.create(schema).await;
    let decimal = |text: &str| Value::Decimal(text.into());
    let sql = Sql::read("SELECT v + ? AS v FROM t WHERE v IN (?, ?)").column("v", Kind::Decimal);
    let arguments = ["0.10", "10000000000000000000.01", "5"].map(decimal);
    let sql = arguments
        .into_iter()
        .fold(sql, |sql, value| sql.bind(Kind::Decimal, value));
    link.check(&sql).await.unwrap();
    let [Value::Decimal(sum)] = &link.values(&sql).await[..] else {
        panic!("not one row")
    };
    assert_eq!(sum.trim_end_matches('0'), "10000000000000000000.11");
}

async fn an_argument_must_fit_its_column(subject: &Subject) {
    let mut link = subject
        .create("CREATE TABLE t (n SMALLINT, s VARCHAR(2), d DECIMAL(3, 1));")
        .await;
    for (column, kind, value) in [
        ("n", Kind::I64, Value::I64(40_000)),
        ("s", Kind::Text, Value::Text("abc".into())),
        ("d", Kind::Decimal, Value::Decimal("100.0".into())),
    ] {
        let sql = Sql::write(&format!("INSERT INTO t ({column}) VALUES (?)")).bind(kind, value);
        assert_eq!(link.failure(&sql).await, Failure::BadArgument, "{column}");
    }
    assert_eq!(link.count("t").await, 0);
}
