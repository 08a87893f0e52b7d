//! Which statements may merge.

use super::*;

pub(crate) fn tests() -> Vec<Test> {
    Vec::from_iter(suite![
        a_select_whose_rows_depend_on_the_other_keys_is_refused,
        subqueries_may_do_what_the_outer_select_may_not,
    ])
}

const HEADER: &str = "-- params: id i64\n-- returns: x i64\n-- merge: id = x";

/// By the reader of the files, or else at the proxy's start.
async fn refusal(site: &Site, sql: &str) -> Option<String> {
    site.write("alone/p.sql", &format!("-- name: p :many\n{HEADER}\n{sql}"));
    let mut settings = site.settings();
    settings.procedures =
        match casemate_procedures::read_procedures(&site.path("alone"), site.engine()) {
            Ok(procedures) => procedures,
            Err(error) => return Some(error.to_string()),
        };
    Some(site.try_start(settings).await.err()?.to_string())
}

async fn a_select_whose_rows_depend_on_the_other_keys_is_refused(site: &Site) {
    let (key, only_once) = ("x IN (:id)", "column IN (:id)");
    let everywhere = [
        ("x", "x IN (:id) LIMIT 1", "LIMIT"),
        ("x", "x IN (:id) GROUP BY x", "GROUP BY"),
        ("x", "x IN (:id) UNION SELECT 1", "single SELECT"),
        ("x, rank() OVER (ORDER BY y)", key, "window"),
        (
            "x",
            "x IN (:id) ORDER BY rank() OVER (ORDER BY y)",
            "window",
        ),
        ("x", "x = :id", only_once),
        ("x", "x IN (:id, 1)", only_once),
        ("x", "x NOT IN (:id)", only_once),
        ("x", "NOT x IN (:id)", "needs `x IN (:id)`"),
        ("x", "x + 1 IN (:id)", "needs `x IN (:id)`"),
        ("x", "x IN (:id) OR y IS NULL", "only by AND"),
        ("x", "x IN (SELECT x FROM part WHERE x IN (:id))", "needs"),
        ("max(x) AS x", key, "returned as `x`"),
    ];
    let distinct_from = "x IN (:id) AND x IS DISTINCT FROM 1 OR x = 1";
    let fetch = "x IN (:id) FETCH FIRST 1 ROWS ONLY";
    let sqlite = [
        ("x, count(*)", key, "aggregate"),
        ("x, (SELECT max(tab.y))", key, "aggregate"),
        ("x, (SELECT randomblob(8))", key, "random"),
        ("x", distinct_from, "only by AND"),
        ("x", "x IN (:id) AND y GLOB 'a' OR y", "only by AND"),
    ];
    let postgres = [
        ("x, count(*)", key, "GROUP BY"),
        ("DISTINCT ON (y) x", key, "DISTINCT ON"),
        ("x", fetch, "LIMIT"),
        ("x", "x IN (:id) OFFSET 1", "LIMIT"),
        ("x, pg_catalog.random()", key, "random"),
        ("x", distinct_from, "only by AND"),
    ];
    let mysql = [
        ("x, count(*)", key, "aggregate"),
        ("x", fetch, "LIMIT"),
        ("x", "x IN (:id) AND ROWNUM() < 2", "LIMIT"),
        ("x, RAND()", key, "random"),
        ("x", "x IN (:id) AND x > 0 XOR x = 9", "XOR"),
    ];
    let dialect = site.pick(&sqlite[..], &postgres, &mysql);
    let of_tab = everywhere.iter().chain(dialect);
    let of_tab =
        of_tab.map(|(what, rest, why)| (format!("SELECT {what} FROM tab WHERE {rest}"), *why));
    let other_column = [
        "SELECT x FROM part WHERE id IN (:id)",
        "SELECT * FROM part WHERE id IN (:id)",
        "SELECT id AS x FROM part WHERE x IN (:id)",
        "SELECT p.x FROM tab t, part p WHERE t.x IN (:id)",
    ];
    for (sql, reason) in of_tab.chain(other_column.map(|sql| (sql.to_owned(), "returned as `x`"))) {
        let cause = refusal(site, &sql).await.expect(&sql);
        assert!(cause.contains(reason), "{sql}: {cause}");
    }
}

async fn subqueries_may_do_what_the_outer_select_may_not(site: &Site) {
    let accepted = [
        "SELECT x, (SELECT count(*) FROM part WHERE part.x = tab.x) FROM tab WHERE x IN (:id)",
        "WITH t AS (SELECT x, rank() OVER (ORDER BY x) AS r FROM tab ORDER BY x LIMIT 3)
         SELECT * FROM t WHERE x IN (:id)",
        site.pick(
            "SELECT DISTINCT t.\"X\", max(y, 1) FROM tab t WHERE (x AND (x IN (:id))) ORDER BY y",
            "SELECT DISTINCT t.\"x\", u::text FROM tab t WHERE x IN (:id) AND u::text ILIKE '0%'",
            "SELECT DISTINCT t.`x`, IFNULL(y, '') FROM tab t WHERE x IN (:id) AND NOT x <=> 0",
        ),
    ];
    let names = ["p0", "p1", "p2"];
    let declared = names.iter().zip(accepted);
    let declared = declared.map(|(name, sql)| format!("-- name: {name} :many\n{HEADER}\n{sql};\n"));
    site.declare(&String::from_iter(declared));
    let mut client = site.start().await;
    for name in names {
        let lookups = [1, 2].map(|id| (name, vec![int(id)], None));
        for (id, reply) in (1..).zip(client.together(&lookups).await) {
            assert_eq!((reply.outcome, reply.cost.shared_by), (ints(&[id]), 2));
        }
    }
}
