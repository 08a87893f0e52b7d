//! Procedures of several statements.

use super::*;

pub(crate) fn tests() -> Vec<Test> {
    let everywhere = suite![
        statements_share_variables_and_happen_all_or_not_at_all,
        the_rows_for_each_item_count_towards_one_limit,
    ];
    let servers = suite![a_procedure_that_conflicts_is_run_again].map(Test::on_servers);
    let mysql =
        suite![the_last_id_is_never_an_earlier_callers].map(|test| test.only(&[Engine::Mysql]));
    everywhere.chain(servers).chain(mysql).collect()
}

pub(crate) const ORDER: &str = "
-- name: place :one
-- params: body text, account i64, lines Line[]
-- record: Line = x i64, kind text?
-- returns: id i64, parts i64
-- let: id i64
INSERT INTO note (body) VALUES (:body) RETURNING id;
-- each: lines
INSERT INTO part (x, kind, size) VALUES (:lines.x, :lines.kind, -:id);
-- expect: one
UPDATE account SET balance = balance - 1 WHERE id <= :account;
SELECT :id AS id, count(*) AS parts FROM part WHERE size = -:id;";

async fn statements_share_variables_and_happen_all_or_not_at_all(site: &Site) {
    site.declare(ORDER);
    let mut client = site.start().await;
    let order = |account, last| {
        [
            text("order"),
            int(account),
            int(2),
            int(1),
            text("p"),
            int(last),
            Value::Null,
        ]
    };
    assert_eq!(client.call("place", &order(1, 4)).await, ints(&[1, 2]));
    let empty = [text("empty"), int(1), int(0)];
    assert_eq!(client.call("place", &empty).await, ints(&[2, 0]));

    let orphan = client.call("place", &order(1, 99)).await;
    assert!(matches!(orphan, Err(Failure::ForeignKey(_))), "{orphan:?}");
    assert_eq!(
        client.call("place", &order(0, 4)).await,
        Err(Failure::NoRow)
    );
    assert_eq!(
        client.call("place", &order(2, 4)).await,
        Err(Failure::ManyRows)
    );
    assert_eq!(client.notes().await, ["order", "empty"]);
    assert_eq!(client.call("balance", &[int(1)]).await, ints(&[98]));
    let parts = site
        .database
        .sql("SELECT x, kind FROM part WHERE size < 0 ORDER BY id;");
    assert_eq!(parts, "1\tp\n4\tNULL");
}

async fn the_rows_for_each_item_count_towards_one_limit(site: &Site) {
    site.declare(
        "-- name: sizes :many\n-- params: ids i64[]\n-- returns: size i64\n\
         -- each: ids\nSELECT size FROM part WHERE x = :ids ORDER BY id;\n\
         -- name: only_part :one\n-- params: x i64\n-- returns: size i64\n\
         -- let: found i64\nSELECT id AS found FROM part WHERE x = :x;\n\
         SELECT size FROM part WHERE id = :found;",
    );
    let mut client = site.start_with(|s| s.limits.rows = 4).await;
    for (ids, expected) in [
        (&[][..], ints(&[])),
        (&[2, 9, 1, 9], ints(&[2, 3, 4, 1])),
        (&[2, 1, 1], Err(Failure::TooLarge)),
    ] {
        let ids = list(ids.iter().copied().map(int));
        assert_eq!(client.call("sizes", &ids).await, expected);
    }
    for (x, expected) in [
        (1, ints(&[1])),
        (2, Err(Failure::ManyRows)),
        (9, Err(Failure::NoRow)),
    ] {
        assert_eq!(client.call("only_part", &[int(x)]).await, expected);
    }
}

async fn a_procedure_that_conflicts_is_run_again(site: &Site) {
    // The pause lets both read before either writes.
    let pause = site.pick("", "pg_sleep(0.05)", "SLEEP(0.05)");
    site.declare(&format!(
        "-- name: raise :count\n\
         INSERT INTO note (body) VALUES ('raised');\n\
         -- let: balance i64\nSELECT balance FROM account WHERE id = 1;\n\
         -- expect: one\nSELECT {pause};\n\
         UPDATE account SET balance = :balance + 1 WHERE id = 1;"
    ));
    let mut clients = [site.start().await, site.client("b")];
    let mut raised = 0;
    // A run that is rolled back still uses up an id.
    until(async || {
        let ids = clients.each_mut().map(|client| client.send("raise", &[]));
        for (client, id) in clients.iter_mut().zip(ids) {
            assert_eq!(client.outcome(id).await, count(1));
            raised += 1;
        }
        site.database.sql("SELECT max(id) - count(*) FROM note;") != "0"
    })
    .await;
    assert_eq!(
        clients[0].call("balance", &[int(1)]).await,
        ints(&[100 + raised])
    );
    assert_eq!(clients[0].notes().await.len() as i64, raised);
}

async fn the_last_id_is_never_an_earlier_callers(site: &Site) {
    site.declare(
        "-- name: add_nothing :one\n-- returns: id i64\n\
         INSERT INTO note (body) SELECT 'none' FROM DUAL WHERE FALSE;\n\
         SELECT LAST_INSERT_ID() AS id;",
    );
    let mut client = site.start_with(|s| s.limits.writers = 1).await;
    client.note("earlier").await.unwrap();
    assert_eq!(client.call("add_nothing", &[]).await, ints(&[0]));
}
