use std::path::Path;
use std::time::Duration;

use casemate_config::{Program, Url, UrlSource};
use casemate_wire::log::Level;

use super::*;

fn texts<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

#[test]
fn every_key_is_read() {
    let config = site();
    let admin = &config.listeners[1];
    assert_eq!(&*admin.name, "admin");
    assert_eq!(admin.address.value.to_string(), "[::1]:9090");
    assert_eq!(admin.head_timeout, Duration::from_millis(500));
    assert_eq!(admin.idle_timeout, Duration::from_secs(120));
    assert_eq!(config.log.directory.unwrap(), Path::new("/var/log/site"));
    assert_eq!(config.log.level, Level::Debug);

    let main = &config.databases[0];
    assert_eq!(&*main.name, "main");
    assert!(matches!(&main.url.source, UrlSource::Given(Url::Sqlite(file)) if file == "main.db"));
    let migrations = &main.migrations.as_ref().unwrap().value;
    assert_eq!(*migrations, config.directory.join("db/migrations"));
    assert_eq!(
        main.procedures.value,
        config.directory.join("db/procedures")
    );

    let [seed, null, console] = &config.services[..] else {
        panic!("{:?}", config.services);
    };
    let binary = config.directory.join("bin/seed");
    assert_eq!(seed.program.value, Program::Binary(binary));
    assert_eq!(null.program.value, Program::Package("null".into()));
    let routes = null.routes.iter().map(|route| &route.value);
    assert_eq!(texts(routes), ["/null", "GET a.test/x/{id}"]);
    let grants = null.grants.iter().map(|grant| &grant.value);
    assert_eq!(texts(grants), ["main.hash_of", "main.count"]);
    assert_eq!(texts(&null.after), ["seed"]);
    assert_eq!(texts(&null.listeners), ["default", "admin"]);
    assert_eq!(texts(&console.listeners), ["admin"]);
    assert_eq!((null.queue, console.queue), (4096, 16));
}

#[test]
fn an_address_is_all_that_a_site_needs() {
    let config = load_with("[[listener]]\naddress = '0.0.0.0:0'", None).unwrap();
    assert_eq!(&*config.listeners[0].name, "default");
    assert_eq!(config.listeners[0].head_timeout, Duration::from_secs(10));
    assert_eq!(config.listeners[0].idle_timeout, Duration::from_secs(60));
    assert_eq!(
        (config.log.directory, config.log.level),
        (None, Level::Info)
    );
}

#[test]
fn a_relative_config_gives_absolute_paths_and_is_shown_as_typed() {
    let config = load(Path::new("tests/load/site.toml"), None).unwrap();
    let directory = std::env::current_dir().unwrap().join("tests/load");
    assert_eq!(config.directory, directory);
    let places = config.services[..2].iter().map(|service| &service.location);
    let heading_then_grants = ["tests/load/site.toml:19", "tests/load/site.toml:25"];
    assert_eq!(texts(places), heading_then_grants);
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let meaning =
        |config: Config| format!("{config:?}").replace(config.directory.to_str().unwrap(), "");
    let saved = format!("\u{feff}{}", SITE.replace('\n', "\r\n"));
    assert_eq!(meaning(load_with(saved, None).unwrap()), meaning(site()));

    let message = load_with("\u{feff}[logs]\r\n", None).unwrap_err();
    assert!(message.contains("site.toml:1\n   | [logs]\n"), "{message}");
}

#[test]
fn listeners_may_share_a_port_when_the_kernel_allows_it() {
    for (one, other) in [
        ("127.0.0.1:0", "127.0.0.1:0"),
        ("127.0.0.1:80", "127.0.0.2:80"),
        ("0.0.0.0:80", "[::1]:80"),
    ] {
        let text = SITE
            .replace("127.0.0.1:8080", one)
            .replace("[::1]:9090", other);
        load_with(text, None).unwrap();
    }
}

#[test]
fn a_listener_on_every_ipv6_address_has_its_port_on_ipv4_too() {
    let text = SITE
        .replace("127.0.0.1:8080", "0.0.0.0:80")
        .replace("[::1]:9090", "[::]:80");
    let refusal = load_with(text, None).unwrap_err().to_string();
    assert!(refusal.contains("`[::]` takes IPv4 too"), "{refusal}");
}

#[test]
fn one_route_may_be_on_two_listeners_for_two_services() {
    let text = site_with(24, "routes = ['/']\nlisteners = ['default']");
    load_with(text, None).unwrap();
}

#[test]
fn services_are_accepted_up_to_the_limit_even_in_one_long_chain() {
    let site = |count: usize| {
        let service = |n| format!("[service.s{n}]\npackage = 's'\nafter = ['s{}']\n", n + 1);
        let services: String = (1..count).map(service).collect();
        format!("[[listener]]\naddress = '[::]:0'\n{services}[service.s{count}]\npackage = 's'")
    };
    assert_eq!(load_with(site(2000), None).unwrap().services.len(), 2000);
    let result = load_with(site(2001), None);
    assert_refused(result, "site.toml:6003", "limit of 2000", "remove some");
}

#[test]
fn grants_are_checked_against_what_is_declared() {
    let config = site();
    let main = &config.databases[0].name;
    config.check_grants(main, &["count", "hash_of"]).unwrap();

    let refusal = |declared| {
        Err(shown(
            &config,
            config.check_grants(main, declared).unwrap_err(),
        ))
    };
    let near = refusal(&["hash_of", "counts", "insert"]);
    assert_refused(
        near,
        "site.toml:27",
        "no procedure `count`",
        "mean `counts`?",
    );
    assert_refused(
        refusal(&[]),
        "site.toml:26",
        "`hash_of`",
        "-- name: hash_of",
    );
}

#[test]
fn a_caller_can_report_its_own_error_at_a_line() {
    let config = site();
    let location = &config.listeners[0].address.location;
    assert_eq!(
        shown(&config, location.error("the port is busy", "pick another")),
        "the port is busy\n  --> site.toml:2\n   | address = \"127.0.0.1:8080\"\nhelp: pick another"
    );
}
