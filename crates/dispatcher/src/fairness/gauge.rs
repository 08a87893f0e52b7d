//! Finds how many requests a heavy range may have at work: the fewest at which the service gets as
//! much done. More than that only queue inside it, in front of everyone else's.
//!
//! It measures the rate of answers, drops the limit, and doubles it whenever the answers fall
//! behind that rate. If the limit climbs to half of what the range asks for, the service was not
//! saturated, and is left alone for long enough that the trial costs little. If not, the limit
//! stays, and is tried at double and at half from time to time.

use std::time::{Duration, Instant};

use super::HEAVY;

/// The part of the measured rate that a limit must keep up. The rest is left to noise.
const ENOUGH: f64 = 0.8;

/// A measurement takes at least so many answers, and so long.
const SAMPLE: (usize, Duration) = (32, Duration::from_millis(250));
/// Answers come in batches. A measurement ends this long after its last, so between two of them.
const BATCH: Duration = Duration::from_millis(10);

/// Requests that take less than this are not queueing enough to be worth holding back.
const QUICK: Duration = Duration::from_millis(10);
/// Requests that take longer are taken for long polls, which a trial would delay by as much.
const LONG: Duration = Duration::from_secs(10);

/// For how long answers to requests from before a trial excuse a lack of others.
const DRAIN: Duration = Duration::from_secs(3);

/// How far answers may fall behind before the limit rises: so many, or so long, whichever is more.
const SLACK: (usize, Duration) = (16, Duration::from_millis(50));
/// A limit is sound once it has lasted for this many times the slack.
const SOUND: f64 = 20.0;
/// One that has not had to rise is halved again after this many.
const AMPLE: f64 = 5.0;

/// How long a service is left alone after a measurement that shows no need for a trial.
const SHORT_REST: Duration = Duration::from_secs(5);
/// And after each trial in a row that finds no limit, as a multiple of its length. The first is
/// short, since a load that has just arrived can give a rate that does not last.
const RESTS: [u32; 3] = [2, 25, 50];

/// An answer to a heavy range, and how things stood just before it.
pub(super) struct Answer {
    /// Requests at work, of heavy ranges and of the others.
    pub heavy: usize,
    pub light: usize,
    /// How many would count against this range's limit, if none were held back.
    pub demand: usize,
    /// The request began after the latest trial did.
    pub is_new: bool,
}

impl Answer {
    /// Others' answers cannot be seen within their leases, so they are reckoned by their share of
    /// the work. The cap keeps a crowd of them from hiding what the heavy ranges lose.
    fn weight(&self) -> f64 {
        1.0 + (self.light as f64 / self.heavy as f64).min(1.0)
    }
}

#[derive(Default)]
pub(super) struct Gauge {
    phase: Phase,
    vain_trials: usize,
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    Measuring(Measurement),
    Holding(Hold),
    RestingUntil(Instant),
}

struct Measurement {
    limit: Option<usize>,
    /// At the first answer, once there is one.
    began: Instant,
    ends: Option<Instant>,
    answers: usize,
    weight: f64,
    demand: usize,
}

struct Hold {
    limit: usize,
    /// The limit at which `rate` was measured. With none, this is a trial.
    ceiling: Option<usize>,
    /// Weighted answers a second.
    rate: f64,
    demand: usize,
    began: Instant,
    changed: Instant,
    has_risen: bool,
    /// How many answers are overdue, as of `reckoned`. That is in the future while the requests
    /// from before a trial drain, since they are answered whatever the limit is.
    debt: f64,
    reckoned: Instant,
}

impl Gauge {
    pub(super) fn limit(&self) -> Option<usize> {
        match &self.phase {
            Phase::Measuring(measurement) => measurement.limit,
            Phase::Holding(hold) => Some(hold.limit),
            Phase::Idle | Phase::RestingUntil(_) => None,
        }
    }

    /// Whether it needs to see each answer to a heavy range.
    pub(super) fn is_watching(&self) -> bool {
        matches!(self.phase, Phase::Measuring(_) | Phase::Holding(_))
    }

    /// Whether there is a limit, though the service is not yet known to be saturated.
    pub(super) fn is_on_trial(&self) -> bool {
        matches!(&self.phase, Phase::Holding(hold) if hold.ceiling.is_none())
    }

