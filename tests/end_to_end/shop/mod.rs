//! The shop example, with its own config and its own mocks, which are all on loopback.
//!
//! - `orders`: from an order to its receipt, and the sweep.
//! - `webhooks`: what may mark an order paid.
//! - `outbox`: a stored job outlasts outages and its worker.
//! - `scene`: the site and the mocks. `gate` stands between the two.

mod gate;
mod orders;
mod outbox;
mod scene;
mod webhooks;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let lists = [orders::tests(), webhooks::tests(), outbox::tests()];
    lists.into_iter().flatten().collect()
}
