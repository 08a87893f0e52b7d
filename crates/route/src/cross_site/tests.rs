use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::HeadScanner;

/// `fields` are separated by `|`.
fn with_head<T>(line: &str, fields: &str, look: impl FnOnce(&Head<'_>) -> T) -> T {
    let text = format!("{line} HTTP/1.0\r\n{}\r\n\r\n", fields.replace('|', "\r\n"));
    let head = HeadScanner::default().scan(text.as_bytes());
    look(&head.unwrap().unwrap())
}

fn is_cross(line: &str, fields: &str, is_https: bool) -> bool {
    with_head(line, fields, |head| {
        head.cross_site_write(is_https).is_some()
    })
}

#[test]
fn only_a_write_or_a_websocket_counts() {
    let foreign = "Host: a.test|Sec-Fetch-Site: cross-site";
    for (method, more, expected) in [
        ("GET", "", false),
        ("HEAD", "", false),
        ("OPTIONS", "", false),
        ("GET", "|Upgrade: h2c", false),
        ("POST", "", true),
        ("DELETE", "", true),
        ("PURGE", "", true),
        ("get", "", true),
        ("GET", "|Upgrade: websocket", true),
        ("GET", "|Upgrade: h2c|upgrade: a, WebSocket/13", true),
        ("GET", "|Upgrade: websocket|Content-Length: 1", true),
    ] {
        let found = is_cross(&format!("{method} /"), &format!("{foreign}{more}"), false);
        assert_eq!(found, expected, "{method} {more}");
    }
}

#[test]
fn sec_fetch_site_decides_before_origin() {
    for (fields, expected) in [
        ("Referer: http://b.test/", false),
        ("Sec-Fetch-Site: same-origin|Origin: null", false),
        ("sec-fetch-site: None|Origin: https://b.test", false),
        ("Sec-Fetch-Site: same-site|Origin: http://a.test", true),
        ("SEC-FETCH-SITE: cross-site", true),
        ("Sec-Fetch-Site:", true),
        ("Sec-Fetch-Site: none, cross-site", true),
        ("Sec-Fetch-Site: none|Sec-Fetch-Site: cross-site", true),
        ("Origin: http://a.test|Origin: http://a.test", false),
        ("Origin: http://a.test|Origin: http://b.test", true),
    ] {
        let found = is_cross("POST /", &format!("Host: a.test|{fields}"), false);
        assert_eq!(found, expected, "{fields}");
    }
}

#[test]
fn an_origin_must_have_the_requests_own_host_and_port() {
    // Whether it is foreign over HTTP, and over HTTPS.
    for (host, origin, expected) in [
        ("a.test", "https://a.test", [false, false]),
        ("A.test:443", "HTTPS://a.TEST", [false, false]),
        ("a.test:", "https://a.test:443", [false, false]),
        ("[::1]:8443", "https://[::1]:8443", [false, false]),
        ("a.test", "http://a.test", [false, true]),
        ("a.test:80", "http://a.test", [false, true]),
        ("[::1]", "http://[::1]", [false, true]),
        ("a.test:443", "http://a.test", [true, true]),
        ("a.test:8080", "https://a.test", [true, true]),
        ("a.test", "https://a.test:8080", [true, true]),
        ("a.test", "https://a.test:65979", [true, true]),
        ("a.test", "https://b.a.test", [true, true]),
        ("a.test", "https://a.test.b.test", [true, true]),
        ("a.test", "https://a.test@b.test", [true, true]),
        ("a.test", "ftp://a.test", [true, true]),
        ("a.test", "a.test", [true, true]),
        ("a.test", "", [true, true]),
        ("null", "null", [true, true]),
        ("", "https://", [true, true]),
    ] {
        let fields = format!("Host: {host}|Origin: {origin}");
        let found = [false, true].map(|is_https| is_cross("POST /", &fields, is_https));
        assert_eq!(found, expected, "{fields}");
    }
    assert!(is_cross("POST /", "Origin: http://a.test", false));
}

#[test]
fn an_absolute_target_overrides_host() {
    let from = |origin| {
        let fields = format!("Host: b.test|Origin: {origin}");
        is_cross("POST http://a.test:81/x?y", &fields, false)
    };
    assert!(!from("http://a.test:81"));
    assert!(from("http://a.test") && from("http://b.test"));
}

#[test]
fn an_exemption_is_no_wider_than_its_route_or_its_origin() {
    let routes = ["POST /sso/callback", "/api", "/api", "b.test/"];
    let exemptions = Exemptions::new(
        routes.map(|route| route.parse().unwrap()),
        vec!["https://app.test".to_owned()],
    );
    for (line, fields, is_allowed) in [
        ("POST /sso/callback?code=1", "", true),
        ("PUT /api/a", "", true),
        ("POST http://b.test/x", "", true),
        ("PUT /sso/callback", "", false),
        ("POST /sso", "", false),
        ("POST /apis", "", false),
        ("POST /API", "", false),
        ("POST //api", "", false),
        ("POST /api/../admin", "", false),
        ("POST /sso%2Fcallback", "", false),
        ("POST /x", "|Origin: https://APP.test", true),
        ("POST /x", "|Origin: http://app.test", false),
        ("POST /x", "|Origin: https://app.test:1", false),
        ("POST /x", "|Origin: https://app.test|Origin: null", false),
    ] {
        let fields = format!("Host: a.test|Sec-Fetch-Site: cross-site{fields}");
        let passes = |head: &Head<'_>| exemptions.objection(head, true).is_none();
        assert_eq!(
            with_head(line, &fields, passes),
            is_allowed,
            "{line} {fields}"
        );
    }
}

#[test]
fn an_explanation_has_the_lines_to_add_and_keeps_a_clients_text_as_text() {
    let explain = |origin: &str| {
        with_head(
            "POST /a?key",
            &format!("Host: a|Origin: {origin}"),
            |head| head.cross_site_write(false).unwrap().explain(head, "shop"),
        )
    };
    let text = explain("https://b.test");
    assert!(text.contains(r#"[service.shop] `cross_site_routes = ["POST /a"]`"#));
    assert!(text.contains(r#"`trusted_origins = ["https://b.test"]`"#));
    assert!(!explain("null").contains("trusted_origins"));
    let text = explain(&format!("x://\"\u{9b}{}", "a".repeat(9000)));
    assert!(text.is_ascii() && text.len() < 1000 && text.contains(r#"x://\""#));
}

/// Whether it is HTTPS, its host, and its port.
fn origin() -> impl Strategy<Value = (bool, &'static str, u16)> {
    let hosts = select(&["a.test", "b.a.test", "127.0.0.1", "[::1]"][..]);
    (any::<bool>(), hosts, select(&[80, 443, 8080][..]))
}

/// As a browser writes it.
fn authority((is_https, host, port): (bool, &str, u16)) -> String {
    match (is_https, port) {
        (true, 443) | (false, 80) => host.to_owned(),
        _ => format!("{host}:{port}"),
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_browsers_write_passes_only_from_the_same_origin(
        page in origin(),
        site in origin(),
        has_metadata: bool,
    ) {
        let scheme = if page.0 { "https" } else { "http" };
        let (host, origin) = (authority(site), authority(page));
        let mut fields = format!("Host: {host}|Origin: {scheme}://{origin}");
        if has_metadata {
            let relation = if page == site { "same-origin" } else { "same-site" };
            fields += &format!("|Sec-Fetch-Site: {relation}");
        }
        let may_be_proxied = !has_metadata && page.0 && !site.0
            && (host == origin || (page.1, page.2) == (site.1, site.2) && host != site.1);
        prop_assert_eq!(is_cross("POST /", &fields, site.0), page != site && !may_be_proxied);
    }

    #[test]
    fn no_other_spelling_is_the_sites_origin(origin in "(https?://)?[a:/@.+0-9 \\[\\]é]{0,6}") {
        let is_own = origin.trim_end().split_once("://a:").is_some_and(|(_, port)| {
            port.trim_start_matches('0') == "1"
        });
        let origin = origin.trim_start();
        prop_assert_eq!(is_cross("PUT /", &format!("Host: a:1|Origin: {origin}"), false), !is_own);
    }
}
