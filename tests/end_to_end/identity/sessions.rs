//! Signing in and out, and what a user then sees.

use casemate_test_databases::Database;

use crate::accounts::{Accounts, Operator, SQLITE, bearer, config, with};
use crate::harness::{assert_has, tests};
use crate::http2::Http2;
use crate::tls;

tests! {
    each_user_sees_the_rows_that_their_token_allows on EachEngine,
    a_token_comes_as_a_cookie_or_a_header_and_the_header_wins,
    the_site_relays_unless_it_is_told_to_hand_off,
    the_cookie_is_secure_over_https_whatever_the_config_says,
    a_new_nullable_claim_keeps_tokens_and_a_new_required_one_ends_them,
}

fn each_user_sees_the_rows_that_their_token_allows(database: &Database) {
    let mut site = Accounts::start(&config(&database.url()));
    let ann = site.new_user(1, "org=10&role=admin");
    let bob = site.new_user(2, "org=10");
    let eve = site.new_user(3, "org=20&role=admin");
    site.add_note(&ann, "ann");
    site.add_note(&bob, "bob");
    site.add_note(&bob, "public");
    site.add_note(&eve, "eve");

    for (token, own, org, visible) in [
        (&ann, "ann", "ann bob public", "ann public"),
        (&bob, "bob public", "", "bob public"),
        (&eve, "eve", "eve", "eve public"),
    ] {
        let seen = |which| site.get_with(&bearer(token), &format!("/app/notes/{which}"));
        assert_eq!(site.notes(token), own);
        assert_eq!(seen("in-transaction").ok(), own);
        assert_eq!(seen("org").ok(), org);
        assert_eq!(seen("visible").ok(), visible);
    }

    assert_eq!(site.get("/app/notes/visible").ok(), "public");
    for which in ["", "/org", "/in-transaction"] {
        assert_eq!(site.get(&format!("/app/notes{which}")).status, 401);
    }
    assert_eq!(site.post("/app/notes", "public, planted").status, 401);
    assert_eq!(site.get("/app/notes/visible").ok(), "public");
    site.finish(&[&ann, &bob, &eve]);
}

fn a_token_comes_as_a_cookie_or_a_header_and_the_header_wins() {
    let site = Accounts::start(&config(SQLITE));
    let bob = site.new_user(2, "org=10");
    site.new_user(1, "org=10&role=admin");
    assert_eq!(
        site.post("/login/login/1", "guess").field("set-cookie"),
        None
    );

    let signed_in = site.log_in(1);
    assert_eq!(signed_in.field("cache-control"), Some("no-store"));
    let (pair, attributes) = signed_in
        .field("set-cookie")
        .unwrap()
        .split_once(';')
        .unwrap();
    for attribute in [
        "HttpOnly",
        "SameSite=Lax",
        "Path=/",
        "Max-Age=604800",
        "Secure",
    ] {
        assert_has(attributes, attribute);
    }
    let (ann, cookie) = (signed_in.ok(), format!("Cookie: theme=dark; {pair}; a=b"));
    site.post_with(&cookie, "/app/notes", "ann").ok();
    site.add_note(&bob, "bob");

    for field in [
        &cookie,
        &bearer(&ann),
        &format!("authorization: TOKEN {ann}"),
    ] {
        assert_eq!(site.get_with(field, "/app/notes").ok(), "ann");
        assert_eq!(
            site.get_with(field, "/app/me").ok(),
            r#"1 of 10, Some("admin")"#
        );
    }
    let both = format!("{cookie}\r\n{}", bearer(&bob));
    assert_eq!(site.get_with(&both, "/app/notes").ok(), "bob");
    assert_eq!(site.get_with(&both, "/app/maybe").ok(), "2 of 10, None");
    assert_eq!(site.get("/app/maybe").ok(), "nobody");
    assert_eq!(site.get("/app/me").status, 401);

    let signed_out = site.post_with(&cookie, "/app/logout", "");
    assert_eq!(signed_out.ok(), "signed out");
    let cleared = signed_out.field("set-cookie").unwrap();
    assert!(
        cleared.starts_with("__Host-identity=;") && cleared.contains("Max-Age=0"),
        "{cleared}"
    );
}

fn the_site_relays_unless_it_is_told_to_hand_off() {
    let site = Accounts::start(&config(SQLITE));
    assert_has(
        &site.casemate(&["audit"]),
        "delivery by relay, because the site has identities",
    );
    let ann = site.new_user(1, "org=10");

    let listener = "[[listener]]\naddress = \"127.0.0.1:0\"\ndelivery = \"handoff\"\n";
    site.reload(&(config(SQLITE) + listener));
    assert_has(
        &site.casemate(&["audit"]),
        "the site has identities, yet it hands off",
    );
    let bob = site.new_user(2, "org=10");
    site.add_note(&ann, "ann");
    assert_eq!([site.notes(&ann), site.notes(&bob)], ["ann", ""]);
    assert_eq!(site.get("/app/notes").status, 401);
}

fn the_cookie_is_secure_over_https_whatever_the_config_says() {
    let config = with(&config(SQLITE), "identity", "secure_cookie = false");
    let mut site = Accounts::new(&tls::config(&config, ""), Operator::Own);
    tls::certify(&site, "site", &["site.test"]);
    site.launch();
    let client = Http2::connect(site.addresses[0]);
    client.post("/login/register/1?org=10", "password").ok();
    let answer = client.post("/login/login/1", "password");
    assert_has(answer.fields["set-cookie"].to_str().unwrap(), "; Secure");
}

fn a_new_nullable_claim_keeps_tokens_and_a_new_required_one_ends_them() {
    let usual = config(SQLITE);
    let config = with(&usual, "identity", "secure_cookie = false");
    let site = Accounts::start(&config);
    let ann = site.new_user(1, "org=10");
    assert!(
        !site
            .log_in(1)
            .field("set-cookie")
            .unwrap()
            .contains("Secure")
    );
    site.add_note(&ann, "ann");

    site.reload(&config.replace("claims = {", r#"claims = { age = "i64?","#));
    assert_eq!(site.notes(&ann), "ann");
    assert_eq!(site.notes(&site.log_in(1).ok()), "ann");
    site.reload(&usual.replace("claims = {", r#"claims = { age = "i64","#));
    site.wait_for_refusal(&ann);
}
