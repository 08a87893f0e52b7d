//! The clock on a simulated thread, then spans on a real one.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use casemate_wire::usage::{MAX_CHARGES, Usage};
use casemate_wire::{Context, Outbox};

use super::claims::MAX_CLAIMS;
use super::clock::Source;
use super::ledger::Ledger;
use super::*;

const MICRO: u64 = 1000;

#[derive(Clone, Default)]
struct Thread(Rc<Readings>);

#[derive(Default)]
struct Readings {
    monotonic: Cell<u64>,
    cpu: Cell<u64>,
    cpu_reads: Cell<u64>,
}

impl Source for Thread {
    fn monotonic(&self) -> u64 {
        self.0.monotonic.get()
    }

    fn cpu(&self) -> u64 {
        self.0.cpu_reads.update(|reads| reads + 1);
        self.0.cpu.get()
    }
}

impl Thread {
    fn event_loop() -> (Self, Clock<Self>) {
        let thread = Self::default();
        let mut clock = Clock::new(thread.clone());
        clock.become_event_loop();
        (thread, clock)
    }

    fn run(&self, micros: u64) {
        self.0.cpu.update(|cpu| cpu + micros * MICRO);
        self.sleep(micros);
    }

    fn sleep(&self, micros: u64) {
        self.0.monotonic.update(|now| now + micros * MICRO);
    }

    /// A span in which it runs for so long, and is preempted for so long.
    fn work(&self, clock: &mut Clock<Self>, route: u16, running: u64, preempted: u64) {
        let outer = clock.enter(account(route).into());
        self.run(running);
        self.sleep(preempted);
        clock.leave(outer);
    }

    fn wait(&self, clock: &mut Clock<Self>, running: u64, asleep: u64) {
        clock.before_wait();
        self.run(running);
        self.sleep(asleep);
        clock.after_wait();
    }
}

fn account(route: u16) -> Account {
    Account {
        route: Some(route),
        ..Account::default()
    }
}

/// Microseconds, by the route's number or the overhead's name.
fn charged(clock: &mut Clock<Thread>) -> BTreeMap<String, u64> {
    clock.close_batch();
    let mut all = BTreeMap::new();
    for Usage { charges, overheads } in clock.ledger().take() {
        let charges = (charges.iter()).map(|it| (it.route.unwrap().to_string(), it.figures.cpu_ns));
        let overheads = (overheads.iter()).map(|(it, nanos)| (it.name().to_owned(), *nanos));
        let micros = |(name, nanos)| (name, (nanos + MICRO / 2) / MICRO);
        all.extend(charges.chain(overheads).map(micros));
    }
    all
}

fn only<const N: usize>(expected: [(&str, u64); N]) -> BTreeMap<String, u64> {
    expected.map(|(name, time)| (name.to_owned(), time)).into()
}

#[test]
fn each_moment_is_the_innermost_spans_and_the_rest_is_nobodys() {
    let (thread, mut clock) = Thread::event_loop();
    thread.run(7);
    clock.switch(account(9).into());
    thread.run(500);
    let outer = clock.enter(Overhead::Channels.into());
    thread.run(1);
    thread.work(&mut clock, 0, 20, 0);
    thread.run(2);
    clock.switch(Overhead::Connections.into());
    thread.run(4);
    clock.claim(account(1).into());
    thread.run(4);
    assert_eq!(clock.leave(outer), Some(account(1).into()));
    thread.run(30);
    let expected = only([("0", 20), ("1", 8), ("channels", 3)]);
    assert_eq!(charged(&mut clock), expected);
}

#[test]
fn a_long_preemption_comes_out_of_the_stretch_that_had_it() {
    let (thread, mut clock) = Thread::event_loop();
    thread.work(&mut clock, 0, 50, 0);
    thread.work(&mut clock, 1, 10, 3000);
    assert_eq!(clock.worked(), 60 * MICRO);
    thread.work(&mut clock, 0, 50, 0);
    thread.run(5);
    thread.sleep(3000);
    thread.work(&mut clock, 2, 5000, 0);
    let expected = only([("0", 100), ("1", 10), ("2", 5000)]);
    assert_eq!(charged(&mut clock), expected);
}

#[test]
fn short_preemptions_come_out_of_the_batch_whether_it_is_covered_or_not() {
    let (thread, mut clock) = Thread::event_loop();
    thread.work(&mut clock, 0, 20, 20);
    thread.run(10);
    thread.sleep(10);
    let outer = clock.enter(Payer::Kitty);
    thread.run(30);
    thread.sleep(30);
    clock.pay(account(1).into(), 40 * MICRO);
    clock.leave(outer);
    assert_eq!(charged(&mut clock), only([("0", 20), ("1", 20)]));
}

#[test]
fn time_that_the_monotonic_clock_did_not_see_is_never_made_up() {
    let (thread, mut clock) = Thread::event_loop();
    thread.work(&mut clock, 0, 20, 0);
    thread.0.cpu.update(|cpu| cpu + 80 * MICRO);
    assert_eq!(charged(&mut clock), only([("0", 20)]));
}

