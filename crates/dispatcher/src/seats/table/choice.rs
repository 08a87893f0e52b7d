//! Whose seat goes first: one of the lowest priority, and within a priority, of the heaviest range.

use super::{ServiceKey, Table};
use crate::range::Range;
use crate::seats::Stage::{self, Busy, Idle, Incomplete};
use crate::seats::ranking::Turn;
use crate::seats::ranks::Pool;
use crate::seats::{DOMINANT, FEW, YOUTH};

/// Whether a request may go to its service.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Room {
    Free,
    /// If the seat at this place is given up.
    InPlaceOf(usize),
    None,
}

impl<T> Table<T> {
    /// The seat to give up for a new connection from `range`. `None` if it has no claim to any.
    pub(crate) fn displaced_by(&mut self, range: Option<Range>, priority: i16) -> Option<usize> {
        self.ranks();
        let mut levels = self.ranks.levels.range(..=priority);
        let turn = levels.find_map(|(&own, level)| {
            let pool = &level.pool;
            match own < priority {
                true => (self
                    .fairest(pool, None)
                    .or_else(|| self.waiting(pool, None)))
                .or_else(|| pool.all.first_of(pool.all.heaviest()?.1, Busy)),
                false => self.fairest(pool, range),
            }
        });
        turn.map(|turn| turn.place as usize)
    }

    /// The same, among the seats of a class that has all that it may.
    pub(crate) fn displaced_in(&mut self, class: u8, range: Option<Range>) -> Option<usize> {
        self.ranks();
        let pool = self.ranks.classes.get(&class)?;
        let turn = self.fairest(pool, range)?;
        // Under a small cap, handshakes would otherwise evict each other until none finished.
        let is_protected = turn.stage == Incomplete
            && self.later_arrivals(&turn) < FEW as u64
            && pool.all.heaviest().is_none_or(|(weight, _)| weight <= FEW);
        let turn = match is_protected {
            true => oldest(pool, None, Idle)?,
            false => turn,
        };
        Some(turn.place as usize)
    }

    /// Among equals.
    fn fairest(&self, pool: &Pool, range: Option<Range>) -> Option<Turn> {
        let all = &pool.all;
        let Some((weight, heavy)) = all.heaviest().filter(|&(weight, _)| weight > FEW) else {
            return self.waiting(pool, None);
        };
        // A request in progress is not broken off for a range that is about as heavy.
        let busy = || (all.first_of(heavy, Busy)).filter(|_| all.weight(range) * 2 < weight);
        match weight * DOMINANT >= pool.seats {
            true => (self.waiting(pool, Some(heavy)).or_else(busy))
                .or_else(|| self.waiting(pool, Some(range?))),
            false => (self.spare(pool, Some(heavy)))
                .or_else(|| self.waiting(pool, None))
                .or_else(busy),
        }
    }

    /// A seat with no request in progress, of one range or of any.
    fn waiting(&self, pool: &Pool, range: Option<Range>) -> Option<Turn> {
        (self.spare(pool, range)).or_else(|| oldest(pool, range, Incomplete))
    }

    /// The same, but not one that has only just come: each newcomer would evict the one before it.
    fn spare(&self, pool: &Pool, range: Option<Range>) -> Option<Turn> {
        let has_had_its_chance =
            |turn: &Turn| self.later_arrivals(turn) >= (self.taken() / YOUTH) as u64;
        (oldest(pool, range, Incomplete).filter(has_had_its_chance))
            .or_else(|| oldest(pool, range, Idle))
    }

    fn later_arrivals(&self, turn: &Turn) -> u64 {
        self.arrivals - self.entries[turn.place as usize].arrivals
    }

    /// Of the range whose heads take the most memory: its oldest unfinished one, if it has any.
    pub(crate) fn costliest_head(&mut self) -> Option<usize> {
        let mut levels = self.ranks().levels.values();
        levels.find_map(|level| level.heads.first_of_heaviest())
    }

    /// A service holds no more seats than are `free`. So one that stalls takes at most half of
    /// them, a second half of the rest, and others always have some. If it is a lower priority or
    /// a heavy range that has filled that room, others may go on to three quarters, and then take
    /// its seats.
    pub(crate) fn room(
        &mut self,
        service: ServiceKey,
        range: Option<Range>,
        priority: i16,
        free: usize,
    ) -> Room {
        if self.busy < free {
            return Room::Free;
        }
        let levels = &self.ranks().levels;
        let held =
            || (levels.iter()).filter_map(|(&own, it)| Some((own, it.services.get(&service)?)));
        let seats_from = |least| -> usize {
            let counts = held().filter(|&(own, _)| own >= least);
            counts.map(|(_, (seats, _))| seats).sum()
        };
        let seats = seats_from(i16::MIN);
        if seats < free {
            return Room::Free;
        }
        let has_headroom = seats < free * 3;
        let mut lower = held().take_while(|&(own, _)| own < priority);
        if let Some(place) = lower.find_map(|(_, (_, ranking))| ranking.first_of_heaviest()) {
            return match has_headroom && seats_from(priority) < free {
                true => Room::Free,
                false => Room::InPlaceOf(place),
            };
        }
        let Some((_, (_, ranking))) = held().find(|&(own, _)| own == priority) else {
            return Room::None;
        };
        let is_outweighed = (ranking.heaviest())
            .is_some_and(|(weight, _)| weight > FEW && ranking.weight(range) * 2 < weight);
        match ranking.first_of_heaviest().filter(|_| is_outweighed) {
            Some(_) if has_headroom => Room::Free,
            Some(place) => Room::InPlaceOf(place),
            None => Room::None,
        }
    }
}

fn oldest(pool: &Pool, range: Option<Range>, stage: Stage) -> Option<Turn> {
    let turn = match range {
        Some(range) => pool.all.first_of(range, stage),
        None => pool.waiting.range(Turn::before(stage)..).next().copied(),
    };
    turn.filter(|turn| turn.stage == stage)
}
