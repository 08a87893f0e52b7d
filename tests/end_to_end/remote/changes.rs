//! Either side is reloaded or killed while the other serves.

use super::pair::{APP_GRANTS, Pair};
use crate::accounts::{Accounts, Ledger, SQLITE};
use crate::harness::{Load, Signal, assert_has, get, tests};

tests! {
    a_reload_of_either_side_fails_no_request,
    a_token_is_changed_with_no_failed_request,
    a_change_that_would_break_a_client_is_refused,
    a_killed_proxy_fails_its_calls_and_loses_no_acknowledged_write,
    a_web_host_starts_without_the_database_and_finds_it_later,
}

/// Gives a new proxy, and waits until the old one has gone.
#[track_caller]
fn reload_proxy(site: &Accounts) {
    let old = site.workers("dbproxy.main", 1).remove(0);
    site.casemate(&["reload"]);
    assert!(old.outlast());
}

fn a_reload_of_either_side_fails_no_request() {
    let mut pair = Pair::start(SQLITE);
    let Pair { web, far, .. } = &pair;
    let (ann, ledger) = (web.new_user(1, "org=10"), Ledger::default());
    web.add_note(&ann, "ann");
    let errand = || {
        ledger.transfer(web).ok();
        assert_eq!(web.notes(&ann), "ann");
    };
    Load::during(errand, |load| {
        for round in 3..6 {
            let migration = format!("ALTER TABLE notes ADD COLUMN extra{round} TEXT;");
            far.write(&format!("db/migrations/{round}_extra.sql"), &migration);
            reload_proxy(far);
            load.flows();

            let timeout = |minutes| format!("call_timeout = \"{minutes}m\"");
            web.edit("casemate.toml", &timeout(round + 2), &timeout(round + 3));
            reload_proxy(web);
            load.flows();

            web.casemate(&["restart", "app"]);
            load.flows();
        }
    });
    assert_eq!(Ledger::stored(web), ledger.acknowledged());
    pair.finish(&[]);
}

fn a_token_is_changed_with_no_failed_request() {
    let mut pair = Pair::start(SQLITE);
    let Pair { web, far, .. } = &pair;
    let (old, ledger) = (web.read("app.token"), Ledger::default());
    let errand = || drop(ledger.transfer(web).ok());
    Load::during(errand, |load| {
        far.keygen("token", "next.token");
        let client = format!(
            "[database.main.client.next]\ntoken = \"next_token\"\n{APP_GRANTS}\n\
             [secret.next_token]\nfile = \"next.token\"\n"
        );
        far.configure(&(far.read("casemate.toml") + &client));
        far.casemate(&["reload"]);
        load.flows();

        web.write("app.token", &far.read("next.token"));
        web.casemate(&["reload"]);
        load.flows();

        let client = format!("[database.main.client.app]\ntoken = \"app_token\"\n{APP_GRANTS}");
        far.edit("casemate.toml", &client, "");
        reload_proxy(far);
    });
    assert_eq!(Ledger::stored(web), ledger.acknowledged());

    web.write("app.token", &old);
    web.casemate(&["reload"]);
    web.service_log().wait_for("it refused the service's token");
    assert_eq!(web.get("/app/balances").status, 503);
    let next = far.read("next.token");
    pair.finish(&[next.trim()]);
}

fn a_change_that_would_break_a_client_is_refused() {
    let Pair { web, far, .. } = &Pair::start(SQLITE);
    let file = "db/procedures/ledger.sql";
    let before = "-- returns: cents i64\nSELECT cents FROM";
    let renamed = "-- returns: total i64\nSELECT cents AS total FROM";
    far.edit(file, before, renamed);
    let refusal = far.casemate_refusal(&["reload"]);
    assert_has(
        &refusal,
        "this change to `main.balances` would break client `app`",
    );
    assert_has(&refusal, &far.place_of(file, "-- name: balances"));
    assert_eq!(web.get("/app/balances").ok(), "[0,0]");

    let widened = "-- returns: id i64, cents i64\nSELECT id, cents + 5 AS cents FROM";
    far.edit(file, renamed, widened);
    reload_proxy(far);
    assert_eq!(web.get("/app/balances").ok(), "[5,5]");

    // The way to make one all the same.
    let config = far.read("casemate.toml");
    far.edit(file, widened, renamed);
    far.reload(&config.replace(r#""main.balances", "#, ""));
    far.configure(&config);
    reload_proxy(far);
    assert_eq!(web.get("/app/balances").status, 500);
    web.service_log().wait_for("help: rebuild the service");
    web.get("/app/transfers").ok();
}

fn a_killed_proxy_fails_its_calls_and_loses_no_acknowledged_write() {
    let mut pair = Pair::start(SQLITE);
    let Pair { web, far, .. } = &pair;
    let service = web.member("service.app");

    // No timeout is short enough to answer this: only the loss can.
    web.get("/app/transfers").ok();
    far.member("dbproxy.main").freeze();
    let mut client = web.connect();
    client.send(get("/app/balances"));
    web.service_log().wait_for("reading the balances");
    web.member("service.app").wait_until_idle();
    web.member("dbproxy.main").wait_until_idle();
    far.kill("dbproxy.main");
    assert_eq!(client.response().status, 503);

    let ledger = Ledger::default();
    let errand = || assert!([200, 500, 503].contains(&ledger.transfer(web).status));
    Load::during(errand, |_| {
        for site in [far, web, far] {
            ledger.wait_for_more(10);
            site.kill("dbproxy.main");
        }
        ledger.wait_for_more(10);
    });
    assert!(Ledger::stored(web).is_superset(&ledger.acknowledged()));
    assert!(!service.has_exited());
    pair.finish(&[]);
}

fn a_web_host_starts_without_the_database_and_finds_it_later() {
    let mut pair = Pair::new(SQLITE);
    pair.web.launch();
    assert_eq!(pair.web.post("/app/transfers/1", "").status, 503);
    (pair.web.service_log()).wait_for("help: check that Casemate runs there");
    pair.far.launch();
    assert_eq!(Ledger::stored(&pair.web), [].into());
    pair.web.post("/app/transfers/2", "").ok();

    let proxy = pair.far.member("dbproxy.main");
    pair.far.launcher().signal(Signal::KILL);
    assert!(proxy.outlast());
    assert_eq!(pair.web.get("/app/balances").status, 503);
    pair.far.launch();
    assert_eq!(Ledger::stored(&pair.web), [2].into());

    // It does not wait for the web host to leave.
    pair.far.stop();
    assert_eq!(pair.web.get("/app/balances").status, 503);
}
