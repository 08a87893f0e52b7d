//! Real database servers for tests and benchmarks.
//!
//! A [`Server`] runs the host's PostgreSQL or MariaDB in a temporary directory. It reads no system
//! config, commits durably, and takes password logins on a Unix socket that any user can reach and on
//! TCP at 127.0.0.1, with TLS or without. It dies with its last handle, or with this process. For
//! SQLite it is only a directory. All that goes wrong here is a panic.
//!
//! ```no_run
//! use casemate_test_databases::{Database, run, tests};
//!
//! fn it_has_a_url(database: &Database) {
//!     assert!(!database.url().is_empty());
//! }
//!
//! fn it_comes_back(database: &Database) {
//!     database.server().kill();
//!     database.server().start_again();
//! }
//!
//! // With `harness = false`.
//! fn main() -> std::process::ExitCode {
//!     let killing = tests![it_comes_back].map(|test| test.on_servers().with_own_server());
//!     run(tests![it_has_a_url].chain(killing))
//! }
//! ```
//!
//! - `server`: starting, killing and stopping. `process` holds its processes, and `site` its files
//!   and port.
//! - `postgres`, `mysql`: each engine's programs and SQL.
//! - `database`: one test's database and users.
//! - `authority`: certificates.
//! - `runner`: each test against each engine.

#![forbid(unsafe_code)]

mod authority;
mod database;
mod mysql;
mod postgres;
mod process;
mod runner;
mod server;
mod site;

pub use authority::{Authority, Certificate};
pub use casemate_wire::database::Engine;
pub use database::Database;
pub use runner::{Test, run};
pub use server::{Server, Tls, is_installed, package};
