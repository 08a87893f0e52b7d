//! From one version of the templates to the next.

use super::{CONFIG, expect_version, start, write_version};
use crate::harness::{
    Caller, Launch, PLAIN, Process, Signal, Traffic, assert_has, get, pause, tests,
};

tests! {
    publish_switches_every_worker_and_replaces_none,
    publish_waits_for_a_service_that_has_not_switched,
    publish_under_load_fails_no_request_and_mixes_no_versions,
    a_reload_publishes_too_with_new_vars_and_grants,
    a_draining_process_keeps_its_templates,
    pubd_goes_and_comes_with_the_last_and_the_first_grant,
    a_service_hears_of_the_sites_stop_while_it_still_has_clients,
}

fn publish_switches_every_worker_and_replaces_none() {
    let site = start(CONFIG);
    let mut workers = site.workers("service.a", 2);
    workers.push(site.member("service.b"));
    for version in 2..5 {
        write_version(&site, version);
        expect_version(&site, version - 1);
        assert_eq!(site.admin(&["publish"]), "published the templates\n");
        expect_version(&site, version);
        // Each open response makes its worker the busier, so both get some.
        let mut busy = Vec::new();
        for _ in 0..4 {
            busy.push(site.connect());
            let client = busy.last_mut().unwrap();
            let page = client.ask(get("/a/page/page.html")).ok();
            assert_eq!(page, format!("{version},").repeat(3));
            client.send(get("/a/until-stopping"));
            client.head();
        }
    }
    assert!(!workers.iter().any(Process::has_exited));
}

fn publish_waits_for_a_service_that_has_not_switched() {
    let site = start(&format!("{CONFIG}hang_timeout = \"60s\"\n"));
    let (service, old) = (site.member("service.b"), site.member("pubd"));
    service.freeze();
    write_version(&site, 2);
    let mut publish = Launch::new(&mut site.admin_command(&["publish"]));
    assert!(old.outlast());
    pause(500);
    assert!(!publish.process.has_exited());
    service.signal(Signal::CONT);
    assert!(publish.wait_for_exit().success());
    expect_version(&site, 2);
}

fn publish_under_load_fails_no_request_and_mixes_no_versions() {
    fn errand(caller: &mut Caller) {
        for target in ["/a/twice", "/b/twice"] {
            let page = caller.ask("GET", target, "").ok();
            assert_eq!(page, page[..2].repeat(6));
        }
    }
    let site = start(CONFIG);
    Traffic::during(site.addresses[0], errand, |load| {
        for version in 2..10 {
            write_version(&site, version);
            site.admin(&["publish"]);
            expect_version(&site, version);
            load.flows();
        }
    });
}

fn a_reload_publishes_too_with_new_vars_and_grants() {
    let site = start(CONFIG);
    let service = site.member("service.b");
    write_version(&site, 2);
    assert_eq!(site.reload(CONFIG), "reloaded: published the templates\n");
    expect_version(&site, 2);

    site.write("templates/new.html", "{{ vars.title }}");
    site.reload(&CONFIG.replace("Tom & Co", "New").replace("own.", "new."));
    assert_eq!(site.get("/b/page/new.html").ok(), "New");
    assert_eq!(site.get("/b/page/own.html").status, 500);
    assert!(!service.has_exited());
}

fn a_draining_process_keeps_its_templates() {
    let site = start(CONFIG);
    let old = site.member("service.b");
    let mut client = site.connect();
    client.begin_post("/b/after-body", 1);
    site.admin(&["restart", "b"]);
    write_version(&site, 2);
    site.admin(&["publish"]);
    expect_version(&site, 2);
    assert_eq!(client.ask("x").ok(), "1,1,1,");
    assert!(old.outlast());
}

fn pubd_goes_and_comes_with_the_last_and_the_first_grant() {
    let site = start(CONFIG);
    assert_has(&site.reload(PLAIN), "removed pubd");
    assert_has(&site.admin_refusal(&["publish"]), "no templates to publish");
    write_version(&site, 2);
    assert_has(&site.reload(CONFIG), "published the templates");
    expect_version(&site, 2);
}

fn a_service_hears_of_the_sites_stop_while_it_still_has_clients() {
    let mut site = start(CONFIG);
    let mut client = site.connect();
    client.send(get("/b/until-stopping"));
    assert_eq!(client.head().status, 200);
    site.launcher().signal(Signal::TERM);
    assert_eq!(client.chunk().unwrap(), b"goodbye");
    assert_eq!(client.chunk(), None);
    drop(client);
    // Had the dispatcher waited for the stream, it would have been killed, with a warning.
    site.expect_clean_exit();
}
