//! A token's way from the issuer, through a request, to a handler and a proxy.

use std::time::{SystemTime, UNIX_EPOCH};

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Request};
use axum::response::Response;
use casemate::__private::replace_settings;
use casemate::types::Uuid;
use casemate::{Identity, Token, sign_in, sign_out};
use casemate_identity::SigningKey;
use casemate_wire::control::SecretBytes;
use casemate_wire::database::{BadIdentity, Field, Kind, Type};
use casemate_wire::identity::{IdentitySettings, MAX_TOKEN};

use super::*;

const CLEARED: &str = "who=; HttpOnly; SameSite=Lax; Secure; Path=/; Max-Age=0";

fn issuer(key: u8) -> ServiceSettings {
    let key = SigningKey::from_bytes(&[key; 32]);
    let field = |name: &str, kind, nullable| Field {
        name: name.to_owned(),
        ty: Type { kind, nullable },
    };
    ServiceSettings {
        identity: Some(IdentitySettings {
            public_keys: vec![key.public_key()],
            user: Kind::I64,
            claims: vec![
                field("org", Kind::Uuid, true),
                field("role", Kind::Text, true),
            ],
            lifetime: Duration::from_secs(3600),
            cookie: "who".to_owned(),
            is_cookie_secure: true,
        }),
        signing_key: Some(SecretBytes(key.to_bytes().into())),
        ..settings(&[("main", &["list"])])
    }
}

fn under<T>(settings: ServiceSettings, work: impl FnOnce() -> T) -> T {
    replace_settings(settings);
    work()
}

fn token(key: u8) -> Token {
    under(issuer(key), || sign_in(42).issue().unwrap())
}

