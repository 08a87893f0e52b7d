//! Responses that always have more to send, on a simulated clock.

use std::time::Duration;

use casemate_wire::relay::WINDOW;

use super::gate::FlowId;
use super::scheduler::Scheduler;
use super::{Bandwidth, ClassBandwidth, RouteBandwidth};

/// A class's priority, limit and reservation. It is named for its place.
pub(super) type Terms = (i16, Option<u64>, Option<u64>);

pub(super) fn limits(total: Option<u64>, rules: &[u64], classes: &[Terms]) -> Bandwidth {
    let rule = |(place, &limit)| RouteBandwidth {
        routes: vec![format!("/{place}")],
        limit,
    };
    let class = |(place, &(priority, limit, reserved)): (usize, &Terms)| ClassBandwidth {
        name: place.to_string(),
        priority,
        limit,
        reserved,
    };
    Bandwidth {
        total,
        routes: rules.iter().enumerate().map(rule).collect(),
        classes: classes.iter().enumerate().map(class).collect(),
    }
}

#[derive(Default)]
pub(super) struct Simulation {
    pub scheduler: Scheduler<usize>,
    pub now: Duration,
    /// How late the timer is, each time, over and over.
    pub delays: Vec<Duration>,
    pub streams: Vec<Stream>,
    /// Each piece: when it was cleared, its stream and its size.
    pub pieces: Vec<(Duration, usize, usize)>,
    ticks: usize,
}

pub(super) struct Stream {
    flow: Option<FlowId>,
    /// What its service has yet to make.
    left: u64,
    waiting: usize,
    pub sent: u64,
}

impl Simulation {
    pub(super) fn new(limits: &Bandwidth) -> Self {
        let mut simulation = Self::default();
        simulation.apply(limits);
        simulation
    }

    pub(super) fn apply(&mut self, limits: &Bandwidth) {
        self.step(|scheduler, now, clear| scheduler.apply(limits, now, clear));
    }

    /// A response that never ends.
    pub(super) fn open(&mut self, class: u8, rules: &[usize]) -> usize {
        self.open_for(class, rules, u64::MAX)
    }

    pub(super) fn open_for(&mut self, class: u8, rules: &[usize], length: u64) -> usize {
        let place = self.streams.len();
        let flow = (self.scheduler).open(class, |rule| rules.contains(&rule), || place);
        self.streams.push(Stream {
            flow: Some(flow.expect("a limit covers it")),
            left: length,
            waiting: 0,
            sent: 0,
        });
        place
    }

    pub(super) fn close(&mut self, stream: usize) {
        if let Some(flow) = self.streams[stream].flow.take() {
            self.scheduler.close(flow);
        }
    }

    pub(super) fn is_open(&self, stream: usize) -> bool {
        self.streams[stream].flow.is_some()
    }

    /// Lets at least this much time pass, and gives each stream's rate in it.
    pub(super) fn pass(&mut self, time: Duration) -> Vec<f64> {
        let mut due = self.settle();
        let (start, end) = (self.now, self.now + time);
        let before: Vec<_> = self.streams.iter().map(|stream| stream.sent).collect();
        while self.now < end {
            self.ticks += 1;
            let delay = self.delays.get(self.ticks % self.delays.len().max(1));
            self.now = due.unwrap_or(end).min(end) + delay.copied().unwrap_or_default();
            due = self.settle();
            assert!(due.is_none_or(|due| due > self.now), "the timer would spin");
        }
        let seconds = (self.now - start).as_secs_f64();
        let rate = |(stream, before): (&Stream, u64)| (stream.sent - before) as f64 / seconds;
        self.streams.iter().zip(before).map(rate).collect()
    }

    /// Services fill their windows at once, until the limits let no more pass.
    fn settle(&mut self) -> Option<Duration> {
        loop {
            let pieces = self.pieces.len();
            for place in 0..self.streams.len() {
                let stream = &mut self.streams[place];
                let more = stream.left.min((WINDOW - stream.waiting) as u64) as usize;
                if let Some(flow) = stream.flow.filter(|_| more > 0) {
                    stream.left -= more as u64;
                    stream.waiting += more;
                    self.step(|scheduler, _, clear| scheduler.offer(flow, more, clear));
                }
            }
            let due = self.step(|scheduler, now, clear| scheduler.run(now, clear));
            if self.pieces.len() == pieces {
                return due;
            }
        }
    }

    fn step<R>(
        &mut self,
        act: impl FnOnce(&mut Scheduler<usize>, Duration, &mut dyn FnMut(&usize, usize)) -> R,
    ) -> R {
        let now = self.now;
        act(&mut self.scheduler, now, &mut |&place, bytes| {
            let stream = &mut self.streams[place];
            assert!(stream.flow.is_some() && bytes <= stream.waiting);
            stream.waiting -= bytes;
            stream.sent += bytes as u64;
            self.pieces.push((now, place, bytes));
        })
    }
}
