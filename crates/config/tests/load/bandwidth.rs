//! `bandwidth` and `reserved_bandwidth`.

use casemate_config::{Config, Delivery};

use super::{assert_refused, load_with};

/// `listener` is on line 4, and `rest` begins on line 14.
fn site(listener: &str, rest: &str) -> Result<Config, String> {
    let text = format!(
        "[[listener]]\nname = 'public'\naddress = '127.0.0.1:80'\n{listener}\n\
         [[listener]]\nname = 'admin'\naddress = '127.0.0.1:81'\n\
         [service.a]\nbinary = 'a'\nroutes = ['/a']\n\
         [service.b]\nbinary = 'b'\nroutes = ['/b']\n{rest}\n"
    );
    load_with(text, None)
}

#[test]
fn a_rules_bandwidth_costs_handoff_only_to_the_services_that_it_covers() {
    let rule = "[[rule]]\nroutes = ['/a/big']\nlisteners = ['public']\nbandwidth = '8Mbit/s'";
    let config = site("", rule).unwrap();
    let (public, admin) = (&config.listeners[0], &config.listeners[1]);
    assert_eq!(public.bandwidth.routes[0].limit.to_string(), "1MB/s");
    assert_eq!(config.delivery(public), Delivery::Handoff);
    let covered = config
        .services
        .iter()
        .map(|own| public.bandwidth.covers(own));
    assert_eq!(covered.collect::<Vec<_>>(), [true, false]);
    assert!(!admin.bandwidth.covers(&config.services[0]));

    let config = site("", &format!("{rule}\nrate_limit = '5/s'")).unwrap();
    let public = &config.listeners[0];
    assert_eq!(public.rules[0].routes.len(), 1);
    assert_eq!(public.bandwidth.routes[0].routes.len(), 1);
}

#[test]
fn a_listener_with_a_total_relays() {
    let config = site("bandwidth = '1GB/s'", "").unwrap();
    assert_eq!(config.delivery(&config.listeners[0]), Delivery::Relay);
    let refused = site("bandwidth = '1GB/s'\ndelivery = 'handoff'", "");
    assert_refused(refused, "site.toml:5", "has a `bandwidth`", "remove");
}

#[test]
fn a_rate_needs_a_unit_that_has_one_meaning() {
    for (rate, cause, help) in [
        ("1000", "needs a unit", "950Mbit/s"),
        ("'10Mb/s'", "is not a bandwidth", "\"10MB/s\" for bytes"),
        ("'0MB/s'", "from 1KB/s to 1TB/s", "remove the line"),
        ("'999B/s'", "from 1KB/s to 1TB/s", "950Mbit/s"),
        ("'99999999999999TB/s'", "from 1KB/s to 1TB/s", "950Mbit/s"),
    ] {
        let refused = site(&format!("bandwidth = {rate}"), "");
        assert_refused(refused, "site.toml:4", cause, help);
    }
}

#[test]
fn reservations_must_fit_in_a_total() {
    let total = "bandwidth = '3MB/s'";
    let two = |rate| {
        format!(
            "[class.default]\nreserved_bandwidth = '1MB/s'\n\
             [class.staff]\naddresses = ['10.0.0.0/8']\nreserved_bandwidth = '{rate}'"
        )
    };
    site(total, &two("2MB/s")).unwrap();
    let cause = "classes reserve 3.5MB/s on listener `public`, which has 3MB/s";
    assert_refused(site(total, &two("2.5MB/s")), "site.toml:18", cause, "raise");

    let cause = "none of its listeners has a total";
    assert_refused(
        site("", &two("2MB/s")),
        "site.toml:15",
        cause,
        "`bandwidth`",
    );
    let elsewhere = "[class.staff]\nlisteners = ['admin']\nreserved_bandwidth = '1MB/s'";
    assert_refused(site(total, elsewhere), "site.toml:16", cause, "`bandwidth`");

    let beyond = "[class.default]\nbandwidth = '1MB/s'\nreserved_bandwidth = '2MB/s'";
    let cause = "more than the class's `bandwidth` of 1MB/s";
    assert_refused(site(total, beyond), "site.toml:16", cause, "reserve less");
}
