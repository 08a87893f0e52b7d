use super::*;
use crate::Outline;

/// `@` stands for the user.
fn outline(statement: &str) -> Outline {
    let statement = statement.replace('@', ":current_user");
    let text = format!("-- name: a :many\n-- returns: x i64\n{statement}");
    only(&text).steps.remove(0).outline
}

#[test]
fn a_mention_binds_only_where_it_can_choose_rows() {
    for statement in [
        "SELECT x FROM t WHERE a IS DISTINCT FROM b AND t.limit = @",
        "SELECT x FROM t JOIN s ON s.id = t.id AND s.owner = @",
        "SELECT x FROM t GROUP BY x HAVING max(owner) = @",
        "SELECT x FROM t WHERE id IN (SELECT id FROM s WHERE owner = @)",
        "SELECT x FROM t JOIN s ON a = b, (SELECT x FROM u WHERE owner = @) AS u",
        "WITH m AS (SELECT x FROM t WHERE owner = @) SELECT x FROM m",
        "WITH m AS (INSERT INTO t (owner) VALUES (@) RETURNING x) SELECT x FROM m",
        "(SELECT x FROM t WHERE owner = @)",
        "UPDATE t SET a = (SELECT 1 FROM s) WHERE owner = @",
        "INSERT INTO t (a, owner) VALUES (1, @) ON CONFLICT DO NOTHING",
        "INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET a = 1 WHERE t.owner = @",
        "INSERT INTO t SELECT x FROM s WHERE owner = @",
    ] {
        assert_eq!(outline(statement).binding_claims, [0], "{statement}");
    }
    for statement in [
        "SELECT id, owner = @ AS mine FROM notes",
        "SELECT (SELECT 1 FROM s WHERE owner = @) FROM t WHERE a = 1",
        "SELECT count(*) FILTER (WHERE owner = @) FROM t",
        "SELECT DISTINCT ON (owner = @) x FROM t",
        "SELECT x FROM (SELECT owner = @ AS x FROM t) AS s",
        "SELECT x FROM t JOIN s ON a = b, (SELECT @) AS u",
        "SELECT x FROM t WHERE a = 1 ORDER BY owner = @",
        "SELECT x FROM t WHERE a = 1 UNION SELECT @",
        "WITH me AS (VALUES (@)) SELECT x FROM t",
        "UPDATE notes SET title = 1, edited_by = @ WHERE id = 1",
        "DELETE FROM t WHERE id = 1 RETURNING owner = @",
        "INSERT INTO t SELECT @, x FROM s",
        "INSERT INTO t VALUES (1) RETURNING @",
        "INSERT INTO t VALUES (1, @) ON CONFLICT (id) DO UPDATE SET a = 1",
        "INSERT INTO t VALUES (1, @) ON DUPLICATE KEY UPDATE a = @",
        "INSERT OR REPLACE INTO t VALUES (1, @)",
        "REPLACE INTO t VALUES (1, @)",
        "MERGE INTO t USING s ON a = b WHEN NOT MATCHED THEN INSERT VALUES (@)",
    ] {
        assert!(outline(statement).binding_claims.is_empty(), "{statement}");
    }
}

#[test]
fn only_the_outer_query_decides_whether_there_is_always_a_row() {
    // Each with whether it has a WHERE, and whether it is one group.
    for (statement, expected) in [
        ("SELECT EXISTS (SELECT 1 FROM t WHERE a)", (false, false)),
        ("SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM t)", (true, false)),
        ("SELECT 1 WHERE (SELECT count(*) FROM t) = 0", (true, false)),
        ("(SELECT coalesce(MAX(x), 0) FROM t WHERE a)", (true, true)),
        (
            "SELECT (SELECT 1 GROUP BY a), count(*) WHERE a",
            (true, true),
        ),
        ("SELECT count(*) FILTER (WHERE a) FROM t", (false, true)),
        ("SELECT count(*) FROM t WHERE a GROUP BY x", (true, false)),
        ("SELECT count(*) FROM t WHERE a HAVING b", (true, false)),
        ("WITH m AS (SELECT max(x) WHERE a) SELECT 1", (false, false)),
        ("SELECT 1 WHERE a UNION ALL SELECT 0", (false, false)),
        ("(SELECT 1 WHERE a) UNION (SELECT 1 WHERE b)", (true, false)),
    ] {
        let found = outline(statement);
        assert_eq!(
            (found.has_where, found.is_one_group),
            expected,
            "{statement}"
        );
    }
}
