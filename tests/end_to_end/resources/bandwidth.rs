//! Bandwidth limits. No test here expects a speed: a loaded machine can only make a response later.

use std::time::{Duration, Instant};

use crate::conditioning::{HEAVY, LIGHT, send};
use crate::harness::{Client, PLAIN, Site, assert_has, get, tests, wait_until};
use crate::http::{TEXT, check_echo, open_websocket};
use crate::http2::Http2;
use crate::tls::{self, TlsClient, count};

tests! {
    a_rule_holds_every_kind_of_response_and_other_services_keep_handoff,
    a_stream_that_is_held_back_stalls_no_other_and_is_not_a_slow_reader,
    a_reload_that_limits_a_class_ends_its_leases,
    a_reservation_is_kept_while_a_higher_class_takes_the_rest,
}

/// What the tests' limits allow in a second.
const RATE: u32 = 200_000;

/// `fetch` takes so many bytes, of which a quarter of a second's worth and a piece can come at once.
#[track_caller]
fn assert_limited(bytes: u32, fetch: impl FnOnce()) {
    let began = Instant::now();
    fetch();
    let least = Duration::from_secs(1) * (bytes - RATE / 4 - RATE / 100) / RATE;
    assert!(began.elapsed() >= least, "{:?}", began.elapsed());
}

/// Whether the service is lent the socket for a response that does not end.
fn is_lent(site: &Site, name: &str, mut client: Client) -> bool {
    client.send(get(&format!("/{name}/events")));
    assert_eq!(client.head().status, 200);
    (site.member(&format!("service.{name}"))).holds(&client.server_socket())
}

fn a_rule_holds_every_kind_of_response_and_other_services_keep_handoff() {
    let mut site = Site::new(&format!(
        "{PLAIN}[service.assets]\nstatic = 'public'\nroutes = ['/static']\n\
         [[rule]]\nroutes = ['/a/count', '/a/websocket', '/static']\nbandwidth = '1.6Mbit/s'\n"
    ));
    let text: String = (0..20_000).map(|line| format!("{line:07}\n")).collect();
    site.write("public/large.txt", &text);
    site.run(&mut site.command());

    // Each is less than the burst, so only a limit that they share holds them.
    assert_limited(160_000, || {
        let mut clients = [(); 4].map(|()| site.connect());
        (clients.iter_mut()).for_each(|client| client.send(get("/a/count/10000")));
        assert!((clients.iter_mut()).all(|client| client.response().body == count(10_000)));
    });
    assert_limited(160_000, || {
        assert!(site.get("/static/large.txt").ok() == text)
    });
    let mut talker = site.connect();
    open_websocket(&mut talker);
    check_echo(&mut talker, TEXT, b"hello");
    assert_limited(180_000, || {
        // A frame of 60,000 bytes, with a mask of zeros.
        let payload = &text.as_bytes()[..60_000];
        for _ in 0..3 {
            talker.send([&[TEXT, 0xfe, 0xea, 0x60, 0, 0, 0, 0], payload].concat());
            assert!(talker.bytes(60_004) == [&[TEXT, 0x7e, 0xea, 0x60], payload].concat());
        }
    });

    // With a socket for any of its routes, `a` could answer the limited ones itself.
    assert!(!is_lent(&site, "a", site.connect()));
    assert!(is_lent(&site, "b", site.connect()));
    let audit = site.admin(&["audit"]);
    assert_has(&audit, "bandwidth: 200KB/s for /a/count, /a/websocket");
    assert_has(&audit, "a channel to service a (relayed)");
}

fn a_stream_that_is_held_back_stalls_no_other_and_is_not_a_slow_reader() {
    let services = PLAIN.replace("[service.b]", "stall_timeout = '1s'\n[service.b]");
    let strict = "min_rate = '1MB'\nmin_rate_grace = '1s'\n";
    let limited = format!("{strict}[[rule]]\nroutes = ['/a/count']\nbandwidth = '1KB/s'");
    let site = tls::start_with(&services, &limited);
    let client = Http2::connect(site.addresses[0]);
    // At that rate, it would take twenty minutes.
    let held = client.open("GET", "/a/count/300000", &[]);
    let neighbour = client.open("GET", "/b/count/300000", &[]);
    assert!(client.answer(neighbour).body == count(300_000));

    // The two have a piece in turn, so each waits for longer than the timeout and the grace.
    let began = Instant::now();
    let mut other = TlsClient::connect(site.addresses[0]);
    other.send(get("/a/count/300000"));
    assert!(other.bytes(3000).unwrap().starts_with(b"HTTP/1.1 200 "));
    assert!(began.elapsed() >= Duration::from_secs(1));

    // Neither is read during the reload, which is the clients' own doing.
    site.reload(&tls::config(PLAIN, ""));
    assert!(client.answer(held).body == count(300_000));
    other.bytes(1_200_000 - 3000).unwrap();
}

fn a_reload_that_limits_a_class_ends_its_leases() {
    let class = "[class.light]\naddresses = ['127.0.2.0/24']\n";
    let site = Site::start(&format!("{PLAIN}{class}"));
    let mut client = send(&site, LIGHT, get("/a/events"));
    assert_eq!(client.head().status, 200);
    assert!(site.member("service.a").holds(&client.server_socket()));
    drop(client);

    // The service has the loan until this request's body comes.
    let mut client = send(&site, LIGHT, "");
    client.begin_post("/a/echo", 2);
    site.reload(&format!("{PLAIN}{class}bandwidth = '200KB/s'\n"));
    site.get("/a").ok();
    assert_eq!(client.ask("hi").ok(), "hi");
    assert!(!is_lent(&site, "a", client));
    assert_limited(160_000, || {
        let response = send(&site, LIGHT, get("/a/count/40000")).response();
        assert!(response.body == count(40_000));
    });
    assert!(is_lent(&site, "a", site.connect()));
}

fn a_reservation_is_kept_while_a_higher_class_takes_the_rest() {
    let site = Site::start(&format!(
        "{PLAIN}[[listener]]\naddress = '127.0.0.1:0'\nbandwidth = '20KB/s'\n\
         [class.heavy]\naddresses = ['127.0.1.0/24']\npriority = -1\n\
         [class.light]\naddresses = ['127.0.2.0/24']\npriority = -2\nreserved_bandwidth = '10KB/s'\n"
    ));
    // Its bytes wait from now on: the kernel takes minutes' worth of them for it.
    let mut greedy = site.connect();
    greedy.send(get("/a/count/1000000"));
    assert_eq!(greedy.head().status, 200);
    greedy.bytes(8000);

    let mut unreserved = send(&site, HEAVY, get("/b/count/1"));
    let reserved = send(&site, LIGHT, get("/b/count/2000")).response();
    assert!(reserved.body == count(2000));
    assert!(unreserved.is_silent());
    drop(greedy);
    wait_until("the total to be free", || !unreserved.is_silent());
    assert_eq!(unreserved.response().body, count(1));
}
