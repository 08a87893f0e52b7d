use casemate_wire::database::{Cardinality, Shape};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::{Gives, Source, check_compatible};

const PIECES: [&str; 24] = [
    "\n-- each: lines\n",
    "\n-- each: ids\n",
    "\n-- let: v i64\n",
    "\n-- expect: one\n",
    "\n-- merge: most = id\n",
    "\n-- writes: true\n",
    " :v ",
    " :ids ",
    " IN (:ids) ",
    " :lines.sku ",
    " :order ",
    " :current_a ",
    " SELECT ",
    " WITH ",
    " DELETE ",
    " FOR UPDATE ",
    ";",
    "(",
    ")",
    "$a$",
    "E'",
    "[",
    "\\",
    "é",
];

/// What `model` promises, and what the proxy indexes by.
fn keeps_its_promises(procedure: &Procedure) {
    let signature = &procedure.signature;
    let shape = |place: usize| &signature.parameters[place].shape;
    assert!(signature.is_well_named());
    assert_eq!(check_compatible(signature, signature), Ok(()));
    assert_eq!(
        signature.writes,
        procedure.steps.iter().any(|step| step.writes)
    );
    let key = procedure.merge.map(|merge| merge.parameter);
    assert!(key.is_none() || (procedure.steps.len() == 1 && !signature.writes));
    let mut variables = 0;
    for (place, step) in procedure.steps.iter().enumerate() {
        let is_last = place + 1 == procedure.steps.len();
        assert_eq!(matches!(step.gives, Gives::Result { .. }), is_last);
        let item_fields = step.each.map_or(0, |list| match shape(list) {
            Shape::Records(fields) => fields.len(),
            Shape::List(_) => 1,
            other => panic!("{other:?} has no items"),
        });
        let is_single = matches!(signature.cardinality, Cardinality::One | Cardinality::Opt);
        assert!(!(is_last && is_single && step.each.is_some()));
        assert!(step.parts.iter().all(|part| match *part {
            Part::Sql(_) | Part::FilterEnd | Part::Value(Source::Now) => true,
            Part::Filter(parameter) => parameter < procedure.signature.parameters.len(),
            Part::Value(Source::Parameter(p)) =>
                matches!(shape(p), Shape::One(_)) && key != Some(p),
            Part::Value(Source::Item(field)) => field < item_fields,
            Part::Value(Source::Variable(variable)) => variable < variables,
            Part::Value(Source::Claim(claim)) => claim < procedure.claims.len(),
            Part::In { parameter, .. } =>
                key == Some(parameter) || matches!(shape(parameter), Shape::List(_)),
            Part::Order => !procedure.orders.is_empty(),
        }));
        if let Gives::Variables(fields) = &step.gives {
            assert!(step.each.is_none());
            variables += fields.len();
        }
    }
}

fn is_read_or_refused_at_a_line(text: &str) {
    match parse_for(Engine::Postgres, text) {
        Ok(procedures) => procedures.iter().for_each(keeps_its_promises),
        Err(error) => assert!((1..=text.lines().count()).contains(&error.location.line.unwrap())),
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn nothing_inside_quotes_or_comments_is_a_parameter_or_an_annotation(
        inside in "(:a|:b|;|\\?|\\(|é|’|''|\\$1|\n-- name: b :one\n|\n-- let: b i64\n|--){0,8}",
        (open, close) in select(&[
            ("'", "'"), ("\"", "\""), ("`", "`"), ("/* x", "*/"), ("$$ ", " $$"), ("$q$ $$", "$q$"), ("E'\\'", "\\\\'"),
        ]),
    ) {
        let hidden = format!("{open}{inside}{close}");
        let text = format!("-- name: a :count\n-- params: a i64\nDELETE FROM t WHERE {hidden} = :a;");
        let kept = if close == "*/" { " " } else { &hidden };
        let found: Vec<_> = only(&text).steps.iter().map(sql).collect();
        prop_assert_eq!(found, [format!("DELETE FROM t WHERE {kept} = <Parameter(0)>")]);
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_at_one_of_its_lines(
        text in select(&[LOOKUP, INVOICE, SEARCH]),
        start: Index,
        removed in 0..12usize,
        inserted in "[-:;,.'()=?/*$E\\[\\]\\\\ \na-zé\u{a0}]{0,4}",
    ) {
        let (start, mut text) = (start.index(text.len()), text.to_owned());
        text.replace_range(start..text.len().min(start + removed), &inserted);
        is_read_or_refused_at_a_line(&text);
    }

    #[test]
    fn whatever_is_read_has_its_places_in_range(
        text in select(&[LOOKUP, INVOICE, SEARCH]),
        changes in prop::collection::vec((any::<Index>(), select(&PIECES)), 0..4),
    ) {
        let mut words: Vec<_> = text.split_inclusive([' ', '\n']).collect();
        for (place, piece) in changes {
            words.insert(place.index(words.len() + 1), piece);
        }
        is_read_or_refused_at_a_line(&words.concat());
    }

    #[test]
    fn any_run_of_keywords_is_read_or_refused(
        statement in "(WITH |AS |SELECT |UPDATE |INSERT |INTO |FOR |ORDER BY |IN |NOT |t |:a |, |\\(|\\)|\\(\\)){1,10}",
    ) {
        is_read_or_refused_at_a_line(&format!("-- name: a :many\n-- params: a i64[]\n-- returns: x i64\n{statement}"));
    }
}
