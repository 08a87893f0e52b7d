//! The database engines, behind one interface: [`Backend`] and its [`Connection`].
//!
//! Outside tests, it runs only in a proxy's jail. It trusts the SQL that it is given, and no
//! argument. It knows nothing of services, grants or procedures: it runs one statement, converts
//! its values strictly, and really stops it when told to.
//!
//! - `interface`: the traits, and what they take and give. `fault` is how they fail.
//! - `target`: where a database is. `scratch` makes one for a test.
//! - `convert`, `json`, `rows`, `wildcard`, `migrate`: what the engines share.
//! - `sqlite`, `postgres`, `mysql`: the engines.

#![forbid(unsafe_code)]

mod convert;
mod fault;
mod interface;
mod json;
mod migrate;
mod mysql;
mod postgres;
mod rows;
mod scratch;
mod sqlite;
mod target;
mod wildcard;

pub use convert::is_well_formed;
pub use fault::{Fault, StartError};
pub use interface::{
    Access, Argument, Backend, Connection, Isolation, Limits, Query, Rows, Slot, Statement, Stop,
};
pub use mysql::Mysql;
pub use postgres::Postgres;
pub use scratch::Scratch;
pub use sqlite::Sqlite;
pub use target::{Address, Server, Target};
