//! Several processes of one service.

use std::collections::BTreeSet;

use super::{Obstacle, with_line, with_version};
use crate::harness::{Client, PLAIN, Process, Signal, Site, tests, wait_until};

tests! {
    the_least_loaded_worker_gets_the_next_connection,
    a_killed_worker_is_replaced_and_the_others_serve,
    a_reload_changes_the_number_and_keeps_those_that_stay,
    a_reload_replaces_every_worker,
    a_reload_fails_if_an_added_worker_does,
}

fn config(workers: usize) -> String {
    with_line(PLAIN, &format!("workers = {workers}"))
}

/// Leaves a request in flight, and tells which of the workers has it.
#[track_caller]
fn occupy(site: &Site, workers: &[Process]) -> (Client, usize) {
    let mut client = site.connect();
    client.begin_post("/a/echo", 2);
    let socket = client.server_socket();
    let holder = workers.iter().position(|worker| worker.holds(&socket));
    (client, holder.expect("one of the workers has it"))
}

/// Gives each worker one request. The clients are in the workers' order.
#[track_caller]
fn occupy_all(site: &Site, workers: &[Process]) -> Vec<Client> {
    let mut busy: Vec<_> = workers.iter().map(|_| occupy(site, workers)).collect();
    busy.sort_by_key(|(_, holder)| *holder);
    assert!(busy.iter().map(|(_, holder)| *holder).eq(0..workers.len()));
    busy.into_iter().map(|(client, _)| client).collect()
}

fn pids(workers: &[Process]) -> BTreeSet<u32> {
    workers.iter().map(|worker| worker.pid).collect()
}

fn the_least_loaded_worker_gets_the_next_connection() {
    let site = Site::start(&config(3));
    let workers = site.workers("service.a", 3);
    let dispatcher = site.member("dispatcher.default");
    let mut clients = occupy_all(&site, &workers);
    for freed in [1, 1, 2, 0] {
        let socket = clients[freed].server_socket();
        drop(clients.remove(freed));
        wait_until("the loan to end", || !dispatcher.holds(&socket));
        let (client, holder) = occupy(&site, &workers);
        assert_eq!(holder, freed);
        clients.insert(freed, client);
    }
}

fn a_killed_worker_is_replaced_and_the_others_serve() {
    let site = Site::start(&config(2));
    let workers = site.workers("service.a", 2);
    let mut clients = occupy_all(&site, &workers);
    let held = Obstacle::new(&site, "hold");
    workers[0].signal(Signal::KILL);
    clients[0].expect_close();
    assert_eq!(site.get("/a").ok(), "GET /a");
    assert_eq!(clients[1].ask("hi").ok(), "hi");

    drop(held);
    site.wait_for_output("service.a exited");
    assert_eq!(site.workers("service.a", 2)[0].pid, workers[1].pid);
}

fn a_reload_changes_the_number_and_keeps_those_that_stay() {
    let site = Site::start(PLAIN);
    let first = pids(&site.workers("service.a", 1));
    site.reload(&config(3));
    let workers = site.workers("service.a", 3);
    assert!(pids(&workers).is_superset(&first));
    let clients = occupy_all(&site, &workers);

    site.reload(&config(2));
    for mut client in clients {
        assert_eq!(client.ask("hi").ok(), "hi");
    }
    assert!(pids(&site.workers("service.a", 2)).is_subset(&pids(&workers)));
}

fn a_reload_replaces_every_worker() {
    let site = Site::start(&config(3));
    let old = pids(&site.workers("service.a", 3));
    site.reload(&with_version(&config(3), 2));
    let workers = site.workers("service.a", 3);
    assert!(pids(&workers).is_disjoint(&old));
    occupy_all(&site, &workers);
}

fn a_reload_fails_if_an_added_worker_does() {
    let site = Site::start(PLAIN);
    let first = pids(&site.workers("service.a", 1));
    let _failing = Obstacle::new(&site, "fail");
    site.configure(&config(2));
    assert!(site.admin_refusal(&["reload"]).contains("told to fail"));
    assert_eq!(pids(&site.workers("service.a", 1)), first);
    assert_eq!(site.get("/a").ok(), "GET /a");
}
