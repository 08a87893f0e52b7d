//! What holds for relay alone. `http` has what it shares with handoff.

mod changes;
mod clients;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    [changes::tests(), clients::tests()]
        .into_iter()
        .flatten()
        .collect()
}
