//! Who is served next by a service that has no room, and who is refused. Each range is a /24 of
//! loopback. How the dispatcher finds a limit by itself is tested on a simulated clock, in its crate.

use crate::conditioning::{HEAVY, LIGHT, config, crowd, send};
use crate::harness::{Client, Delivery, Site, get, pause, request, tests};

tests! {
    ranges_take_turns_and_the_one_with_most_waiting_is_shed on EachDelivery,
    a_range_with_a_backlog_is_refused_at_once on EachDelivery,
    without_conditioning_requests_are_served_as_they_came,
}

/// Service `c` works on one request at a time, and has one of the heavy range's.
fn occupied(delivery: Delivery, listener: &str, queue: usize) -> (Site, Client) {
    let site = delivery.start(&config(&format!(
        "{listener}\n[service.c]\nbinary = 'bin/test-service'\nroutes = ['/c']\n\
         concurrency = 1\nqueue = {queue}"
    )));
    let mut occupant = send(&site, HEAVY, "");
    occupant.begin_post("/c/echo", 2);
    (site, occupant)
}

/// Each is sent a 100 when its turn comes, and keeps the service until it sends its body.
fn queue(site: &Site, range: u8, count: usize) -> Vec<Client> {
    let fields = ["Expect: 100-continue", "Content-Length: 2"];
    let clients = crowd(site, range, count, request("POST", "/c/echo", &fields));
    // The dispatcher has read those by the time that it answers this.
    assert_eq!(send(site, range, get("/nowhere")).response().status, 404);
    clients
}

#[track_caller]
pub(crate) fn expect_turn(client: &mut Client) {
    assert_eq!(client.head().status, 100);
    assert_eq!(client.ask("hi").ok(), "hi");
}

#[track_caller]
pub(crate) fn expect_refusal(client: &mut Client) {
    let response = client.response();
    assert_eq!((response.status, response.service()), (503, None));
    assert_eq!(response.field("retry-after"), Some("1"));
}

fn ranges_take_turns_and_the_one_with_most_waiting_is_shed(delivery: Delivery) {
    let (site, mut occupant) = occupied(delivery, "", 5);
    let mut heavy = queue(&site, HEAVY, 6);
    let mut light = queue(&site, LIGHT, 2);
    heavy[3..].iter_mut().for_each(expect_refusal);

    occupant.ask("hi").ok();
    for (light, heavy) in light.iter_mut().zip(&mut heavy) {
        expect_turn(light);
        expect_turn(heavy);
    }
    expect_turn(&mut heavy[2]);
}

fn a_range_with_a_backlog_is_refused_at_once(delivery: Delivery) {
    let (site, mut occupant) = occupied(delivery, "", 100);
    let mut heavy = queue(&site, HEAVY, 8);
    let mut light = queue(&site, LIGHT, 1);
    pause(2000);
    light.extend(queue(&site, LIGHT, 1));
    expect_refusal(&mut queue(&site, HEAVY, 1)[0]);

    occupant.ask("hi").ok();
    expect_turn(&mut light[0]);
    expect_turn(&mut heavy[0]);
    expect_turn(&mut light[1]);
}

fn without_conditioning_requests_are_served_as_they_came() {
    let (site, mut occupant) = occupied(Delivery::Relay, "conditioning = false", 3);
    let mut heavy = queue(&site, HEAVY, 2);
    let mut light = queue(&site, LIGHT, 2);
    expect_refusal(&mut light[1]);

    occupant.ask("hi").ok();
    heavy.iter_mut().for_each(expect_turn);
    expect_turn(&mut light[0]);
}
