//! Allowing, denying and limiting by address.

use super::{HEAVY, LIGHT, config, connect_from, send};
use crate::harness::{Client, Delivery, PLAIN, Site, assert_has, get, request, tests, wait_until};
use crate::tls::{self, TlsClient};

tests! {
    addresses_are_allowed_and_denied_by_listener_and_route on EachDelivery,
    neither_keep_alive_nor_pipelining_gets_past_a_limit on EachDelivery,
    a_reload_keeps_counts_and_binds_open_connections on EachDelivery,
    a_request_that_is_routed_anew_is_counted_once on EachDelivery,
    an_ipv4_client_of_an_ipv6_listener_meets_ipv4_rules,
    an_ipv6_client_meets_ipv6_rules needs [Ipv6],
    a_denied_address_gets_no_handshake,
}

/// A list with `network`, and so many wider ones that it is left to the dispatcher, not the kernel.
pub(super) fn long_list(network: &str) -> String {
    let wider = (0..256).map(|number| format!("'10.{number}.0.0/16', "));
    format!("[{}'{network}']", wider.collect::<String>())
}

fn statuses(client: &mut Client, targets: &[&str]) -> Vec<u16> {
    client.send(targets.iter().flat_map(|it| get(it)).collect::<Vec<_>>());
    targets.iter().map(|_| client.response().status).collect()
}

fn addresses_are_allowed_and_denied_by_listener_and_route(delivery: Delivery) {
    let site = delivery.start(&config(&format!(
        "allow = {}\ndeny = {}\n[[rule]]\nroutes = ['GET /a/admin']\nallow = ['127.0.1.0/24']",
        long_list("127.0.0.0/22"),
        long_list("127.0.1.7"),
    )));
    let targets = ["/a", "/a/admin", "/a/%61dmin", "/a//admin/x", "/a/Admin"];
    for (range, host, expected) in [(1, 1, [200; 5]), (2, 1, [200, 403, 403, 403, 403])] {
        let mut client = connect_from(&site, range, host);
        assert_eq!(statuses(&mut client, &targets), expected, "{range}.{host}");
    }
    for (range, host) in [(1, 7), (4, 1)] {
        let mut client = connect_from(&site, range, host);
        assert_eq!(client.ask(get("/a")).status, 403, "{range}.{host}");
        client.expect_close();
    }
    let mut client = send(&site, LIGHT, request("HEAD", "/a/admin", &[]));
    assert_eq!(client.head().status, 403);
    client.ask(request("DELETE", "/a/admin", &[])).ok();
    let record = site.access_log().wait_for("HEAD /a/admin");
    assert_has(&record, "127.0.2.1 ");
    assert_has(&record, " 403 ");
}

fn neither_keep_alive_nor_pipelining_gets_past_a_limit(delivery: Delivery) {
    let site = delivery.start(&config(
        "rate_limit = '5/h'\n[[rule]]\nroutes = ['/a/login']\nrate_limit = '2/h'",
    ));
    let mut client = connect_from(&site, HEAVY, 1);
    let pipelined = statuses(&mut client, &["/a", "/a/login", "/a/login", "/a/login"]);
    assert_eq!(pipelined, [200, 200, 200, 429]);
    let in_turn = [(); 3].map(|()| client.ask(get("/a")).status);
    assert_eq!(in_turn, [200, 200, 429]);

    for (target, longest) in [("/b", 720), ("/a/login", 1800)] {
        let refused = connect_from(&site, HEAVY, 1).ask(get(target));
        let wait: u32 = refused.field("retry-after").unwrap().parse().unwrap();
        assert!((longest - 300..=longest).contains(&wait), "{wait}");
    }
    connect_from(&site, HEAVY, 2).ask(get("/a/login")).ok();
}

fn a_reload_keeps_counts_and_binds_open_connections(delivery: Delivery) {
    let limit = "[[rule]]\nroutes = ['/a/login']\nrate_limit = '1/h'\n";
    let site = delivery.start(&config(""));
    // The upload keeps its connection with the service, under a lease that knows of no rule.
    let mut client = site.connect();
    client.begin_post("/a/echo", 2);
    site.reload(&config(limit));
    site.get("/a").ok();
    client.send("hi");
    client.send([get("/a/login"), get("/a/login")].concat());
    assert_eq!([(); 3].map(|()| client.response().status), [200, 200, 429]);

    let denial = "[[rule]]\nroutes = ['/b']\ndeny = ['127.0.0.1']\n";
    site.reload(&config(&format!("{denial}{limit}")));
    assert_eq!(statuses(&mut client, &["/a/login", "/b"]), [429, 403]);
}

fn a_request_that_is_routed_anew_is_counted_once(delivery: Delivery) {
    let config = |more: &str| {
        let config = config(&format!("rate_limit = '1/h'\n{more}"));
        config.replace("[service.a]", "[service.a]\nconcurrency = 1")
    };
    let site = delivery.start(&config(""));
    let mut upload = site.connect();
    upload.begin_post("/a/echo", 2);
    // On a slow host, a request may be refused for its wait. Then another address tries.
    let (mut hosts, mut waiting) = (1..=200, None);
    wait_until("a request to wait through a reload", || {
        let host = hosts.next().unwrap();
        let client = waiting.insert(connect_from(&site, LIGHT, host));
        client.send(get("/a"));
        // By now it has been counted.
        client.server_socket();
        assert_eq!(connect_from(&site, LIGHT, host).ask(get("/b")).status, 429);
        site.reload(&config(&format!("deny = ['192.0.2.{host}']")));
        let is_waiting = client.is_silent();
        assert!(is_waiting || client.response().status == 503);
        is_waiting
    });
    upload.ask("hi").ok();
    assert_ne!(waiting.unwrap().response().status, 429);
}

fn an_ipv4_client_of_an_ipv6_listener_meets_ipv4_rules() {
    let config = config("[[rule]]\nroutes = ['/a']\ndeny = ['127.0.1.0/24']");
    let mut site = Site::start(&config.replace("127.0.0.1:0", "[::ffff:127.0.0.1]:0"));
    site.addresses[0].set_ip([127, 0, 0, 1].into());
    assert_eq!(send(&site, HEAVY, get("/a")).response().status, 403);
    send(&site, LIGHT, get("/a")).response().ok();
}

fn an_ipv6_client_meets_ipv6_rules() {
    let config = config(
        "allow = ['::/64']\n\
         [[rule]]\nroutes = ['/a/ipv4']\nallow = ['0.0.0.0/0']\n\
         [[rule]]\nroutes = ['/a/denied']\ndeny = ['::1']\n\
         [[rule]]\nroutes = ['/b']\nrate_limit = '1/h'",
    );
    let site = Site::start(&config.replace("127.0.0.1:0", "[::1]:0"));
    assert_has(&site.get("/a/client").ok(), "[::1]:");
    let targets = ["/a/ipv4", "/a/denied", "/b", "/b"];
    assert_eq!(
        statuses(&mut site.connect(), &targets),
        [403, 403, 200, 429]
    );
    assert_has(&site.access_log().wait_for("/a/denied"), "::1 ");
}

fn a_denied_address_gets_no_handshake() {
    let site = tls::start(&format!("deny = {}", long_list("127.0.0.1")));
    let open = || TlsClient::open(site.addresses[0], "site.test", &tls::offering(&[]));
    assert!(open().is_err());
    let rule = "[[rule]]\nroutes = ['/b']\ndeny = ['127.0.0.1']";
    site.reload(&tls::config(PLAIN, rule));
    open().unwrap().get("/a");
}
