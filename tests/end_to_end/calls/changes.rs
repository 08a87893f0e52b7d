//! Calls while the site changes, and while parts of it are down.

use super::{SITE, job, with};
use crate::harness::{Caller, Site, Traffic, assert_has, get, tests, wait_until};

tests! {
    restarts_and_reloads_fail_no_call,
    calls_fail_clearly_while_a_part_is_down_and_then_recover,
    a_job_calls_a_service_that_comes_with_it,
}

fn restarts_and_reloads_fail_no_call() {
    fn errand(caller: &mut Caller) {
        assert_eq!(caller.ask("POST", "/a/call/m/in/echo", "hi").ok(), "hi");
    }
    let mut site = Site::start(SITE);
    Traffic::during(site.addresses[0], errand, |traffic| {
        let reload = |config: &str, expected: &str| {
            assert_eq!(
                site.reload(config).trim_end(),
                format!("reloaded: {expected}")
            );
            traffic.flows();
        };
        for member in ["service.m", "service.a", "switchboard"] {
            site.admin(&["restart", member]);
            traffic.flows();
        }
        let config = with(SITE, "m", "workers = 2\nenv = { VERSION = \"2\" }");
        reload(&config, "replaced service.m");

        // A call that the old processes have in hand outlasts them all.
        let mut client = site.connect();
        client.send(get("/a/call/m/in/until-stopping"));
        assert_eq!(client.head().status, 200);
        let config = config.replace("calls = [\"m\"]", "calls = [\"m\", \"n\"]")
            + "[service.n]\nbinary = \"bin/test-service\"\ninternal_routes = [\"/in\"]\n";
        reload(
            &config,
            "replaced service.a, added service.n, replaced switchboard",
        );
        assert_eq!(site.get("/a/call/n/in/caller").ok(), "a");
        reload(
            SITE,
            "replaced service.a, replaced service.m, replaced switchboard, removed service.n",
        );
        assert_eq!(client.chunk().unwrap(), b"goodbye");
    });
    for member in ["service.m", "service.a", "switchboard"] {
        site.workers(member, 1);
    }
    site.stop();
    for sign in ["warning: ", "exited", "error: "] {
        assert!(!site.output().contains(sign), "{sign}: {}", site.output());
    }
}

fn calls_fail_clearly_while_a_part_is_down_and_then_recover() {
    let site = Site::start(SITE);
    let caller = site.member("service.a");
    // First with a channel that has never been used.
    site.kill("switchboard");
    assert_eq!(site.get("/a/call/m/in/caller").ok(), "a");

    site.admin(&["stop", "m"]);
    assert_eq!(site.get("/a/call/m/in/caller").status, 503);
    (site.service_log()).wait_for("a call to service `m` failed: the service has been stopped");
    site.admin(&["start", "m"]);

    for victim in ["switchboard", "service.m"] {
        let mut client = site.connect();
        client.send(get("/a/call/m/in/hang"));
        wait_until("the call to arrive", || {
            site.get("/a/call/m/in/streams").ok() == "1"
        });
        site.kill(victim);
        assert_eq!(client.response().status, 502, "{victim}");
        wait_until("the call to end", || {
            site.wait_for_ok("/a/call/m/in/streams") == "0"
        });
    }
    assert!(!caller.has_exited());
}

fn a_job_calls_a_service_that_comes_with_it() {
    let mut site = Site::start(crate::harness::PLAIN);
    assert!(!site.members().contains_key("switchboard"));
    let config = with(SITE, "a", "after = [\"job\"]");
    assert_has(
        &site.reload(&(config.clone() + &job("m"))),
        "added switchboard",
    );
    site.service_log().wait_for("service.job known as job");

    // The reload waits for the job, which needs a route that the running site lacks.
    let new = "[service.n]\nbinary = \"bin/test-service\"\ninternal_routes = [\"/in\"]\n";
    site.reload(&(config + &job("n") + new));
    site.service_log().wait_for("service.n called by job");
    site.restart();
    site.service_log()
        .wait_for_lines(3, "service.job known as job");

    // A scheduled run gets its channel as it starts.
    site.reload(&format!("{SITE}{}schedule = \"manual\"\n", job("m")));
    site.admin(&["trigger", "job"]);
    (site.service_log()).wait_for_lines(4, "service.job known as job");

    assert_has(&site.reload(crate::harness::PLAIN), "removed switchboard");
    wait_until("the switchboard to go", || {
        !site.members().contains_key("switchboard")
    });
    site.stop();
    assert!(!site.output().contains("error: "), "{}", site.output());
}
