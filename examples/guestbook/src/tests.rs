use casemate::axum::http::Request;
use casemate::testing::{Response, Service, Site};

/// Each has an empty database of its own.
fn guestbook() -> Service {
    Site::at("../../config/demo.toml").serve("guestbook", super::app)
}

fn sign(guestbook: &Service, name: &str, message: &str) -> Response {
    guestbook.post_form("/guestbook", &[("name", name), ("message", message)])
}

#[test]
fn an_entry_is_kept_as_text() {
    let guestbook = guestbook();
    let signed = sign(&guestbook, "Zoë", "<b>Hi");
    assert_eq!(signed.status(), 303);
    assert_eq!(signed.header("location"), Some("/guestbook"));

    let page = guestbook.get("/guestbook").text();
    assert!(page.contains("Zoë") && page.contains("&lt;b&gt;Hi"));
}

#[test]
fn a_refused_entry_stays_in_the_form() {
    let guestbook = guestbook();
    for (name, message, problem) in [
        (" ", "Hi", "give your name"),
        (&"é".repeat(61), "Hi", "shorten your name"),
        ("Zoë", "\r\n", "write a message"),
        ("Zoë", &"é".repeat(501), "shorten your message"),
    ] {
        let refused = sign(&guestbook, name, message);
        assert_eq!(refused.status(), 422);
        let page = refused.text();
        assert!(page.contains(problem));
        assert!(page.contains(&format!("value=\"{name}\"")));
        assert!(page.contains(&format!("{message}</textarea>")));
    }
    assert!(guestbook.get("/guestbook").text().contains("Nobody has"));
}

#[test]
fn limits_count_characters_as_they_were_typed() {
    let message = "é\r\n".repeat(249) + "éé";
    assert_eq!(sign(&guestbook(), &"é".repeat(60), &message).status(), 303);
}

#[test]
fn only_the_latest_entries_are_listed() {
    let guestbook = guestbook();
    for number in 0..=50 {
        sign(&guestbook, "Zoë", &format!("Visit {number}."));
    }
    let page = guestbook.get("/guestbook").text();
    assert!(page.contains("Visit 50.") && page.contains("Visit 1."));
    assert!(!page.contains("Visit 0."));
}

#[test]
fn another_site_cannot_sign() {
    let request = Request::post("/guestbook")
        .header("sec-fetch-site", "cross-site")
        .header("content-type", "application/x-www-form-urlencoded")
        .body("name=Zoe&message=Hi");
    assert_eq!(guestbook().send(request.unwrap()).status(), 403);
}
