//! Which cookie counts, and when.

use crate::accounts::{Accounts, SQLITE, bearer, config, with};
use crate::harness::{assert_has, request, tests};

tests! {
    a_cookie_that_another_host_could_plant_is_not_used,
    an_untrusted_page_cannot_act_by_the_cookie_on_an_exempt_route,
}

const ANN: &str = "1 of 10, None";
const DROPPED: &str = "a browser drops the `Secure` cookie";

fn a_cookie_that_another_host_could_plant_is_not_used() {
    let mut site = Accounts::start(&config(SQLITE));
    let sign_in = |fields: &str| {
        let response = site.ask(request("POST", "/login/sign/1", &[fields]));
        assert_eq!(response.field("cache-control"), Some("no-store"));
        response.field("set-cookie").unwrap().to_owned()
    };
    // A proxy in front may rewrite `Host`, and may not say that it has ended TLS.
    for fields in [
        "Host: 127.0.0.1:8080",
        "Origin: https://site.test",
        "Origin: http://site.test\r\nSec-Fetch-Site: same-origin",
    ] {
        let cookie = sign_in(fields);
        let (pair, attributes) = cookie.split_once("; ").unwrap();
        assert!(pair.starts_with("__Host-identity=ey"), "{fields}");
        assert_eq!(
            attributes,
            "HttpOnly; SameSite=Lax; Secure; Path=/; Max-Age=604800"
        );
    }
    // Any warning for those would come before this error.
    site.post("/login/verify", "a\nb");
    site.service_log().wait_for("Argon2");
    assert_eq!(site.service_log().lines_with(DROPPED), [""; 0]);
    sign_in("Origin: http://site.test");
    sign_in("Origin: http://site.test");

    let ann = site.post("/login/sign/1", "").ok();
    let eve = site.post("/login/sign/2", "").ok();
    for (cookies, expected) in [
        (format!("identity={eve}; __Host-identity={ann}"), "1 of"),
        (format!("identity={eve}"), "nobody"),
        (format!("a=b; \u{2000}__Host-identity={eve}"), "nobody"),
        (
            format!("__Host-identity={eve}; __Host-identity={ann}"),
            "nobody",
        ),
    ] {
        let response = site.get_with(&format!("Cookie: {cookies}"), "/app/maybe");
        assert_has(&response.ok(), expected);
        assert_eq!(response.field("set-cookie"), None);
    }
    let planted = ["Host: localhost", &format!("Cookie: identity={eve}")];
    assert_eq!(
        site.ask(request("GET", "/app/maybe", &planted)).ok(),
        "nobody"
    );

    site.stop();
    let log = site.service_log();
    assert_eq!(log.lines_with("two cookies named").len(), 1);
    let warnings = log.lines_with(DROPPED);
    assert_eq!(warnings.len(), 1, "{warnings:?}");
}

fn an_untrusted_page_cannot_act_by_the_cookie_on_an_exempt_route() {
    let exempt = with(
        &config(SQLITE),
        "service.app",
        r#"cross_site_routes = ["/app"]"#,
    );
    let site = Accounts::start(&exempt);
    let ann = site.new_user(1, "org=10");
    let cookie = format!("Cookie: __Host-identity={ann}");
    let from = |origin: &str, proof: &str, target: &str| {
        site.post_with(&format!("Origin: {origin}\r\n{proof}"), target, "planted")
    };
    let (own, app) = ("http://site.test", "https://app.site.test");
    assert_eq!(from(own, &cookie, "/app/maybe").ok(), ANN);
    assert_eq!(from(app, &bearer(&ann), "/app/maybe").ok(), ANN);
    assert_eq!(from(app, &cookie, "/app/maybe").ok(), "nobody");
    // A read keeps the cookie, but not one that would open a WebSocket.
    let read = |more: &str| {
        let fields = format!("Origin: {app}\r\n{cookie}{more}");
        site.get_with(&fields, "/app/maybe").ok()
    };
    assert_eq!(read(""), ANN);
    assert_eq!(
        read("\r\nConnection: Upgrade\r\nUpgrade: websocket"),
        "nobody"
    );
    let refused = from(app, &cookie, "/app/notes");
    assert_eq!((refused.status, refused.field("set-cookie")), (401, None));
    assert_eq!(site.notes(&ann), "");

    site.reload(&with(
        &exempt,
        "service.app",
        &format!("trusted_origins = [{app:?}]"),
    ));
    assert_eq!(from(app, &cookie, "/app/maybe").ok(), ANN);
    assert_eq!(from("null", &cookie, "/app/maybe").ok(), "nobody");
}
