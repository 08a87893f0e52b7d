use std::time::Duration;

use casemate_wire::database::{Field, Kind, Shape, Type};
use casemate_wire::identity::IdentitySettings;

use super::*;
use crate::{Gives, Merge, check_claims};

fn field(name: &str, kind: Kind, nullable: bool) -> Field {
    let (name, ty) = (name.to_owned(), Type { kind, nullable });
    Field { name, ty }
}

#[test]
fn annotations_become_a_signature() {
    let procedure = only(LOOKUP);
    let signature = &procedure.signature;
    assert_eq!((&*signature.name, signature.writes), ("hash_of", false));
    assert_eq!(
        signature.parameters[1].shape,
        Shape::One(field("", Kind::Text, true).ty)
    );
    assert_eq!(
        signature.columns,
        [field("x", Kind::I64, false), field("y", Kind::Bytes, false)]
    );
    assert_eq!(procedure.row.as_deref(), Some("Hash"));
    let (parameter, column) = (0, 0);
    assert_eq!(procedure.merge, Some(Merge { parameter, column }));
    assert_eq!(procedure.location.line, Some(3));
    assert_eq!(
        sql(&procedure.steps[0]),
        "SELECT x, y FROM tab  \nWHERE x <in 0> AND (<if 1> z = <Parameter(1)><end>)"
    );
}

#[test]
fn later_statements_use_variables_items_and_claims() {
    let procedure = only(INVOICE);
    assert_eq!(
        Vec::from_iter(procedure.steps.iter().map(sql)),
        [
            "INSERT INTO invoices VALUES (<Claim(0)>, <Parameter(0)>) RETURNING id",
            "INSERT INTO lines VALUES (<Variable(0)>, <Item(2)>, <Item(0)>)",
            "UPDATE customers SET n = n + 1 WHERE id = <Parameter(0)> AND org = <Claim(1)>",
            "SELECT <Variable(0)> AS id",
        ]
    );
    let steps = procedure.steps.into_iter();
    assert_eq!(
        Vec::from_iter(steps.map(|s| (s.gives, s.each, s.writes, s.location.line.unwrap()))),
        [
            (
                Gives::Variables(vec![field("id", Kind::I64, false)]),
                None,
                true,
                7
            ),
            (Gives::Nothing, Some(1), true, 9),
            (Gives::OneRow, None, true, 11),
            (Gives::Result { expects_one: false }, None, false, 12),
        ]
    );
    assert_eq!(procedure.records, ["Line"]);
    assert_eq!(procedure.claims, ["user", "org"]);
    assert!(procedure.signature.writes && !procedure.is_identity_optional);
}

#[test]
fn sort_orders_are_a_last_parameter() {
    let procedure = only(&SEARCH.replace("BY :order", "BY f(a, b) DESC, :order"));
    let last = procedure.signature.parameters.last().unwrap();
    assert_eq!(last.name, "order");
    assert_eq!(
        last.shape,
        Shape::Choice(vec!["newest".into(), "title".into()])
    );
    assert_eq!(procedure.orders, ["created DESC, id DESC", "lower(title)"]);
    assert!(sql(&procedure.steps[0]).ends_with("DESC, <order> LIMIT <Parameter(1)>"));
    assert!(procedure.is_identity_optional);
}

#[test]
fn a_merge_goes_with_lists_orders_and_claims() {
    for kind in ["i32", "i64", "uuid", "bytes"] {
        let text = SEARCH.replace("most i64", &format!("key {kind}\n-- merge: key = id"));
        let text = text
            .replace("id i64", &format!("id {kind}"))
            .replace(" LIMIT :most", "");
        let procedure = only(&text.replace("id IN", "id IN (:key) AND other NOT IN"));
        assert!(sql(&procedure.steps[0]).contains("id <in 1> AND other <not in 0>"));
    }
}

