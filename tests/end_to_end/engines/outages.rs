//! The database's server stops and starts, and the site is left to itself.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use casemate_test_databases::Database;

use super::bank::{self, OPENING_BALANCE, failure};
use crate::harness::{PATIENCE, Site, tests, wait_for, wait_until};

tests! {
    calls_fail_fast_while_it_is_down_and_then_recover on ServersAlone,
    a_site_that_starts_while_it_is_down_becomes_ready on ServersAlone,
    its_sockets_directory_can_be_removed_and_made_again on ServersAlone,
}

/// A call that waited for the server would outlast the test's client.
const PATIENT: &str = "call_timeout = \"1m\"";

fn calls_fail_fast_while_it_is_down_and_then_recover(database: &Database) {
    let sites = [
        bank::local(database),
        bank::over_tls(&database.server().database()),
    ];
    let sites = sites.map(|lines| bank::start(&bank::config(&(lines + PATIENT))));
    let proxies = sites.each_ref().map(|site| site.member("dbproxy.main"));
    sites.iter().for_each(|site| check_recovery(site, 1));

    database.server().stop();
    sites.iter().for_each(check_outage);
    database.server().start_again();
    sites.iter().for_each(|site| check_recovery(site, 2));

    // No call sees this one, so each connection is found dead only when it is next used.
    database.server().stop();
    database.server().start_again();
    sites.iter().for_each(|site| check_recovery(site, 3));

    assert!(proxies.iter().all(|proxy| !proxy.has_exited()));
    for site in sites {
        site.service_log().wait_for("the database is back");
        bank::stop_and_check_log(site, database);
    }
}

fn a_site_that_starts_while_it_is_down_becomes_ready(database: &Database) {
    let other = database.server().database();
    database.server().stop();
    let mut sites = [bank::local(database), bank::over_tls(&other)].map(|lines| {
        let mut site = bank::prepare(&bank::config(&lines));
        site.spawn(&mut site.command());
        site
    });
    for site in &sites {
        site.wait_for_output("cannot use the database");
        assert!(!site.output().contains("casemate: ready"));
    }
    database.server().start_again();
    for site in &mut sites {
        site.wait_until_ready(PATIENCE);
        check_recovery(site, 1);
    }
}

/// systemd does this with a unit's `RuntimeDirectory`.
fn its_sockets_directory_can_be_removed_and_made_again(database: &Database) {
    let server = database.server();
    let directory = server.socket().parent().unwrap().to_owned();
    let old = fs::metadata(&directory).unwrap();
    let remove = || {
        server.stop();
        fs::remove_dir_all(&directory).unwrap();
    };
    let restore = || {
        fs::create_dir(&directory).unwrap();
        fs::set_permissions(&directory, old.permissions()).unwrap();
        chown(&directory, Some(old.uid()), Some(old.gid())).unwrap();
        server.start_again();
    };

    // As at boot, when the site is first.
    remove();
    let mut site = bank::prepare(&bank::config(&(bank::local(database) + PATIENT)));
    site.spawn(&mut site.command());
    site.wait_for_output(directory.to_str().unwrap());
    restore();
    site.wait_until_ready(PATIENCE);
    check_recovery(&site, 1);

    remove();
    assert_eq!(failure(&site.get("/a/total")), (503, "Unavailable"));
    wait_until("the proxy to give up its jail", || {
        assert_eq!(failure(&site.get("/a/total")), (503, "Unavailable"));
        !site.members().contains_key("dbproxy.main")
    });
    restore();
    check_recovery(&site, 2);

    // No call sees this one.
    remove();
    restore();
    check_recovery(&site, 3);
    bank::stop_and_check_log(site, database);
}

fn check_outage(site: &Site) {
    // More than there are connections.
    for _ in 0..6 {
        assert_eq!(failure(&site.get("/a/total")), (503, "Unavailable"));
        for way in bank::WAYS {
            assert_eq!(failure(&bank::transfer(site, way, 1)), (503, "Unavailable"));
        }
    }
}

/// Makes a transfer each way, for the `round`th time. None that failed may have been applied.
#[track_caller]
fn check_recovery(site: &Site, round: i64) {
    assert_eq!(site.wait_for_ok("/a/total"), bank::TOTAL.to_string());
    for way in bank::WAYS {
        let transfer = || Some(bank::transfer(site, way, 1)).filter(|answer| answer.status != 503);
        bank::parsed(&wait_for("a transfer to be taken", transfer));
    }
    let books: serde_json::Value = site.wait_for_ok("/a/books").parse().unwrap();
    assert_eq!(books[0][0], OPENING_BALANCE - 2 * round);
}
