//! Every type, list and sort order, over every kind of connection.

use casemate_test_databases::Database;
use serde_json::{Value, json};

use super::bank::{self, failure, parsed, send};
use crate::harness::{Site, tests};

tests! {
    values_come_back_as_they_went on EachEngine,
    values_come_back_over_tls on Servers,
    values_come_back_without_root on EachEngine,
    values_come_back_over_tls_to_a_name_without_root on Servers,
    values_come_back_over_tls_to_a_name on Servers,
}

fn values_come_back_as_they_went(database: &Database) {
    check_all(bank::start(&bank::config(&bank::local(database))), database);
}

fn values_come_back_over_tls(database: &Database) {
    let config = bank::config(&bank::over_tls(database));
    check_all(bank::start(&config), database);
}

fn values_come_back_over_tls_to_a_name(database: &Database) {
    check_all(bank::start(&by_name(database)), database);
}

fn values_come_back_without_root(database: &Database) {
    check_without_root(&bank::config(&bank::local(database)), database);
}

fn values_come_back_over_tls_to_a_name_without_root(database: &Database) {
    check_without_root(&by_name(database), database);
}

fn by_name(database: &Database) -> String {
    bank::config(&bank::over_tls(database).replace("@127.0.0.1:", "@localhost:"))
}

fn check_without_root(config: &str, database: &Database) {
    let mut site = bank::prepare(config);
    site.run_without_root(&mut site.command());
    assert_ne!(site.launcher().status("Uid")[1], "0");
    check_all(site, database);
}

fn check_all(site: Site, database: &Database) {
    check_types(&site);
    check_lists(&site);
    check_invoices(&site);
    for way in bank::WAYS {
        bank::transfer(&site, way, 1).ok();
    }
    assert_eq!(bank::balance(&site, 1), bank::OPENING_BALANCE + 2);
    bank::stop_and_check_log(site, database);
}

/// An ordinary one, the least and the greatest.
fn samples() -> [Value; 3] {
    [
        json!({
            "small": 7, "large": 8, "ratio": 0.1, "flag": true,
            "words": "'); DROP TABLE samples; -- \\ :id ? $1 中 🦀", "octets": [0, 39, 92, 255],
            "instant": "2024-02-29T23:59:59.123456Z", "birthday": "2024-02-29",
            "token": "0192f3a4-5b6c-7d8e-9fa0-b1c2d3e4f506", "amount": "19.90000000",
            "document": { "a": [1, null, "中"], "b": { "c": true } },
        }),
        json!({
            "small": i32::MIN, "large": i64::MIN, "ratio": -1e300, "flag": false,
            "words": "", "octets": [],
            "instant": "0001-01-01T00:00:00Z", "birthday": "0001-01-01",
            "token": "00000000-0000-0000-0000-000000000000",
            "amount": "-99999999999999999999.99999999", "document": [],
        }),
        json!({
            "small": i32::MAX, "large": i64::MAX, "ratio": 1e300, "flag": true,
            "words": "é".repeat(20_000), "octets": vec![200; 40_000],
            "instant": "9999-12-29T23:59:59.999999Z", "birthday": "9999-12-29",
            "token": "ffffffff-ffff-ffff-ffff-ffffffffffff",
            "amount": "99999999999999999999.99999999", "document": "text",
        }),
    ]
}

/// It leaves the samples as rows 0 to 2, and again as 10 to 12.
fn check_types(site: &Site) {
    for (place, sample) in samples().iter().enumerate() {
        for (writer, id) in [("samples", place), ("sparse", place + 10)] {
            assert_eq!(parsed(&send(site, &format!("/a/{writer}/{id}"), sample)), 1);
            for reader in ["samples", "sparse"] {
                assert_eq!(parsed(&site.get(&format!("/a/{reader}/{id}"))), *sample);
            }
        }
    }

    let [mut nulls, ..] = samples();
    (nulls.as_object_mut().unwrap().values_mut()).for_each(|value| *value = Value::Null);
    send(site, "/a/sparse/20", &nulls).ok();
    assert_eq!(parsed(&site.get("/a/sparse/20")), nulls);
    assert_eq!(failure(&site.get("/a/samples/20")), (500, "Other"));
    assert_eq!(failure(&site.get("/a/samples/21")), (500, "NoRow"));
}

fn check_lists(site: &Site) {
    let [ordinary, least, greatest] = samples();
    let matching = |tokens: &[&Value], days: &[&Value], unwanted: &[&Value]| {
        let wanted = json!({ "tokens": tokens, "days": days, "unwanted": unwanted });
        parsed(&send(site, "/a/matching", &wanted))
    };
    let tokens = [&ordinary["token"], &greatest["token"], &ordinary["token"]];
    assert_eq!(matching(&[], &[], &[]), json!([]));
    assert_eq!(matching(&tokens, &[], &[]), json!([0, 2, 10, 12]));
    assert_eq!(
        matching(&tokens, &[&least["birthday"]], &[&ordinary["words"]]),
        json!([1, 2, 11, 12])
    );
}

fn check_invoices(site: &Site) {
    site.post("/a/customers/1", "Ada").ok();
    let line = |sku, quantity, price| json!({ "sku": sku, "quantity": quantity, "price": price });
    let [bolt, nut, washer] = [
        line("bolt", 2, "0.25"),
        line("nut", 9, "0.10"),
        line("washer", 5, "12.00"),
    ];
    let create = |note: Option<&str>, lines: &[&Value]| {
        let invoice = json!({ "customer": 1, "note": note, "lines": lines });
        parsed(&send(site, "/a/invoices", &invoice))
    };
    let first = create(Some("urgent"), &[&washer, &bolt]);
    let second = create(None, &[&nut]);
    let empty = create(None, &[]);
    assert_eq!(
        parsed(&site.get("/a/invoices")),
        json!([
            { "id": first, "note": "urgent" },
            { "id": second, "note": null },
            { "id": empty, "note": null },
        ])
    );

    let lines = |search: Value| parsed(&send(site, "/a/lines", &search));
    let long: Vec<Value> = (100..2100)
        .map(Value::from)
        .chain([first.clone()])
        .collect();
    for (search, expected) in [
        (
            json!({ "invoices": [first, second], "most": 9 }),
            json!([bolt, nut, washer]),
        ),
        (
            json!({ "invoices": [first, second], "most": 2, "order": "largest" }),
            json!([nut, washer]),
        ),
        (
            json!({ "invoices": long, "most": 9, "order": "sku" }),
            json!([bolt, washer]),
        ),
        (json!({ "invoices": [empty], "most": 9 }), json!([])),
        (json!({ "invoices": [], "most": 9 }), json!([])),
    ] {
        assert_eq!(lines(search), expected);
    }
}
