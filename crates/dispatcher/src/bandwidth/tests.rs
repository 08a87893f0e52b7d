use std::cell::Cell;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::bucket::{BURST, Bucket};
use super::gate::{Gate, Line, MAX_PIECE};
use super::limits::Subject;
use super::simulation::{Simulation, Terms, limits};

const SECOND: Duration = Duration::from_secs(1);
const MB: u64 = 1_000_000;
const PLAIN: Terms = (0, None, None);

/// After a warm-up, each stream's rate is within 1% of this many KB/s.
#[track_caller]
fn assert_rates(simulation: &mut Simulation, expected: &[u32]) {
    simulation.pass(2 * SECOND);
    let rates = simulation.pass(10 * SECOND);
    assert_eq!(rates.len(), expected.len());
    for (rate, &expected) in rates.iter().zip(expected) {
        let expected = f64::from(expected) * 1000.0;
        assert!((rate - expected).abs() <= expected / 100.0, "{rates:?}");
    }
}

fn delays(most: u64) -> impl Strategy<Value = Vec<Duration>> {
    vec((0..most * 1000).prop_map(Duration::from_micros), 1..20)
}

#[test]
fn a_higher_priority_takes_all_that_its_own_limit_allows() {
    let classes = [PLAIN, (-5, None, None), (5, Some(MB / 2), None)];
    let mut simulation = Simulation::new(&limits(Some(2 * MB), &[], &classes));
    let streams = [0, 1, 2].map(|class| simulation.open(class, &[]));
    assert_rates(&mut simulation, &[1500, 0, 500]);
    simulation.close(streams[0]);
    assert_rates(&mut simulation, &[0, 1500, 500]);
}

#[test]
fn priority_holds_at_a_rules_limit_too() {
    let mut simulation = Simulation::new(&limits(None, &[MB], &[PLAIN, (1, None, None)]));
    simulation.open(0, &[0]);
    simulation.open(1, &[0]);
    assert_rates(&mut simulation, &[0, 1000]);
}

#[test]
fn what_one_limit_keeps_from_a_response_is_left_to_the_others() {
    let mut simulation = Simulation::new(&limits(Some(2 * MB), &[MB / 5, MB], &[PLAIN]));
    for rules in [&[0, 1][..], &[0], &[1], &[]] {
        simulation.open(0, rules);
    }
    assert_rates(&mut simulation, &[100, 100, 900, 900]);
}

#[test]
fn a_reservation_is_a_floor_and_not_a_cap() {
    let classes = [PLAIN, (0, None, Some(MB / 2)), (1, None, None)];
    let mut simulation = Simulation::new(&limits(Some(2 * MB), &[], &classes));
    simulation.open(1, &[]);
    assert_rates(&mut simulation, &[2000]);
    // What it took while it was alone is not held against it.
    simulation.open(2, &[]);
    assert_rates(&mut simulation, &[500, 1500]);
}

#[test]
fn a_reload_changes_the_rates_of_responses_that_have_begun() {
    let before = limits(None, &[MB, MB / 2], &[PLAIN, (0, Some(MB / 10), None)]);
    let mut simulation = Simulation::new(&before);
    simulation.open(0, &[0]);
    simulation.open(0, &[1]);
    simulation.open(1, &[]);
    assert_rates(&mut simulation, &[1000, 500, 100]);

    // Rules and classes are known by their routes and names, and not by their places.
    let mut after = limits(
        None,
        &[MB / 4, MB / 2],
        &[PLAIN, (0, Some(MB / 5), None), PLAIN],
    );
    after.routes.reverse();
    after.classes.swap(1, 2);
    simulation.apply(&after);
    assert_rates(&mut simulation, &[250, 500, 200]);

    // A class that has gone leaves its responses to the default one.
    simulation.apply(&limits(None, &[], &[(0, Some(600_000), None)]));
    assert_rates(&mut simulation, &[200, 200, 200]);
}

#[test]
fn of_two_rules_with_the_same_routes_the_lower_holds() {
    let mut twice = limits(None, &[MB, MB / 2, 2 * MB], &[]);
    (twice.routes.iter_mut()).for_each(|rule| rule.routes = vec!["/a".into()]);
    let mut simulation = Simulation::new(&twice);
    simulation.open(7, &[0]);
    assert_rates(&mut simulation, &[500]);
}

#[test]
fn a_small_response_waits_for_one_short_round() {
    let mut simulation = Simulation::new(&limits(Some(MB), &[], &[PLAIN]));
    (0..90).for_each(|_| _ = simulation.open(0, &[]));
    simulation.pass(SECOND);
    let small = simulation.open_for(0, &[], 1000);
    simulation.pass(SECOND / 9);
    assert_eq!(simulation.streams[small].sent, 1000);
}

#[test]
fn a_line_that_never_moves_does_not_grow() {
    let mut simulation = Simulation::new(&limits(Some(MB), &[], &[PLAIN, (1, None, None)]));
    simulation.open(1, &[]);
    for _ in 0..200 {
        let stream = simulation.open(0, &[]);
        simulation.pass(SECOND / 100);
        simulation.close(stream);
    }
    assert_eq!(simulation.scheduler.places(), 1);
}

