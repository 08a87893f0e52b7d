//! The table's indexes: seats by priority, and by class.

use std::collections::{BTreeMap, BTreeSet};

use super::ranking::{Ranking, Turn};
use super::table::{ServiceKey, Standing};
use crate::range::Range;

#[derive(Default)]
pub(super) struct Ranks {
    /// By priority.
    pub levels: BTreeMap<i16, Level>,
    /// Only those that have a cap.
    pub classes: BTreeMap<u8, Pool>,
    pub watched: BTreeSet<u32>,
}

#[derive(Default)]
pub(super) struct Level {
    pub pool: Pool,
    /// By bytes.
    pub heads: Ranking,
    /// Each with its number of seats.
    pub services: BTreeMap<ServiceKey, (usize, Ranking)>,
}

/// Seats that compete as equals.
#[derive(Default)]
pub(super) struct Pool {
    pub seats: usize,
    pub all: Ranking,
    pub waiting: BTreeSet<Turn>,
}

impl Ranks {
    pub(super) fn record(&mut self, is_in: bool, (standing, turn): (Standing, Turn)) {
        let level = self.levels.entry(standing.tier.priority).or_default();
        level.record(is_in, standing, turn);
        if level.pool.seats == 0 {
            self.levels.remove(&standing.tier.priority);
        }
        if let Some(class) = standing.tier.capped_class {
            (self.classes.entry(class).or_default()).record(is_in, standing, turn);
        }
        if standing.is_watched {
            mark(&mut self.watched, is_in, turn.place);
        }
    }
}

impl Level {
    fn record(&mut self, is_in: bool, standing: Standing, turn: Turn) {
        self.pool.record(is_in, standing, turn);
        if standing.head_bytes > 0 {
            let range = standing.range.unwrap_or(Range::ALL);
            (self.heads).record(is_in, range, turn, standing.head_bytes as usize);
        }
        if let Some(service) = standing.service {
            let (seats, ranking) = self.services.entry(service).or_default();
            *seats = if is_in { *seats + 1 } else { *seats - 1 };
            if let Some(range) = standing.range {
                ranking.record(is_in, range, turn, 1);
            }
            if *seats == 0 {
                self.services.remove(&service);
            }
        }
    }
}

impl Pool {
    fn record(&mut self, is_in: bool, standing: Standing, turn: Turn) {
        self.seats = if is_in {
            self.seats + 1
        } else {
            self.seats - 1
        };
        if let Some(range) = standing.range {
            self.all.record(is_in, range, turn, 1);
        }
        if standing.stage.is_waiting() {
            mark(&mut self.waiting, is_in, turn);
        }
    }
}

fn mark<T: Ord>(set: &mut BTreeSet<T>, is_in: bool, member: T) {
    match is_in {
        true => set.insert(member),
        false => set.remove(&member),
    };
}
