//! What is peculiar to PostgreSQL. The crate's suite has the rest.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use casemate_backend::{
    Access, Address, Argument, Backend, Connection, Isolation, Limits, Postgres, Query, Server,
    Slot, Statement,
};
use casemate_test_databases::{Database, Engine, Test};
use casemate_wire::control::SecretBytes;
use casemate_wire::database::{Failure, Field, Kind, Type, Value};

type Db = <Postgres as Backend>::Connection;

macro_rules! on_postgres {
    ($($name:ident),* $(,)?) => {
        [$(Test::new(stringify!($name), |database| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let test = async { $name(database, &mut connect(database).await).await };
            runtime.unwrap().block_on(test);
        })
        .only(&[Engine::Postgres])),*]
    };
}

fn main() -> std::process::ExitCode {
    casemate_test_databases::run(on_postgres![
        text_and_json_take_the_type_of_their_column,
        a_numeric_is_read_as_it_was_written,
        a_star_survives_a_migration_anywhere_in_a_transaction,
        a_changed_type_fails_no_first_statement,
        a_stop_ends_a_whole_pipeline_and_nothing_later,
    ])
}

/// Over TLS, which a cancel request must use too.
async fn connect(database: &Database) -> Db {
    let server = Server {
        address: Address::Tcp {
            host: "127.0.0.1".to_owned(),
            port: database.server().port(),
            roots: Some(database.server().ca_pem()),
        },
        user: database.user().to_owned(),
        password: Some(SecretBytes(database.password().into())),
        database: database.name().to_owned(),
    };
    let postgres = Postgres::new(&server, Duration::from_secs(600)).unwrap();
    postgres.connect(Access::Write).await.unwrap()
}

/// Its one column is `a`.
fn query<'a>(sql: &str, arguments: &[(Kind, Argument<'a>)], kind: Kind) -> Query<'a> {
    let slot = |(kind, argument): &(Kind, Argument<'_>)| Slot {
        kind: *kind,
        is_array: matches!(argument, Argument::Array(_)),
    };
    let (name, ty) = (
        "a".to_owned(),
        Type {
            kind,
            nullable: false,
        },
    );
    Query {
        statement: Arc::new(Statement {
            sql: sql.into(),
            slots: arguments.iter().map(slot).collect(),
            columns: vec![Field { name, ty }],
            writes: !sql.starts_with("SELECT"),
        }),
        arguments: arguments
            .iter()
            .map(|(_, argument)| argument.clone())
            .collect(),
        limits: Limits {
            rows: 100,
            bytes: 100_000,
        },
    }
}

async fn run(db: &mut Db, query: &Query<'_>) -> Result<Vec<Value>, Failure> {
    let result = db.run(query, pin!(pending())).await;
    result
        .map(|rows| rows.values)
        .map_err(|fault| fault.failure)
}

async fn text_and_json_take_the_type_of_their_column(database: &Database, db: &mut Db) {
    database.sql_as_user(
        "CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN word AS text; \
         CREATE TABLE t (m mood, c citext, w word, j json, ip inet)",
    );
    let [glad, upper, ip] = ["glad", "GLAD", "::1"].map(|text| Value::Text(text.to_owned()));
    let json = Value::Json("[1,  2]".to_owned());
    let text = |value| (Kind::Text, Argument::One(value));

    let sql = "INSERT INTO t VALUES ($1, $2, $3, $4, $5::inet) RETURNING j AS a";
    let as_json = (Kind::Json, Argument::One(&json));
    let arguments = [text(&glad), text(&glad), text(&glad), as_json, text(&ip)];
    let inserted = run(db, &query(sql, &arguments, Kind::Json)).await;
    assert_eq!(inserted, Ok(vec![json.clone()]));

    // The server cannot choose for $1, and saying so must not end the transaction.
    db.begin(Isolation::Serializable).await.unwrap();
    let moods = (Kind::Text, Argument::Array(vec![&glad, &Value::Null]));
    let arguments = [text(&Value::Null), text(&upper), moods];
    for column in ["m", "c", "w"] {
        let sql =
            format!("SELECT {column} AS a FROM t WHERE $1 IS NULL AND c = $2 AND m = ANY($3)");
        let found = run(db, &query(&sql, &arguments, Kind::Text)).await;
        assert_eq!(found, Ok(vec![glad.clone()]));
    }
    db.commit().await.unwrap();

    let mistaken = query("SELECT 1 AS a WHERE 1 = $1", &[text(&glad)], Kind::I32);
    assert!(db.check(&mistaken.statement).await.is_err());
}

