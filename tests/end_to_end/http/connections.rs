//! One connection, as it goes from service to service.

use std::io::Write;
use std::thread;

use fastrand::Rng;

use crate::harness::{Delivery, PLAIN, Signal, get, pause, post, request, tests, wait_until};

tests! {
    each_request_on_a_connection_reaches_its_own_service on EachDelivery,
    requests_in_one_write_are_answered_in_order on EachDelivery,
    a_random_mix_split_at_random_is_answered_in_order on EachDelivery,
    an_idle_connection_is_handed_back_and_can_be_used_again on EachDelivery,
    a_connection_that_stays_idle_is_closed on EachDelivery,
    a_connection_ends_when_the_client_says_so on EachDelivery,
    an_http_1_0_client_may_keep_its_connection on EachDelivery,
    a_late_crlf_does_not_cut_a_large_last_response_short on EachDelivery,
}

fn each_request_on_a_connection_reaches_its_own_service(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    for _ in 0..3 {
        let response = client.ask(post("/a/echo", "hello"));
        assert_eq!((response.service(), &*response.ok()), (Some("a"), "hello"));
        let response = client.ask(get("/b"));
        assert_eq!((response.service(), &*response.ok()), (Some("b"), "GET /b"));
    }
}

fn requests_in_one_write_are_answered_in_order(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let targets = ["/a/1", "/a/2", "/b/3", "/c/4", "/c/5", "/a/6", "/b/7"];
    let mut client = site.connect();
    client.send(targets.map(get).concat());
    for target in targets {
        let response = client.response();
        match &target[1..2] {
            "c" => assert_eq!(response.status, 404),
            service => {
                assert_eq!(response.service(), Some(service));
                assert_eq!(response.ok(), format!("GET {target}"));
            }
        }
    }
    assert!(client.is_silent());
}

/// A request, and who must answer it with what.
struct Exchange {
    request: Vec<u8>,
    service: Option<&'static str>,
    /// `None` for HEAD.
    body: Option<Vec<u8>>,
}

fn random_exchange(random: &mut Rng, number: usize) -> Exchange {
    let service = random.choice(["a", "b"]).unwrap();
    let (own, echo) = (format!("/{service}/{number}"), format!("/{service}/echo"));
    let mut data = vec![0; random.choice([0, 1, 100, 5000, 100_000]).unwrap()];
    random.fill(&mut data);
    let described = |method| Some(format!("{method} {own}").into_bytes());
    let kind = random.u8(0..6);
    let (request, body) = match kind {
        0 => (request("HEAD", "/nowhere", &[]), None),
        1 => (request("HEAD", &own, &[]), None),
        2 => (get(&own), described("GET")),
        3 => (post(&own, &data), described("POST")),
        4 => (post(&echo, &data), Some(data)),
        _ => {
            let mut upload = request("POST", &echo, &["Transfer-Encoding: chunked"]);
            for chunk in data.chunks(random.usize(50..5000)).chain([&[][..]]) {
                let size = format!("{:x}\r\n", chunk.len());
                upload.extend([size.as_bytes(), chunk, b"\r\n"].concat());
            }
            (upload, Some(data))
        }
    };
    Exchange {
        request,
        service: (kind != 0).then_some(service),
        body,
    }
}

fn a_random_mix_split_at_random_is_answered_in_order(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    thread::scope(|scope| {
        for seed in 0..8 {
            let mut random = Rng::with_seed(seed);
            let exchanges = (0..150).map(|number| random_exchange(&mut random, number));
            let exchanges: Vec<_> = exchanges.collect();
            let requests = exchanges.iter().map(|exchange| &exchange.request[..]);
            let bytes = requests.collect::<Vec<_>>().concat();

            let mut client = site.connect();
            let mut socket = client.socket().try_clone().unwrap();
            scope.spawn(move || {
                let mut rest = &bytes[..];
                while !rest.is_empty() {
                    let most = random.choice([4, 100, 50_000]).unwrap().min(rest.len());
                    let piece = rest.split_off(..random.usize(1..=most)).unwrap();
                    socket.write_all(piece).unwrap();
                    pause(if random.u8(..) < 3 {
                        120
                    } else {
                        random.u64(0..2)
                    });
                }
            });
            scope.spawn(move || {
                for (number, expected) in exchanges.into_iter().enumerate() {
                    let response = match expected.body {
                        Some(_) => client.response(),
                        None => client.head(),
                    };
                    let case = format!("request {number} of seed {seed}");
                    let status = expected.service.map_or(404, |_| 200);
                    assert_eq!(response.status, status, "{case}");
                    assert_eq!(response.service(), expected.service, "{case}");
                    assert!(response.body == expected.body.unwrap_or_default(), "{case}");
                }
            });
        }
    });
}

