//! What proxies have written about a request's path: `Forwarded`, or `X-Forwarded-For`.
//!
//! Each proxy appends to what it was sent, so only the end of a list can be believed. Lists are read
//! from there, and split with no regard to quotes: a quote that a client left open must not swallow
//! what a proxy wrote after it.

use std::net::{IpAddr, SocketAddr};

use crate::Head;

/// One proxy's word on its own client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    /// Absent if it is hidden, or cannot be read. The port is 0 if none is given.
    pub address: Option<SocketAddr>,
    pub is_https: Option<bool>,
}

impl<'a> Head<'a> {
    /// From `Forwarded`, the nearest proxy's first.
    pub fn forwarded(&self) -> impl Iterator<Item = Hop> + use<'a> {
        self.items_backwards("forwarded").map(|element| Hop {
            address: (parameter(element, "for").and_then(address)).filter(|_| is_whole(element)),
            is_https: parameter(element, "proto").map(is_https),
        })
    }

    /// From `X-Forwarded-For`, the nearest proxy's first. All have the last `X-Forwarded-Proto`,
    /// since proxies replace that field as often as they append to it.
    pub fn x_forwarded_for(&self) -> impl Iterator<Item = Hop> + use<'a> {
        let is_https = self
            .items_backwards("x-forwarded-proto")
            .next()
            .map(is_https);
        self.items_backwards("x-forwarded-for")
            .map(move |item| Hop {
                address: address(item),
                is_https,
            })
    }

    fn items_backwards(&self, name: &'static str) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        (self.each_field().rev())
            .filter(move |(own, _)| own.eq_ignore_ascii_case(name.as_bytes()))
            .flat_map(|(_, value)| value.rsplit(|&byte| byte == b','))
            .map(<[u8]>::trim_ascii)
            .filter(|item| !item.is_empty())
    }
}

/// If not, it may be the rest of a quoted value that had a comma in it. An escaped quote would hide
/// the one that is left open.
fn is_whole(element: &[u8]) -> bool {
    !element.contains(&b'\\') && memchr::memchr_iter(b'"', element).count().is_multiple_of(2)
}

/// Absent if it is there twice: the client may have written one, inside a quoted `host`.
fn parameter<'a>(element: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut values = element.split(|&byte| byte == b';').filter_map(|pair| {
        let (own, value) = pair.trim_ascii().split_at_checked(name.len())?;
        let value = value.strip_prefix(b"=")?;
        own.eq_ignore_ascii_case(name.as_bytes()).then_some(value)
    });
    let value = values.next().filter(|_| values.next().is_none())?;
    let unquoted = value
        .strip_prefix(b"\"")
        .and_then(|rest| rest.strip_suffix(b"\""));
    Some(unquoted.unwrap_or(value))
}

fn address(text: &[u8]) -> Option<SocketAddr> {
    let text = str::from_utf8(text).ok()?;
    let without_port = || {
        let bare = text
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'));
        Some(SocketAddr::new(
            bare.unwrap_or(text).parse::<IpAddr>().ok()?,
            0,
        ))
    };
    let address = text.parse().ok().or_else(without_port)?;
    Some(SocketAddr::new(address.ip().to_canonical(), address.port()))
}

fn is_https(scheme: &[u8]) -> bool {
    scheme.eq_ignore_ascii_case(b"https") || scheme.eq_ignore_ascii_case(b"wss")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::HeadScanner;

    /// By each of the two fields.
    fn hops(fields: &str) -> [Vec<Hop>; 2] {
        let text = format!("GET / HTTP/1.1\r\nhost: a.test\r\n{fields}\r\n\r\n");
        let head = HeadScanner::default()
            .scan(text.as_bytes())
            .unwrap()
            .unwrap();
        [head.forwarded().collect(), head.x_forwarded_for().collect()]
    }

    fn hop(address: &str, is_https: Option<bool>) -> Hop {
        let address = address.parse().ok();
        Hop { address, is_https }
    }

    #[test]
    fn addresses_are_read_as_proxies_write_them() {
        for (written, meant) in [
            ("192.0.2.1", "192.0.2.1:0"),
            ("192.0.2.1:443", "192.0.2.1:443"),
            ("2001:db8::1", "[2001:db8::1]:0"),
            ("[2001:db8::1]", "[2001:db8::1]:0"),
            ("[2001:db8::1]:80", "[2001:db8::1]:80"),
            ("::ffff:192.0.2.1", "192.0.2.1:0"),
            ("unknown", "none"),
        ] {
            let both = hops(&format!(
                "Forwarded: For=\"{written}\"\r\nX-Forwarded-For: {written}"
            ));
            assert_eq!(both, [[hop(meant, None)]; 2], "{written}");
        }
    }

    #[test]
    fn the_nearest_proxy_comes_first_across_fields() {
        let [forwarded, listed] = hops(
            "forwarded: for=1.1.1.1;proto=https, for=2.2.2.2\r\n\
             x-forwarded-for: 1.1.1.1,2.2.2.2\r\n\
             x-forwarded-proto: http, HTTPS\r\n\
             forwarded: by=9.9.9.9; for=3.3.3.3; proto=http\r\n\
             x-forwarded-for: 3.3.3.3",
        );
        let order = ["3.3.3.3:0", "2.2.2.2:0", "1.1.1.1:0"];
        let schemes = [Some(false), None, Some(true)];
        assert_eq!(forwarded, [0, 1, 2].map(|n| hop(order[n], schemes[n])));
        assert_eq!(listed, order.map(|address| hop(address, Some(true))));
    }

    #[test]
    fn an_address_inside_a_quoted_host_is_not_believed() {
        for element in [
            r#"for=1.1.1.1;host="a;for=2.2.2.2;b""#,
            r#"host="a;for=2.2.2.2;b";for=1.1.1.1"#,
            r#"for=1.1.1.1;host="a,for=2.2.2.2;b=c""#,
            r#"for=1.1.1.1;host="a,for=2.2.2.2;b=\"c""#,
        ] {
            let [forwarded, _] = hops(&format!("forwarded: {element}"));
            assert_ne!(forwarded[0], hop("2.2.2.2:0", None), "{element}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn nothing_that_a_client_writes_changes_the_last_hop(own in "(for=|1\\.2\\.3\\.4|[\",;= a\\\\])*", ip: IpAddr) {
            let both = hops(&format!("forwarded: {own}, for=\"{ip}\"\r\nx-forwarded-for: {own}, {ip}"));
            for hops in both {
                prop_assert_eq!(hops[0].address, Some(SocketAddr::new(ip.to_canonical(), 0)));
            }
        }
    }
}
