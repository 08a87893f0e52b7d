//! Who has the private key, and how it is changed.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;

use crate::accounts::{Accounts, Operator, SQLITE, bearer, config, with};
use crate::harness::{Load, assert_has, tests};

tests! {
    the_key_is_rotated_with_no_failed_request_and_its_tokens_die_with_it,
    only_the_issuer_can_sign,
    only_the_issuer_is_given_the_private_key needs [Root],
}

fn the_key_is_rotated_with_no_failed_request_and_its_tokens_die_with_it() {
    let mut site = Accounts::start(&config(SQLITE));
    let first = site.new_user(1, "org=10");
    site.add_note(&first, "ann");
    let use_token = |token: &str| {
        assert_eq!(site.notes(token), "ann");
        site.get_with(&bearer(token), "/app/me").ok();
    };
    let sign_in = || use_token(&site.log_in(1).ok());

    // The moment that matters is short, so there are several.
    let (mut file, mut latest) = ("identity.key".to_owned(), first.clone());
    for round in 0..3 {
        let old_key = site.keygen("public", &file);
        file = format!("{round}.key");
        site.keygen("identity", &file);
        let dropped = config(SQLITE).replace("identity.key", &file);
        let kept = with(
            &dropped,
            "identity",
            &format!("public_keys = [{old_key:?}]"),
        );

        let old = latest;
        let errand = || {
            use_token(&old);
            sign_in();
        };
        Load::during(errand, |_| {
            site.reload(&kept);
            site.workers("service.login", 1);
        });
        latest = site.log_in(1).ok();
        Load::during(sign_in, |_| site.reload(&dropped));
        site.expect_refusal(&old);
        assert_eq!(site.get_with(&bearer(&old), "/app/me").status, 401);
        use_token(&latest);
    }
    let key = site.read(&file);
    site.finish(&[key.trim(), &first, &latest]);
}

fn only_the_issuer_can_sign() {
    let mut site = Accounts::new(&config(SQLITE), Operator::Own);
    site.launch();
    site.post("/login/sign/1", "").ok();
    let refused = site.post("/app/sign/1", "");
    assert_eq!((refused.status, refused.field("set-cookie")), (500, None));
    assert_has(&site.service_log().wait_for("issuer"), "service.app");

    for service in ["service.app", "service.login"] {
        site.configure(&with(
            &config(SQLITE),
            service,
            r#"secrets = ["identity_key"]"#,
        ));
        assert_has(&site.casemate_refusal(&["reload"]), "identity_key");
    }
}

fn only_the_issuer_is_given_the_private_key() {
    let site = Accounts::start(&config(SQLITE));
    let file = site.read("identity.key");
    let text = file.trim().strip_prefix("casemate-private-").unwrap();
    let forms = [text.as_bytes(), &BASE64.decode(text).unwrap()];
    site.notes(&site.new_user(1, "org=10"));
    site.casemate(&["audit"]);
    assert_eq!(site.holders(&forms), ["service.login"]);

    // The old issuer cannot be made to forget it, so it is replaced.
    site.reload(&config(SQLITE).replace(r#"issuer = "login""#, r#"issuer = "app""#));
    site.workers("service.login", 1);
    site.workers("service.app", 1);
    site.post("/app/sign/1", "").ok();
    assert_eq!(site.holders(&forms), ["service.app"]);
}