fn request(proxies: &Proxies, headers: &[(&'static str, &[u8])]) -> Parts {
    let (mut parts, ()) = Request::new(()).into_parts();
    parts.extensions.insert(proxies.db(Context::default()));
    for (name, value) in headers {
        parts
            .headers
            .append(*name, HeaderValue::from_bytes(value).unwrap());
    }
    parts
}

fn bearing(proxies: &Proxies, token: &Token) -> Parts {
    let credentials = format!("Bearer {}", token.expose());
    request(proxies, &[("authorization", credentials.as_bytes())])
}

async fn extract<T: FromRequestParts<()>>(mut parts: Parts) -> Result<T, Box<Response>> {
    let extracted = T::from_request_parts(&mut parts, &()).await;
    extracted.map_err(|rejection| Box::new(rejection.into_response()))
}

/// The token that a proxy gets with a call.
async fn carried(db: &Db, proxy: &mut Proxy) -> Option<String> {
    let (_, call) = join!(db::list(db), proxy.answer(rows([])));
    call.context.identity
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    Some(response.headers().get(name)?.to_str().unwrap())
}

#[tokio::test]
async fn a_handler_reads_what_the_issuer_said() {
    let org = Uuid::from_bytes([7; 16]);
    let sign_in = sign_in(42).claim("org", org).claim("role", None::<&str>);
    let token = under(issuer(1), || sign_in.issue().unwrap());
    let parts = bearing(&Proxies::new(&issuer(1)), &token);
    let identity: Identity = extract(parts).await.unwrap();
    assert_eq!(identity.user::<i64>().unwrap(), 42);
    assert_eq!(identity.claim::<Uuid>("org").unwrap(), org);
    assert_eq!(identity.claim::<Option<String>>("role").unwrap(), None);
    assert_eq!(format!("{token:?} {identity:?}"), "Token(..) Identity(..)");

    let error = identity.user::<String>().unwrap_err().to_string();
    assert!(error.contains("`i64`") && !error.contains("42"), "{error}");
    let error = identity.claim::<i64>("plan").unwrap_err().to_string();
    assert!(error.contains("add it to `claims`"), "{error}");
}

#[test]
fn signing_in_sets_the_cookie_and_signing_out_clears_it() {
    let token = token(1);
    let text = token.expose();
    let set = format!("who={text}; HttpOnly; SameSite=Lax; Secure; Path=/; Max-Age=3600");
    let response = (token, [("x-other", "kept")], "Welcome").into_response();
    assert_eq!(header(&response, "set-cookie"), Some(&*set));
    assert_eq!(header(&response, "cache-control"), Some("no-store"));
    assert!(!format!("{response:?}").contains("who="));

    let mut other = issuer(1);
    other.signing_key = None;
    other.identity.as_mut().unwrap().is_cookie_secure = false;
    let response = under(other, || (sign_out(), ()).into_response());
    assert_eq!(
        header(&response, "set-cookie"),
        Some(&*CLEARED.replace("Secure; ", ""))
    );
}

#[test]
fn a_sign_in_that_cannot_work_names_its_fix() {
    let error = |settings, sign_in: casemate::SignIn| {
        under(settings, || sign_in.issue().unwrap_err().to_string())
    };
    let other = ServiceSettings {
        signing_key: None,
        ..issuer(1)
    };
    assert!(error(other, sign_in(1)).contains("set `issuer = \"shop\"` under [identity]"));
    assert!(error(settings(&[]), sign_in(1)).contains("add an [identity] table"));
    for user in [
        sign_in("1"),
        sign_in(u64::MAX),
        sign_in(1.5),
        sign_in([1]),
        sign_in(()),
    ] {
        assert!(error(issuer(1), user).contains("declared type, `i64`"));
    }
    assert!(error(issuer(1), sign_in(1).claim("org", "acme")).contains("`uuid?`"));
}

#[tokio::test]
async fn a_call_carries_the_token_from_the_header_or_else_the_cookie() {
    type Headers<'a> = &'a [(&'static str, &'a [u8])];
    let proxies = Proxies::new(&issuer(1));
    let mut proxy = Proxy::connect(&proxies, "main");
    let long = format!("who={}", "a".repeat(MAX_TOKEN + 1));
    let cases: &[(Headers, Option<&str>)] = &[
        (&[], None),
        (
            &[("cookie", b"who=c"), ("authorization", b"Bearer h")],
            Some("h"),
        ),
        (&[("authorization", b"tOKEN   h")], Some("h")),
        (
            &[("authorization", b"Basic h"), ("cookie", b"who=c")],
            Some("c"),
        ),
        (
            &[("cookie", b"a=1"), ("cookie", b"b=\xff; odd; who=c;d=2")],
            Some("c"),
        ),
        (&[("cookie", b"xwho=1; WHO=2; a=who=3; who=")], None),
        (
            &[("authorization", b"Bearer"), ("cookie", b"who=c")],
            Some("invalid"),
        ),
        (&[("authorization", b"Bearer \xff")], Some("invalid")),
        (&[("cookie", long.as_bytes())], Some("invalid")),
    ];
    for (headers, expected) in cases {
        let db = extract(request(&proxies, headers)).await.unwrap();
        assert_eq!(
            carried(&db, &mut proxy).await.as_deref(),
            *expected,
            "{headers:?}"
        );
    }

    let db: Db = extract(request(&proxies, &[("cookie", b"who=c")]))
        .await
        .unwrap();
    let token = token(1);
    let sent = carried(&db.as_user(&token), &mut proxy).await;
    assert_eq!(sent.as_deref(), Some(token.expose()));
}

#[tokio::test]
async fn a_site_with_no_identities_sends_no_token() {
    let (proxies, _, mut proxy) = connected();
    let db = extract(bearing(&proxies, &token(1))).await.unwrap();
    assert_eq!(carried(&db, &mut proxy).await, None);
    let refused = extract::<Option<Identity>>(bearing(&proxies, &token(1))).await;
    assert_eq!(refused.unwrap_err().status(), 500);
}

#[tokio::test]
async fn only_an_absent_token_is_none_and_only_a_bad_cookie_is_cleared() {
    let proxies = Proxies::new(&issuer(1));
    let absent = extract::<Option<Identity>>(request(&proxies, &[])).await;
    assert!(absent.unwrap().is_none());
    let response = extract::<Identity>(request(&proxies, &[]))
        .await
        .unwrap_err();
    assert_eq!(response.status(), 401);
    assert_eq!(header(&response, "www-authenticate"), Some("Bearer"));

    let signed_at = |key, time: SystemTime| {
        let (key, settings) = (
            SigningKey::from_bytes(&[key; 32]),
            issuer(1).identity.unwrap(),
        );
        key.sign(&settings, &Value::I64(42), &[], time).unwrap()
    };
    for bad in [signed_at(1, UNIX_EPOCH), signed_at(2, SystemTime::now())] {
        for (name, prefix, cleared) in [
            ("cookie", "who=", Some(CLEARED)),
            ("authorization", "Bearer ", None),
        ] {
            let parts = request(&proxies, &[(name, format!("{prefix}{bad}").as_bytes())]);
            let response = extract::<Option<Identity>>(parts).await.unwrap_err();
            assert_eq!(response.status(), 401);
            assert_eq!(header(&response, "set-cookie"), cleared);
        }
    }
}

#[tokio::test]
async fn a_cookie_that_the_proxy_refuses_is_cleared() {
    let proxies = Proxies::new(&issuer(1));
    let mut proxy = Proxy::connect(&proxies, "main");
    let db: Db = extract(request(&proxies, &[("cookie", b"who=c")]))
        .await
        .unwrap();
    for (db, cleared) in [(db.as_user(&token(1)), None), (db, Some(CLEARED))] {
        let (result, _) = join!(
            db::list(&db),
            proxy.answer(Err(BadIdentity::Revoked.into()))
        );
        let response = casemate::Error::from(result.unwrap_err()).into_response();
        assert_eq!(response.status(), 401);
        assert!(
            header(&response, "www-authenticate")
                .unwrap()
                .contains("invalid_token")
        );
        assert_eq!(header(&response, "set-cookie"), cleared);
    }
}

#[tokio::test]
async fn a_running_service_follows_a_change_of_keys() {
    let proxies = Proxies::new(&settings(&[]));
    let accepts = async |key| {
        extract::<Identity>(bearing(&proxies, &token(key)))
            .await
            .is_ok()
    };
    proxies.update(&issuer(1));
    assert_eq!((accepts(1).await, accepts(2).await), (true, false));
    proxies.update(&issuer(2));
    assert_eq!((accepts(1).await, accepts(2).await), (false, true));
}
