//! How many of a connection's streams each service has, and so which its seat counts toward.

use std::rc::Rc;

pub(super) struct Demand<S> {
    /// Only those that have any. The first has the most.
    streams: Vec<(Rc<S>, usize)>,
}

impl<S> Demand<S> {
    pub(super) fn new() -> Self {
        let streams = Vec::new();
        Self { streams }
    }

    pub(super) fn has(&self, service: &Rc<S>) -> bool {
        self.place(service).is_some()
    }

    /// Gives the service that has the most, if that has changed.
    pub(super) fn change(&mut self, service: &Rc<S>, by: isize) -> Option<&Rc<S>> {
        let leader = self.streams.first().map(|(it, _)| Rc::as_ptr(it));
        let place = self.place(service).unwrap_or_else(|| {
            self.streams.push((service.clone(), 0));
            self.streams.len() - 1
        });
        self.streams[place].1 = self.streams[place].1.saturating_add_signed(by);
        self.streams.retain(|&(_, streams)| streams > 0);
        // It is stable, so a tie changes nothing.
        self.streams
            .sort_by_key(|&(_, streams)| std::cmp::Reverse(streams));
        let first = self.streams.first().map(|(it, _)| it);
        first.filter(|it| Some(Rc::as_ptr(it)) != leader)
    }

    fn place(&self, service: &Rc<S>) -> Option<usize> {
        (self.streams.iter()).position(|(it, _)| Rc::ptr_eq(it, service))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seat_is_with_the_service_that_has_most_streams() {
        let (a, b) = (Rc::new('a'), Rc::new('b'));
        let mut demand = Demand::new();
        for (service, by, expected) in [
            (&a, 1, Some('a')),
            (&a, 1, None),
            (&b, 1, None),
            (&b, 1, None),
            (&a, -1, Some('b')),
            (&b, -1, None),
            (&b, -1, Some('a')),
            (&a, -1, None),
            (&a, 1, Some('a')),
        ] {
            assert_eq!(demand.change(service, by).map(|it| **it), expected);
        }
        assert!(demand.has(&a) && !demand.has(&b));
    }
}
