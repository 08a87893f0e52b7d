//! Clients' addresses, as load balancers give them.

use crate::harness::{PLAIN, Site, assert_has, get, tests};

tests! {
    a_proxy_header_names_the_client_in_both_deliveries,
    a_balancer_that_sends_no_proxy_header_is_closed_and_reported,
    nobody_else_is_believed,
    rules_apply_to_each_request_on_a_balancers_connection,
}

const HEADER: &str = "PROXY TCP6 2001:db8::1 ::1 7 80\r\n";

fn behind(balancer: &str, witness: &str, more: &str) -> Site {
    Site::start(&format!(
        "{PLAIN}\n[[listener]]\naddress = '127.0.0.1:0'\n\
         balancers = ['{balancer}']\nclient_address = '{witness}'\n{more}"
    ))
}

fn on_behalf_of(addresses: &str) -> String {
    format!("GET /a/client HTTP/1.1\r\nhost: a.test\r\nx-forwarded-for: {addresses}\r\n\r\n")
}

fn a_proxy_header_names_the_client_in_both_deliveries() {
    for delivery in ["handoff", "relay"] {
        let site = behind(
            "127.0.0.1",
            "proxy-protocol",
            &format!("delivery = '{delivery}'"),
        );
        let mut client = site.connect();
        client.send(HEADER);
        for target in ["/a/client", "/b/client"] {
            assert_eq!(client.ask(get(target)).ok(), "[2001:db8::1]:7");
        }
        assert_has(&site.access_log().wait_for("/b/client"), "2001:db8::1 ");
        // Only the first is the balancer's.
        client.send(HEADER);
        assert_eq!(client.ask(get("/a/client")).status, 400);
    }
}

fn a_balancer_that_sends_no_proxy_header_is_closed_and_reported() {
    let site = behind("127.0.0.1", "proxy-protocol", "");
    let mut client = site.connect();
    client.send(get("/a/client"));
    client.expect_close();
    site.service_log()
        .wait_for("did not open with a PROXY header");
}

fn nobody_else_is_believed() {
    let site = behind("127.0.0.2", "proxy-protocol", "");
    assert_has(&site.get("/a/client").ok(), "127.0.0.1:");
    let mut client = site.connect();
    client.send(HEADER);
    assert_eq!(client.ask(get("/a/client")).status, 400);

    let site = behind("127.0.0.2", "x-forwarded-for", "");
    assert_has(&site.ask(on_behalf_of("192.0.2.1")).ok(), "127.0.0.1:");
}

fn rules_apply_to_each_request_on_a_balancers_connection() {
    let rules = "deny = ['198.51.100.0/24']\nrate_limit = '2/h'";
    let site = behind("127.0.0.1", "x-forwarded-for", rules);
    let mut client = site.connect();
    // A refusal must not cost the balancer's other users their connection.
    for (addresses, status) in [
        ("192.0.2.1", 200),
        ("192.0.2.1, 198.51.100.7", 403),
        ("198.51.100.7, 192.0.2.1", 200),
        ("192.0.2.3, 192.0.2.1", 429),
        ("192.0.2.2", 200),
    ] {
        assert_eq!(
            client.ask(on_behalf_of(addresses)).status,
            status,
            "{addresses}"
        );
    }
    assert_eq!(client.ask(on_behalf_of("192.0.2.2")).ok(), "192.0.2.2:0");
    assert_eq!(client.ask(on_behalf_of("unknown")).status, 400);
}
