//! When a certificate is good, when to replace it, and when to warn of it.

use std::time::{Duration, SystemTime};

use casemate_home::Mistake;
use humantime::format_rfc3339_seconds as date;

pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How long before its end a certificate is warned of, unless it is a short one.
const NOTICE: Duration = DAY.saturating_mul(14);
/// How far an authority's clock may be ahead of this one.
const SKEW: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lifetime {
    pub from: SystemTime,
    pub until: SystemTime,
}

impl Lifetime {
    fn length(self) -> Duration {
        self.until.duration_since(self.from).unwrap_or_default()
    }

    pub(crate) fn renewal(self) -> SystemTime {
        self.from + self.length() * 2 / 3
    }

    pub(crate) fn is_current(self, now: SystemTime) -> bool {
        self.from <= now + SKEW && now <= self.until
    }

    /// For a certificate that the operator must replace.
    pub(crate) fn warning(self, now: SystemTime) -> Option<Mistake> {
        let renew = "put a new one in its place, and run `casemate reload`";
        let (verb, time, help) = if now > self.until {
            ("expired on", self.until, renew)
        } else if now < self.from {
            ("is not valid until", self.from, "check the host's clock")
        } else if now + NOTICE.min(self.length() / 4) > self.until {
            ("expires on", self.until, renew)
        } else {
            return None;
        };
        let cause = format!("the certificate {verb} {}", date(time));
        Some(Mistake::new(cause, help))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: u32) -> SystemTime {
        SystemTime::UNIX_EPOCH + DAY * number
    }

    fn days(from: u32, until: u32) -> Lifetime {
        let (from, until) = (day(from), day(until));
        Lifetime { from, until }
    }

    #[test]
    fn renewal_is_at_two_thirds() {
        assert_eq!(days(10, 100).renewal(), day(70));
        assert_eq!(days(10, 16).renewal(), day(14));
        assert_eq!(days(10, 5).renewal(), day(10));
    }

    #[test]
    fn a_warning_comes_near_the_end_and_outside_the_dates() {
        let said = |lifetime: Lifetime, now| lifetime.warning(day(now)).map(|it| it.cause);
        let long = days(10, 100);
        assert!(
            said(long, 9)
                .unwrap()
                .contains("not valid until 1970-01-11")
        );
        assert_eq!(said(long, 86), None);
        assert!(said(long, 87).unwrap().contains("expires on 1970-04-11"));
        assert!(said(long, 101).unwrap().contains("expired on"));
        assert_eq!(said(days(10, 16), 14), None);
        assert!(said(days(10, 16), 15).is_some());
    }
}
