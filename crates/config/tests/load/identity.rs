use std::time::Duration;

use casemate_wire::database::Kind;

use super::*;

const START: &str = "url = 'sqlite:a'\n[service.login]\nbinary = 'login'\n[identity]";
const ISSUER: &str = "issuer = 'login'\nkey = 'a'";

#[test]
fn every_key_is_read_and_has_a_default() {
    let read = |lines: &str| {
        let config = load_with(database_with(&format!("{START}\n{lines}")), None);
        config.unwrap().identity.unwrap()
    };
    let usual = read(ISSUER);
    assert_eq!(&*usual.issuer.unwrap().service, "login");
    assert_eq!(
        (usual.user, &*usual.cookie, usual.is_cookie_secure),
        (Kind::I64, "__Host-identity", true)
    );
    assert_eq!(usual.lifetime, Duration::from_hours(7 * 24));

    assert!(read("issuer = 'login'").issuer.unwrap().key.is_none());

    let insecure = read("issuer = 'login'\nsecure_cookie = false");
    assert_eq!(insecure.cookie, "identity");

    let own = read(
        "public_keys = ['k']\nuser = 'uuid'\nclaims = { role = 'text?', org = 'i64' }\n\
         lifetime = '1y'\ncookie = '_shop.user'\nsecure_cookie = false",
    );
    assert!(own.issuer.is_none() && !own.is_cookie_secure);
    assert_eq!((own.user, &*own.cookie), (Kind::Uuid, "_shop.user"));
    let claims = own
        .claims
        .iter()
        .map(|own| format!("{} {}", own.name, own.ty));
    assert_eq!(claims.collect::<Vec<_>>(), ["org i64", "role text?"]);
}

#[test]
fn what_a_token_cannot_be_is_refused() {
    assert_all_refused(
        START,
        &[
            ("", "needs `issuer` or `public_keys`"),
            ("key = 'a'", "without `issuer`"),
            ("issuer = 'logon'\nkey = 'a'", "mean `login`?"),
        ],
    );
    let many: String = (0..17).map(|n| format!("claims.c{n} = 'bool'\n")).collect();
    assert_all_refused(
        &format!("{START}\n{ISSUER}"),
        &[
            (
                "public_keys = ['1', '2', '3', '4', '5', '6', '7', '8']",
                "at most 8",
            ),
            ("user = 'i64?'", "every token has a user"),
            ("claims = { org = 'f64' }", "`uuid`"),
            ("claims = { Org = 'i64' }", "lower-case"),
            ("claims = { token_id = 'uuid' }", "cannot be declared"),
            (&many, "limit of 16"),
            ("lifetime = '2y'", "must be from 1s"),
            ("cookie = 'a; Domain=b'", "a cookie's name"),
            (
                "cookie = '__Host-id'\nsecure_cookie = false",
                "browsers refuse",
            ),
            ("secure_cookie = 'no'", "true or false"),
        ],
    );
}

#[test]
fn a_private_key_in_place_of_its_file_is_refused_and_not_shown() {
    let load = |line: &str| load_with(format!("{SITE}[secret.id]\n{line}"), None);
    let key = "Zx-_".repeat(11);
    for name in ["file", "credential"] {
        let error = load(&format!("{name} = 'casemate-private-{key}'")).unwrap_err();
        assert!(
            error.contains("a private key") && !error.contains("Zx"),
            "{error}"
        );
    }
    load("file = 'casemate-private-key.txt'").unwrap();
}
