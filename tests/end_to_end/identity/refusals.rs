//! Tokens that reach no row, and the grants that need none.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use casemate_test_databases::Database;
use serde_json::{Value, json};

use crate::accounts::{Accounts, Operator, SQLITE, bearer, config, with};
use crate::harness::{assert_has, tests};

tests! {
    a_forged_token_reaches_no_row,
    an_expired_token_reaches_no_row,
    a_reset_or_a_sign_out_revokes_tokens on EachEngine,
    audit_lists_the_grants_that_are_not_bound_to_a_user,
}

fn a_forged_token_reaches_no_row() {
    let site = Accounts::start(&config(SQLITE));
    let ann = site.new_user(1, "org=10&role=admin");
    let bob = site.new_user(2, "org=10");
    site.add_note(&ann, "ann");
    let foreign = Accounts::start(&config(SQLITE)).new_user(1, "org=10&role=admin");

    let parts = |token: &str| -> [String; 3] {
        let parts: Vec<_> = token.split('.').map(String::from).collect();
        parts.try_into().unwrap()
    };
    let [header, payload, signature] = parts(&bob);
    let [_, anns_payload, _] = parts(&ann);
    let [_, foreign_payload, foreign_signature] = parts(&foreign);
    let claims = String::from_utf8(BASE64.decode(payload).unwrap()).unwrap();
    assert_has(&claims, r#""sub":"2""#);
    let altered = BASE64.encode(claims.replace(r#""sub":"2""#, r#""sub":"1""#));
    let unsigned = BASE64.encode(r#"{"alg":"none","typ":"JWT"}"#);

    // The proxy remembers the tokens that it has verified.
    assert_eq!(site.notes(&bob), "");
    for forged in [
        format!("{header}.{altered}.{signature}"),
        format!("{header}.{anns_payload}.{signature}"),
        format!("{header}.{anns_payload}."),
        format!("{unsigned}.{anns_payload}."),
        format!("{header}.{foreign_payload}.{foreign_signature}"),
        foreign.clone(),
        format!("{ann}{}", "A".repeat(4000)),
        "1".into(),
    ] {
        site.expect_refusal(&forged);
        for target in ["/app/me", "/app/maybe", "/app/notes"] {
            let response = site.get_with(&format!("Cookie: __Host-identity={forged}"), target);
            assert_eq!(response.status, 401);
            assert_has(response.field("set-cookie").unwrap(), "Max-Age=0");
        }
        // A procedure that names no user ignores it.
        site.get_with(&bearer(&forged), "/app/balances").ok();
    }
    assert_eq!(site.notes(&ann), "ann");
}

fn an_expired_token_reaches_no_row() {
    let site = Accounts::start(&config(SQLITE));
    let lasting = site.new_user(1, "org=10");
    site.add_note(&lasting, "ann");
    site.reload(&with(&config(SQLITE), "identity", r#"lifetime = "1s""#));
    site.workers("service.login", 1);

    let brief = site.log_in(1).ok();
    site.wait_for_refusal(&brief);
    assert_eq!(site.get_with(&bearer(&brief), "/app/me").status, 401);
    assert_eq!(site.notes(&lasting), "ann");
}

fn a_reset_or_a_sign_out_revokes_tokens(database: &Database) {
    let mut site = Accounts::start(&config(&database.url()));
    let stolen = site.new_user(1, "org=10");
    let bob = site.new_user(2, "org=10");
    site.add_note(&stolen, "ann");

    let own = site.log_in(1).ok();
    let renewed = site
        .post_with(&bearer(&own), "/login/reset", "password")
        .ok();
    site.wait_for_refusal(&stolen);
    site.wait_for_refusal(&own);
    assert_eq!(site.notes(&renewed), "ann");
    // Only the proxy knows of revocation.
    site.get_with(&bearer(&stolen), "/app/me").ok();

    let other_device = site.log_in(1).ok();
    site.post_with(&bearer(&renewed), "/app/logout", "").ok();
    site.wait_for_refusal(&renewed);
    assert_eq!(site.notes(&other_device), "ann");
    assert_eq!(site.notes(&bob), "");
    site.finish(&[&stolen, &renewed]);
}

fn audit_lists_the_grants_that_are_not_bound_to_a_user() {
    let mut site = Accounts::new(&config(SQLITE), Operator::Own);
    let unbound = |name| format!("main.{name} is not bound to a user");
    let check = |site: &Accounts, of_proxy: &[&str]| {
        let text = site.casemate(&["audit"]);
        let report: Value = serde_json::from_str(&site.casemate(&["audit", "--json"])).unwrap();
        let mut found = 0;
        for member in report["members"].as_array().unwrap() {
            let expected = match member["name"].as_str().unwrap() {
                "service.login" => json!(["add_user", "account"].map(unbound)),
                "service.app" => json!([
                    "main.org_notes has a statement that is bound only by a claim",
                    "main.visible_notes also runs without an identity",
                    unbound("end_session"),
                    unbound("adjust"),
                    unbound("record_transfer"),
                    unbound("balances"),
                    unbound("transfers"),
                ]),
                "dbproxy.main" => json!(of_proxy),
                _ => json!([]),
            };
            assert_eq!(member["cautions"], expected);
            for caution in expected.as_array().unwrap() {
                assert_has(&text, caution.as_str().unwrap());
                found += 1;
            }
        }
        assert_eq!(found, 9 + of_proxy.len());
        assert_eq!(text.matches("it is the issuer").count(), 1);
    };
    check(&site, &[]);
    site.launch();
    check(&site, &[]);

    let config = config(SQLITE);
    let unchecked = config
        .lines()
        .filter(|line| !line.starts_with("identity_check"));
    site.reload(&unchecked.collect::<Vec<_>>().join("\n"));
    let caution = "it uses identities and has no identity_check, so no token can be revoked";
    check(&site, &[caution]);
}
