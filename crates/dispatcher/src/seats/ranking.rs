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
    /// It sorts before every seat at that stage.
    pub(super) fn before(stage: Stage) -> Self {
        let (since, place) = (0, 0);
        Self {
            stage,
            since,
            place,
        }
    }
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

    /// The range's first seat at that stage, or at a later one.
    pub(super) fn first_of(&self, range: Range, stage: Stage) -> Option<Turn> {
        let &(found, turn) = self.turns.range((range, Turn::before(stage))..).next()?;
        (found == range).then_some(turn)
    }

    /// The heaviest range, after its weight.
    pub(super) fn heaviest(&self) -> Option<(usize, Range)> {
        self.by_weight.last().copied()
    }

    /// The first seat of the heaviest range.
    pub(super) fn first_of_heaviest(&self) -> Option<usize> {
        let turn = self.first_of(self.heaviest()?.1, Stage::Incomplete)?;
        Some(turn.place as usize)
    }
}
