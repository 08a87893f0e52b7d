//! Money is neither made nor lost, whatever is killed.

use std::collections::BTreeSet;

use casemate_test_databases::{Database, Engine};
use serde_json::{Value, json};

use super::bank::{self, ACCOUNTS, OPENING_BALANCE};
use super::tellers::{Outcome, Slip, Tellers};
use crate::harness::{Signal, Site, tests};

tests! {
    transfers_keep_their_total_through_kill_9 on EachEngineAlone,
}

/// For each victim: the kills that must cut a transfer short, and the most that are tried.
const HITS: usize = 2;
const TRIES: usize = 24;

fn transfers_keep_their_total_through_kill_9(database: &Database) {
    let mut site = bank::start(&bank::config(&bank::local(database)));
    let slips = Tellers::during(site.addresses[0], |tellers| {
        tellers.flow();
        for victim in ["service.a", "dbproxy.main", "database"] {
            let hits = (0..TRIES).filter(|_| {
                let is_hit = match victim == "database" && database.engine() != Engine::Sqlite {
                    true => tellers.work_through(|| kill(&mut site, database, victim)),
                    false => tellers.suffer(|| {
                        kill(&mut site, database, victim);
                        site.addresses[0]
                    }),
                };
                assert_eq!(site.wait_for_ok("/a/total"), bank::TOTAL.to_string());
                is_hit
            });
            let hits = hits.take(HITS).count();
            assert_eq!(hits, HITS, "no transfer was in flight at {victim}");
        }
    });
    check_books(&site.wait_for_ok("/a/books").parse().unwrap(), &slips);
}

fn kill(site: &mut Site, database: &Database, victim: &str) {
    match (victim, database.engine()) {
        ("database", Engine::Sqlite) => {
            // The proxy goes first, in the midst of its work. Running a site kills the rest.
            site.launcher().signal(Signal::STOP);
            site.member("dbproxy.main").signal(Signal::KILL);
            site.run(&mut site.command());
        }
        ("database", _) => {
            database.server().kill();
            database.server().start_again();
        }
        (member, _) => drop(site.kill(member)),
    }
}

fn check_books(books: &Value, slips: &[Slip]) {
    let (mut balances, mut applied) = ([OPENING_BALANCE; ACCOUNTS], BTreeSet::new());
    for transfer in books[1].as_array().unwrap() {
        let number = |name: &str| transfer[name].as_i64().unwrap();
        balances[number("payer") as usize] -= number("cents");
        balances[number("payee") as usize] += number("cents");
        let is_first = applied.insert(number("ticket") as usize);
        assert!(is_first, "applied twice: {transfer}");
    }
    assert_eq!(books[0], json!(balances), "a transfer was applied in part");

    for slip in slips {
        let is_applied = applied.remove(&slip.ticket);
        match &slip.outcome {
            Outcome::Done => assert!(is_applied, "lost: {slip:?}"),
            Outcome::Failed(kind) => {
                assert!(!is_applied, "applied, though it failed: {slip:?}");
                let expected = ["Conflict", "Unavailable", "Timeout", "Check"];
                assert!(expected.contains(&kind.as_str()), "{slip:?}");
            }
            Outcome::Unknown => {}
        }
    }
    assert!(applied.is_empty(), "never sent: {applied:?}");
}
