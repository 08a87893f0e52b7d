//! What a well-behaved service gets.

use casemate_wire::database::{Cardinality, Kind};

use super::*;

#[tokio::test(flavor = "local")]
async fn every_type_comes_back_as_it_went() {
    let (_site, _proxy, mut client) = running().await;
    let (half, yes, no) = (Value::F64(0.5), Value::Bool(true), Value::Bool(false));
    for values in [
        [int(i64::MIN), half.clone(), yes, text("é\0'"), Value::Null],
        [int(0), half, no, text(""), Value::Bytes(Vec::new())],
    ] {
        assert_eq!(client.call("echo", &values).await, rows(&values));
    }
}

#[tokio::test(flavor = "local")]
async fn a_value_that_does_not_fit_its_type_is_an_error() {
    let (site, _proxy, mut client) = running().await;
    let fitting = client.call("convert", &[int(3), int(1)]).await;
    assert_eq!(fitting, rows(&[Value::F64(3.0), Value::Bool(true)]));
    for unfit in [
        [int(3), int(2)],
        [int(i64::MAX), int(1)],
        [Value::Null, int(1)],
    ] {
        assert_eq!(client.call("convert", &unfit).await, Err(Failure::BadValue));
    }
    let stored_as_text = client.call("hash_of", &[int(5)]).await;
    assert_eq!(stored_as_text, Err(Failure::BadValue));
    assert!(site.log().contains("column `y` is `bytes`, and this TEXT"));
}

#[tokio::test(flavor = "local")]
async fn a_bulk_insert_can_use_a_large_parameter_twice() {
    let (_site, _proxy, mut client) = running().await;
    let hashes: Vec<u8> = (0..200_000).map(|place| (place / 20) as u8).collect();
    let count = client.call("fill", &[int(100), Value::Bytes(hashes)]).await;
    assert_eq!(count, Ok(Output::Count(10_000)));
    let found = client.call("hash_of", &[int(107)]).await;
    assert_eq!(found, rows(&[int(107), Value::Bytes(vec![7; 20])]));
}

#[tokio::test(flavor = "local")]
async fn broken_constraints_are_told_apart_and_only_the_log_has_the_details() {
    let (site, _proxy, mut client) = running().await;
    let again = [int(1), Value::Bytes(vec![0; 20])];
    assert_eq!(client.call("fill", &again).await, Err(Failure::Unique));
    let orphan = client.call("add_part", &[int(99)]).await;
    assert_eq!(orphan, Err(Failure::ForeignKey));
    assert_eq!(client.call("note", &[text("")]).await, Err(Failure::Check));
    assert!(site.log().contains("UNIQUE constraint failed: tab.x"));
}

#[tokio::test(flavor = "local")]
async fn a_write_whose_result_is_refused_is_rolled_back() {
    let (_site, _proxy, mut client) = running().await;
    let too_large = client.call("note_padded", &[int(9_000_000)]).await;
    assert_eq!(too_large, Err(Failure::TooLarge));
    client.call("note", &[text("kept")]).await.unwrap();
    assert_eq!(client.notes().await, [text("kept")]);
}

#[tokio::test(flavor = "local")]
async fn an_older_service_works_without_new_columns_and_nullable_parameters() {
    let (_site, _proxy, mut client) = running().await;
    let mut older = client.signature("echo");
    older.parameters.truncate(3);
    older.parameters.reverse();
    older.columns = vec![older.columns[3].clone(), older.columns[0].clone()];
    client.bind(older);
    let arguments = [Value::Bool(true), Value::F64(1.0), int(7)];
    let found = client.call("echo", &arguments).await;
    assert_eq!(found, rows(&[Value::Null, int(7)]));
}

#[tokio::test(flavor = "local")]
async fn any_other_difference_is_a_mismatch_that_names_it() {
    let (_site, _proxy, mut client) = running().await;
    type Change = fn(&mut Signature);
    let changes: [(Change, &str); 7] = [
        (|s| s.cardinality = Cardinality::Opt, "it is `:one`"),
        (|s| s.parameters.clear(), "needs parameter `i`"),
        (|s| s.parameters[0].ty.nullable = true, "`i` is `i64`"),
        (|s| s.columns[0].name = "gone".into(), "no column `gone`"),
        (|s| s.columns[0].ty.kind = Kind::Text, "expects `text`"),
        (|s| s.columns[3].ty.nullable = false, "`t` is `text?`"),
        (|s| s.columns[1] = s.columns[0].clone(), "`i` twice"),
    ];
    for (change, expected) in changes {
        let mut signature = client.signature("echo");
        change(&mut signature);
        client.bind(signature);
        match client.call("echo", &[]).await {
            Err(Failure::Mismatch(found)) => assert!(found.contains(expected), "{found}"),
            other => panic!("{expected}: {other:?}"),
        }
    }
    let (name, echo) = ("gone".to_owned(), client.signature("echo"));
    client.bind(Signature { name, ..echo });
    assert_eq!(client.call("gone", &[]).await, Err(Failure::Unknown));
}
