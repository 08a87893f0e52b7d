//! The site's own pages for errors, from whichever process answers.

use std::fs;

use super::{CONFIG, prepare};
use crate::harness::{Response, Site, assert_has, request, tests};

tests! {
    the_dispatcher_the_static_service_and_the_sdk_all_use_them,
    they_follow_a_publish_and_go_with_their_table,
    a_static_service_can_write_nowhere needs [Root],
}

const OTHERS: &str = r#"
[service.plain]
binary = "bin/test-pages"
routes = ["/plain"]

[service.files]
static = "static"
routes = ["/files"]
"#;

const PAGES: &str = r#"
[error_pages]
404 = "missing.html"
default = "error.html"
"#;

/// Answered by the dispatcher, a static service, and services with and without templates.
const MISSING: [&str; 4] = ["/none", "/files/none", "/a/none", "/plain/none"];
const BROWSER: &str = "Accept: text/html,*/*;q=0.8";

fn start() -> Site {
    let mut site = prepare(&[CONFIG, OTHERS, PAGES].concat());
    site.write("static/a.css", "");
    site.write("templates/missing.html", "Not at {{ vars.title }}");
    site.write("templates/error.html", "{{ status }} is {{ reason }}");
    site.run(&mut site.command());
    site
}

fn browse(site: &Site, target: &str) -> Response {
    site.ask(request("GET", target, &[BROWSER]))
}

#[track_caller]
fn expect_page(response: &Response, status: u16, text: &str) {
    assert_eq!((response.status, &*response.text()), (status, text));
    assert_has(response.field("content-type").unwrap(), "text/html");
    assert_has(&response.field("vary").unwrap().to_lowercase(), "accept");
}

fn the_dispatcher_the_static_service_and_the_sdk_all_use_them() {
    let site = start();
    for target in MISSING {
        expect_page(&browse(&site, target), 404, "Not at Tom &amp; Co");
        let plain = site.get(target);
        assert_eq!(plain.status, 404);
        assert!(!plain.text().contains("Tom"), "{target}");
    }
    let failed = browse(&site, "/a/page/own.html");
    expect_page(&failed, 500, "500 is Internal Server Error");
    site.admin(&["stop", "b"]);
    expect_page(&browse(&site, "/b"), 503, "503 is Service Unavailable");

    let mut client = site.connect();
    client.send(request("HEAD", "/none", &[BROWSER]));
    assert_eq!(client.head().field("content-length"), Some("19"));
    assert_eq!(client.ask(request("GET", "/files/a.css", &[])).ok(), "");
}

fn they_follow_a_publish_and_go_with_their_table() {
    let site = start();
    site.write("templates/missing.html", "Elsewhere");
    site.admin(&["publish"]);
    for target in MISSING {
        expect_page(&browse(&site, target), 404, "Elsewhere");
    }
    site.write("templates/missing.html", "\n{{ user }}");
    let refusal = site.admin_refusal(&["publish"]);
    assert_has(&refusal, "--> templates/missing.html:2");

    site.reload(&[CONFIG, OTHERS].concat());
    for target in MISSING {
        assert_ne!(browse(&site, target).text(), "Elsewhere", "{target}");
    }
}

fn a_static_service_can_write_nowhere() {
    let site = start();
    let service = site.member("service.files");
    let mounts = fs::read_to_string(service.path("mountinfo")).unwrap();
    for mount in mounts.lines() {
        let options = mount.split(' ').nth(5).unwrap();
        assert!(options.starts_with("ro,"), "{mount}");
    }
    assert!(!service.environment().contains_key("TMPDIR"));
    assert!(!site.path("state/service.files").exists());
}
