//! The database engines, behind one interface: [`Backend`] and its [`Connection`].
//!
//! It runs only in a proxy's jail. It trusts the SQL that it is given, and no argument. It knows
//! nothing of services, grants or procedures: it runs one statement, converts its values strictly,
//! and really stops it when told to.
//!
//! - `interface`: the traits, and what they take and give. `fault` is how they fail.
//! - `target`: where a database is.
//! - `sqlite`, `postgres`, `mysql`: the engines.

#![forbid(unsafe_code)]

mod fault;
mod interface;
mod target;

pub use fault::{Fault, StartError};
pub use interface::{Access, Argument, Backend, Connection, Isolation, Limits, Query, Rows, Slot, Statement, Stop};
pub use target::{Address, Server, Target};
