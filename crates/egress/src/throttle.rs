//! Keeps one service's failures from filling the log.

use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(60);
/// The most different lines in a period.
pub(crate) const MAX_LINES: usize = 20;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Write,
    /// For the first that is past the limit.
    TooMany,
    Skip,
}

#[derive(Default)]
pub(crate) struct Throttle {
    began: Option<Instant>,
    seen: Vec<String>,
}

impl Throttle {
    pub(crate) fn has_lapsed(&self, now: Instant) -> bool {
        self.began.is_none_or(|began| now - began >= PERIOD)
    }

    pub(crate) fn judge(&mut self, line: &str, now: Instant) -> Verdict {
        if self.has_lapsed(now) {
            self.began = Some(now);
            self.seen.clear();
        }
        if self.seen.len() > MAX_LINES || self.seen.iter().any(|seen| seen == line) {
            return Verdict::Skip;
        }
        self.seen.push(line.to_owned());
        match self.seen.len() > MAX_LINES {
            true => Verdict::TooMany,
            false => Verdict::Write,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_has_each_line_once_and_only_so_many() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        for number in 0..MAX_LINES {
            assert_eq!(throttle.judge(&number.to_string(), now), Verdict::Write);
            assert_eq!(throttle.judge("0", now), Verdict::Skip);
        }
        assert_eq!(throttle.judge("more", now), Verdict::TooMany);
        assert_eq!(throttle.judge("yet more", now), Verdict::Skip);
        assert_eq!(throttle.judge("0", now + PERIOD), Verdict::Write);
    }
}
