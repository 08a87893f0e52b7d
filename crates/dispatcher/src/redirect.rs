//! Where a plain request is sent, on a listener that only redirects to HTTPS.

use std::fmt::Write;

use casemate_route::Head;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

/// With all that is not ASCII.
const NOT_IN_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\');

/// The scanner has checked that the host is a plain name or address.
pub(crate) fn location(head: &Head<'_>, port: u16) -> String {
    let mut url = format!("https://{}", head.host);
    if port != 443 {
        let _ = write!(url, ":{port}");
    }
    let path = Some(head.path).filter(|path| path.starts_with('/'));
    url.extend(percent_encode(path.unwrap_or("/").as_bytes(), NOT_IN_URL));
    if let Some(query) = head.query() {
        url.push('?');
        url.extend(percent_encode(query, NOT_IN_URL));
    }
    url
}

#[cfg(test)]
mod tests {
    use casemate_route::HeadScanner;

    use super::*;

    #[test]
    fn all_but_the_scheme_and_the_port_is_kept() {
        for (target, host, port, expected) in [
            ("/a%20b?c=d&e", "a.test:80", 443, "a.test/a%20b?c=d&e"),
            ("/", "[::1]:8080", 8443, "[::1]:8443/"),
            ("//b.test/", "a.test", 443, "a.test//b.test/"),
            ("/é\\?\"<", "a.test", 443, "a.test/%C3%A9%5C?%22%3C"),
            ("http://b.test?x", "a.test", 443, "b.test/?x"),
            ("*", "a.test", 443, "a.test/"),
        ] {
            let text = format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n");
            let head = HeadScanner::default().scan(text.as_bytes());
            let url = location(&head.unwrap().unwrap(), port);
            assert_eq!(url, format!("https://{expected}"));
        }
    }
}
