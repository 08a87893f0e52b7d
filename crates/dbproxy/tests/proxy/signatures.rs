//! Services that were built with other signatures, or that do not keep to theirs.

use casemate_wire::database::{Cardinality, Kind, MAX_ITEMS, Shape, Signature};
use proptest::prelude::*;

use super::*;
use crate::calls::ECHO;
use crate::steps::ORDER;

pub(crate) fn tests() -> Vec<Test> {
    Vec::from_iter(suite![
        an_older_service_works_without_what_has_been_added,
        any_other_difference_is_a_mismatch_that_names_it,
        arguments_of_the_wrong_type_or_number_are_refused,
        only_a_well_formed_layout_is_run,
    ])
}

const MIXED: &str = "
-- name: mixed :many
-- params: ids i32[], pairs Pair[]
-- record: Pair = x i64, kind text?
-- returns: id i64
-- order: up = id
-- order: down = id DESC
-- each: pairs
SELECT id FROM part WHERE x = :pairs.x AND (:pairs.kind IS NULL OR kind = :pairs.kind)
AND id NOT IN (:ids) ORDER BY :order;";

async fn an_older_service_works_without_what_has_been_added(site: &Site) {
    site.declare(&format!("{ECHO}{MIXED}"));
    let mut client = site.start().await;
    let mut older = client.signature("echo");
    older.parameters.truncate(3);
    older.parameters.reverse();
    older.columns = vec![older.columns[3].clone(), older.columns[0].clone()];
    client.bind(older);
    let arguments = [Value::Bool(true), Value::F64(1.0), int(7)];
    assert_eq!(
        client.call("echo", &arguments).await,
        rows(&[Value::Null, int(7)])
    );

    let mut older = client.signature("mixed");
    let Shape::Records(fields) = &mut older.parameters[1].shape else {
        panic!("{older:?}");
    };
    fields.pop();
    older.parameters[2].shape = Shape::Choice(vec!["down".to_owned()]);
    client.bind(older.clone());
    let arguments = [0, 2, 2, 1, 0].map(int);
    assert_eq!(client.call("mixed", &arguments).await, ints(&[4, 3, 2, 1]));
    older.parameters.pop();
    client.bind(older);
    assert_eq!(
        client.call("mixed", &arguments[..4]).await,
        ints(&[2, 3, 4, 1])
    );
}

async fn any_other_difference_is_a_mismatch_that_names_it(site: &Site) {
    site.declare(&format!("{ECHO}{MIXED}{ORDER}"));
    let mut client = site.start().await;
    fn change_record(signature: &mut Signature) {
        if let Shape::Records(fields) = &mut signature.parameters[1].shape {
            fields.remove(0);
        }
    }
    fn allow_null(signature: &mut Signature) {
        if let Shape::One(ty) = &mut signature.parameters[0].shape {
            ty.nullable = true;
        }
    }
    type Change = fn(&mut Signature);
    let changes: [(&str, Change, &str); 11] = [
        ("echo", |s| s.cardinality = Cardinality::Opt, "it is `:one`"),
        ("echo", |s| s.parameters.clear(), "needs parameter `i`"),
        ("echo", allow_null, "`i` is `i64`"),
        (
            "echo",
            |s| s.columns[0].name = "gone".into(),
            "no column `gone`",
        ),
        (
            "echo",
            |s| s.columns[0].ty.kind = Kind::Text,
            "expects `text`",
        ),
        (
            "echo",
            |s| s.columns[3].ty.nullable = false,
            "`t` is `text?`",
        ),
        ("echo", |s| s.columns[1] = s.columns[0].clone(), "`i` twice"),
        ("place", |s| s.writes = false, "it writes"),
        ("mixed", change_record, "needs field `x`"),
        (
            "mixed",
            |s| s.parameters[1].shape = Shape::Records(Vec::new()),
            "`pairs`",
        ),
        (
            "mixed",
            |s| s.parameters[2].shape = Shape::Choice(vec!["gone".into()]),
            "`gone`",
        ),
    ];
    for (name, change, expected) in changes {
        let mut signature = client.signature(name);
        change(&mut signature);
        client.bind(signature);
        match client.call(name, &[]).await {
            Err(Failure::Mismatch(found)) => assert!(found.contains(expected), "{found}"),
            other => panic!("{expected}: {other:?}"),
        }
    }
    let (name, echo) = ("gone".to_owned(), client.signature("echo"));
    client.bind(Signature { name, ..echo });
    assert_eq!(client.call("gone", &[]).await, Err(Failure::Unknown));
}

