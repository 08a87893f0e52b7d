//! The pages, in Chromium. Screenshots go to `target/tmp/screenshots/`.

use std::fs;
use std::path::Path;

use super::{PASSWORD, User, email_of, prepare};
use crate::examples::browser::Browser;
use crate::harness::{Site, assert_has, tests};

// One test, because the browser is slow to start.
tests! {
    a_visitor_signs_up_writes_and_comments needs [Program("chromium"), Program("chromedriver")],
}

const MARKUP: &str = "</title></textarea>\"><b>bold</b> <img src=x onerror='hacked = 1'>";
const TAG: &str = "<i>&page=2";

fn a_visitor_signs_up_writes_and_comments() {
    let mut site = prepare();
    site.run(&mut site.command());
    let browser = Browser::visiting(format!("http://{}", site.addresses[0]));
    sign_up(&browser);
    let article = write(&browser);
    comment(&browser);
    browse(&browser, &site);
    sign_out_and_in(&browser, &article);

    browser.open("/articles/nothing");
    assert_eq!(browser.text("h1"), "404 Not Found");
    inspect(&browser, "missing", Some(404));
}

/// On the way to the editor.
fn sign_up(browser: &Browser) {
    browser.open("/");
    assert_has(&browser.text("main"), "There is nothing here yet.");
    browser.follow("a[href='/write']");
    assert_eq!(browser.text("h1"), "Sign in");
    browser.follow("main a");
    browser.type_in("#username", "author");
    browser.type_in("#email", &email_of("author"));
    browser.type_in("#password", "short");
    browser.follow("main button");
    assert_has(&browser.text("[role=alert]"), "Password is too short");
    inspect(browser, "sign-up", Some(422));

    browser.type_in("#password", PASSWORD);
    browser.follow("main button");
    assert_eq!(browser.eval("location.pathname"), "/write");
    assert_eq!(browser.text(".viewer"), "author");
    assert_eq!(browser.eval("document.cookie"), "");
}

/// Gives the article's path.
fn write(browser: &Browser) -> String {
    let text = format!("One line,\nand another.\n\n{MARKUP}");
    browser.type_in("#title", MARKUP);
    browser.type_in("#description", " ");
    browser.type_in("#body", &text);
    browser.type_in("#tags", &format!("rust, {TAG}"));
    browser.follow("main button");
    assert_eq!(browser.text("[role=alert]"), "Summary can't be blank.");
    assert_eq!(
        browser.eval("document.forms[1].elements.title.value"),
        MARKUP
    );
    assert_eq!(browser.eval("document.forms[1].elements.body.value"), text);
    inspect(browser, "write", Some(422));

    browser.type_in("#description", "What it is about");
    browser.follow("main button");
    assert_eq!(browser.text("h1"), MARKUP);
    assert_eq!(
        browser.eval("document.title"),
        format!("{MARKUP} · Conduit")
    );
    assert_eq!(browser.text(".prose p"), "One line,\nand another.");
    assert_eq!(browser.text(".prose p + p"), MARKUP);
    let path = browser.eval("location.pathname");
    path.as_str().unwrap().to_owned()
}

fn comment(browser: &Browser) {
    for text in [&format!("It was s{} good.", "o".repeat(120)), MARKUP] {
        browser.type_in("#body", text);
        browser.follow("main button");
        assert_eq!(browser.text("#comments .prose"), text);
        assert_eq!(browser.text("#comments bdi"), "author");
    }
    inspect(browser, "article", None);
}

fn browse(browser: &Browser, site: &Site) {
    let other = User::register(site, "other");
    (1..=10).for_each(|number| drop(other.publish(&format!("Article {number}"))));
    browser.follow(".brand");
    assert_eq!(browser.text("h2"), "Article 10");
    inspect(browser, "home", None);
    browser.follow("[rel=next]");
    assert_eq!(browser.text("h2"), MARKUP);
    assert_eq!(browser.text(".pages"), "Newer");
    browser.follow(".tags li + li a");
    assert_eq!(browser.text("h1"), format!("Tagged {TAG}"));
    assert_eq!(browser.text("h2"), MARKUP);
    inspect(browser, "tag", None);
}

fn sign_out_and_in(browser: &Browser, article: &str) {
    browser.follow("header button");
    browser.open(article);
    browser.follow("#comments a");
    browser.type_in("#email", &email_of("other"));
    browser.type_in("#password", "not the password");
    browser.follow("main button");
    assert_has(&browser.text("[role=alert]"), "the password is wrong");
    inspect(browser, "sign-in", Some(422));

    browser.type_in("#password", PASSWORD);
    browser.follow("main button");
    assert_eq!(browser.eval("location.pathname"), article);
    browser.type_in("#body", "Thank you.");
    browser.follow("main button");
    assert_eq!(browser.text("#comments bdi"), "other");
}

/// Checks what every page must do, and keeps screenshots. Chromium complains of the page's own
/// `status`, if that is an error.
fn inspect(browser: &Browser, name: &str, status: Option<u16>) {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
    fs::create_dir_all(&directory).unwrap();
    for (device, width, scheme) in [("phone", 360, "dark"), ("desktop", 1100, "light")] {
        browser.emulate(width, scheme);
        browser.save_screenshot(&directory.join(format!("conduit-{name}-{device}.png")));
        let fits = "document.documentElement.scrollWidth <= document.documentElement.clientWidth";
        assert_eq!(browser.eval(fits), true, "{name} fits a {device}");
    }
    for rule in [
        "document.styleSheets[0].cssRules.length > 0",
        "document.querySelector('b, i, img') == null",
        "[...document.querySelectorAll('input, textarea')].every(field => field.labels.length)",
    ] {
        assert_eq!(browser.eval(rule), true, "{name}: {rule}");
    }
    let mut complaints = browser.complaints();
    if let Some(status) = status {
        assert_has(&complaints.remove(0), &format!("status of {status}"));
    }
    assert_eq!(complaints, [""; 0], "{name}");
}
