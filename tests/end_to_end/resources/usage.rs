//! `casemate usage`, and the monitor's sums.

use serde_json::Value;

use crate::harness::{Client, Delivery, Signal, Site, assert_has, get, tests, wait_for};

tests! {
    each_request_is_charged_to_its_group_service_route_and_class on EachDelivery,
    charges_keep_their_names_when_a_reload_renumbers_them,
    the_site_does_without_the_monitor_and_the_accounts_start_again_with_it,
    with_accounting_off_only_the_kernel_measures,
}

const TWO_ROUTES: &str = r#"
[service.a]
binary = "bin/test-service"
routes = ["/a/echo", "/a"]
"#;

fn usage(site: &Site, flags: &[&str]) -> Value {
    serde_json::from_str(&site.admin(&[&["usage", "--json"], flags].concat())).unwrap()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// Each account that has requests, as `NAME... COUNT`.
fn counts(usage: &Value) -> Vec<String> {
    let line = |row: &Value| {
        let count = number(&row["daemons"]["requests"]) + number(&row["self_reported"]["requests"]);
        let names = ["group", "service", "route", "class"].map(|key| row[key].as_str());
        let names = Vec::from_iter(names.into_iter().flatten()).join(" ");
        (count > 0).then(|| format!("{names} {count}"))
    };
    list(&usage["accounts"]).filter_map(line).collect()
}

#[track_caller]
fn wait_for_counts(site: &Site, by: &str, expected: &[&str]) -> Value {
    wait_for(&format!("the counts {expected:?}"), || {
        Some(usage(site, &["--by", by])).filter(|usage| counts(usage) == expected)
    })
}

fn member<'a>(usage: &'a Value, name: &str) -> &'a Value {
    let mut members = list(&usage["members"]);
    members.find(|own| own["name"] == name).unwrap()
}

fn each_request_is_charged_to_its_group_service_route_and_class(delivery: Delivery) {
    let site = delivery.start(
        r#"
        [[listener]]
        address = "127.0.0.1:0"

        [[listener]]
        name = "inside"
        address = "127.0.0.2:0"

        [class.staff]
        listeners = ["inside"]

        [group.tenant]

        [database.main]
        url = "sqlite:main.db"
        migrations = "db/migrations"
        procedures = "db/procedures"

        [service.a]
        binary = "bin/test-service"
        group = "tenant"
        routes = ["/a/notes", "/a"]
        grants = ["main.note", "main.add_note"]
        calls = ["m"]

        [service.m]
        binary = "bin/test-service"
        routes = ["/m"]
        internal_routes = ["/z", "/in"]
        "#,
    );
    site.post("/a/notes/1", "kept").ok();
    let mut staff = Client::connect(site.addresses[1]);
    for target in ["/a/notes/1", "/a/notes/1", "/a/call/m/in/caller", "/m"] {
        staff.ask(get(target)).ok();
    }
    let expected = [
        "m /in staff 1",
        "m /m staff 1",
        "tenant a /a staff 1",
        "tenant a /a/notes default 1",
        "tenant a /a/notes staff 2",
    ];
    wait_for_counts(&site, "route,class", &expected);
    wait_for_counts(&site, "class", &["default 1", "staff 5"]);

    // Each process on the path reports in its own time.
    let (usage, row) = wait_for("every part of the charges", || {
        let usage = usage(&site, &["--by", "group"]);
        let row = list(&usage["accounts"])
            .find(|row| row["group"] == "tenant")?
            .clone();
        let has_reported = |name| number(&member(&usage, name)["requests_ns"]) > 0;
        let all = ["dispatcher.inside", "service.a", "dbproxy.main"];
        (row["daemons"]["database_calls"] == 3 && all.into_iter().all(has_reported))
            .then_some((usage, row))
    });
    let counter = match delivery {
        Delivery::Handoff => "self_reported",
        Delivery::Relay => "daemons",
    };
    assert_eq!(row[counter]["requests"], 4);
    assert_eq!(row["self_reported"]["database_calls"], 0);
    for (name, source) in [
        ("service.a", "self_reported"),
        ("dbproxy.main", "daemons"),
        ("logger", "kernel"),
    ] {
        let member = member(&usage, name);
        assert_eq!(member["source"], source);
        assert!(number(&member["kernel"]["cpu_ns"]) > 0, "{member}");
    }
    let group = list(&usage["containers"]).find(|own| own["name"] == "group.tenant");
    let of_its_service = &member(&usage, "service.a")["kernel"]["cpu_ns"];
    assert_eq!(&group.unwrap()["kernel"]["cpu_ns"], of_its_service);

    let table = site.admin(&["usage", "--by", "route"]);
    assert_has(&table, "tenant  a        /a/notes  self-reported");
    assert_has(&table, "the whole site");
}

fn charges_keep_their_names_when_a_reload_renumbers_them() {
    let site = Site::start(TWO_ROUTES);
    let reversed = TWO_ROUTES.replace(r#""/a/echo", "/a""#, r#""/a", "/a/echo""#);
    let process = site.member("service.a");
    site.post("/a/echo", "hi").ok();
    site.reload(&reversed);
    // No command waits for a service to take its new settings.
    process.wait_until_idle();
    site.post("/a/echo", "hi").ok();
    assert_eq!(site.member("service.a").pid, process.pid);

    // This one ends in a process that drains under the numbers that it had.
    let mut client = site.connect();
    client.begin_post("/a/echo", 2);
    site.reload(&format!("{TWO_ROUTES}env = {{ VERSION = \"2\" }}\n"));
    site.get("/a").ok();
    assert_eq!(client.ask("hi").ok(), "hi");
    assert!(process.outlast());
    wait_for_counts(&site, "route", &["a /a 1", "a /a/echo 3"]);
}

fn the_site_does_without_the_monitor_and_the_accounts_start_again_with_it() {
    let site = Site::start(TWO_ROUTES);
    let (monitor, service) = (site.member("monitor"), site.member("service.a"));
    monitor.freeze();
    site.get("/a").ok();
    monitor.signal(Signal::CONT);
    let before = wait_for_counts(&site, "service", &["a 1"]);
    assert!(number(&member(&before, "service.a")["overheads_ns"]["startup"]) > 0);
    assert_eq!(counts(&usage(&site, &["--interval", "1"])), [""; 0]);

    site.kill("monitor");
    // The next monitor answers only once it has been given its channels.
    assert_eq!(counts(&usage(&site, &[])), [""; 0]);
    service.wait_until_idle();
    site.get("/a").ok();
    site.get("/a").ok();
    let after = wait_for_counts(&site, "service", &["a 2"]);
    assert_eq!(site.member("service.a").pid, service.pid);

    // The kernel's figure starts again too, so the service's start is in neither.
    let kernel = |usage| number(&member(usage, "service.a")["kernel"]["cpu_ns"]);
    assert!(kernel(&after) < kernel(&before), "{before}\n{after}");
}

fn with_accounting_off_only_the_kernel_measures() {
    let site = Site::start(&format!("[log]\naccounting = false\n{TWO_ROUTES}"));
    let unmetered = site.member("service.a");
    site.post("/a/echo", "hi").ok();
    let off = usage(&site, &[]);
    assert!(number(&member(&off, "service.a")["kernel"]["cpu_ns"]) > 0);

    // A process that had anything to report would do so at its exit.
    site.reload(TWO_ROUTES);
    assert!(unmetered.outlast());
    site.workers("dispatcher.default", 1);
    site.get("/a").ok();
    wait_for_counts(&site, "route", &["a /a 1"]);
}
