//! What one range has asked of one service.

use std::collections::VecDeque;
use std::time::Instant;

use super::HEAVY;

/// A range's place in the line. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Turn {
    Arrived(u64),
    Served(u64),
}

pub(super) struct Account<T> {
    pub turn: Turn,
    /// Oldest first, each with the time that it came.
    pub waiting: VecDeque<(Instant, T)>,
    /// Begun and not closed.
    pub open: usize,
    /// Begun and not answered.
    pub at_work: usize,
    /// Those at work that began in this period, and in the one before. Only these count against a
    /// limit: an older one may be a stream or a slow upload, which is no work and may never end.
    pub recent: [usize; 2],
    pub is_heavy: bool,
    /// The last periods in which it was heavy, was answered, and had anything here.
    pub heavy_in: u64,
    pub answered_in: u64,
    pub used_in: u64,
}

impl<T> Account<T> {
    pub(super) fn new(turn: Turn) -> Self {
        Self {
            turn,
            waiting: VecDeque::new(),
            open: 0,
            at_work: 0,
            recent: [0; 2],
            is_heavy: false,
            heavy_in: 0,
            answered_in: 0,
            used_in: 0,
        }
    }

    pub(super) fn held(&self) -> usize {
        self.open + self.waiting.len()
    }

    pub(super) fn asks_much(&self) -> bool {
        self.at_work + self.waiting.len() >= HEAVY
    }

    pub(super) fn counted(&self) -> usize {
        self.recent[0] + self.recent[1]
    }

    pub(super) fn is_within(&self, limit: Option<usize>) -> bool {
        !self.is_heavy || limit.is_none_or(|limit| self.counted() < limit)
    }

    pub(super) fn has_waited_since(&self, time: impl Fn(Instant) -> bool) -> bool {
        self.waiting.front().is_some_and(|(since, _)| time(*since))
    }
}