async fn arguments_of_the_wrong_type_or_number_are_refused(site: &Site) {
    site.declare(
        "-- name: put :count\n-- params: f f64?, d decimal?, j json?, day date?\n\
         INSERT INTO sample (id, v_f64, v_decimal, v_json, v_date) VALUES (1, :f, :d, :j, :day);",
    );
    let mut client = site.start().await;
    for arguments in [&[text("1")][..], &[Value::Null], &[], &[int(1), int(2)]] {
        assert_eq!(
            client.call("hash_of", arguments).await,
            Err(Failure::BadArgument)
        );
    }
    let (decimal, json) = (Value::Decimal("1e3".into()), Value::Json("{".into()));
    let unfit = [Value::F64(f64::NAN), decimal, json, Value::Date(i32::MAX)];
    for (place, value) in unfit.into_iter().enumerate() {
        let mut arguments = vec![Value::Null; 4];
        arguments[place] = value;
        assert_eq!(
            client.call("put", &arguments).await,
            Err(Failure::BadArgument)
        );
    }
}

/// How `mixed` must take these.
fn judge(mut values: &[Value]) -> Result<(), Failure> {
    type Fits = fn(&[Value]) -> bool;
    let lists: [(usize, Fits); 2] = [
        (
            1,
            |item| matches!(item, [Value::I64(n)] if i32::try_from(*n).is_ok()),
        ),
        (2, |item| {
            matches!(item, [Value::I64(_), Value::Text(_) | Value::Null])
        }),
    ];
    for (width, fits) in lists {
        let [Value::I64(count @ 0..), rest @ ..] = values else {
            return Err(Failure::BadArgument);
        };
        if *count as usize > MAX_ITEMS {
            return Err(Failure::BadArgument);
        }
        values = match rest.split_at_checked(*count as usize * width) {
            Some((items, rest)) if items.chunks(width).all(fits) => rest,
            _ => return Err(Failure::BadArgument),
        };
    }
    matches!(values, [Value::I64(0 | 1)])
        .then_some(())
        .ok_or(Failure::BadArgument)
}

async fn only_a_well_formed_layout_is_run(site: &Site) {
    site.declare(MIXED);
    let mut client = site.start().await;
    let numbers = [-1, 0, 1, 2, 3, MAX_ITEMS as i64, i64::MAX, i64::MIN].map(int);
    let values = [&numbers[..], &[Value::Null, text("a"), Value::F64(1.0)]].concat();
    let edit = (
        0..3u8,
        any::<prop::sample::Index>(),
        prop::sample::select(values),
    );
    let mut run = 0;
    for edits in cases(600, prop::collection::vec(edit, 1..4)) {
        let pairs = [int(2), int(2), text("a"), int(3), Value::Null];
        let mut arguments = [&list([int(1), int(2)])[..], &pairs, &[int(1)]].concat();
        for (how, place, value) in edits {
            let place = place.index(arguments.len());
            match how {
                0 => arguments[place] = value,
                1 => arguments.insert(place, value),
                _ => drop(arguments.remove(place)),
            }
        }
        let outcome = client.call("mixed", &arguments).await.map(drop);
        assert_eq!(outcome, judge(&arguments), "{arguments:?}");
        run += usize::from(outcome.is_ok());
    }
    assert!(run > 10, "only {run} were well formed");
}
