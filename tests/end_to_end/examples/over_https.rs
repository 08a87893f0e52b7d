//! The demo over HTTPS and HTTP/2, by clients that share no code with the site.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::browser::Browser;
use super::in_a_browser::inspect;
use super::start_with;
use crate::harness::{Site, assert_has, tests, wait_until};

tests! {
    chromium_loads_uploads_and_chats needs [Program("chromium"), Program("chromedriver")],
    curl_and_nghttp_load_the_demo needs [Program("curl"), Program("nghttp")],
}

/// With its origin.
fn start() -> (Site, String) {
    let site = start_with("certificates = [\"local\"]\n");
    let origin = format!("https://{}", site.addresses[0]);
    (site, origin)
}

/// Several times every window.
fn noise(length: usize) -> Vec<u8> {
    let mut noise = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    noise
}

/// In the site's directory, with no proxy or settings of the user's.
#[track_caller]
fn run(site: &Site, program: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let output = command
        .args(arguments)
        .current_dir(site.path("."))
        .output()
        .unwrap();
    assert!(output.status.success(), "{arguments:?}: {output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn curl_and_nghttp_load_the_demo() {
    let (site, origin) = start();
    let body = noise(1_000_000);
    fs::write(site.path("sent"), &body).unwrap();
    let pages = [
        ("/", "Casemate demo"),
        ("/hello", "Hello, world!"),
        ("/null?id=5", "QRY 5 5 ac3478d6"),
        ("/guestbook", "Nobody has signed yet."),
        ("/static/site.css", "color-scheme"),
    ];
    let urls = pages.map(|(target, _)| format!("{origin}{target}"));
    let urls = urls.each_ref().map(String::as_str);
    let echo = format!("{origin}/echo");

    for (flags, version) in [
        (&["--http2"][..], "2"),
        (&["--http2", "--tls-max", "1.2"], "2"),
        (&["--http1.1"], "1.1"),
    ] {
        let trust = ["--cacert", "state/keyd/files/local.pem"];
        let report = [
            "--write-out",
            "[%{http_code} %{http_version} %{num_connects}]",
        ];
        let usual = ["--disable", "--silent", "--show-error", "--max-time", "45"];
        let curl = |more: &[&str]| {
            run(
                &site,
                "curl",
                &[&usual, flags, &trust, &report, more].concat(),
            )
        };
        let shown = curl(&urls);
        pages.iter().for_each(|(_, text)| assert_has(&shown, text));
        // One connection serves them all.
        let reused = shown.matches(&format!("[200 {version} 0]")).count();
        assert_eq!(reused, pages.len() - 1, "{shown}");

        let shown = curl(&["--data-binary", "@sent", "--output", "echoed", &echo]);
        assert_eq!(shown, format!("[200 {version} 1]"));
        assert!(fs::read(site.path("echoed")).unwrap() == body);
    }

    let nghttp = |more: &[&str]| run(&site, "nghttp", &[&["--timeout=45"], more].concat());
    let shown = nghttp(&[&["--verbose"][..], &urls].concat());
    assert_has(&shown, "The negotiated protocol: h2");
    assert_eq!(
        shown.matches(":status: 200").count(),
        pages.len(),
        "{shown}"
    );
    assert!(!shown.contains("RST_STREAM"), "{shown}");
    pages.iter().for_each(|(_, text)| assert_has(&shown, text));
    assert!(nghttp(&["--data=sent", &echo]) == String::from_utf8_lossy(&body));
}

fn chromium_loads_uploads_and_chats() {
    let (site, origin) = start();
    let browser = Browser::visiting(origin);
    browser.open("/");
    let protocols = "['navigation', 'resource'].map(type => \
        [...new Set(performance.getEntriesByType(type).map(entry => entry.nextHopProtocol))])";
    assert_eq!(browser.eval(protocols), json!([["h2"], ["h2"]]));

    let content = noise(3_200_000);
    fs::write(browser.path("noise.dat"), &content).unwrap();
    browser.open("/uploads");
    browser.type_in("[type=file]", browser.path("noise.dat").to_str().unwrap());
    browser.follow("button");
    browser.click("li a");
    let copy = browser.path("downloads/noise.dat");
    wait_until("the download", || {
        fs::read(&copy).is_ok_and(|copy| copy == content)
    });
    site.access_log()
        .wait_for("\"POST /uploads HTTP/2.0\" 303 ");
    site.access_log()
        .wait_for("noise.dat HTTP/2.0\" 200 3200000 ");

    browser.open("/chat");
    browser.wait_for_text("#status", "Connected");
    browser.type_in("[name=message]", "Is this line secure?");
    browser.click("button");
    browser.wait_for_text("#log", "Is this line secure?");
    // A browser opens a connection of its own for a WebSocket.
    site.access_log()
        .wait_for("\"GET /chat/socket HTTP/1.1\" 101 ");
    inspect(&browser, "chat-over-https");
}