fn an_idle_connection_is_handed_back_and_can_be_used_again(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    for _ in 0..2 {
        let service = site.member("service.a");
        client.begin_post("/a/echo", 2);
        let socket = client.server_socket();
        assert_eq!(service.holds(&socket), delivery == Delivery::Handoff);
        assert_eq!(client.ask("hi").ok(), "hi");
        wait_until("the hand-back", || !service.holds(&socket));

        // Once it has told the dispatcher, even its death is nothing to the connection.
        service.wait_until_idle();
        site.kill("service.a");
        assert!(client.is_silent());
    }
    assert_eq!(client.ask(get("/b")).ok(), "GET /b");
}

fn a_connection_that_stays_idle_is_closed(delivery: Delivery) {
    let timeouts = "head_timeout = \"300ms\"\nidle_timeout = \"300ms\"\n";
    let site = delivery.start(&format!(
        "{PLAIN}[[listener]]\naddress = \"127.0.0.1:0\"\n{timeouts}"
    ));
    let (mut unused, mut used) = (site.connect(), site.connect());
    used.ask(get("/a")).ok();
    used.expect_close();
    unused.expect_close();
}

fn a_connection_ends_when_the_client_says_so(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    for (target, status) in [("/a", 200), ("/nowhere", 404)] {
        let old = format!("GET {target} HTTP/1.0\r\n\r\n").into_bytes();
        for last in [request("GET", target, &["Connection: close"]), old] {
            for unwanted in [Vec::new(), get("/b")] {
                let mut client = site.connect();
                assert_eq!(client.ask([&last[..], &unwanted].concat()).status, status);
                client.expect_close();
            }
        }
    }
}

fn an_http_1_0_client_may_keep_its_connection(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    let head = |line| format!("{line} HTTP/1.0\r\nConnection: keep-alive\r\n");
    for target in ["/a", "/a", "/b"] {
        let response = client.ask(head(format!("GET {target}")) + "\r\n");
        assert_eq!(response.ok(), format!("GET {target}"));
        assert_eq!(response.field("connection"), Some("keep-alive"));
    }

    // It knows neither `100 Continue` nor chunks.
    client.send(head("POST /a/echo".into()) + "Expect: 100-continue\r\nContent-Length: 5\r\n\r\n");
    pause(50);
    assert_eq!(client.ask("hello").ok(), "hello");
    client.send(head("GET /a/until-stopping".into()) + "\r\n");
    assert_eq!(client.head().field("transfer-encoding"), None);
    site.launcher().signal(Signal::TERM);
    assert_eq!(client.bytes(7), b"goodbye");
    client.expect_close();
}

/// Bytes that reach a closed socket reset it, and what it had yet to send is lost.
fn a_late_crlf_does_not_cut_a_large_last_response_short(delivery: Delivery) {
    const NUMBERS: u32 = 250_000;
    let expected: Vec<u8> = (0..NUMBERS).flat_map(u32::to_be_bytes).collect();
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    let target = format!("/a/count/{NUMBERS}");
    client.send(request("GET", &target, &["Connection: close"]));
    assert_eq!(client.head().status, 200);

    // It reads only as much as lets the service write the rest to the kernel.
    let (service, socket) = (site.member("service.a"), client.server_socket());
    let mut body = Vec::new();
    wait_until("the service to finish", || {
        body.extend(client.bytes(4096.min(expected.len() - body.len())));
        !service.holds(&socket)
    });
    pause(100);
    client.send("\r\n");
    body.extend(client.bytes(expected.len() - body.len()));
    assert!(body == expected);
    client.expect_close();
}
