//! Which addresses a name may lead to. Whoever controls a name's records must not be able to turn
//! a service on this host, its network or its cloud's metadata.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

/// The first that has an address names it.
const NOT_PUBLIC: &[(&str, &str)] = &[
    ("loopback", "127.0.0.0/8 ::1/128"),
    ("unspecified", "0.0.0.0/8 ::/128"),
    (
        "private",
        "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fc00::/7 fec0::/10",
    ),
    ("link-local", "169.254.0.0/16 fe80::/10"),
    ("carrier-grade NAT", "100.64.0.0/10"),
    ("multicast", "224.0.0.0/4 ff00::/8"),
    ("broadcast", "255.255.255.255/32"),
    ("Azure's platform", "168.63.129.16/32"),
    (
        "for documentation",
        "192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 2001:db8::/32 3fff::/20",
    ),
    (
        "reserved",
        "192.0.0.0/24 192.88.99.0/24 198.18.0.0/15 240.0.0.0/4",
    ),
    // Teredo and other protocols' own, and then all that is outside 2000::/3.
    ("reserved", "2001::/23 ::/3 4000::/2 8000::/1"),
];

static NETWORKS: LazyLock<Vec<(&str, IpNet)>> = LazyLock::new(|| {
    let each = |&(class, networks): &(&'static str, &'static str)| {
        (networks.split(' ')).map(move |text| (class, text.parse().expect("it is a network")))
    };
    NOT_PUBLIC.iter().flat_map(each).collect()
});

/// The kind of address that it is, if that is not public and `allowed` does not have it.
pub(crate) fn objection(address: IpAddr, allowed: &[IpNet]) -> Option<&'static str> {
    let real = match address {
        IpAddr::V6(outer) => embedded(outer).map_or(address, IpAddr::V4),
        IpAddr::V4(_) => address,
    };
    if (allowed.iter()).any(|network| network.contains(&address) || network.contains(&real)) {
        return None;
    }
    let found = NETWORKS.iter().find(|(_, network)| network.contains(&real));
    found.map(|(class, _)| *class)
}

/// The IPv4 address that its packets end at.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        // Mapped, NAT64 and 6to4.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some((u32::from(high) << 16 | u32::from(low)).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(address: &str, allowed: &[&str]) -> Option<&'static str> {
        let allowed: Vec<_> = allowed.iter().map(|own| own.parse().unwrap()).collect();
        objection(address.parse().unwrap(), &allowed)
    }

    /// Each IPv4 address, and then the IPv6 ones that lead to it.
    fn forms(address: &str) -> Vec<String> {
        let Ok(plain) = address.parse::<Ipv4Addr>() else {
            return vec![address.to_owned()];
        };
        let (high, low) = (plain.to_bits() >> 16, plain.to_bits() & 0xffff);
        let six_to_four = format!("2002:{high:x}:{low:x}::1");
        vec![
            address.to_owned(),
            format!("::ffff:{plain}"),
            format!("64:ff9b::{plain}"),
            six_to_four,
        ]
    }

    #[test]
    fn what_is_not_public_is_refused_in_every_form() {
        for (class, addresses) in [
            ("loopback", "127.0.0.1 127.255.255.255 ::1"),
            ("unspecified", "0.0.0.0 0.255.0.1 ::"),
            (
                "private",
                "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255",
            ),
            ("private", "192.168.0.1 fc00:: fd00:ec2::254 fec0::1"),
            ("link-local", "169.254.169.254 fe80::1 febf::1"),
            (
                "carrier-grade NAT",
                "100.64.0.0 100.100.100.200 100.127.255.255",
            ),
            ("multicast", "224.0.0.1 239.255.255.255 ff02::1"),
            ("broadcast", "255.255.255.255"),
            ("Azure's platform", "168.63.129.16"),
            (
                "for documentation",
                "192.0.2.1 198.51.100.1 203.0.113.1 2001:db8::1",
            ),
            (
                "reserved",
                "192.0.0.192 198.19.0.1 240.0.0.1 2001::1 100::1 5f00::1",
            ),
            (
                "reserved",
                "::127.0.0.1 ::8.8.8.8 ::ffff:0:10.0.0.1 64:ff9b:1::10.0.0.1",
            ),
        ] {
            for address in addresses.split(' ').flat_map(forms) {
                assert_eq!(judged(&address, &[]), Some(class), "{address}");
            }
        }
    }

    #[test]
    fn their_public_neighbours_pass() {
        let addresses = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 \
                         128.0.0.0 169.253.255.255 172.15.255.255 172.32.0.0 192.169.0.0 \
                         223.255.255.255 2001:200::1 2606:4700::1 2a00::1";
        for address in addresses.split(' ').flat_map(forms) {
            assert_eq!(judged(&address, &[]), None, "{address}");
        }
    }

    #[test]
    fn an_allowance_covers_its_networks_and_no_more() {
        let allowed = ["10.1.0.0/16", "fd00::/8"];
        for address in ["10.1.2.3", "fd00::5", "1.0.0.1"]
            .into_iter()
            .flat_map(forms)
        {
            assert_eq!(judged(&address, &allowed), None, "{address}");
        }
        for address in ["10.2.0.0", "127.0.0.1", "fc00::5"]
            .into_iter()
            .flat_map(forms)
        {
            assert!(judged(&address, &allowed).is_some(), "{address}");
        }
    }
}
