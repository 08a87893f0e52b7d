//! Classes of clients, as every process knows them. [`Context::class`](crate::Context::class) is a
//! place in the list that a process has in its settings.

use serde::{Deserialize, Serialize};

/// Of a client that no other class lists, and of work that no client asked for.
pub const DEFAULT: u8 = 0;

/// Of a client whose request overran a budget that demotes.
pub const DEMOTED: u8 = 1;

/// With those two.
pub const MAX_CLASSES: usize = 16;

/// That of [`DEMOTED`], and below any that a config can give.
pub const LOWEST: i16 = i16::MIN;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassView {
    pub name: String,
    /// Higher goes first.
    pub priority: i16,
}

/// The class that a peer names, or the default one if `classes` has no such class.
pub fn clamp(claim: u8, classes: &[ClassView]) -> u8 {
    match usize::from(claim) < classes.len() {
        true => claim,
        false => DEFAULT,
    }
}

/// The priority of the class that a peer names. `classes` may be empty.
pub fn priority(claim: u8, classes: &[ClassView]) -> i16 {
    let class = classes.get(usize::from(clamp(claim, classes)));
    class.map_or(0, |class| class.priority)
}
