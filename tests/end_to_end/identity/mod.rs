//! Users who sign in, and reach only their own rows.

mod keys;
mod refusals;
mod sessions;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let tests = [keys::tests(), refusals::tests(), sessions::tests()];
    tests.into_iter().flatten().collect()
}
