//! Which file a request gets, and as what.

use super::{BROWSER, config, get_with, start, start_by};
use crate::harness::{Delivery, Site, assert_has, get, request, tests, wait_until};

tests! {
    a_file_is_served_with_its_media_type,
    a_name_is_decoded_once,
    a_directory_is_its_index_and_is_never_listed on EachDelivery,
    a_redirect_cannot_lead_to_another_host,
    the_matched_route_is_left_out_and_follows_a_reload,
    a_route_that_names_a_file_serves_nothing_else,
    the_fallback_stands_in_for_pages_alone,
    a_browser_gets_the_sites_error_pages,
    it_serves_an_ordinary_user_from_a_path_with_spaces_and_accents,
}

fn a_file_is_served_with_its_media_type() {
    let site = start(&config(""));
    for (name, media_type) in [
        ("a.html", "text/html; charset=utf-8"),
        ("a.min.CSS", "text/css; charset=utf-8"),
        ("a.js", "text/javascript; charset=utf-8"),
        ("a.mjs", "text/javascript; charset=utf-8"),
        ("a.json", "application/json"),
        ("a.svg", "image/svg+xml"),
        ("a.wasm", "application/wasm"),
        ("a.woff2", "font/woff2"),
        ("a.tar.gz", "application/gzip"),
        ("a.unheard", "application/octet-stream"),
        ("html", "application/octet-stream"),
    ] {
        let text = format!("\u{feff}{name}\r\n");
        site.write(&format!("public/{name}"), &text);
        let response = site.get(&format!("/static/{name}?v=1.png"));
        assert_eq!(response.ok(), text);
        assert_eq!(response.field("content-type"), Some(media_type));
        assert_eq!(response.field("x-content-type-options"), Some("nosniff"));
        assert_eq!(response.field("content-encoding"), None);
        assert_eq!(response.field("content-security-policy"), None);
        assert!(response.field("date").is_some());
    }
    site.write("public/empty.txt", "");
    assert_eq!(site.get("/static/empty.txt").ok(), "");
}

fn a_name_is_decoded_once() {
    let site = start(&config(""));
    for (name, target) in [
        ("a b.txt", "a%20b.txt"),
        ("a%20b.txt", "a%2520b.txt"),
        ("a+b.txt", "a+b.txt"),
        ("100%.txt", "100%.txt"),
        ("a?#.txt", "a%3f%23.txt"),
        ("中.txt", "%E4%B8%AD.txt"),
        ("中.txt", "中.txt"),
        ("d/a.txt", "/d//a.txt"),
    ] {
        site.write(&format!("public/{name}"), name);
        assert_eq!(site.get(&format!("/static/{target}")).ok(), name);
    }
    for target in ["d%2Fa.txt", "a.txt%00", "a.txt/", "%FF", &"a".repeat(5000)] {
        assert_eq!(site.get(&format!("/static/{target}")).status, 404);
    }
}

fn a_directory_is_its_index_and_is_never_listed(delivery: Delivery) {
    let site = start_by(delivery, &config("index = \"home.html\""));
    site.write("public/home.html", "top");
    site.write("public/a b/home.html", "inner");
    site.write("public/bare/secret.txt", "");
    for (target, location, text) in [
        ("/static", "/static/", "top"),
        ("/static/a%20b?x=%2F&y", "/static/a%20b/?x=%2F&y", "inner"),
    ] {
        let response = site.get(target);
        assert_eq!(response.status, 301);
        assert_eq!(response.field("location"), Some(location));
        let index = site.get(location);
        assert_eq!(index.ok(), text);
        assert_has(index.field("content-type").unwrap(), "text/html");
    }
    for target in ["/static/bare", "/static/bare/"] {
        assert_eq!(site.get(target).text(), "404 Not Found\n");
    }
}

fn a_redirect_cannot_lead_to_another_host() {
    let site = start(&config("").replace("/static", "/"));
    site.write("public/other.test/index.html", "");
    site.write("public/\\other.test/index.html", "");
    for (target, location) in [
        ("//other.test", "/other.test/"),
        ("/\\other.test", "/%5Cother.test/"),
        ("http://site.test//other.test", "/other.test/"),
    ] {
        assert_eq!(site.get(target).field("location"), Some(location));
    }
}

