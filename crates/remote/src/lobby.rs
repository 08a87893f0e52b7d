//! The peers that have connected and not logged in, who can be anyone.
//!
//! A newcomer always gets a place, and someone who has waited longer loses theirs. Refusing the
//! newcomer would let idle strangers keep every web host out.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};

use tokio::task::JoinHandle;

const MAX_GUESTS: usize = 512;
/// After a reload, all of a web host's channels connect at once.
pub(crate) const MAX_GUESTS_PER_SOURCE: usize = 128;

/// Dropping it ends their handshakes.
#[derive(Default)]
pub(crate) struct Lobby {
    /// The oldest first.
    guests: Vec<Guest>,
}

struct Guest {
    source: IpAddr,
    handshake: JoinHandle<()>,
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.handshake.abort();
    }
}

impl Lobby {
    /// Tells whose place it took, if anyone's.
    pub(crate) fn enter(&mut self, address: IpAddr, handshake: JoinHandle<()>) -> Option<IpAddr> {
        self.guests.retain(|guest| !guest.handshake.is_finished());
        let source = source(address);
        let sources: Vec<_> = self.guests.iter().map(|guest| guest.source).collect();
        let evicted = who_leaves(&sources, source).map(|place| self.guests.remove(place).source);
        self.guests.push(Guest { source, handshake });
        evicted
    }
}

/// Whoever has one IPv6 address has its whole /64.
fn source(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

/// The oldest from the newcomer's source if that is full, or from the largest if the lobby is.
fn who_leaves(sources: &[IpAddr], newcomer: IpAddr) -> Option<usize> {
    if sources.iter().filter(|source| **source == newcomer).count() >= MAX_GUESTS_PER_SOURCE {
        return sources.iter().position(|source| *source == newcomer);
    }
    if sources.len() < MAX_GUESTS {
        return None;
    }
    let mut counts = HashMap::<IpAddr, usize>::new();
    for source in sources {
        *counts.entry(*source).or_default() += 1;
    }
    let most = *counts.values().max()?;
    sources.iter().position(|source| counts[source] == most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_is_bounded_and_evicts_its_own() {
        let web_host = IpAddr::from([192, 0, 2, 1]);
        for addresses in [1, 5, 100] {
            let mut sources = vec![web_host];
            for number in 0..2 * MAX_GUESTS {
                let stranger = IpAddr::from([198, 51, 100, (number % addresses) as u8]);
                who_leaves(&sources, stranger).map(|place| sources.remove(place));
                sources.push(stranger);
            }
            let most = MAX_GUESTS.min(1 + addresses * MAX_GUESTS_PER_SOURCE);
            assert_eq!((sources[0], sources.len()), (web_host, most));
        }
    }

    #[test]
    fn a_source_is_an_ipv4_address_or_an_ipv6_network() {
        let of = |text: &str| source(text.parse().unwrap());
        assert_eq!(of("2001:db8::1"), of("2001:db8::ffff:2"));
        assert_ne!(of("2001:db8::1"), of("2001:db8:0:1::1"));
        assert_eq!(of("::ffff:192.0.2.1"), of("192.0.2.1"));
        assert_ne!(of("::ffff:192.0.2.1"), of("::ffff:192.0.2.2"));
    }
}
