//! Lists, sort orders, optional filters, and the time.

use casemate_wire::database::{Kind, MAX_ITEMS};

use super::*;

pub(crate) fn tests() -> Vec<Test> {
    Vec::from_iter(suite![
        a_list_of_any_length_up_to_the_limit_finds_just_its_rows,
        a_list_can_be_of_any_type,
        a_caller_chooses_among_the_sort_orders,
        an_optional_filter_is_sent_only_with_a_value,
        each_statement_of_a_call_has_the_same_time,
    ])
}

async fn a_list_of_any_length_up_to_the_limit_finds_just_its_rows(site: &Site) {
    site.declare(
        "-- name: among :many\n-- params: ids i64[]\n-- returns: x i64\n\
         SELECT x FROM tab WHERE x IN (:ids) ORDER BY x;\n\
         -- name: except :many\n-- params: ids i64[]\n-- returns: x i64\n\
         SELECT x FROM tab WHERE x NOT IN (:ids) ORDER BY x;\n\
         -- name: both :many\n-- params: ids i64[], least i64, others i64[]\n-- returns: x i64\n\
         SELECT x FROM tab WHERE x IN (:ids) AND x >= :least AND x NOT IN (:others) ORDER BY x;",
    );
    let mut client = site.start().await;
    let most = Vec::from_iter(3..3 + MAX_ITEMS as i64);
    for ids in [&[][..], &[2], &[4, 2], &[5, 1, 9], &[2, 2, 7, 8, 3], &most] {
        let (among, except): (Vec<_>, Vec<_>) = (1..=5).partition(|x| ids.contains(x));
        let ids = list(ids.iter().copied().map(int));
        assert_eq!(client.call("among", &ids).await, ints(&among));
        assert_eq!(client.call("except", &ids).await, ints(&except));
    }
    let too_many = list((0..=MAX_ITEMS as i64).map(int));
    assert_eq!(
        client.call("among", &too_many).await,
        Err(Failure::BadArgument)
    );
    let arguments = [
        list([1, 2, 3, 4, 5].map(int)),
        vec![int(2)],
        list([3, 5, 7].map(int)),
    ];
    assert_eq!(
        client.call("both", &arguments.concat()).await,
        ints(&[2, 4])
    );
}

async fn an_optional_filter_is_sent_only_with_a_value(site: &Site) {
    site.declare(
        "-- name: within :many\n-- params: least i64?, most i64?, but i64[]\n-- returns: x i64\n\
         SELECT x FROM tab WHERE (:least IS NULL OR x >= :least AND x NOT IN (:but)\n\
         AND (:most IS NULL OR x <= :most)) AND x <> coalesce(:most, 0) - 1 ORDER BY x;",
    );
    let mut client = site.start().await;
    for (least, most, expected) in [
        (Value::Null, Value::Null, &[1, 2, 3, 4, 5][..]),
        (Value::Null, int(4), &[1, 2, 4, 5]),
        (int(3), Value::Null, &[3, 4, 5]),
        (int(1), int(4), &[1, 4]),
    ] {
        let arguments = [vec![least, most], list([int(2)])].concat();
        assert_eq!(client.call("within", &arguments).await, ints(expected));
    }
}

async fn each_statement_of_a_call_has_the_same_time(site: &Site) {
    site.declare(
        "-- name: stamp :one\n-- returns: v_timestamp timestamp\n\
         INSERT INTO sample (id, v_timestamp) VALUES (1, :current_timestamp);\n\
         SELECT v_timestamp FROM sample WHERE v_timestamp = :current_timestamp;",
    );
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_micros() as i64;
    let mut client = site.start().await;
    let (before, outcome, after) = (now(), client.call("stamp", &[]).await, now());
    let Ok(Output::Rows(row)) = outcome else {
        panic!("{outcome:?}");
    };
    assert!(matches!(row[..], [Value::Timestamp(time)] if (before..=after).contains(&time)));
}

fn samples(kind: Kind) -> [Value; 2] {
    match kind {
        Kind::I32 => [int(i32::MIN.into()), int(7)],
        // No float tells these apart.
        Kind::I64 => [int(i64::MAX), int(i64::MAX - 1)],
        Kind::F64 => [0.1, -2.5].map(Value::F64),
        Kind::Bool => [true, false].map(Value::Bool),
        Kind::Text => ["a'),\"{", "NULL"].map(text),
        Kind::Bytes => [bytes(&[0, 255]), bytes(&[])],
        Kind::Timestamp => [1_700_000_000_000_001, -1_000_000].map(Value::Timestamp),
        Kind::Date => [20_000, -1].map(Value::Date),
        Kind::Uuid => [[1; 16], [0xab; 16]].map(Value::Uuid),
        Kind::Decimal => ["-19.90", "0.01"].map(|number| Value::Decimal(number.to_owned())),
        Kind::Json => ["[1]", "{}"].map(|json| Value::Json(json.to_owned())),
    }
}

async fn a_list_can_be_of_any_type(site: &Site) {
    site.declare(&String::from_iter(Kind::ALL.map(|kind| {
        format!(
            "-- name: put_{kind} :count\n-- params: id i64, v {kind}\n\
             INSERT INTO sample (id, v_{kind}) VALUES (:id, :v);\n\
             -- name: find_{kind} :many\n-- params: items {kind}[]\n-- returns: v {kind}\n\
             SELECT v_{kind} AS v FROM sample WHERE v_{kind} IN (:items) ORDER BY id;\n"
        )
    })));
    let (mut client, mut ids) = (site.start().await, (1..).map(int));
    for kind in Kind::ALL {
        let (put, find) = (format!("put_{kind}"), format!("find_{kind}"));
        let values = samples(kind);
        for value in values.clone() {
            let stored = client.call(&put, &[ids.next().unwrap(), value]).await;
            assert_eq!(stored, count(1), "{kind}");
        }
        for (sent, found) in [
            (&[][..], 0..0),
            (&[1], 1..2),
            (&[0, 0], 0..1),
            (&[1, 0, 1], 0..2),
        ] {
            let items = list(sent.iter().map(|&place: &usize| values[place].clone()));
            assert_eq!(
                client.call(&find, &items).await,
                rows(&values[found]),
                "{kind}"
            );
        }
    }
}

async fn a_caller_chooses_among_the_sort_orders(site: &Site) {
    site.declare(
        "-- name: sorted :many\n-- params: most i64\n-- returns: id i64\n\
         -- order: newest = id DESC\n-- order: owner = x DESC, id\n\
         SELECT id FROM part ORDER BY :order LIMIT :most;",
    );
    let mut client = site.start().await;
    for (order, expected) in [
        (0, ints(&[6, 5, 4])),
        (1, ints(&[5, 6, 2])),
        (2, Err(Failure::BadArgument)),
        (-1, Err(Failure::BadArgument)),
    ] {
        assert_eq!(client.call("sorted", &[int(3), int(order)]).await, expected);
    }
}
