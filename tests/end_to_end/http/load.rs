//! Many connections, and services that do not take them.

use crate::harness::{
    Client, Delivery, PLAIN, Process, Signal, Site, get, post, request, tests, wait_until,
};

tests! {
    a_stalled_service_delays_no_other on EachDelivery,
    a_full_queue_gets_503 on EachDelivery,
    descriptors_return_to_their_starting_count on EachDelivery,
}

/// More connections than a service is sent before it has to read its channel, so some must queue.
const CROWD: usize = 400;

fn send(site: &Site, bytes: impl AsRef<[u8]>) -> Client {
    let mut client = site.connect();
    client.send(bytes);
    client
}

fn crowd(site: &Site, target: &str) -> Vec<Client> {
    (0..CROWD).map(|_| send(site, get(target))).collect()
}

fn a_stalled_service_delays_no_other(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    site.get("/a").ok();
    let stalled = site.member("service.a");
    stalled.freeze();
    let mut waiting = crowd(&site, "/a");
    for mut client in crowd(&site, "/b") {
        assert_eq!(client.response().ok(), "GET /b");
    }
    assert_eq!(site.get("/nowhere").status, 404);
    assert!(waiting[0].is_silent());

    // Those in the queue do not wait for ever. Those that it was sent are served when it wakes.
    assert_eq!(waiting[CROWD - 1].response().status, 503);
    stalled.signal(Signal::CONT);
    assert_eq!(waiting[0].response().ok(), "GET /a");
    assert_eq!(site.get("/a").ok(), "GET /a");
}

/// Waiting too long gets a 503 too. So `a`, whose queue is long, is stalled first, as a control.
fn a_full_queue_gets_503(delivery: Delivery) {
    let site = delivery.start(&format!("{PLAIN}queue = 2\n"));
    let services = ["a", "b"].map(|name| {
        site.get(&format!("/{name}")).ok();
        site.member(&format!("service.{name}"))
    });
    services.iter().for_each(Process::freeze);
    let (with_room, mut without) = (crowd(&site, "/a"), crowd(&site, "/b"));

    let refused = without[CROWD - 1].response();
    assert_eq!(refused.status, 503);
    assert!(refused.field("retry-after").is_some());
    without[CROWD - 1].expect_close();

    for service in services {
        service.signal(Signal::CONT);
    }
    for mut client in with_room {
        assert_eq!(client.response().ok(), "GET /a");
    }
    assert_eq!(without[0].response().ok(), "GET /b");
    assert_eq!(site.wait_for_ok("/b"), "GET /b");
}

fn descriptors_return_to_their_starting_count(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let counts = || {
        let children = site.launcher().children();
        let processes = children.iter().chain([site.launcher()]);
        let settled = processes.inspect(|process| process.wait_until_idle());
        let mut counts: Vec<_> = settled.map(|process| process.descriptors().len()).collect();
        counts.sort();
        counts
    };
    site.get("/a").ok();
    site.get("/b").ok();
    let before = counts();

    // Each of these is left at a different stage.
    let upload = post("/a/echo", "hello");
    let stages = [
        get("/a"),
        [get("/a"), get("/b")].concat(),
        request("GET", "/b", &["Connection: close"]),
        get("/nowhere"),
        b"nonsense\r\n".to_vec(),
        upload[..10].to_vec(),
        upload[..upload.len() - 1].to_vec(),
    ];
    let stages = stages.iter().cycle().take(CROWD);
    let mut clients: Vec<_> = stages.map(|bytes| send(&site, bytes)).collect();
    clients.push(send(&site, get("/b/endless")));
    site.get("/a").ok();
    assert!(site.member("dispatcher.default").descriptors().len() > CROWD / 2);

    for (name, target) in [("service.a", "/a"), ("logger", "/b")] {
        site.kill(name);
        site.wait_for_ok(target);
    }
    drop(clients);
    wait_until(&format!("the counts {before:?}"), || counts() == before);
}