#[test]
fn tiny_batches_seldom_read_the_cpu_clock_and_their_waits_are_still_charged() {
    let (thread, mut clock) = Thread::event_loop();
    let turns = 10_000;
    for turn in 0..turns {
        thread.work(&mut clock, 0, 10, 0);
        thread.run(2);
        match turn % 3 {
            0 => thread.wait(&mut clock, 1, 0),
            _ => thread.wait(&mut clock, 7, 25),
        }
    }
    assert!(thread.0.cpu_reads.get() < turns / 10);
    let charged = charged(&mut clock);
    assert!(charged["0"].abs_diff(10 * turns) < 50, "{charged:?}");
    assert!(charged["waits"].abs_diff(5 * turns) < 500, "{charged:?}");
}

#[test]
fn a_quiet_thread_times_every_wait_and_is_not_charged_for_sleep() {
    let (thread, mut clock) = Thread::event_loop();
    thread.sleep(5000);
    for running in [9, 30, 11] {
        thread.work(&mut clock, 0, 10, 0);
        thread.wait(&mut clock, running, 1_000_000);
    }
    assert_eq!(charged(&mut clock), only([("0", 30), ("waits", 50)]));
}

#[test]
fn another_thread_is_charged_only_inside_its_spans() {
    let thread = Thread::default();
    let mut clock = Clock::new(thread.clone());
    for _ in 0..2 {
        thread.run(40);
        thread.sleep(9000);
        thread.work(&mut clock, 0, 30, 60);
        assert!(clock.has_news_to_tell());
        assert_eq!(charged(&mut clock), only([("0", 30)]));
    }
}

#[test]
fn pings_alone_seldom_wake_the_reporter_and_a_request_does_at_once() {
    let (thread, mut clock) = Thread::event_loop();
    clock.set_awaited(true);
    let mut pings = 0;
    while !clock.has_news_to_tell() {
        thread.wait(&mut clock, 20, 1_000_000);
        thread.run(50);
        pings += 1;
    }
    assert!((20..60).contains(&pings), "{pings}");
    charged(&mut clock);
    clock.set_awaited(true);
    assert!(!clock.has_news_to_tell());
    clock.enter(account(0).into());
    assert!(clock.has_news_to_tell());
}

#[test]
fn a_large_ledger_leaves_whole_in_messages_that_fit() {
    let (mut ledger, service) = (Ledger::new(), ServiceId::named(&"s".repeat(71)));
    let most = Figures {
        requests: u64::MAX,
        cpu_ns: u64::MAX,
        queue_ns: u64::MAX,
        database_ns: u64::MAX,
        database_calls: u64::MAX,
        bytes_in: u64::MAX,
        bytes_out: u64::MAX,
        overruns: u64::MAX,
    };
    let count = 2 * MAX_CHARGES + 1;
    for route in (0..=u16::MAX).rev().take(count) {
        let account = Account {
            service,
            ..account(route)
        };
        (0..2).for_each(|_| ledger.add(account, most));
    }
    ledger.add_cpu(Overhead::Tls.into(), 5);
    let messages = ledger.take();
    let lengths = messages
        .iter()
        .map(|it| (it.charges.len(), it.overheads.len()));
    let expected = [(MAX_CHARGES, 1), (MAX_CHARGES, 0), (1, 0)];
    assert_eq!(Vec::from_iter(lengths), expected);
    (messages.iter()).for_each(|usage| Outbox::default().push(usage, None).unwrap());
    assert_eq!(ledger.take(), []);
}

#[test]
fn a_service_can_name_only_so_many_accounts_and_a_remote_one_none() {
    let claim = |claims: &Claims, route, class| {
        let account = claims.account(&Context {
            route: Some(route),
            class,
            ..Context::default()
        });
        (account.route, account.class)
    };
    let own = Claims::of_service("shop");
    assert_eq!(claim(&own, 0, 200), (Some(0), 0));
    for route in 1..MAX_CLAIMS as u16 {
        assert_eq!(claim(&own, route, 2), (Some(route), 2));
    }
    assert_eq!(claim(&own, 1, 3), (None, 3));
    assert_eq!(claim(&own, 1, 2), (Some(1), 2));
    assert_eq!(claim(&Claims::of_client("shop"), 1, 2), (None, 0));
}

#[tokio::test]
async fn a_future_keeps_the_payer_that_it_switched_to_and_lends_it_to_no_other() {
    let task = async {
        switch(account(1));
        tokio::task::yield_now().await;
        payer()
    };
    let other = async { payer() };
    let payers = tokio::join!(biased; metered(account(0), task), other);
    assert_eq!(payers, (Some(account(1).into()), None));
}

#[test]
fn a_real_span_has_its_work_and_not_its_sleep() {
    let clock = ThreadClock::of_this_thread().unwrap();
    let (before, work) = (clock.read().unwrap(), Duration::from_millis(5));
    let span = enter(account(0));
    let began = clock.read().unwrap();
    while clock.read().unwrap() - began < work {}
    std::thread::sleep(10 * work);
    let took = span.end();
    assert!((work..=clock.read().unwrap() - before).contains(&took));
}
