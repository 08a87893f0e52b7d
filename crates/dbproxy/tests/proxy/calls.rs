//! What a well-behaved service gets.

use super::*;

pub(crate) fn tests() -> Vec<Test> {
    let everywhere = suite![
        every_type_comes_back_as_it_went,
        a_value_that_does_not_fit_its_type_is_an_error,
        broken_constraints_are_told_apart_and_only_the_log_has_the_details,
        a_write_whose_result_is_refused_is_rolled_back,
        a_runaway_statement_is_ended_by_its_deadline_or_a_cancellation,
        a_claimed_deadline_is_clamped,
    ];
    let sqlite = suite![
        a_number_is_converted_only_if_it_is_exact,
        a_bulk_insert_can_use_a_large_parameter_twice,
    ];
    let sqlite = sqlite.map(|test| test.only(&[Engine::Sqlite]));
    everywhere.chain(sqlite).collect()
}

pub(crate) const ECHO: &str = "
-- name: echo :one
-- params: i i64, f f64, b bool, t text?, y bytes?
-- returns: i i64, f f64, b bool, t text?, y bytes?
SELECT :i AS i, :f AS f, :b AS b, :t AS t, :y AS y;";

async fn every_type_comes_back_as_it_went(site: &Site) {
    site.declare(ECHO);
    let mut client = site.start().await;
    let (half, yes, no) = (Value::F64(0.5), Value::Bool(true), Value::Bool(false));
    // PostgreSQL's text cannot hold a NUL.
    let odd = text(site.pick("é\0'", "é'", "é\0'"));
    for values in [
        [int(i64::MIN), half.clone(), yes, odd, Value::Null],
        [int(0), half, no, text(""), bytes(&[])],
    ] {
        assert_eq!(client.call("echo", &values).await, rows(&values));
    }
}

async fn a_value_that_does_not_fit_its_type_is_an_error(site: &Site) {
    let mut client = site.start().await;
    let unfit = client.call("hash_of", &[int(5)]).await;
    assert_eq!(unfit, Err(Failure::BadValue));
    assert!(site.log().contains("column `y` is"));
}

async fn a_number_is_converted_only_if_it_is_exact(site: &Site) {
    site.declare(
        "-- name: convert :one\n-- params: f i64?, b i64\n-- returns: f f64, b bool\n\
         SELECT :f AS f, :b AS b;",
    );
    let mut client = site.start().await;
    let fitting = client.call("convert", &[int(3), int(1)]).await;
    assert_eq!(fitting, rows(&[Value::F64(3.0), Value::Bool(true)]));
    for unfit in [
        [int(3), int(2)],
        [int(i64::MAX), int(1)],
        [Value::Null, int(1)],
    ] {
        assert_eq!(client.call("convert", &unfit).await, Err(Failure::BadValue));
    }
}

async fn a_bulk_insert_can_use_a_large_parameter_twice(site: &Site) {
    site.declare(
        "-- name: cut :count\n-- params: hashes bytes\n\
         WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < length(:hashes) / 20)
         INSERT INTO tab (x, y) SELECT 100 + i, substr(:hashes, 1 + 20 * i, 20) FROM n;",
    );
    let mut client = site.start().await;
    let hashes: Vec<u8> = (0..200_000).map(|place| (place / 20) as u8).collect();
    assert_eq!(client.call("cut", &[bytes(&hashes)]).await, count(10_000));
    let found = client.call("hash_of", &[int(107)]).await;
    assert_eq!(found, rows(&[int(107), bytes(&[7; 20])]));
}

async fn broken_constraints_are_told_apart_and_only_the_log_has_the_details(site: &Site) {
    site.declare(
        "-- name: add_part :count\n-- params: id i64\nINSERT INTO part (x) VALUES (:id);\n\
         -- name: add_later :count\n-- params: id i64\nINSERT INTO later VALUES (:id);",
    );
    let mut client = site.start().await;
    let again = client.call("fill", &[int(1), int(1), bytes(&[])]).await;
    let key = site.pick("tab_pkey", "tab_pkey", "PRIMARY").to_owned();
    assert_eq!(again, Err(Failure::Unique(Some(key))));
    let said = site.pick("UNIQUE constraint", "duplicate key", "Duplicate entry");
    assert!(site.log().contains(said));
    let has_body = Some("has_body".to_owned());
    assert_eq!(client.note("").await, Err(Failure::Check(has_body)));
    for name in ["add_part", "add_later"] {
        let orphan = client.call(name, &[int(99)]).await;
        assert!(matches!(orphan, Err(Failure::ForeignKey(_))), "{orphan:?}");
        assert_eq!(client.call(name, &[int(1)]).await, count(1));
    }
    // MySQL defers nothing.
    if site.engine() != Engine::Mysql {
        client.begin();
        assert_eq!(client.call("add_later", &[int(99)]).await, count(1));
        assert!(matches!(client.commit().await, Err(Failure::ForeignKey(_))));
        client.note("next").await.unwrap();
    }
    assert_eq!(site.database.sql("SELECT x FROM later;"), "1");
}

async fn a_write_whose_result_is_refused_is_rolled_back(site: &Site) {
    let mut client = site.start_with(|s| s.limits.bytes = 1000).await;
    let too_large = client.call("note_padded", &[int(1000)]).await;
    assert_eq!(too_large, Err(Failure::TooLarge));
    client.note("kept").await.unwrap();
    assert_eq!(client.notes().await, ["kept"]);
}

/// Waits until the server has so many of the endless statements. SQLite has nobody to ask.
pub(crate) async fn sleepers(site: &Site, count: usize) {
    let sql = match site.engine() {
        Engine::Sqlite => return,
        Engine::Postgres => {
            "SELECT count(*) FROM pg_stat_activity
             WHERE datname = current_database() AND wait_event = 'PgSleep';"
        }
        Engine::Mysql => {
            "SELECT count(*) FROM information_schema.PROCESSLIST
             WHERE DB = DATABASE() AND STATE = 'User sleep';"
        }
    };
    until(async || site.database.sql(sql) == count.to_string()).await;
}

async fn a_runaway_statement_is_ended_by_its_deadline_or_a_cancellation(site: &Site) {
    let mut client = site.start().await;
    for (name, arguments) in [("note_endlessly", &[][..]), ("endless_for_two", &[int(2)])] {
        let late = client.send_within(Some(200), name, arguments);
        assert_eq!(client.outcome(late).await, Err(Failure::Timeout));
        sleepers(site, 0).await;
    }

    let running = client.send("note_endlessly", &[]);
    let waiting = client.send("note", &[text("cancelled")]);
    let next = client.send("note", &[text("next")]);
    client.notes().await;
    sleepers(site, 1).await;
    for id in [waiting, running] {
        client.cancel(id);
    }
    assert_eq!(client.outcome(running).await, Err(Failure::Cancelled));
    assert_eq!(client.outcome(waiting).await, Err(Failure::Cancelled));
    sleepers(site, 0).await;
    client.outcome(next).await.unwrap();
    assert_eq!(client.notes().await, ["next"]);
}

async fn a_claimed_deadline_is_clamped(site: &Site) {
    let limit = Duration::from_millis(200);
    let mut client = site.start_with(|s| s.limits.call_timeout = limit).await;
    for claimed in [Some(u32::MAX), None] {
        let endless = client.send_within(claimed, "note_endlessly", &[]);
        assert_eq!(client.outcome(endless).await, Err(Failure::Timeout));
    }
}
