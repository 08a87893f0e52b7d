//! Certificates: from an ACME server, from files, and self-signed.
//!
//! - `orders`: issue and renewal.
//! - `setbacks`: a server that is down, or that cannot validate.
//! - `outages`: a server that fails single requests.
//! - `sources`: keys as openssl writes them, and the local certificate.
//! - `pebble`: the ACME server. No test may reach any other. `front` puts faults before it.
//! - `visit`: what curl is shown.

mod front;
mod orders;
mod outages;
mod pebble;
mod setbacks;
mod sources;
mod visit;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let tests = [
        orders::tests(),
        outages::tests(),
        setbacks::tests(),
        sources::tests(),
    ];
    tests.into_iter().flatten().collect()
}
