//! What a real browser does with the cookie, and with another origin's form.

use super::browser::Browser;
use crate::accounts::{Accounts, SQLITE, config, with};
use crate::harness::{assert_has, tests};

tests! {
    another_origins_form_is_refused_and_the_sites_own_works
        needs [Program("chromium"), Program("chromedriver")],
}

/// The second port is another origin of the same site, so `SameSite` lets the cookie through.
const LISTENERS: &str = r#"
[[listener]]
name = "a"
address = "127.0.0.1:0"

[[listener]]
name = "b"
address = "127.0.0.1:0"
"#;

fn another_origins_form_is_refused_and_the_sites_own_works() {
    let config = config(SQLITE) + LISTENERS;
    let site = Accounts::start(&config);
    let [own, other] = [0, 1].map(|at| format!("http://{}", site.addresses[at]));
    let browser = Browser::visiting(String::new());
    let submit = |page: &str, target: &str| {
        browser.open(&format!("{page}/app/page"));
        let form = format!("<form method=post action={own}{target}><button>Go</button></form>");
        browser.eval(&format!("document.body.innerHTML = {form:?}"));
        browser.follow("button");
        browser.text("body")
    };

    submit(&own, "/login/sign/7");
    assert_eq!(browser.eval("document.cookie"), "");
    assert_has(&submit(&own, "/app/maybe"), "7 of 1");
    assert_has(&submit(&other, "/app/maybe"), "403 Forbidden");
    assert_has(&submit(&other, "/login/sign/8"), "403 Forbidden");

    site.reload(&with(
        &config,
        "service.app",
        "cross_site_routes = ['/app']",
    ));
    assert_has(&submit(&other, "/app/maybe"), "nobody");
    site.reload(&with(
        &config,
        "service.app",
        &format!("trusted_origins = [{other:?}]"),
    ));
    assert_has(&submit(&other, "/app/maybe"), "7 of 1");
}
