use casemate_wire::database::{Cardinality, Shape, Signature};

use super::*;
use crate::check_compatible;

const BUILT: &str = "\
-- params: a i32, b text?, c i64, ids i32[], lines Line[]
-- record: Line = sku text, n i32
-- returns: x i64, y text?
-- order: old = 1
-- order: new = 2
";

/// With a statement that uses whatever the header declares.
fn signature(header: &str) -> Signature {
    let lines = header.lines().filter_map(|l| l.strip_prefix("-- params: "));
    let mut text = format!("-- name: a :many\n{header}\n");
    for (name, ty) in lines
        .flat_map(|l| l.split(", "))
        .flat_map(|p| p.split_once(' '))
    {
        text += &match ty.ends_with("[]") {
            true => format!("-- each: {name}\n-- expect: one\nSELECT 1;\n"),
            false => format!("-- expect: one\nSELECT :{name};\n"),
        };
    }
    let order = if header.contains("-- order:") {
        "ORDER BY :order"
    } else {
        ""
    };
    only(&format!("{text}SELECT 1 {order}")).signature
}

#[test]
fn a_change_is_allowed_only_if_an_older_service_cannot_tell() {
    // Each with the error that it causes, and the one that undoing it causes.
    for (from, to, forward, back) in [
        ("x i64, y text?", "y text?, x i64", "", ""),
        ("a i32, b text?", "b text?, a i32", "", ""),
        ("sku text, n i32", "n i32, sku text", "", ""),
        ("old = 1\n-- order: new", "new = 1\n-- order: old", "", ""),
        ("x i64", "x i64, z json", "", "no column `z`"),
        ("y text?", "y text", "", "column `y` is `text?`"),
        ("x i64", "x i32", "", "column `x` is `i64`"),
        ("a i32", "a i32, d date?", "", "no parameter `d`"),
        (
            "a i32",
            "a i32, d date",
            "needs parameter `d`",
            "no parameter",
        ),
        (
            "a i32",
            "a i32, d date?[]",
            "needs parameter `d`",
            "no parameter",
        ),
        ("a i32", "a i32?", "", "`a` is `i32`"),
        ("a i32", "a i64", "", "`a` is `i32`"),
        ("a i32", "a i32[]", "`a` is `i32[]`", "`a` is `i32`"),
        ("c i64", "c f64", "`c` is `f64`", "`c` is `i64`"),
        ("i32[]", "i64?[]", "", "`ids` is `i32[]`"),
        ("n i32", "n i64", "", "`lines`, field `n` is `i32`"),
        ("n i32", "n i32, m uuid?", "", "no field `m`"),
        ("n i32", "n i32, m uuid", "needs field `m`", "no field `m`"),
        ("= 2", "= 2\n-- order: more = 3", "", "no sort order `more`"),
        (
            "-- order: old = 1\n-- order: new = 2",
            "",
            "no parameter `order`",
            "",
        ),
        ("= 2", "= 2\n-- writes: true", "it writes", ""),
    ] {
        let (was, is) = (signature(BUILT), signature(&BUILT.replace(from, to)));
        for (service, procedure, expected) in [(&was, &is, forward), (&is, &was, back)] {
            let found = check_compatible(service, procedure)
                .err()
                .unwrap_or_default();
            assert_eq!(found.is_empty(), expected.is_empty(), "{to}: {found}");
            assert!(found.contains(expected), "{to}: {found}");
        }
    }
}

#[test]
fn a_signature_that_no_build_would_make_is_refused() {
    fn lists(signature: &mut Signature, fields: usize, orders: usize) {
        for parameter in &mut signature.parameters {
            match &mut parameter.shape {
                Shape::Records(all) => all.resize(fields, all[0].clone()),
                Shape::Choice(all) => all.resize(orders, all[0].clone()),
                _ => {}
            }
        }
    }
    let procedure = signature(BUILT);
    let refuses = |change: fn(&mut Signature), expected: &str| {
        let mut service = procedure.clone();
        change(&mut service);
        let error = check_compatible(&service, &procedure).expect_err(expected);
        assert!(error.contains(expected), "{error}");
    };
    refuses(|s| s.columns.push(s.columns[0].clone()), "column `x` twice");
    refuses(
        |s| s.parameters.push(s.parameters[0].clone()),
        "parameter `a` twice",
    );
    refuses(|s| lists(s, 3, 2), "field `sku` twice");
    refuses(|s| lists(s, 2, 3), "order `old` twice");
    refuses(|s| lists(s, 0, 2), "of 0 fields");
    refuses(|s| lists(s, 2, 0), "of 0 sort orders");
    refuses(|s| s.columns[0].name.push('\n'), "malformed");
    refuses(|s| s.cardinality = Cardinality::Opt, "expects `:opt`");
}
