//! A list of networks, in which an address is found by halving.

use std::net::IpAddr;

use ipnet::IpNet;

/// First and last addresses, in order, with no overlap.
pub(super) struct Networks(Vec<(IpAddr, IpAddr)>);

impl Networks {
    pub(super) fn new(networks: &[IpNet]) -> Self {
        let mut spans: Vec<_> = networks.iter().map(span).collect();
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let overlaps = next.0 <= kept.1;
            if overlaps {
                kept.1 = kept.1.max(next.1);
            }
            overlaps
        });
        Self(spans)
    }

    pub(super) fn contains(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let place = self.0.partition_point(|&(_, last)| last < address);
        self.0
            .get(place)
            .is_some_and(|&(first, _)| first <= address)
    }
}

/// A network within `::ffff:0:0/96` is one of IPv4. A wider one, such as `::/0`, is of IPv6 alone.
fn span(network: &IpNet) -> (IpAddr, IpAddr) {
    let (first, last) = (network.network(), network.broadcast());
    match first.to_canonical().is_ipv4() {
        true => (first.to_canonical(), last.to_canonical()),
        false => (first, last),
    }
}
