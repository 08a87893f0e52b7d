//! A visit to each page, with a real browser. Screenshots go to `target/tmp/screenshots/`.

use std::fs;
use std::path::Path;

use super::browser::Browser;
use super::start;
use crate::harness::{Site, assert_has, tests, wait_until};

// One test, because the browser is slow to start.
tests! {
    a_visitor_uses_every_page needs [Program("chromium"), Program("chromedriver")],
}

const MARKUP: &str = "<b>bold</b> <script>hacked = 1</script> <img src=x onerror='hacked = 1'>";

fn a_visitor_uses_every_page() {
    let site = start();
    let browser = Browser::visiting(format!("http://{}", site.addresses[0]));
    follow_each_link(&browser);
    sign_the_guestbook(&browser);
    upload_and_download(&browser);
    chat_between_two_windows(&browser, &site);

    browser.open("/nowhere/at/all");
    assert_eq!(browser.text("h1"), "404 Not Found");
    expect_only_a_complaint_of(&browser, "status of 404");
    inspect(&browser, "missing");
}

fn follow_each_link(browser: &Browser) {
    browser.open("/");
    inspect(browser, "home");
    let links = browser.eval("[...new Set([...document.links].map(a => a.getAttribute('href')))]");
    let links: Vec<String> = serde_json::from_value(links).unwrap();
    let expected = [
        ("/", "from 127.0.0.1"),
        ("/guestbook", "Nobody has signed yet."),
        ("/uploads", "Nothing has been uploaded yet."),
        ("/chat", "Connected"),
        ("/hello", "Hello, world!"),
        ("/null?id=5", "QRY 5 5 ac3478d6"),
        ("/echo", ""),
        ("/static/site.css", "color-scheme"),
    ];
    assert_eq!(links, expected.map(|(link, _)| link));
    for (link, text) in expected {
        browser.open("/");
        browser.follow(&format!("a[href='{link}']"));
        assert_eq!(browser.eval("location.pathname + location.search"), link);
        browser.wait_for_text("body", text);
        assert_eq!(browser.complaints(), [""; 0], "{link}");
    }
}

fn sign_the_guestbook(browser: &Browser) {
    browser.open("/guestbook");
    browser.type_in("[name=name]", " ");
    browser.type_in("textarea", &format!("\n</textarea>{MARKUP}"));
    browser.follow("button");
    assert_eq!(browser.text("[role=alert]"), "Please give your name.");
    let kept = browser.eval("document.querySelector('textarea').value");
    assert_eq!(kept, format!("\n</textarea>{MARKUP}"));
    expect_only_a_complaint_of(browser, "status of 422");
    inspect(browser, "guestbook-refused");

    browser.type_in("[name=name]", "<i>Mallory</i>");
    browser.follow("button");
    assert_eq!(browser.text("li bdi"), "<i>Mallory</i>");
    assert_eq!(browser.text("li p"), format!("</textarea>{MARKUP}"));
    assert_eq!(browser.eval("'hacked' in window"), false);

    let message = format!("What a quiet place.\nIt was s{} good.", "o".repeat(120));
    browser.type_in("[name=name]", "Zoë");
    browser.type_in("textarea", &message);
    browser.follow("button");
    assert_eq!(browser.text("li p"), message);
    inspect(browser, "guestbook");
}

fn upload_and_download(browser: &Browser) {
    let mut noise = vec![0; 3_200_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let page = "<script>hacked = 1</script>".as_bytes();
    browser.open("/uploads");
    for (name, content) in [("page.html", page), ("Zoë’s 100% #1 Ωμέγα.dat", &noise)] {
        fs::write(browser.path(name), content).unwrap();
        browser.type_in("[type=file]", browser.path(name).to_str().unwrap());
        browser.follow("button");
        assert_eq!(browser.text("li a"), name);

        browser.click("li a");
        let copy = browser.path("downloads").join(name);
        wait_until("the download", || {
            fs::read(&copy).is_ok_and(|copy| copy == content)
        });
    }
    assert_eq!(browser.text("li small"), "3.2 MB");
    inspect(browser, "uploads");

    // A visitor's page must not run as the site's own, even from a link without `download`.
    let link = browser.eval("document.querySelector('li:last-child a').getAttribute('href')");
    browser.open(link.as_str().unwrap());
    assert_eq!(browser.eval("'hacked' in window"), false);
    browser.complaints();
}

fn chat_between_two_windows(browser: &Browser, site: &Site) {
    let windows = [browser.window(), browser.new_window()];
    let in_both = |step: &dyn Fn()| {
        for window in &windows {
            browser.switch_to(window);
            step();
        }
    };
    let say = |window: usize, text: &str| {
        browser.switch_to(&windows[window]);
        browser.type_in("[name=message]", text);
        browser.click("button");
        in_both(&|| browser.wait_for_text("#log", text));
    };

    in_both(&|| {
        browser.open("/chat");
        browser.wait_for_text("#status", "Connected");
    });
    say(0, "Is anyone there?");
    say(1, MARKUP);
    assert_eq!(browser.eval("'hacked' in window"), false);

    // The status soon reads as it did, so what is waited for is the replacement of its text.
    let status = "document.querySelector('#status').firstChild";
    in_both(&|| _ = browser.eval(&format!("void (window.before = {status})")));
    site.admin(&["restart", "chat"]);
    in_both(&|| {
        let is_back = format!("{status} != before && {status}.data == 'Connected'");
        wait_until("it to connect again", || browser.eval(&is_back) == true);
    });
    say(0, "Still here, after a restart.");
    inspect(browser, "chat");
}

/// Chromium reports a page's own status, if it is an error.
#[track_caller]
fn expect_only_a_complaint_of(browser: &Browser, part: &str) {
    let complaints = browser.complaints();
    assert_eq!(complaints.len(), 1, "{complaints:?}");
    assert_has(&complaints[0], part);
}

/// Checks what every page must do, and keeps screenshots.
pub(super) fn inspect(browser: &Browser, name: &str) {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
    fs::create_dir_all(&directory).unwrap();
    for (device, width, scheme, background) in [
        ("phone", 360, "dark", "rgb(20, 24, 26)"),
        ("desktop", 1100, "light", "rgb(248, 247, 244)"),
    ] {
        browser.emulate(width, scheme);
        browser.save_screenshot(&directory.join(format!("{name}-{device}.png")));
        let painted = browser.eval("getComputedStyle(document.body).backgroundColor");
        assert_eq!(painted, background, "{name} has its stylesheet");
        let fits = "document.documentElement.scrollWidth <= document.documentElement.clientWidth";
        assert_eq!(browser.eval(fits), true, "{name} fits a {device}");
    }
    for rule in [
        "[...document.images].every(image => image.naturalWidth > 0)",
        "[...document.querySelectorAll('input, textarea')].every(field => field.labels.length)",
        "performance.getEntriesByType('resource').every(r => r.name.startsWith(location.origin))",
    ] {
        assert_eq!(browser.eval(rule), true, "{name}: {rule}");
    }
    assert_eq!(browser.complaints(), [""; 0], "{name}");
}
