//! Who holds the seats. It does no I/O.
//!
//! A change is only noted. Seats are ranked when a question needs it, so a connection that comes
//! and goes while there is room is never ranked at all.

mod choice;

use casemate_wire::class::MAX_CLASSES;
use slab::Slab;

pub(super) use self::choice::Room;
use super::ranking::Turn;
use super::ranks::Ranks;
use super::{Stage, Tier};
use crate::range::Range;

/// The most changes that wait to be ranked.
const MAX_CHANGES: usize = 32 * 1024;

/// Tells services apart.
pub(super) type ServiceKey = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Standing {
    /// `None` for a connection that carries many clients.
    pub range: Option<Range>,
    pub tier: Tier,
    pub stage: Stage,
    /// The service that has its request.
    pub service: Option<ServiceKey>,
    /// The memory that its head takes, while that is unfinished or its relayed request unanswered.
    pub head_bytes: u32,
    /// Whether the kernel may hold bytes for the client.
    pub is_watched: bool,
    /// A service may write to it at any time.
    pub is_lent: bool,
}

struct Entry<T> {
    standing: Standing,
    since: u64,
    /// How many seats had been taken when its stage began.
    arrivals: u64,
    /// As the rankings have it.
    ranked: Option<(Standing, Turn)>,
    has_changed: bool,
    value: T,
}

pub(super) struct Table<T> {
    entries: Slab<Entry<T>>,
    busy: usize,
    /// By [`Tier::capped_class`].
    in_class: [usize; MAX_CLASSES],
    head_bytes: usize,
    /// Counts changes of stage, to order them.
    clock: u64,
    /// How many seats have ever been taken.
    arrivals: u64,
    /// Places, some of which may have been left since.
    changed: Vec<usize>,
    ranks: Ranks,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            entries: Slab::new(),
            busy: 0,
            in_class: [0; MAX_CLASSES],
            head_bytes: 0,
            clock: 0,
            arrivals: 0,
            changed: Vec::new(),
            ranks: Ranks::default(),
        }
    }
}

impl<T> Table<T> {
    pub(super) fn taken(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn busy(&self) -> usize {
        self.busy
    }

    pub(super) fn in_class(&self, class: u8) -> usize {
        self.in_class[usize::from(class)]
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().map(|(_, entry)| &entry.value)
    }

    pub(super) fn head_bytes(&self) -> usize {
        self.head_bytes
    }

    pub(super) fn get(&self, place: usize) -> (Standing, &T) {
        let entry = &self.entries[place];
        (entry.standing, &entry.value)
    }

    /// Gives the new seat's place.
    pub(super) fn insert(&mut self, range: Option<Range>, value: T) -> usize {
        self.clock += 1;
        self.arrivals += 1;
        let place = self.entries.insert(Entry {
            standing: Standing {
                range,
                tier: Tier::default(),
                stage: Stage::Incomplete,
                service: None,
                head_bytes: 0,
                is_watched: false,
                is_lent: false,
            },
            since: self.clock,
            arrivals: self.arrivals,
            ranked: None,
            has_changed: false,
            value,
        });
        self.note(place);
        place
    }

    pub(super) fn change(&mut self, place: usize, change: impl FnOnce(&mut Standing)) {
        let entry = &mut self.entries[place];
        let before = entry.standing;
        change(&mut entry.standing);
        let after = entry.standing;
        if after == before {
            return;
        }
        if after.stage != before.stage {
            self.clock += 1;
            (entry.since, entry.arrivals) = (self.clock, self.arrivals);
        }
        self.busy += usize::from(!after.stage.is_waiting());
        self.head_bytes += after.head_bytes as usize;
        if let Some(class) = after.tier.capped_class {
            self.in_class[usize::from(class)] += 1;
        }
        self.discount(before);
        self.note(place);
    }

    pub(super) fn remove(&mut self, place: usize) {
        let entry = self.entries.remove(place);
        self.discount(entry.standing);
        if let Some(ranked) = entry.ranked {
            self.ranks.record(false, ranked);
        }
    }

    fn discount(&mut self, standing: Standing) {
        self.busy -= usize::from(!standing.stage.is_waiting());
        self.head_bytes -= standing.head_bytes as usize;
        if let Some(class) = standing.tier.capped_class {
            self.in_class[usize::from(class)] -= 1;
        }
    }

    fn note(&mut self, place: usize) {
        if !std::mem::replace(&mut self.entries[place].has_changed, true) {
            self.changed.push(place);
        }
        if self.changed.len() >= MAX_CHANGES {
            self.ranks();
        }
    }

    fn ranks(&mut self) -> &Ranks {
        for place in self.changed.drain(..) {
            let Some(entry) = (self.entries.get_mut(place)).filter(|entry| entry.has_changed)
            else {
                continue;
            };
            entry.has_changed = false;
            let turn = Turn {
                stage: entry.standing.stage,
                since: entry.since,
                place: place as u32,
            };
            if let Some(stale) = entry.ranked.replace((entry.standing, turn)) {
                self.ranks.record(false, stale);
            }
            self.ranks.record(true, (entry.standing, turn));
        }
        &self.ranks
    }

    pub(super) fn watched(&mut self) -> Vec<usize> {
        let places = self.ranks().watched.iter();
        places.map(|&place| place as usize).collect()
    }
}
