//! A service's `egress`, and `[egress]`.

use crate::{assert_refused, load_with};

/// `egress` is on line 3, and `facts` begin on line 7.
fn site(entries: &str, facts: &str) -> String {
    format!(
        "[service.a]\nbinary = 'b'\negress = [{entries}]\n\
         [[listener]]\naddress = '[::]:80'\n[egress]\n{facts}\n"
    )
}

#[test]
fn case_and_a_final_dot_are_ignored() {
    let facts = "allow_private = { 'DB_1:5432' = ['10.0.0.0/8'] }\n\
                 connect_to = { 'api.test.:443' = '[::1]:8443' }";
    let config = load_with(site("'API.Test:443', 'db_1.:5432'", facts), None).unwrap();
    let listed = Vec::from_iter(&config.services[0].egress.value);
    assert_eq!(listed[0].to_string(), "api.test:443");
    assert_eq!(config.egress.connect_to[listed[0]].value.port(), 8443);
    assert_eq!(config.egress.allow_private[listed[1]].len(), 1);
}

#[test]
fn each_mistake_in_the_list_is_refused_with_its_fix() {
    let many: Vec<_> = (1..=65).map(|port| format!("'a.test:{port}'")).collect();
    load_with(site(&many[1..].join(","), ""), None).unwrap();
    for (entries, cause, help) in [
        ("'a.test'", "has no port", "\"a.test:443\""),
        ("'a.test:0'", "from 1 to 65535", "a name and a port"),
        ("'a.test:https'", "from 1 to 65535", "a name and a port"),
        ("'*.a.test:443'", "wildcard", "each name"),
        ("'a.test:1,b.test:1'", "more than one", "its own quotes"),
        ("'a b.test:1'", "not a host name", "a name and a port"),
        ("\"a\\nb:1\"", "not a host name", "a name and a port"),
        ("':443'", "not a host name", "a name and a port"),
        ("'bücher.test:1'", "not ASCII", "xn--bcher-kva.test:1"),
        ("'10.0.0.5:25'", "an address", "= \"10.0.0.5:25\""),
        ("'[::1]:25'", "an address", "\"localhost:25\" = [\"::1\"]"),
        ("'0x7f.1:25'", "an address", "a name and a port"),
        ("'2130706433:25'", "an address", "a name and a port"),
        ("'a.test:1', 'A.test.:1'", "twice", "remove one"),
        (&many.join(","), "limit of 64", "split the service"),
    ] {
        let result = load_with(site(entries, ""), None);
        assert_refused(result, "site.toml:3", cause, help);
    }
}

#[test]
fn a_url_is_refused_without_being_shown() {
    for (url, meant) in [
        ("https://a.test/hook/hunter2", "a.test:443"),
        ("postgres://app:hunter2@db.test/shop", "db.test:5432"),
        ("app:hunter2@a.test:8443", "a.test:8443"),
    ] {
        let result = load_with(site(&format!("'{url}'"), ""), None);
        let message = result.map(drop).unwrap_err();
        assert!(message.contains(&format!("write \"{meant}\"")), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_fact_is_about_a_listed_destination() {
    let load = |facts, overlay| load_with(site("'api.test:443'", facts), overlay);
    for (facts, cause, help) in [
        (
            "connect_to = { 'apj.test:443' = '[::1]:1' }",
            "no service has",
            "api.test:443",
        ),
        (
            "connect_to = { 'api.test:443' = 'mock:1' }",
            "not an IP address",
            "127.0.0.1:8443",
        ),
        (
            "allow_private = { 'api.test:443' = ['10.0.0.1/8'] }",
            "past its prefix",
            "10.0.0.0/8",
        ),
    ] {
        assert_refused(load(facts, None), "site.toml:7", cause, help);
    }
    // An overlay cannot remove the fact, so it goes with its destination.
    let overlay = Some("[service.a]\negress = ['other.test:443']");
    let config = load("connect_to = { 'api.test:443' = '[::1]:1' }", overlay).unwrap();
    assert!(config.egress.connect_to.is_empty());
}
