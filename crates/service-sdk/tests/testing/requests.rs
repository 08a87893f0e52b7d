//! Requests and responses.

use std::convert::Infallible;

use casemate::axum::body::Body;
use casemate::axum::http::Request;
use futures_util::stream;

use crate::copy::panics_with;
use crate::notes;

#[test]
fn a_form_is_encoded_and_a_redirect_is_not_followed() {
    let (notes, text) = (notes(), "Zoë & 中=+%");
    let response = notes.post_form("/notes", &[("text", text)]);
    assert_eq!(response.status(), 303);
    assert_eq!(response.header("Location"), Some("/notes"));
    assert_eq!(response.headers()["location"], "/notes");
    assert_eq!(response.header("absent"), None);
    assert_eq!(notes.get("/notes").bytes(), text.as_bytes());
}

#[test]
fn json_goes_both_ways() {
    let notes = notes();
    let response = notes.post_json("/notes/json", &[1, 2]);
    assert_eq!(response.json::<Vec<i64>>(), [1, 2]);
    panics_with(&["not the JSON of a `bool`", "[1,2]"], || {
        response.json::<bool>()
    });
}

#[test]
fn a_url_is_sent_as_a_browser_sends_it() {
    let notes = notes();
    for (url, seen) in [
        (
            "/notes/echo/a b/é%20?q=a b#top",
            "localhost /echo/a%20b/%C3%A9%20?q=a%20b",
        ),
        ("https://notes.test", "notes.test /"),
        ("http://notes.test:8080?a=1", "notes.test:8080 /?a=1"),
    ] {
        assert_eq!(notes.get(url).text(), format!("GET {seen}"));
    }
    let request = Request::delete("/").header("host", "notes.test").body(());
    assert_eq!(notes.send(request.unwrap()).text(), "DELETE notes.test /");
    let head = notes.send(Request::head("/notes/settings").body(()).unwrap());
    assert_eq!(head.header("content-length"), Some("10"));
    assert_eq!(head.text(), "");
}

#[test]
fn cookies_are_kept_until_they_are_cleared() {
    let notes = notes();
    notes.get("/notes/cookie/a=1");
    notes.get("/notes/cookie/b=2");
    assert_eq!(notes.get("/notes/cookies").text(), "a=1; b=2");
    assert_eq!(notes.get("http://notes.test/notes/cookies").text(), "");
    notes.get("/notes/cookie/a=; Max-Age=0");
    assert_eq!(notes.get("/notes/cookies").text(), "b=2");
    let own = Request::get("/notes/cookies").header("cookie", "c=3");
    assert_eq!(notes.send(own.body(()).unwrap()).text(), "c=3");
}

#[test]
fn the_body_limit_is_the_configs() {
    let notes = notes();
    let post = |body: Body| notes.send(Request::post("/notes/length").body(body).unwrap());
    assert_eq!(post(vec![0; 1024].into()).text(), "1024");
    assert_eq!(post(vec![0; 1025].into()).status(), 413);
    // Far more than a socket holds, so the refusal comes while it is being sent.
    assert_eq!(post(vec![0; 32 << 20].into()).status(), 413);
    let endless = stream::repeat(Ok::<_, Infallible>("chunk"));
    assert_eq!(post(Body::from_stream(endless)).status(), 413);
}

#[test]
fn only_a_request_for_a_page_gets_the_error_page() {
    let notes = notes();
    assert!(notes.get("/notes/absent").text().contains("Sorry: 404"));
    assert!(notes.get("/notes/panic").text().contains("Sorry: 500"));
    assert!(
        !notes
            .post_json("/notes/absent", &())
            .text()
            .contains("Sorry")
    );
}
