//! What the specification's own tests leave out.

use casemate_test_databases::Database;
use serde_json::{Value, json};

use super::{PASSWORD, User, email_of, start};
use crate::harness::{Site, assert_has, request, tests, wait_until};

// One test, so that each engine starts one site.
tests! {
    odd_input_gets_the_specifications_answers on EachEngine,
}

fn odd_input_gets_the_specifications_answers(database: &Database) {
    let site = start(database);
    let author = User::register(&site, "author");
    any_title_gets_a_slug_of_its_own(&author);
    lists_are_paged(&User::register(&site, "prolific"));
    bad_input_is_refused_in_json(&author);
    another_origin_needs_a_token_of_its_own(&site, &author);
    a_new_password_revokes_other_tokens(&site, &author);
    assert_eq!(site.service_log().lines_with(" ERROR "), [""; 0]);
}

fn any_title_gets_a_slug_of_its_own(author: &User<'_>) {
    let longest = "語".repeat(200);
    let titles = ["Same", "Same", "feed", "Ωμέγα 中文", "?/#%", "🦀", &longest];
    let slugs = titles.map(|title| author.publish(title));
    assert_ne!(slugs[0], slugs[1]);
    for (slug, title) in slugs.iter().zip(titles) {
        let found = author.get(&format!("/articles/{slug}"));
        assert_eq!(found["article"]["title"], title);
    }

    let tags = json!(["z", "日本語", "a\"\\,{}"]);
    let body = "🦀".repeat(100_000);
    let new = json!({ "article": { "body": body, "tagList": tags } });
    let changed = author.expect(200, &format!("PUT /articles/{}", slugs[0]), new);
    assert!(changed["article"]["body"] == body);
    let tagged = author.get("/articles?tag=%E6%97%A5%E6%9C%AC%E8%AA%9E");
    assert_eq!(tagged["articlesCount"], 1);
    assert_eq!(tagged["articles"][0]["tagList"], tags);

    let other = json!({ "username": "Ωμέγα", "email": "é@private.test", "password": PASSWORD });
    author.expect(201, "POST /users", json!({ "user": other }));
    let profile = author.get("/profiles/%CE%A9%CE%BC%CE%AD%CE%B3%CE%B1");
    assert_eq!(profile["profile"]["username"], "Ωμέγα");
}

fn lists_are_paged(author: &User<'_>) {
    (1..=101).for_each(|number| drop(author.publish(&number.to_string())));
    for (query, length, first) in [
        ("", 20, json!("101")),
        ("&limit=1000", 100, json!("101")),
        ("&limit=2&offset=1", 2, json!("100")),
        ("&offset=100", 1, json!("1")),
        ("&offset=4000000000", 0, Value::Null),
    ] {
        let page = author.get(&format!("/articles?author=prolific{query}"));
        assert_eq!(page["articlesCount"], 101, "{query}");
        assert_eq!(page["articles"].as_array().unwrap().len(), length);
        assert_eq!(page["articles"][0]["title"], first, "{query}");
    }
}

fn bad_input_is_refused_in_json(author: &User<'_>) {
    let article = format!("/articles/{}", author.publish("Target"));
    let (edit, comment) = (
        &*format!("PUT {article}"),
        &*format!("POST {article}/comments"),
    );
    let many_tags = Vec::from_iter((0..21).map(|tag| tag.to_string()));
    for (line, kind, field, value) in [
        (edit, "article", "title", json!("a\0b")),
        (edit, "article", "title", json!("x".repeat(201))),
        (edit, "article", "body", json!("x".repeat(100_001))),
        (edit, "article", "tagList", json!(["a\0b"])),
        (edit, "article", "tagList", json!(many_tags)),
        (comment, "comment", "body", json!("a\0b")),
        (comment, "comment", "body", json!("x".repeat(2_001))),
        ("PUT /user", "user", "bio", json!("a\0b")),
        ("PUT /user", "user", "username", json!("..")),
        ("PUT /user", "user", "password", json!("x".repeat(257))),
        ("POST /users/login", "user", "email", json!("a\0@b")),
    ] {
        let answer = author.expect(422, line, json!({ kind: { field: value } }));
        assert!(answer["errors"][field][0].is_string(), "{line}: {answer}");
    }
    for (status, line, body) in [
        (422, edit, Value::Null),
        (422, edit, json!({ "article": { "title": 1 } })),
        (422, "PUT /user", json!({ "user": {} })),
        (422, "GET /articles?limit=0", Value::Null),
        (422, "GET /articles?offset=-1", Value::Null),
        (422, "GET /articles/%FF", Value::Null),
        (422, &format!("DELETE {article}/comments/x"), Value::Null),
        (404, "GET /nothing", Value::Null),
        (404, "GET /user/nothing", Value::Null),
        (404, &format!("GET {article}/nothing"), Value::Null),
        (405, "PATCH /tags", Value::Null),
    ] {
        assert!(author.expect(status, line, body)["errors"].is_object());
    }
    // SQLite finds nothing by a NUL, and PostgreSQL refuses it.
    for line in ["GET /articles/%00", "GET /profiles/%00"] {
        let status = author.send(line, &[], Value::Null).status;
        assert!(status == 404 || status == 422, "{line}: {status}");
    }
    let fields = ["Content-Length: 3000000", "Expect: 100-continue"];
    let huge = request("POST", "/api/articles", &fields);
    assert_eq!(author.site.ask(huge).status, 413);
}