    /// `is_needed` if a heavy range shares the service, and `is_binding` if requests wait.
    pub(super) fn tick(&mut self, now: Instant, is_needed: bool, is_binding: bool) {
        self.phase = match &mut self.phase {
            Phase::RestingUntil(end) if now < *end => return,
            _ if !is_needed => Phase::Idle,
            Phase::Measuring(measurement) if now < measurement.began + LONG + SAMPLE.1 => return,
            Phase::Holding(hold) => match hold.reckon(now, is_binding, &mut self.vain_trials) {
                Some(next) => next,
                None => return,
            },
            _ => Phase::measuring(None, now),
        };
    }

    pub(super) fn count(&mut self, now: Instant, answer: &Answer, is_binding: bool) {
        let next = match &mut self.phase {
            Phase::Measuring(measurement) => measurement.count(now, answer),
            Phase::Holding(hold) => {
                if answer.is_new && now < hold.reckoned {
                    (hold.reckoned, hold.changed) = (now, now);
                }
                // Quick requests may overtake a queue of slow ones, which has yet to drain.
                if !answer.is_new && hold.ceiling.is_none() && now < hold.began + DRAIN {
                    (hold.debt, hold.changed) = (0.0, now);
                }
                let next = hold.reckon(now, is_binding, &mut self.vain_trials);
                hold.debt = (hold.debt - answer.weight()).max(0.0);
                next
            }
            Phase::Idle | Phase::RestingUntil(_) => None,
        };
        if let Some(next) = next {
            self.phase = next;
        }
    }
}

impl Phase {
    fn measuring(limit: Option<usize>, now: Instant) -> Self {
        Self::Measuring(Measurement {
            limit,
            began: now,
            ends: None,
            answers: 0,
            weight: 0.0,
            demand: 0,
        })
    }
}

impl Measurement {
    fn count(&mut self, now: Instant, answer: &Answer) -> Option<Phase> {
        if self.ends.is_some_and(|ends| now >= ends) {
            return Some(self.conclude(now, answer.heavy));
        }
        if self.answers == 0 {
            self.began = now;
        }
        self.answers += 1;
        self.weight += answer.weight();
        self.demand = self.demand.max(answer.demand);
        // Requests that began together may end together, so it takes a whole turnover.
        if self.ends.is_none() && self.answers >= SAMPLE.0.max(answer.heavy) {
            self.ends = Some((now + BATCH).max(self.began + SAMPLE.1));
        }
        None
    }

    fn conclude(&self, now: Instant, at_work: usize) -> Phase {
        let elapsed = now - self.began;
        let latency = elapsed.mul_f64(at_work as f64 / self.answers as f64);
        let (limit, drained) = match self.limit {
            Some(limit) => (limit.div_ceil(4), now),
            None if latency < QUICK || self.demand < HEAVY => {
                return Phase::RestingUntil(now + SHORT_REST);
            }
            None => (1, now + 2 * latency.min(LONG)),
        };
        Phase::Holding(Hold {
            limit,
            ceiling: self.limit,
            rate: self.weight / elapsed.as_secs_f64(),
            demand: self.demand,
            began: now,
            changed: drained,
            has_risen: false,
            debt: 0.0,
            reckoned: drained,
        })
    }
}

impl Hold {
    fn reckon(&mut self, now: Instant, is_binding: bool, vain_trials: &mut usize) -> Option<Phase> {
        let elapsed = now.checked_duration_since(self.reckoned)?;
        self.reckoned = now;
        if is_binding {
            self.debt += ENOUGH * self.rate * elapsed.as_secs_f64();
        }
        // A higher limit shows only after the requests that it let in have been answered.
        let slack = (SLACK.0.max(self.limit) as f64).max(self.rate * SLACK.1.as_secs_f64());
        if self.debt <= slack {
            let lasted = (now - self.changed).as_secs_f64() * self.rate / slack;
            if lasted > AMPLE && !self.has_risen && self.limit > 1 {
                (self.limit, self.changed) = (self.limit / 2, now);
            }
            return (lasted > SOUND).then(|| {
                *vain_trials = 0;
                Phase::measuring(Some(2 * self.limit), now)
            });
        }

        (self.limit, self.changed) = (2 * self.limit, now);
        (self.debt, self.has_risen) = (0.0, true);
        match (self.ceiling, 2 * self.limit > self.demand) {
            (None, true) => {
                let rest = RESTS[*vain_trials] * (now - self.began);
                *vain_trials = (*vain_trials + 1).min(RESTS.len() - 1);
                Some(Phase::RestingUntil(now + rest))
            }
            (Some(_), true) => Some(Phase::measuring(None, now)),
            // The service has slowed, or could do more than it was let.
            (Some(ceiling), false) if self.limit >= ceiling => {
                Some(Phase::measuring(Some(2 * self.limit), now))
            }
            (_, false) => None,
        }
    }
}
