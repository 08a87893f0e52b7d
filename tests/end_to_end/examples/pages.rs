//! The home page, the guestbook, and what all pages share.

use std::fs;

use super::{config, start};
use crate::harness::{Site, assert_has, repository, request, tests};

tests! {
    the_pages_are_served_and_markup_stays_text,
}

fn the_pages_are_served_and_markup_stays_text() {
    let mut site = start();
    assert_eq!(site.get("/hello").ok(), "Hello, world!\n");
    let stylesheet = fs::read_to_string(repository().join("examples/demo/static/site.css"));
    assert_eq!(site.get("/static/site.css").ok(), stylesheet.unwrap());

    check_that_home_lists_each_grant(&site);
    check_guestbook(&mut site);
    check_error_page(&site);
    site.stop();
}

/// The page is written by hand, and must not drift from the config.
fn check_that_home_lists_each_grant(site: &Site) {
    let home = site.get("/").ok();
    for table in config().split("\n[service.").skip(1) {
        let (name, rest) = table.split_once("]\n").unwrap();
        let mut granted = Vec::new();
        for line in rest.lines().take_while(|line| !line.is_empty()) {
            let values = line.split('"').skip(1).step_by(2);
            match line.split(' ').next().unwrap() {
                "grants" => granted.extend(values.map(|grant| grant.split_once('.').unwrap().1)),
                "read" | "write" | "templates" | "static" | "paths" | "secrets" => {
                    granted.extend(values.map(|value| value.trim_start_matches("../")));
                }
                _ => {}
            }
        }

        let (_, card) = home.split_once(&format!("<li id=\"{name}\">")).expect(name);
        let reach = &card[card.find("<dl>").unwrap()..card.find("</dl>").unwrap()];
        let reach = reach.replace("&#x2f;", "/");
        let shown = reach.split("<code>").skip(1);
        let mut shown: Vec<_> = shown.map(|code| code.split('<').next().unwrap()).collect();
        shown.sort();
        granted.sort();
        assert_eq!(shown, granted, "{name}");
    }
}

fn check_guestbook(site: &mut Site) {
    let sign = |form: &str| {
        let kind = "Content-Type: application/x-www-form-urlencoded";
        let length = format!("Content-Length: {}", form.len());
        let head = request("POST", "/guestbook", &[kind, &length]);
        site.ask([&head, form.as_bytes()].concat())
    };
    let markup = "%22%3E%3C/textarea%3E%3Cscript%3E%7B%7B+7+*+7+%7D%7D";
    let check_is_text = |page: String| {
        assert_has(&page, "&lt;script&gt;{{ 7 * 7 }}");
        assert!(!page.contains("<script"), "{page}");
    };

    for form in [format!("name={markup}"), format!("message={markup}")] {
        let refused = sign(&form);
        assert_eq!(refused.status, 422);
        check_is_text(refused.text());
    }
    let signed = sign(&format!("name={markup}&message={markup}"));
    assert_eq!(signed.status, 303);
    check_is_text(site.get("/guestbook").ok());

    site.restart();
    check_is_text(site.get("/guestbook").ok());
}

fn check_error_page(site: &Site) {
    for target in ["/nowhere", "/null?id=0", "/static/none.css", "/files/none"] {
        let missing = site.ask(request("GET", target, &["Accept: text/html"]));
        assert_eq!(missing.status, 404, "{target}");
        assert_has(&missing.text(), "There is nothing at this address.");
    }
}
