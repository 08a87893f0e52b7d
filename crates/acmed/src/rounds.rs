//! Asks keyd what is wanted, orders what is due, and waits.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use casemate_wire::acme::{Question, Wanted};
use humantime::format_rfc3339_seconds as date;
use tokio::time::Instant;

use crate::home::attempts_file;
use crate::order::Client;
use crate::schedule;

/// The longest between looks at the clock, which can jump, and at the files.
const ROUND: Duration = Duration::from_secs(60);

/// The tries in a row, in this process, that placed no order.
struct Misses {
    count: u32,
    latest: Instant,
}

struct Rounds {
    client: Client,
    /// For each certificate that is due, and that the log has told of.
    misses: BTreeMap<String, Misses>,
    /// What keyd wanted in the round before.
    known: Vec<Wanted>,
}

pub(crate) async fn run(client: Client) -> Infallible {
    let mut rounds = Rounds {
        client,
        misses: BTreeMap::new(),
        known: Vec::new(),
    };
    loop {
        let mut wanted = rounds.client.keyd.wanted().await;
        // During a reload that changes the server, the rest are for the next acmed.
        wanted.retain(|it| it.issuer == rounds.client.settings.directory);
        (rounds.misses).retain(|id, _| wanted.iter().any(|it| it.id == *id));
        let waits = wanted.iter().map(|it| (rounds.wait_for(it), it));
        match waits.min_by_key(|(wait, _)| *wait) {
            Some((Duration::ZERO, first)) => rounds.attempt(first).await,
            later => {
                let wait = later.map_or(ROUND, |(wait, _)| wait.min(ROUND));
                let _ = tokio::time::timeout(wait, rounds.client.keyd.replaced()).await;
            }
        }
        rounds.known = wanted;
    }
}

impl Rounds {
    fn wait_for(&mut self, wanted: &Wanted) -> Duration {
        let (id, now) = (&wanted.id, SystemTime::now());
        if let Ok(wait) = wanted.due.duration_since(now) {
            // Only now, so that a certificate that is due as it arrives counts as a failure.
            self.client.home.forget(id);
            self.misses.remove(id);
            if !self.known.contains(wanted) {
                let (names, due) = (wanted.names.join(", "), date(wanted.due));
                tracing::info!("the certificate for {names} will be renewed at {due}");
            }
            return wait;
        }
        let next = self.client.home.attempts(id).next(now);
        let wait = next.duration_since(now).unwrap_or_default();
        let misses = self.misses.entry(id.clone()).or_insert_with(|| {
            if !wait.is_zero() {
                tracing::warn!(
                    "the last try for {} failed, and the next is at {}\nhelp: to order sooner, remove {} from acmed's home",
                    wanted.names.join(", "),
                    date(next),
                    attempts_file(id),
                );
            }
            let latest = Instant::now();
            Misses { count: 0, latest }
        });
        match misses.count {
            0 => wait,
            count => wait.max(schedule::pause(count).saturating_sub(misses.latest.elapsed())),
        }
    }

    async fn attempt(&mut self, wanted: &Wanted) {
        let (id, names) = (&wanted.id, wanted.names.join(", "));
        let Client {
            home, https, keyd, ..
        } = &self.client;
        let before = home.attempts(id);
        let result = self.client.obtain(wanted).await;
        let _ = keyd.ask(Question::TakeDown).await;
        let (has_ordered, hold) = (home.attempts(id) != before, https.take_hold());
        if let Some(misses) = self.misses.get_mut(id) {
            // A pause of a second follows even an order, whatever becomes of the files.
            misses.count = if has_ordered { 1 } else { misses.count + 1 };
            misses.latest = Instant::now();
        }
        let Err(failure) = result else {
            return tracing::info!("obtained a certificate for {names}");
        };
        if let Some(wait) = hold
            && let Err(failure) = home.count(id, |it| it.hold_for(wait, SystemTime::now()))
        {
            tracing::error!("{failure}");
        }
        let next = date(SystemTime::now() + self.wait_for(wanted));
        let what = match wanted.expires {
            Some(end) => format!(
                "renew the certificate for {names}, good until {}",
                date(end)
            ),
            None => format!("obtain a certificate for {names}"),
        };
        tracing::error!("cannot {what} (the next try is at {next}): {failure}");
    }
}