/// A turn looks at the front of each line, so leaving is all that could take a search.
#[test]
fn the_work_of_leaving_does_not_grow_with_the_line() {
    for length in [10, 1000, 100_000] {
        let bucket = Bucket::new(MB, None, Duration::ZERO);
        let mut gate = Gate::new(Subject::Listener, bucket, vec![Line::new(0, None)]);
        (0..length).for_each(|flow| gate.join(0, flow));
        let looks = Cell::new(0);
        for gone in (0..length).rev() {
            gate.note_departure(0, |flow| {
                looks.update(|looks| looks + 1);
                flow < gone
            });
        }
        assert_eq!(gate.length(), 0);
        assert!(looks.get() <= 2 * length, "{} for {length}", looks.get());
    }
}

#[derive(Clone, Debug)]
enum Step {
    Open(u8, Vec<usize>, u64),
    Close(usize),
    Pass(Duration),
    /// With other rules and classes, and the same total.
    Reload(Vec<u64>, Vec<Terms>),
}

fn step() -> impl Strategy<Value = Step> {
    let rate = || 50_000..MB;
    let class = (
        -1..2_i16,
        prop::option::of(rate()),
        prop::option::of(1000..50_000_u64),
    );
    prop_oneof![
        3 => (0..5_u8, vec(0..3_usize, 0..3), 1..200_000_u64)
            .prop_map(|(class, rules, length)| Step::Open(class, rules, length)),
        1 => any::<usize>().prop_map(Step::Close),
        3 => (0..900_u64).prop_map(|time| Step::Pass(Duration::from_millis(time))),
        1 => (vec(rate(), 0..3), vec(class, 0..4))
            .prop_map(|(rules, classes)| Step::Reload(rules, classes)),
    ]
}

proptest! {
    #![proptest_config(Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn late_timers_cause_no_drift(rate in 1000..5 * MB, delays in delays(250)) {
        let mut simulation = Simulation::new(&limits(None, &[rate], &[]));
        simulation.delays = delays;
        simulation.open(0, &[0]);
        simulation.pass(20 * SECOND);
        let earned = (u128::from(rate) * (simulation.now + BURST).as_nanos() / 1_000_000_000) as u64;
        let sent = simulation.streams[0].sent;
        prop_assert!((earned..=earned + MAX_PIECE as u64).contains(&sent), "{sent} of {earned}");
    }

    #[test]
    fn responses_of_one_priority_share_equally_whatever_their_classes(
        classes in vec(0..3_u8, 1..20),
        delays in delays(30),
    ) {
        let mut simulation = Simulation::new(&limits(Some(MB), &[], &[PLAIN; 3]));
        simulation.delays = delays;
        classes.iter().for_each(|&class| _ = simulation.open(class, &[]));
        simulation.pass(SECOND);
        let share = MB as f64 / classes.len() as f64;
        for rate in simulation.pass(10 * SECOND) {
            prop_assert!((rate / share - 1.0).abs() < 0.02, "{rate} of {share}");
        }
    }

    #[test]
    fn reservations_hold_against_a_higher_priority_and_are_lent_when_unused(
        reserved in [20_000..MB, 20_000..MB],
        crowd in 1..20_usize,
        delays in delays(20),
    ) {
        let classes = [(9, None, None), (0, None, Some(reserved[0])), (-9, None, Some(reserved[1]))];
        let mut simulation = Simulation::new(&limits(Some(2 * MB), &[], &classes));
        simulation.delays = delays;
        let holders = [1, 2].map(|class| simulation.open(class, &[]));
        (0..crowd).for_each(|_| _ = simulation.open(0, &[]));
        simulation.pass(2 * SECOND);
        let rates = simulation.pass(10 * SECOND);
        for (rate, reserved) in rates.iter().zip(reserved) {
            prop_assert!((rate / reserved as f64 - 1.0).abs() < 0.01, "{rate} of {reserved}");
        }
        holders.into_iter().for_each(|stream| simulation.close(stream));
        let all: f64 = simulation.pass(5 * SECOND).iter().sum();
        prop_assert!((all / (2 * MB) as f64 - 1.0).abs() < 0.01, "{all}");
    }

    #[test]
    fn whatever_happens_the_burst_is_bounded_and_no_byte_is_lost(
        total in 200_000..MB,
        steps in vec(step(), 1..40),
        delays in delays(2000),
    ) {
        let mut simulation = Simulation::new(&limits(Some(total), &[], &[]));
        simulation.delays = delays;
        let mut lengths = Vec::new();
        for step in steps {
            match step {
                Step::Open(class, rules, length) => {
                    simulation.open_for(class, &rules, length);
                    lengths.push(length);
                }
                Step::Close(_) if lengths.is_empty() => {}
                Step::Close(stream) => simulation.close(stream % lengths.len()),
                Step::Pass(time) => _ = simulation.pass(time),
                Step::Reload(rules, classes) => simulation.apply(&limits(Some(total), &rules, &classes)),
            }
        }
        simulation.pass(1000 * SECOND);
        for (stream, length) in lengths.into_iter().enumerate() {
            prop_assert!(!simulation.is_open(stream) || simulation.streams[stream].sent == length);
        }
        prop_assert_eq!(simulation.scheduler.places(), 0);

        // The most by which any stretch of time that ends here has exceeded the rate.
        let (mut excess, mut last) = (0.0, Duration::ZERO);
        for &(time, _, bytes) in &simulation.pieces {
            let earned = total as f64 * (time - last).as_secs_f64();
            (excess, last) = (f64::max(excess - earned, 0.0) + bytes as f64, time);
            prop_assert!(excess <= total as f64 * BURST.as_secs_f64() + MAX_PIECE as f64 + 1.0);
        }
    }
}
