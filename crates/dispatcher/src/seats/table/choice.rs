//! Whose seat goes first.

use super::{Ranks, ServiceKey, Table};
use crate::range::Range;
use crate::seats::Stage::{self, Busy, Idle, Incomplete};
use crate::seats::ranking::Turn;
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
    pub(crate) fn displaced_by(&mut self, range: Option<Range>) -> Option<usize> {
        self.ranks();
        let Some((weight, heavy)) = (self.ranks.all.heaviest()).filter(|&(weight, _)| weight > FEW)
        else {
            return self.waiting(None).map(|turn| turn.place as usize);
        };
        let all = &self.ranks.all;
        // A request in progress is not broken off for a range that is about as heavy.
        let busy = || (all.first_of(heavy, Busy)).filter(|_| all.weight(range) * 2 < weight);
        let turn = match weight * DOMINANT >= self.taken() {
            true => {
                (self.waiting(Some(heavy)).or_else(busy)).or_else(|| self.waiting(Some(range?)))
            }
            false => (self.spare(Some(heavy)).or_else(|| self.waiting(None))).or_else(busy),
        };
        turn.map(|turn| turn.place as usize)
    }

    /// A seat with no request in progress, of one range or of any.
    fn waiting(&self, range: Option<Range>) -> Option<Turn> {
        self.spare(range).or_else(|| self.oldest(range, Incomplete))
    }

    /// The same, but not one that has only just come: each newcomer would evict the one before it.
    fn spare(&self, range: Option<Range>) -> Option<Turn> {
        let has_had_its_chance = |turn: &Turn| {
            let later = self.arrivals - self.entries[turn.place as usize].arrivals;
            later >= (self.taken() / YOUTH) as u64
        };
        (self.oldest(range, Incomplete).filter(has_had_its_chance))
            .or_else(|| self.oldest(range, Idle))
    }

    fn oldest(&self, range: Option<Range>, stage: Stage) -> Option<Turn> {
        let Ranks { all, waiting, .. } = &self.ranks;
        let turn = match range {
            Some(range) => all.first_of(range, stage),
            None => waiting.range(Turn::before(stage)..).next().copied(),
        };
        turn.filter(|turn| turn.stage == stage)
    }

    /// Of the range whose heads take the most memory: its oldest unfinished one, if it has any.
    pub(crate) fn costliest_head(&mut self) -> Option<usize> {
        self.ranks().heads.first_of_heaviest()
    }

    /// A service holds no more seats than are `free`. So one that stalls takes at most half of
    /// them, a second half of the rest, and others always have some. If it is a heavy range that
    /// has filled that room, light ranges may go on to three quarters, and then take its seats.
    pub(crate) fn room(&mut self, service: ServiceKey, range: Option<Range>, free: usize) -> Room {
        if self.busy < free {
            return Room::Free;
        }
        let Some((seats, ranking)) = self.ranks().services.get(&service) else {
            return if free > 0 { Room::Free } else { Room::None };
        };
        if *seats < free {
            return Room::Free;
        }
        let is_outweighed = (ranking.heaviest())
            .is_some_and(|(weight, _)| weight > FEW && ranking.weight(range) * 2 < weight);
        match ranking.first_of_heaviest().filter(|_| is_outweighed) {
            Some(_) if *seats < free * 3 => Room::Free,
            Some(place) => Room::InPlaceOf(place),
            None => Room::None,
        }
    }
}