async fn a_numeric_is_read_as_it_was_written(_: &Database, db: &mut Db) {
    let texts = [
        "0",
        "0.00",
        "-19.90",
        "10000",
        "100000000.5",
        "0.000000001",
        "-0.00012345",
    ];
    let values = texts.map(|text| Value::Decimal(text.to_owned()));
    let list = [(Kind::Decimal, Argument::Array(values.iter().collect()))];
    let found = run(db, &query("SELECT unnest($1) AS a", &list, Kind::Decimal)).await;
    assert_eq!(found, Ok(values.to_vec()));
    for (value, kind) in [
        ("'NaN'::numeric", Kind::Decimal),
        ("1e40::numeric", Kind::Decimal),
        ("1.5::numeric", Kind::I64),
        ("'-infinity'::timestamptz", Kind::Timestamp),
        ("'infinity'::date", Kind::Date),
    ] {
        let found = run(db, &query(&format!("SELECT {value} AS a"), &[], kind)).await;
        assert_eq!(found, Err(Failure::BadValue), "{value}");
    }
}

async fn a_star_survives_a_migration_anywhere_in_a_transaction(database: &Database, db: &mut Db) {
    database.sql_as_user("CREATE TABLE t AS SELECT 1 AS a");
    for column in ["b", "c"] {
        db.begin(Isolation::Serializable).await.unwrap();
        for sql in ["SELECT 1 AS a", "UPDATE t SET a = 1 RETURNING *"] {
            let found = run(db, &query(sql, &[], Kind::I32)).await;
            assert_eq!(found, Ok(vec![Value::I64(1)]));
        }
        db.commit().await.unwrap();
        database.sql_as_user(&format!("ALTER TABLE t ADD {column} int"));
    }
}

async fn a_changed_type_fails_no_first_statement(database: &Database, db: &mut Db) {
    database.sql_as_user("CREATE TABLE t AS SELECT 1 AS a");
    let update = query("UPDATE t SET a = a + 1 RETURNING a", &[], Kind::I64);
    for expected in [2, 3] {
        db.begin(Isolation::Statement).await.unwrap();
        assert_eq!(run(db, &update).await, Ok(vec![Value::I64(expected)]));
        db.commit().await.unwrap();
        database.sql_as_user("ALTER TABLE t ALTER a TYPE bigint");
    }
}

async fn a_stop_ends_a_whole_pipeline_and_nothing_later(database: &Database, db: &mut Db) {
    let slow = || query("SELECT 1 AS a FROM pg_sleep(600)", &[], Kind::I32);
    let queries: Vec<_> = std::iter::repeat_with(slow).take(8).collect();
    let sleeping = "SELECT count(*) FROM pg_stat_activity \
                    WHERE datname = current_database() AND wait_event = 'PgSleep'";
    let stop = pin!(async {
        while database.sql(sleeping).trim() == "0" {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    });
    let mut answers = Vec::new();
    let keep =
        |answer: Result<_, casemate_backend::Fault>| answers.push(answer.unwrap_err().failure);
    db.run_all(&queries, stop, keep).await;
    assert_eq!(answers, [Failure::Cancelled]);
    assert_eq!(database.sql(sleeping).trim(), "0");
    let later = query("SELECT 1 AS a FROM pg_sleep(0.05)", &[], Kind::I32);
    assert_eq!(run(db, &later).await, Ok(vec![Value::I64(1)]));
}
