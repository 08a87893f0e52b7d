//! PostgreSQL. Statements run on tokio-postgres, which can pipeline, and migrations on sqlx.
//!
//! - `open`: how sessions are set up, and why one could not be.
//! - `socket`: reaching the server, with or without TLS, and asking it to cancel.
//! - `migrations`: the same server, as sqlx reaches it.
//! - `session`: stopping what the server is doing, and leaving it.
//! - `connection`: statements and transactions. `pipeline` sends several at once.
//! - `prepare`: the types of a statement's parameters, and the cache.
//! - `encode`, `decode`: arguments and rows.
//! - `fault`: the server's errors become failures.
//!
//! `tests.rs` is a test program of its own, as it needs a server.

mod connection;
mod decode;
mod encode;
mod fault;
mod migrations;
mod open;
mod pipeline;
mod prepare;
mod session;
mod socket;

pub use open::Postgres;
