//! The gauge against simulated services.

use super::simulation::{Crowd, Record, Work, World};
use super::tests::range;

const ENDLESS: Work = Work::Sleep(1e9);

#[test]
fn a_light_client_is_hardly_slowed_by_a_greedy_range_and_the_service_stays_busy() {
    use Work::*;
    for (case, (permits, light, greedy)) in [
        (1, Permit(5.0), Crowd(200, Permit(5.0))),
        (1, Permit(20.0), Crowd(200, Permit(20.0))),
        (1, Permit(2.0), Crowd(1500, Permit(2.0))),
        (1, Permit(100.0), Crowd(30, Permit(100.0))),
        (2, Permit(10.0), Crowd(200, Permit(10.0))),
        (5, Permit(20.0), Crowd(200, Permit(20.0))),
        (40, Permit(50.0), Crowd(400, Permit(50.0))),
        (8, Random(20.0), Crowd(200, Random(20.0))),
        (4, Permit(20.0), Crowd(200, Mix(&Sleep(1.0), &Permit(20.0)))),
    ]
    .into_iter()
    .enumerate()
    {
        let quiet = World::new(permits, &[Crowd(1, light)]).run(10);
        let crowds = [Crowd(1, light), greedy];
        let [with, without] = [
            World::new(permits, &crowds),
            World::new(permits, &crowds).ungauged(),
        ]
        .map(|mut world| {
            world.run(15);
            world.run(20)
        });
        let slowed = |records: &[Record]| records[0].median() / quiet[0].median();
        assert!(slowed(&without) > 8.0, "{case}: {}", slowed(&without));
        assert!(slowed(&with) < 3.0, "{case}: {}", slowed(&with));
        assert_eq!(with[0].refused, 0, "{case}");
        let kept = with[0].against(&without[1]) + with[1].against(&without[1]);
        assert!(kept > 0.8, "{case}: {kept}");
    }
}

#[test]
fn a_big_range_on_a_service_with_room_keeps_its_throughput_and_is_never_refused() {
    use Work::*;
    let one = Crowd(1, Sleep(100.0));
    let many: Vec<_> = [Crowd(50, Sleep(500.0))]
        .into_iter()
        .chain([Crowd(4, Sleep(500.0)); 50])
        .collect();
    for (case, crowds) in [
        &[Crowd(10, Sleep(20.0)), one][..],
        &[Crowd(100, Sleep(200.0)), one],
        &[Crowd(200, Sleep(1000.0)), one],
        &[Crowd(200, Sleep(4000.0)), one],
        &[Crowd(1500, Sleep(2000.0)), one],
        &[Crowd(200, Poll(1000.0)), one],
        &[Crowd(200, Poll(25_000.0)), one],
        &[Crowd(200, Sleep(25_000.0)), one],
        &[Crowd(50, Random(100.0)), one],
        &[Crowd(50, Mix(&Sleep(5.0), &Sleep(1000.0))), one],
        &[Crowd(100, Sleep(300.0)), Crowd(20, Sleep(300.0))],
        &many,
    ]
    .into_iter()
    .enumerate()
    {
        let with = World::new(usize::MAX, crowds).run(60);
        let without = World::new(usize::MAX, crowds).ungauged().run(60);
        for (with, without) in with.iter().zip(&without) {
            assert_eq!(with.refused, 0, "{case}");
            assert!(
                with.against(without) > 0.9,
                "{case}: {}",
                with.against(without)
            );
        }
    }
}

#[test]
fn requests_that_never_end_neither_make_others_wait_nor_hide_a_greedy_range() {
    let (endless, nap) = (Crowd(5000, ENDLESS), Work::Sleep(100.0));
    let records = World::new(1, &[endless, Crowd(6, nap)]).run(30);
    assert!(records[1].latencies.iter().all(|it| it.as_millis() <= 100));

    let work = Work::Permit(10.0);
    let mut world = World::new(1, &[endless, Crowd(1, work), Crowd(200, work)]);
    world.run(15);
    assert!(world.run(10)[1].median() < 30.0);
}

#[test]
fn a_range_that_is_alone_is_not_watched() {
    let mut world = World::new(1, &[Crowd(200, Work::Permit(5.0))]);
    world.run(10);
    assert!(!world.fairness.watches(range(0)));
    assert_eq!(world.fairness.next_tick(), None);
}

#[test]
fn the_limit_follows_what_the_service_can_do() {
    let work = Work::Permit(50.0);
    let mut world = World::new(4, &[Crowd(1, work), Crowd(200, work)]);
    for permits in [4, 32, 2, 1000, 8] {
        world.permits = permits;
        world.run(20);
        let records = world.run(20);
        assert!(
            records[0].median() < 150.0,
            "{permits}: {}",
            records[0].median()
        );
        let answers = records[0].latencies.len() + records[1].latencies.len();
        assert!(
            answers > permits.min(200) * 400 * 3 / 4,
            "{permits}: {answers}"
        );
    }
}
