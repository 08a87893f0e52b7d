use std::fs;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const PERIOD: u64 = 100;
const EVERY_HUNDRED: Times<'_> = &|time| Some((time / PERIOD + 1) * PERIOD);
const MANUAL: Times<'_> = &|_| None;

fn planned(now: u64) -> Timetable {
    let mut timetable = Timetable::default();
    timetable.plan(now, EVERY_HUNDRED);
    timetable
}

fn run(outcome: Outcome) -> Run {
    Run {
        started: 0,
        milliseconds: Some(1),
        outcome,
        why: None,
    }
}

/// The readings of the clock at which a run begins, if each ends at once.
fn runs_at(mut timetable: Timetable, clock: &[u64]) -> Vec<u64> {
    let mut begins = |&now: &u64| {
        let is_due = timetable.advance(now, EVERY_HUNDRED, false).is_some();
        if is_due {
            timetable.begin(now);
            timetable.end(run(Outcome::Failed));
        }
        is_due
    };
    clock.iter().copied().filter(&mut begins).collect()
}

#[test]
fn a_clock_that_jumps_forward_makes_one_run() {
    let clock = [99, 100, 101, 950, 951, 1000];
    assert_eq!(runs_at(planned(50), &clock), [100, 950, 1000]);
}

#[test]
fn a_clock_that_is_set_back_does_not_repeat_the_last_time() {
    assert_eq!(runs_at(planned(50), &[100, 90, 100, 200]), [100, 200]);
    assert_eq!(runs_at(planned(50), &[550, 490, 500, 600]), [550, 600]);
}

#[test]
fn a_clock_that_was_far_ahead_does_not_silence_the_job() {
    let clock = [9000, 60, 100, 200];
    assert_eq!(runs_at(planned(8950), &clock), [9000, 100, 200]);
    assert_eq!(runs_at(planned(8950), &clock[1..]), [100, 200]);
}

#[test]
fn a_miss_is_judged_by_the_schedule_that_was_in_force() {
    let every_ten: Times<'_> = &|time| Some((time / 10 + 1) * 10);
    assert_eq!(planned(1).recover(99, every_ten), None);
    assert_eq!(planned(1).recover(100, every_ten), Some(Debt::Missed));
    assert_eq!(planned(1).recover(100, MANUAL), None);
}

#[test]
fn format_1_is_read() {
    let state = tempfile::tempdir().unwrap();
    fs::write(
        state.path().join("jobs.toml"),
        include_str!("format-1.toml"),
    )
    .unwrap();
    let mut jobs = stored::read(state.path()).unwrap();
    let expected = Run {
        started: 900,
        milliseconds: Some(1250),
        outcome: Outcome::Failed,
        why: Some("it exited (exit status: 1)".to_owned()),
    };
    assert_eq!(jobs["failed"].last(), Some(&expected));
    assert_eq!(jobs["failed"].reached, Some(900));

    let debts = (jobs.values_mut()).map(|job| job.recover(1000, EVERY_HUNDRED));
    let (missed, cut_short) = (Some(Debt::Missed), Some(Debt::CutShort));
    let expected = [missed, cut_short, missed, cut_short, None, None];
    assert_eq!(debts.collect::<Vec<_>>(), expected);
}

#[test]
fn a_file_that_cannot_be_used_is_kept_aside() {
    let state = tempfile::tempdir().unwrap();
    for bytes in [
        &b""[..],
        b"\xff\0",
        b"format = 2\njobs = {}",
        b"format = 1\n[jobs.a",
    ] {
        fs::write(state.path().join("jobs.toml"), bytes).unwrap();
        assert!(
            stored::read(state.path())
                .unwrap_err()
                .contains("jobs.toml")
        );
        assert_eq!(fs::read(state.path().join("jobs.damaged")).unwrap(), bytes);
        assert_eq!(stored::read(state.path()), Ok(stored::Timetables::new()));
    }
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Pass(u64),
    SetBack(u64),
    Trigger,
    Begin,
    End(Outcome),
    Pause(bool),
    /// The launcher dies, and is down for this long.
    Restart(u64),
}

fn step() -> impl Strategy<Value = Step> {
    use Outcome::*;
    prop_oneof![
        4 => (0..PERIOD).prop_map(Step::Pass),
        1 => (0..5 * PERIOD).prop_map(Step::Pass),
        1 => (0..5 * PERIOD).prop_map(Step::SetBack),
        1 => Just(Step::Trigger),
        4 => Just(Step::Begin),
        3 => select(&[Succeeded, Failed, TimedOut, Stopped, Interrupted][..]).prop_map(Step::End),
        1 => any::<bool>().prop_map(Step::Pause),
        1 => (0..3 * PERIOD).prop_map(Step::Restart),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// The model looks at each second that the clock passes, and plans nothing.
    #[test]
    fn runs_are_owed_as_a_simple_model_says(steps in prop::collection::vec(step(), 0..80)) {
        let mut now = 1_000_050;
        let mut timetable = planned(now);
        let (mut is_owed, mut is_running, mut is_paused) = (false, false, false);
        let mut last_time = None;
        for step in steps {
            let mut comes = |from: u64, to: u64| {
                let times = (from + 1..=to).filter(|time| time % PERIOD == 0);
                let has_come = times.clone().any(|time| Some(time) != last_time);
                if has_come {
                    last_time = times.max();
                }
                has_come
            };
            match step {
                Step::Pass(time) => {
                    let has_come = comes(now, now + time);
                    now += time;
                    let turn = timetable.advance(now, EVERY_HUNDRED, is_paused);
                    prop_assert_eq!(turn.is_some(), has_come);
                    let is_skipped = has_come && is_running && !is_paused;
                    prop_assert_eq!(turn == Some(Turn::Skipped), is_skipped);
                    is_owed |= has_come && !is_running && !is_paused;
                }
                Step::SetBack(time) => {
                    now -= time;
                    prop_assert_eq!(timetable.advance(now, EVERY_HUNDRED, is_paused), None);
                }
                Step::Trigger => {
                    prop_assert_eq!(timetable.trigger(), !is_owed && !is_running);
                    is_owed = !is_running;
                }
                Step::Begin if is_owed => {
                    timetable.begin(now);
                    (is_owed, is_running) = (false, true);
                }
                Step::End(outcome) if is_running => {
                    timetable.end(run(outcome));
                    (is_owed, is_running) = (outcome == Outcome::Interrupted, false);
                }
                Step::Pause(pauses) => {
                    timetable.cancel();
                    (is_owed, is_paused) = (false, pauses);
                }
                Step::Restart(time) => {
                    is_owed |= comes(now, now + time) || is_running;
                    (is_running, is_paused) = (false, false);
                    now += time;
                    timetable = toml::from_str(&toml::to_string(&timetable).unwrap()).unwrap();
                    prop_assert_eq!(timetable.recover(now, EVERY_HUNDRED).is_some(), is_owed);
                }
                Step::Begin | Step::End(_) => {}
            }
            prop_assert_eq!(timetable.phase() == Phase::Due, is_owed);
            prop_assert_eq!(matches!(timetable.phase(), Phase::Running { .. }), is_running);
            let next = timetable.next().unwrap();
            prop_assert!(now < next && next <= now + 2 * PERIOD);
        }
    }
}
