//! Seats by range, and ranges by weight.

use std::collections::{BTreeMap, BTreeSet};

use super::Stage;
use crate::range::Range;

/// The order in which seats are given up: by stage, then the longest at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    pub stage: Stage,
    pub since: u64,
    pub place: u32,
}

impl Turn {
    const FIRST: Self = Self {
        stage: Stage::Incomplete,
        since: 0,
        place: 0,
    };
}

#[derive(Default)]
pub(super) struct Ranking {
    turns: BTreeSet<(Range, Turn)>,
    weights: BTreeMap<Range, usize>,
    by_weight: BTreeSet<(usize, Range)>,
}

impl Ranking {
    /// Adds a seat, or takes away one that was added with the same arguments.
    pub(super) fn record(&mut self, is_in: bool, range: Range, turn: Turn, weight: usize) {
        let before = self.weights.remove(&range).unwrap_or(0);
        self.by_weight.remove(&(before, range));
        let after = if is_in {
            self.turns.insert((range, turn));
            before + weight
        } else {
            self.turns.remove(&(range, turn));
            before - weight
        };
        if after > 0 {
            self.weights.insert(range, after);
            self.by_weight.insert((after, range));
        }
    }

    pub(super) fn weight(&self, range: Option<Range>) -> usize {
        let weight = range.and_then(|range| self.weights.get(&range));
        weight.copied().unwrap_or(0)
    }

    pub(super) fn first_of(&self, range: Range) -> Option<Turn> {
        let &(found, turn) = self.turns.range((range, Turn::FIRST)..).next()?;
        (found == range).then_some(turn)
    }

    /// The weight of the heaviest range, and its first seat.
    pub(super) fn heaviest(&self) -> Option<(usize, Turn)> {
        let &(weight, range) = self.by_weight.last()?;
        Some((weight, self.first_of(range)?))
    }
}
