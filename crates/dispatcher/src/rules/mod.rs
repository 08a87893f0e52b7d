//! Allows and denies requests by address, and limits their rate. It is given the time.
//!
//! - `coverage`: which requests a rule's routes cover.
//! - `networks`: lists of addresses.
//! - `rate`: the counts for one limit.

mod coverage;
mod networks;
mod rate;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::time::Duration;

use casemate_route::Head;

pub(crate) use self::coverage::{Coverage, Readings};
use self::networks::Networks;
use self::rate::Limiter;
use crate::Rule;
use crate::refusal::Refusal;

#[derive(Default)]
pub(crate) struct Rules(Vec<ReadyRule>);

struct ReadyRule {
    /// In order. With the limit, they tell whether a reload has kept the rule.
    routes: Vec<String>,
    coverage: Coverage,
    allow: Option<Networks>,
    deny: Networks,
    limiter: Option<Limiter>,
    /// To the request that is being checked.
    applies: bool,
}

impl ReadyRule {
    fn bars(&self, address: IpAddr) -> bool {
        self.deny.contains(address)
            || (self.allow.as_ref()).is_some_and(|allow| !allow.contains(address))
    }
}

impl Rules {
    /// A rule keeps its counts if its routes and its limit are as before.
    pub(crate) fn replace(&mut self, rules: &[Rule]) {
        let mut old = std::mem::take(&mut self.0);
        for rule in rules {
            let mut routes = rule.routes.clone();
            routes.sort();
            let limiter = rule.rate_limit.map(|limit| {
                (old.iter_mut().filter(|old| old.routes == routes))
                    .find_map(|old| old.limiter.take_if(|limiter| limiter.limit == limit))
                    .unwrap_or_else(|| Limiter::new(limit))
            });
            self.0.push(ReadyRule {
                coverage: Coverage::new(&routes),
                routes,
                allow: rule.allow.as_deref().map(Networks::new),
                deny: Networks::new(&rule.deny),
                limiter,
                applies: false,
            });
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the address is refused, whatever it asks for.
    pub(crate) fn bars(&self, address: IpAddr) -> bool {
        (self.0.iter()).any(|rule| rule.routes.is_empty() && rule.bars(address))
    }

    /// With the time, from any fixed start, it also applies the rate limits. A request that is
    /// refused counts toward none, so the wait that it is told is true.
    pub(crate) fn check(
        &mut self,
        head: &Head<'_>,
        address: IpAddr,
        now: Option<Duration>,
    ) -> Result<(), Refusal> {
        let mut readings = None;
        for rule in &mut self.0 {
            let is_barred = rule.bars(address);
            rule.applies = (is_barred || rule.limiter.is_some())
                && (rule.routes.is_empty()
                    || (rule.coverage).covers(readings.get_or_insert_with(|| Readings::of(head))));
            if rule.applies && is_barred {
                return Err(Refusal::Forbidden);
            }
        }
        let Some(now) = now else { return Ok(()) };
        let waits = self.limiters().map(|limiter| limiter.wait(address, now));
        if let Some(wait) = waits.max().filter(|wait| !wait.is_zero()) {
            let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
            return Err(Refusal::TooMany { seconds });
        }
        for limiter in self.limiters() {
            limiter.charge(address, now);
        }
        Ok(())
    }

    fn limiters(&mut self) -> impl Iterator<Item = &mut Limiter> {
        let applying = self.0.iter_mut().filter(|rule| rule.applies);
        applying.filter_map(|rule| rule.limiter.as_mut())
    }
}