#[test]
fn only_a_parameter_is_cut_out() {
    for (text, expected) in [
        ("x not\nin( /* all */ :l )OR :a", "x <not in 1>OR @"),
        ("x IN (:a)", "x IN (@)"),
        ("1 LIMIT:a", "1 LIMIT @"),
        (":a::text", "@::text"),
        (
            "x[1:2], x[lo:hi], x[:a], x[:a:hi], x[1: :a]",
            "x[1:2], x[lo:hi], x[@], x[@:hi], x[1: @]",
        ),
        ("ARRAY[:a,:a], f(x := :a)", "ARRAY[@,@], f(x := @)"),
        (
            "$$:b;$$, $q$ $$ :b $q$, a$b$, :a",
            "$$:b;$$, $q$ $$ :b $q$, a$b$, @",
        ),
        (
            r"E'\':b''\'', '\', date'\', :a",
            r"E'\':b''\'', '\', date'\', @",
        ),
        ("*/* all */, :a", "* , @"),
    ] {
        let text =
            format!("-- name: a :count\n-- params: a i64, l i64[]\nDELETE {text}, 0 IN (:l)");
        let expected = expected.replace('@', "<Parameter(0)>");
        assert_eq!(
            sql(&only(&text).steps[0]),
            format!("DELETE {expected}, 0 <in 1>")
        );
    }
}

#[test]
fn a_list_of_values_is_its_item_under_each() {
    let procedure = only(
        "-- name: a :count\n-- params: tags text?[], ids i64[], order i64\n\
         -- each: tags\n-- expect: one\nDELETE FROM t WHERE a IN (:tags) AND b IN (:ids) AND :order",
    );
    let step = &procedure.steps[0];
    assert_eq!(
        sql(step),
        "DELETE FROM t WHERE a IN (<Item(0)>) AND b <in 1> AND <Parameter(2)>"
    );
    assert_eq!(step.gives, Gives::Result { expects_one: true });
}

#[test]
fn a_statement_reads_locks_or_writes() {
    let (reads, locks, writes) = ((false, false), (false, true), (true, false));
    for (statement, expected) in [
        ("(SELECT 1) UNION (SELECT 2)", reads),
        ("((VALUES (1)))", reads),
        ("WITH n AS (SELECT 1) (SELECT * FROM n)", reads),
        (
            "WITH n AS (SELECT replace(s, 1, 2), insert(s, 1, 2, 3)) SELECT 1",
            reads,
        ),
        (
            "WITH merge AS (SELECT t.update x, f(y) replace FROM t) SELECT 'DELETE x'",
            reads,
        ),
        ("SELECT substring(s FROM 1 FOR 2)", reads),
        ("SELECT 1 FROM t FOR UPDATE OF t", locks),
        (
            "WITH n AS (SELECT 1 FROM t for no key update nowait) SELECT 1",
            locks,
        ),
        ("SELECT 1 FROM t FOR SHARE", locks),
        ("SELECT 1 FROM t FOR KEY SHARE", locks),
        ("SELECT 1 FROM t LOCK IN SHARE MODE", locks),
        (
            "with recursive n(i) as (select 1) insert into t select i from n",
            writes,
        ),
        (
            "WITH n AS (DELETE FROM t RETURNING x) SELECT x FROM n",
            writes,
        ),
        ("WITH n AS (UPDATE \"t\" SET x = 1) (SELECT 1)", writes),
        (
            "WITH a AS (WITH b AS (SELECT 1) INSERT INTO t TABLE b) SELECT 1",
            writes,
        ),
        (
            "WITH n AS (SELECT 1 FOR UPDATE) MERGE INTO t USING n ON true",
            writes,
        ),
        ("REPLACE t VALUES (1)", writes),
        ("-- writes: true\nSELECT nextval('s')", writes),
    ] {
        let procedure = only(&format!("-- name: a :one\n-- returns: x i64\n{statement}"));
        let step = &procedure.steps[0];
        assert_eq!((step.writes, step.locks), expected, "{statement}");
        assert_eq!(procedure.signature.writes, step.writes);
    }
}

#[test]
fn a_read_may_come_first_if_it_locks_or_is_said_to_write() {
    for first in ["SELECT 1 FROM t FOR UPDATE", "-- writes: true\nSELECT f()"] {
        let procedure = only(&format!("-- name: a :count\n{first};\nDELETE FROM t"));
        assert_eq!(procedure.steps[0].gives, Gives::Nothing);
    }
}

#[test]
fn a_select_that_expects_one_row_is_never_counted_as_a_write() {
    let procedure = only(
        "-- name: a :one\n-- returns: x i64\n-- writes: true\n\
         -- expect: one\nSELECT 1 FROM t;\nSELECT f() AS x",
    );
    assert!(procedure.signature.writes && !procedure.steps[0].writes);
}

