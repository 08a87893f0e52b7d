//! Serves HTTP on sockets that dispatchers lend, and hands them back.
//!
//! - `connection`: hyper and the router, on one lent socket.
//! - `gate`: what hyper reads and writes through. It decides when the loan ends.
//! - `exchange`: how far a request and its response have come, as their `bodies` tell it.
//! - `blockage`: times a client that takes nothing.

mod blockage;
mod bodies;
mod connection;
mod exchange;
mod gate;

pub(crate) use connection::serve;