fn another_origin_needs_a_token_of_its_own(site: &Site, author: &User<'_>) {
    let foreign = ["Origin: https://app.test", "Sec-Fetch-Site: cross-site"];
    let article = format!("/articles/{}", author.publish("Shared"));
    let token = author.token.as_ref().unwrap();
    let cookie = format!("Cookie: __Host-identity={token}");
    let visitor = User::anonymous(site);
    let body = json!({ "user": { "bio": "Hello" }, "comment": { "body": "Hello" } });
    for line in [
        "PUT /user",
        "POST /profiles/prolific/follow",
        &format!("POST {article}/favorite"),
        &format!("POST {article}/comments"),
    ] {
        let (method, path) = line.split_once(' ').unwrap();
        let wanted = format!("Access-Control-Request-Method: {method}");
        let preflight = visitor.send(
            &format!("OPTIONS {path}"),
            &[foreign[0], &wanted],
            Value::Null,
        );
        let allowed = preflight.field("access-control-allow-headers");
        assert_has(allowed.unwrap(), "authorization");

        let by_token = author.send(line, &foreign, body.clone());
        let by_cookie = visitor.send(line, &[foreign[0], foreign[1], &cookie], body.clone());
        let from_here = visitor.send(line, &[&cookie], body.clone());
        assert!(by_token.status < 300 && from_here.status < 300, "{line}");
        assert_eq!((preflight.status, by_cookie.status), (200, 401), "{line}");
        for response in [preflight, by_token, by_cookie] {
            assert_eq!(response.field("access-control-allow-origin"), Some("*"));
            assert_eq!(response.field("access-control-allow-credentials"), None);
        }
    }
    let form = request("POST", &article, &[foreign[0], foreign[1], &cookie]);
    assert_eq!(site.ask(form).status, 403);
}

fn a_new_password_revokes_other_tokens(site: &Site, author: &User<'_>) {
    let login = json!({ "user": { "email": email_of("author"), "password": PASSWORD } });
    let answer = author.expect(200, "POST /users/login", login.clone());
    let token = answer["user"]["token"].as_str().unwrap();
    let elsewhere = User {
        site,
        token: Some(token.to_owned()),
    };
    elsewhere.get("/articles/feed");

    author.expect(
        200,
        "PUT /user",
        json!({ "user": { "password": "battery staple" } }),
    );
    wait_until("the other token to be revoked", || {
        elsewhere
            .send("GET /articles/feed", &[], Value::Null)
            .status
            == 401
    });
    let refusal = elsewhere.expect(401, "GET /user", Value::Null);
    assert_eq!(refusal["errors"]["token"][0], "is invalid");
    author.get("/user");
    author.expect(401, "POST /users/login", login);

    // A browser that has it is sent to sign in, and loses it.
    let page = site.ask(request(
        "GET",
        "/write",
        &[&format!("Cookie: __Host-identity={token}")],
    ));
    assert_eq!(page.field("location"), Some("/sign-in?next=/write"));
    assert_has(page.field("set-cookie").unwrap(), "Max-Age=0");
}