#[test]
fn prose_is_left_alone() {
    let text = INVOICE.replace("-- each:", "-- Each line\n-- Let it be: so.\n-- each:");
    let text = text.replace("SET n", "-- why: because\nSET n");
    assert_eq!(
        only(&format!("-- todo: a\n{text}-- todo: b\n")).steps.len(),
        4
    );
}

#[test]
fn each_engine_refuses_what_it_would_read_otherwise() {
    for (sign, suits_postgres) in [
        ("a ? 'b'", true),
        ("a @> b", true),
        ("a #> b", true),
        ("@x", true),
        ("a::text", true),
        ("a[1:2]", true),
        ("[a b]", true),
        ("$$a$$", true),
        ("E'a'", true),
        ("$1", false),
        ("$name", false),
    ] {
        let text = format!("-- name: a :count\nDELETE FROM t\nWHERE {sign}");
        let order = SEARCH.replace("lower(title)", sign);
        for (text, line) in [(text, 3), (order, 6)] {
            let lines =
                Engine::ALL.map(|e| parse_for(e, &text).err().and_then(|e| e.location.line));
            assert_eq!(
                lines,
                [Some(line), (!suits_postgres).then_some(line), Some(line)],
                "{sign}"
            );
        }
    }
}

#[test]
fn a_claim_must_be_built_in_or_declared() {
    let mut identity = IdentitySettings {
        public_keys: Vec::new(),
        user: Kind::I64,
        claims: Vec::new(),
        lifetime: Duration::ZERO,
        cookie: String::new(),
        is_cookie_secure: true,
    };
    assert_eq!(check_claims(&only(LOOKUP), None), Ok(()));
    let error = check_claims(&only(SEARCH), None).unwrap_err();
    assert!(error.cause.contains("no [identity]"), "{error}");
    for name in ["user", "token_id", "issued_at"] {
        let procedure = only(&SEARCH.replace("_user", &format!("_{name}")));
        assert_eq!(check_claims(&procedure, Some(&identity)), Ok(()));
    }
    let error = check_claims(&only(INVOICE), Some(&identity)).unwrap_err();
    assert!(error.cause.contains("no claim `org`"), "{error}");
    assert_eq!(error.location.line, Some(11));
    identity.claims.push(field("org", Kind::I64, false));
    assert_eq!(check_claims(&only(INVOICE), Some(&identity)), Ok(()));
}

#[test]
fn only_a_whole_condition_on_a_nullable_parameter_is_an_optional_filter() {
    for (text, expected) in [
        (
            "WHERE (:a is null or f(x, y)) LIMIT 1",
            "WHERE (<if 0> f(x, y)<end>) LIMIT 1",
        ),
        (
            "AND (:a IS NULL OR (x AND (:a IS NULL OR y)))",
            "AND (<if 0> (x AND (<if 0> y <end>))<end>)",
        ),
        ("AND (:b IS NULL OR x)", "AND (<Parameter(1)> IS NULL OR x)"),
        ("AND (:a IS NULL AND x)", "AND (@ IS NULL AND x)"),
        ("AND f(:a IS NULL OR x)", "AND f(@ IS NULL OR x)"),
        ("AND (:a IS NULL OR x) = 1", "AND (@ IS NULL OR x) = 1"),
        (
            "AND (:a IS NULL OR x, y) IN t",
            "AND (@ IS NULL OR x, y) IN t",
        ),
    ] {
        let text = format!("-- name: a :count\n-- params: a i64?, b i64\nDELETE :a, :b {text}");
        let expected = format!("DELETE @, <Parameter(1)> {expected}");
        let expected = expected.replace('@', "<Parameter(0)>");
        assert_eq!(sql(&only(&text).steps[0]), expected);
    }
}

#[test]
fn a_row_needs_its_columns_only_once_and_the_time_needs_no_identity() {
    let again = "-- name: again :one\n-- row: Hash\nSELECT :current_timestamp";
    let [first, second] = parse(&format!("{LOOKUP}{again}"))
        .unwrap()
        .try_into()
        .unwrap();
    assert_eq!(first.signature.columns, second.signature.columns);
    assert_eq!(sql(&second.steps[0]), "SELECT <Now>");
    assert!(second.claims.is_empty());
    let error = parse(again).unwrap_err();
    assert!(error.cause.contains("must declare its columns"), "{error}");
}
