//! `calls` and `internal_routes`.

use crate::{assert_refused, load_with};

const LISTENER: &str = "[[listener]]\naddress = '[::]:80'\n";

/// Each service is three lines: its heading, its program, and its keys.
fn site(services: &[(&str, &str)]) -> String {
    let table = |(name, keys): &(&str, &str)| {
        let keys = keys.replace("; ", "\n");
        format!("[service.{name}]\nbinary = 'b'\n{keys}\n")
    };
    services.iter().map(table).collect::<String>() + LISTENER
}

const CALLEE: &str = "internal_routes = ['POST /send']";

#[test]
fn services_may_share_an_internal_route_and_call_each_other() {
    let a = format!("{CALLEE}; calls = ['b']; workers = 2; body_limit = '1MiB'");
    let b = format!("{CALLEE}; calls = ['a', 'b']; routes = ['/']");
    let config = load_with(site(&[("a", &a), ("b", &b)]), None).unwrap();
    let [a, b] = &config.services[..] else {
        panic!("there are two")
    };
    assert!(a.serves() && !a.is_public() && b.is_public());
    assert_eq!((&*a.calls[0].value, a.workers), ("b", 2));
}

#[test]
fn each_mistake_is_refused_with_its_fix() {
    for (keys, cause, help) in [
        ("calls = ['mailr']", "no service `mailr`", "`mailer`"),
        (
            "calls = ['http://mailer/send']",
            "not the name of a service",
            "only the name",
        ),
        (
            "calls = ['a']",
            "`a` has no internal routes",
            "under [service.a]",
        ),
        (
            "internal_routes = ['a.test/x']",
            "has a host",
            "begin the path with `/`",
        ),
        (
            "internal_routes = ['/{a}', '/{b}']",
            "ties with `/{a}`",
            "remove one",
        ),
        (
            "routes = ['/x']; internal_routes = ['/']",
            "no client can reach",
            "a path of its own",
        ),
        (
            "routes = ['/admin']; internal_routes = ['/Admin']",
            "no client can reach",
            "a path of its own",
        ),
    ] {
        let result = load_with(site(&[("a", keys), ("mailer", CALLEE)]), None);
        assert_refused(result, "site.toml:3", cause, help);
    }
}

#[test]
fn only_a_service_that_uses_the_sdk_calls_or_is_called() {
    for program in ["static = 'files'", "command = ['/bin/server', '{socket}']"] {
        for (key, line) in [("calls", "calls = ['m']"), ("internal_routes", CALLEE)] {
            let own = format!("[service.a]\n{program}\n{line}\nroutes = ['/a']\n");
            let result = load_with(own + &site(&[("m", CALLEE)]), None);
            assert_refused(result, "site.toml:3", &format!("no `{key}`"), "remove it");
        }
    }
    let filtered = |keys| {
        load_with(
            site(&[("a", keys), ("m", CALLEE)]) + "filters = ['a']",
            None,
        )
    };
    filtered("calls = ['m']").unwrap();
    assert_refused(filtered(CALLEE), "site.toml:3", "a filter", "remove");
}

#[test]
fn a_job_may_not_call_what_waits_for_it() {
    let load = |m: &str, other: &str| {
        let (m, n) = (
            format!("{CALLEE}; {m}"),
            format!("{CALLEE}; after = ['job']"),
        );
        load_with(
            site(&[
                ("job", "calls = ['m']"),
                ("m", &m),
                ("n", &n),
                ("other", other),
            ]),
            None,
        )
    };
    for (m, other, last) in [
        ("after = ['job']", "", "m"),
        ("after = ['other']", "after = ['job']", "other"),
        ("after = ['other']", "calls = ['n']", "n"),
    ] {
        let help = format!("remove \"job\" from `after` under [service.{last}]");
        assert_refused(
            load(m, other),
            "site.toml:3",
            "cannot start until `job`",
            &help,
        );
    }
    // It starts without its own callees.
    load("calls = ['n']", "").unwrap();
}