fn the_matched_route_is_left_out_and_follows_a_reload() {
    let routes = r#""/s", "/v/{version}", "/s/old/er", "cdn.test/", "/robots.txt", "/v1.2""#;
    let site = start(&config("").replace("\"/static\"", routes));
    site.write("public/robots.txt", "robots");
    site.write("public/index.html", "index");
    for target in ["/s", "/v/7", "/s/old/er", "http://cdn.test", "/v1.2"] {
        assert_eq!(site.get(&format!("{target}/a.txt")).ok(), "hello");
    }
    let by_host = get_with(&site, "/a.txt", &["Host: CDN.TEST:80"]);
    assert_eq!(by_host.ok(), "hello");
    assert_eq!(site.get("/robots.txt").ok(), "robots");
    assert_eq!(site.get("/v1.2").field("location"), Some("/v1.2/"));
    assert_has(&site.get("/sa.txt").text(), "no service has this route");

    let mut client = site.connect();
    assert_eq!(client.ask(get("/s/a.txt")).ok(), "hello");
    site.reload(&config("").replace("/static", "/s/new"));
    assert_eq!(client.ask(get("/s/new/a.txt")).ok(), "hello");
    assert_eq!(client.ask(get("/s/a.txt")).status, 404);
}

fn a_route_that_names_a_file_serves_nothing_else() {
    let routes = r#""/robots.txt", "/three.js/", "/v/{version}""#;
    let mut site = Site::new(&config("fallback = 'index.html'").replace("\"/static\"", routes));
    site.write("public/a.txt", "hello");
    site.write("public/index.html", "index");
    site.run(&mut site.command());
    let status = |target| get_with(&site, target, &[BROWSER]).status;
    assert_eq!(status("/robots.txt"), 404);
    site.write("public/robots.txt", "robots");
    assert_eq!(site.get("/robots.txt").ok(), "robots");
    for target in ["/robots.txt/", "/robots.txt/a.txt", "/robots.txt/page"] {
        assert_eq!(status(target), 404, "{target}");
    }
    for target in ["/three.js/a.txt", "/v/next.js/a.txt"] {
        assert_eq!(site.get(target).ok(), "hello");
    }
}

fn the_fallback_stands_in_for_pages_alone() {
    let lines = "fallback = \"app.html\"\ncache_control = \"max-age=31536000, immutable\"";
    let mut site = Site::new(&config(lines));
    site.write("public/app.html", "app");
    site.write("public/users/a.txt", "hello");
    site.run(&mut site.command());
    for (target, accept) in [
        ("/static/", BROWSER),
        ("/static/users", BROWSER),
        ("/static/users/7/", "Accept: */*"),
        ("/static/users/ada.lovelace", BROWSER),
        ("/static/users/ada@example.com", BROWSER),
        ("/static/old.html", BROWSER),
        ("/static/app.js", BROWSER),
    ] {
        let response = get_with(&site, target, &[accept]);
        assert_eq!(response.ok(), "app");
        assert_has(response.field("content-type").unwrap(), "text/html");
        assert_eq!(response.field("cache-control"), Some("no-cache"));
        assert_eq!(response.field("vary"), Some("Accept, Accept-Encoding"));
    }
    for (target, accept) in [
        ("/static/app.js", "Accept: */*"),
        ("/static/users/7", "Accept: text/html;q=0"),
        ("/static/avatar/7", "Accept: image/*,*/*;q=0.8"),
        ("/static/api/users", "Accept: application/json"),
        ("/static/.env", BROWSER),
    ] {
        let response = get_with(&site, target, &[accept]);
        assert_eq!(response.status, 404, "{target}");
        assert_eq!(response.field("cache-control"), Some("no-cache"));
    }
    let own = get_with(&site, "/static/users/a.txt", &[BROWSER]);
    assert_eq!(own.ok(), "hello");
}

fn a_browser_gets_the_sites_error_pages() {
    let mut site = Site::new(&config("[error_pages]\ndefault = \"error.html\""));
    site.write("public/a.txt", "hello");
    site.write("templates/error.html", "Sorry: {{ status }}");
    site.run(&mut site.command());
    let missing = || get_with(&site, "/static/b.txt", &[BROWSER]);
    wait_until("the error pages", || missing().text() == "Sorry: 404");
    assert_eq!(missing().status, 404);
    assert_eq!(missing().field("vary"), Some("Accept"));
    assert_has(missing().field("content-type").unwrap(), "text/html");
    assert_eq!(site.get("/static/b.txt").text(), "404 Not Found\n");

    let refusal = site.ask(request("DELETE", "/static/a.txt", &[BROWSER]));
    assert_eq!(refusal.text(), "Sorry: 405");
    assert_eq!(refusal.field("allow"), Some("GET, HEAD"));

    site.write("templates/error.html", "Alas: {{ status }}");
    site.admin(&["publish"]);
    assert_eq!(missing().text(), "Alas: 404");
}

fn it_serves_an_ordinary_user_from_a_path_with_spaces_and_accents() {
    let mut site = Site::new(&config("workers = 2").replace("public", "mes données"));
    site.write("mes données/a.txt", "hello");
    site.run_without_root(&mut site.command());
    assert_eq!(site.get("/static/a.txt").ok(), "hello");
    site.stop();
}
