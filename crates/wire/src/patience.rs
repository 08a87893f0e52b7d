//! How an HTTP/1 client is borne with. The dispatcher keeps to this for relay, and a service for
//! handoff, so a client cannot tell the two apart.

use std::time::{Duration, Instant};

/// While a request is served, reading stops once this much waits behind it.
pub const READ_AHEAD: usize = 16 * 1024;

/// So much of a body that nobody wants is read and dropped, so that the connection can go on. Many
/// clients read no response until they have sent their whole request.
pub const MAX_SKIPPED: u64 = 1024 * 1024;

/// How long the rest of such a body is waited for.
pub const SKIP_TIME: Duration = Duration::from_secs(5);

/// A close within this time of a client's last byte was sent with it. It allows for a lost packet.
const PROMPT: Duration = Duration::from_secs(1);

const AFTER_PROMPT_CLOSE: Duration = Duration::from_secs(10);
const AFTER_LATE_CLOSE: Duration = Duration::from_millis(250);

/// A client that closes its sending side may be waiting or may have left, and only a write tells
/// which. But one that means to wait closes with its request, and a browser that gives up, later.
#[derive(Default)]
pub struct Parting {
    quiet_since: Option<Instant>,
    patience: Option<Duration>,
}

impl Parting {
    /// Call it whenever the client has sent more, or may have.
    pub fn hear(&mut self) {
        *self = Self::default();
    }

    /// Call it whenever the request waits. Once the client has closed, it tells how long there may
    /// be nothing to write before the request is dropped.
    pub fn patience(&mut self, has_closed: bool, now: impl Fn() -> Instant) -> Option<Duration> {
        let quiet_since = *self.quiet_since.get_or_insert_with(&now);
        let by_lateness = || match now() - quiet_since <= PROMPT {
            true => AFTER_PROMPT_CLOSE,
            false => AFTER_LATE_CLOSE,
        };
        has_closed.then(|| *self.patience.get_or_insert_with(by_lateness))
    }

    /// Whether the client closed as one does that has given up.
    pub fn seems_gone(&self) -> bool {
        self.patience == Some(AFTER_LATE_CLOSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_close_is_judged_once_by_how_long_after_the_last_byte_it_came() {
        let (start, mut parting) = (Instant::now(), Parting::default());
        let at = |seconds| move || start + Duration::from_secs(seconds);
        assert_eq!(parting.patience(false, at(0)), None);
        assert_eq!(parting.patience(true, at(2)), Some(AFTER_LATE_CLOSE));
        parting.hear();
        assert_eq!(parting.patience(false, at(3)), None);
        assert_eq!(parting.patience(true, at(4)), Some(AFTER_PROMPT_CLOSE));
        assert_eq!(parting.patience(true, at(9)), Some(AFTER_PROMPT_CLOSE));
    }
}
