//! The router, with the site's real config, SQL and templates, on a new database for each test.

use std::time::{Duration, Instant};

use casemate::axum::http::Request;
use casemate::testing::{Response, Service, Site};
use serde_json::{Value, json};

const PASSWORD: &str = "correct horse";

fn start() -> Service {
    Site::find().serve("accounts", super::app)
}

fn register(service: &Service, username: &str, email: &str) -> Response {
    let user = json!({ "username": username, "email": email, "password": PASSWORD });
    service.post_json("/api/users", &json!({ "user": user }))
}

fn login(service: &Service, email: &str, password: &str) -> Response {
    let user = json!({ "email": email, "password": password });
    service.post_json("/api/users/login", &json!({ "user": user }))
}

/// Sends changes as the user whom an earlier response signed in.
fn update(service: &Service, signed_in: &Response, changes: Value) -> Value {
    let token = &signed_in.json::<Value>()["user"]["token"];
    let request = Request::put("/api/user")
        .header(
            "authorization",
            format!("Token {}", token.as_str().unwrap()),
        )
        .header("content-type", "application/json");
    let body = json!({ "user": changes }).to_string();
    service.send(request.body(body).unwrap()).json()
}

#[test]
fn a_name_or_an_address_is_taken_in_any_case() {
    let service = start();
    assert_eq!(
        register(&service, "author", "Author@example.com").status(),
        201
    );
    for (username, email, field) in [
        ("AUTHOR", "b@example.com", "username"),
        ("reader", "AUTHOR@example.com", "email"),
    ] {
        let response = register(&service, username, email);
        assert_eq!(response.status(), 409);
        assert_eq!(
            response.json::<Value>(),
            json!({ "errors": { field: ["has already been taken"] } })
        );
    }
    assert_eq!(
        login(&service, " author@EXAMPLE.com", PASSWORD).status(),
        200
    );
    assert_eq!(login(&service, "author@example.com", "wrong").status(), 401);
    assert_eq!(
        login(&service, "reader@example.com", PASSWORD).status(),
        401
    );
}

#[test]
fn an_update_keeps_what_it_leaves_out_and_null_removes() {
    let service = start();
    let author = register(&service, "author", "author@example.com");
    update(
        &service,
        &author,
        json!({ "bio": "Hello", "image": "https://example.com/a.png" }),
    );
    let user = &update(&service, &author, json!({ "image": null }))["user"];
    assert_eq!(
        [&user["bio"], &user["image"]],
        [&json!("Hello"), &Value::Null]
    );
    assert_eq!(user["token"], author.json::<Value>()["user"]["token"]);

    let errors = &update(
        &service,
        &author,
        json!({ "email": null, "image": "javascript:alert(1)" }),
    )["errors"];
    assert_eq!(errors["email"][0], "can't be blank");
    assert_eq!(errors["image"][0], "must begin with https:// or http://");
}

#[test]
fn a_form_keeps_all_but_the_password_and_leads_only_to_this_site() {
    let service = start();
    let form = |username| {
        [
            ("username", username),
            ("email", "author@example.com"),
            ("password", PASSWORD),
        ]
    };
    let page = service.post_form("/sign-up", &form("a/b")).text();
    assert!(page.contains("can have only letters") && page.contains("author@example.com"));
    assert!(!page.contains(PASSWORD));

    let response = service.post_form("/sign-up?next=/write", &form("author"));
    assert_eq!(response.header("location"), Some("/write"));
    // The cookie works for the API too, which never shows it to a script.
    let user = &service.get("/api/user").json::<Value>()["user"];
    assert_eq!(
        [&user["username"], &user["token"]],
        [&json!("author"), &Value::Null]
    );

    let response = service.post_form("/sign-in?next=//elsewhere", &form(""));
    assert_eq!(response.header("location"), Some("/"));
    service.post_form("/sign-out", &form(""));
    assert_eq!(service.get("/api/user").status(), 401);
}

#[test]
fn a_name_may_have_marks_and_is_the_same_however_they_are_typed() {
    let service = start();
    let name_in = |answer: Value| answer["user"]["username"].clone();
    let first = register(&service, "cafe\u{301}", "a@example.com");
    assert_eq!(name_in(first.json()), "caf\u{e9}");
    let second = register(&service, "caf\u{e9}", "b@example.com");
    assert_eq!(second.status(), 409);

    let rename = |name| update(&service, &first, json!({ "username": name }));
    for name in ["हिन्दी", "น้ำ"] {
        assert_eq!(name_in(rename(name)), name);
    }
    assert_eq!(name_in(rename("the\u{301}")), "th\u{e9}");
    let errors = &rename("\u{301}")["errors"];
    assert_eq!(errors["username"][0], "needs a letter or a digit");
}

#[test]
fn the_token_that_set_a_password_is_revoked_when_another_sets_one() {
    let service = start();
    let first = register(&service, "author", "author@example.com");
    let works = |token, changes| update(&service, token, changes)["user"].is_object();
    assert!(works(&first, json!({ "password": "second horse" })));
    assert!(works(&first, json!({ "bio": "Still here" })));

    let second = login(&service, "author@example.com", "second horse");
    assert!(works(&second, json!({ "password": "third horse" })));
    // The proxy remembers a live token for `identity_check_ttl`.
    let deadline = Instant::now() + Duration::from_secs(30);
    while works(&first, json!({ "bio": "Gone" })) {
        assert!(Instant::now() < deadline, "the first token still works");
        std::thread::sleep(Duration::from_millis(50));
    }
    assert!(works(&second, json!({ "bio": "Mine" })));
}
