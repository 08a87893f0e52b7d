//! Write a service for a Casemate site.
//!
//! A service is an ordinary program that gives an ordinary axum [`Router`](axum::Router) to
//! [`serve`]. The launcher starts it in a jail, and it reaches only what the site's config grants.
//!
//! ```no_run
//! use casemate::axum::{Router, routing::get};
//!
//! fn main() -> casemate::Result<()> {
//!     casemate::serve(Router::new().route("/hello", get(async || "Hello")))
//! }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | call the database | [`procedures!`], and the [`Db`] extractor |
//! | make several calls atomic | [`Db::transaction`] |
//! | tell a duplicate from an outage | [`DbError::kind`] |
//! | know who is signed in | the [`Identity`] extractor |
//! | sign a user in or out | [`sign_in`] and [`sign_out`] |
//! | fail a request | `?` on any error, [`OrNotFound`], or [`Error::new`] |
//! | know the client's address | axum's `ConnectInfo<SocketAddr>` extractor |
//! | keep or share files | [`directory`] |
//! | read a key or a password | [`secret`] |
//! | log | `tracing` events, or `println!` |
//! | render a page | askama, or any other template crate that compiles its templates in |
//! | do work that has no routes | [`run`] |
#![forbid(unsafe_code)]
#![warn(missing_docs)]

// The process trusts the launcher and the daemons, and holds its channels and the sockets that it
// has been lent.
mod database; // calls to the database proxies
mod directory; // granted directories
mod error; // how a handler fails
mod handoff; // HTTP on lent sockets
mod identity; // who is signed in
mod lifecycle; // start, orders and stop
mod secret; // granted secrets
mod settings; // what the launcher last said
pub mod types;

/// The axum that [`serve`] serves.
pub use axum;
pub use casemate_macros::procedures;

pub use database::{Db, DbError, DbErrorKind, Transaction};
pub use directory::directory;
pub use error::{Error, OrNotFound, Result};
pub use identity::{Identity, SignIn, SignOut, Token, sign_in, sign_out};
pub use lifecycle::{run, serve};
pub use secret::{Secret, secret, secret_bytes};

#[doc(hidden)]
pub mod __private {
    pub use crate::database::private::*;
    pub use crate::settings::replace as replace_settings;
}
