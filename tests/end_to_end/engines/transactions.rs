//! A caller vanishes in the middle of a transaction.

use casemate_test_databases::{Database, Engine};

use super::bank::{self, OPENING_BALANCE};
use crate::harness::{Client, Site, post, tests, wait_until};

tests! {
    one_that_is_dropped_or_whose_service_dies_is_rolled_back on EachEngine,
    one_that_is_held_too_long_is_rolled_back on EachEngine,
}

/// With the fewest writers, the next callers soon get the connection that the last one left.
fn start(database: &Database, timeout: &str) -> Site {
    let mut lines = bank::local(database) + &format!("transaction_timeout = {timeout:?}\n");
    if database.engine() != Engine::Sqlite {
        lines += "writers = 2";
    }
    bank::start(&bank::config(&lines))
}

fn one_that_is_dropped_or_whose_service_dies_is_rolled_back(database: &Database) {
    // Longer than a call waits for the writer, so it is not this that frees it.
    let site = start(database, "1m");
    let mut expected = OPENING_BALANCE;
    let mut check_next_caller = || {
        for way in bank::WAYS {
            bank::transfer(&site, way, 1).ok();
            expected -= 1;
        }
        assert_eq!(bank::balance(&site, 0), expected);
    };
    site.post("/a/abandon/0", "").ok();
    check_next_caller();
    assert_eq!(site.post("/a/panic/0", "").status, 500);
    check_next_caller();

    let mut client = site.connect();
    client.send(post("/a/hold/0", ""));
    site.service_log().wait_for("holding account 0");
    assert_eq!(site.get("/a/total").ok(), bank::TOTAL.to_string());
    site.kill("service.a");
    site.wait_for_ok("/a/total");
    check_next_caller();
}

fn one_that_is_held_too_long_is_rolled_back(database: &Database) {
    let site = start(database, "1s");
    // On a busy host the time can pass before it has written, and then it is answered.
    let mut client: Option<Client> = None;
    wait_until("the account to be held", || {
        if client.as_mut().is_none_or(|client| !client.is_silent()) {
            client.insert(site.connect()).send(post("/a/hold/0", ""));
        }
        !site
            .service_log()
            .lines_with("holding account 0")
            .is_empty()
    });
    bank::transfer(&site, "procedure", 1).ok();
    assert_eq!(site.get("/a/total").ok(), bank::TOTAL.to_string());
}
