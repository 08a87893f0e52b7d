//! How often a service may call a procedure.

use std::cell::Cell;
use std::rc::Rc;

use casemate_wire::database::Failure;
use tokio::time::Instant;

use crate::Rate;

/// When a service will have paid for all its calls so far, at the granted rate.
pub(crate) type Debt = Rc<Cell<Option<Instant>>>;

/// One grant on one channel.
#[derive(Clone)]
pub(crate) struct Permit(pub(crate) Option<(Rate, Debt)>);

impl Permit {
    pub(crate) fn take(&self, now: Instant) -> Result<(), Failure> {
        let Some((Rate { calls, period }, debt)) = &self.0 else {
            return Ok(());
        };
        let price = period.checked_div(*calls).ok_or(Failure::RateLimited)?;
        let paid_at = debt.get().map_or(now, |earlier| earlier.max(now)) + price;
        if paid_at > now + *period {
            return Err(Failure::RateLimited);
        }
        debt.set(Some(paid_at));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_burst_is_one_period_of_calls_and_idleness_saves_no_more() {
        let period = Duration::from_secs(60);
        let permit = Permit(Some((Rate { calls: 7, period }, Debt::default())));
        let admitted = |at| (0..100).filter(|_| permit.take(at).is_ok()).count();
        let start = Instant::now();
        assert_eq!(admitted(start), 7);
        assert_eq!(admitted(start + period / 2), 3);
        assert_eq!(admitted(start + period * 100), 7);
    }
}
