//! `new`, `add` and the tutorial.
//!
//! - `following`: does what the tutorial says. It is the one build from nothing.
//! - `text`: the tutorial's blocks. `reader`: the user who follows them.
//! - `new`, `add`: what the commands write and refuse, with no build. `place`: where they run.

mod add;
mod following;
mod new;
mod place;
mod reader;
mod text;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let lists = [following::tests(), new::tests(), add::tests()];
    lists.into_iter().flatten().collect()
}
