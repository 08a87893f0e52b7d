//! The tutorial, done as it is written. Each of its blocks is run, saved or seen.

use std::fs;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::reader::Reader;
use super::text::{Block, Tutorial};
use crate::harness::{
    Client, Launch, Response, Signal, assert_has, get, pause, repository, request, tests,
};

tests! {
    the_tutorial_works_without_root
        needs [Program("unshare"), Program("setpriv"), Program("cargo-clippy"), Program("cargo-fmt")],
}

/// It covers a build from nothing, on a busy host.
const PATIENCE: Duration = Duration::from_secs(30 * 60);
/// It covers a build of one service.
const FOR_A_CHANGE: Duration = Duration::from_secs(5 * 60);

fn the_tutorial_works_without_root() {
    let mut tutorial = Tutorial::read();
    let mut reader = Reader::new();

    // The command under test stands in for the installed one.
    let [install] = tutorial.commands();
    let (_, package) = install.split_once("--path ").unwrap();
    let manifest = fs::read_to_string(repository().join(package).join("Cargo.toml"));
    assert_has(&manifest.unwrap(), "[[bin]]\nname = \"casemate\"");

    let [new, cd, dev] = tutorial.commands();
    let advice = run(&reader, &new);
    assert!(advice.contains(&cd) && advice.contains(&dev), "{advice}");
    reader.here.push(cd.strip_prefix("cd ").unwrap());
    let mut site = Running::start(&reader, &dev);
    check_first_page(&site);

    save(&reader, &tutorial.next("diff"));
    site.wait_for("/", 200, "<h1>My notes</h1>");

    save(&reader, &tutorial.next("sql"));
    save(&reader, &tutorial.next("diff"));
    site.wait_for("/", 500, "");
    for line in tutorial.next("text").text.lines() {
        site.dev.wait_for_line(line, FOR_A_CHANGE);
    }
    save(&reader, &tutorial.next("diff"));
    site.wait_for("/", 200, "<h1>My notes</h1>");
    save(&reader, &tutorial.next("diff"));
    site.wait_for("/", 200, "<h1>My notes (1)</h1>");

    let [add] = tutorial.commands();
    let so_far = site.dev.output().len();
    run(&reader, &add);
    let lines = tutorial.next("toml");
    let config = fs::read_to_string(reader.here.join(lines.file())).unwrap();
    assert_has(&config, &lines.text.replace('\n', "\r\n"));
    site.wait_for("/about", 200, "<h1>about</h1>");
    assert!(!site.dev.output()[so_far..].contains("error"));

    save(&reader, &tutorial.next("diff"));
    let [test] = tutorial.commands();
    let results = run(&reader, &test);
    assert_has(&results, "tests::notes_are_counted ... ok");
    assert_has(&results, "tests::the_page_is_served ... ok");
    tutorial.finish();

    site.dev.process.signal(Signal::INT);
    assert!(site.dev.wait_for_exit().success());
    assert!(reader.here.join("casemate.state").is_dir());
    check_style(&reader);
}

fn check_first_page(site: &Running) {
    assert_ne!(site.dev.process.status("Uid")[1], "0");
    assert_has(&site.ask(get("/")).ok(), "No notes yet");
    let note = "body=%3Cb%3Eone";
    let length = format!("Content-Length: {}", note.len());
    let fields = [&length, "Content-Type: application/x-www-form-urlencoded"];
    let post = [request("POST", "/", &fields), note.into()].concat();
    assert_eq!(site.ask(post).status, 303);
    assert_has(&site.ask(get("/")).ok(), "<li>&lt;b&gt;one</li>");

    let stylesheet = site.ask(get("/static/site.css"));
    assert_has(stylesheet.field("content-type").unwrap(), "text/css");
    let missing = site.ask(request("GET", "/missing", &["Accept: text/html"]));
    assert_eq!(missing.status, 404);
    assert_has(&missing.text(), "<h1>Not Found</h1>");
}

/// `cargo clippy` would go through every dependency again. This lints only the site's own crates.
fn check_style(reader: &Reader) {
    run(reader, "cargo fmt --check");
    let clippy = "env RUSTC_WORKSPACE_WRAPPER=clippy-driver cargo test --no-run";
    let output = run(reader, clippy);
    assert!(
        output.contains("Compiling") && !output.contains("warning"),
        "{output}"
    );
}

/// Gives its output.
#[track_caller]
fn run(reader: &Reader, line: &str) -> String {
    let mut launch = Launch::new(&mut reader.command(line));
    wait(PATIENCE, line, || launch.process.has_exited());
    assert!(launch.wait_for_exit().success(), "{line}");
    launch.output()
}

/// All but Rust is saved as an editor on Windows would.
#[track_caller]
fn save(reader: &Reader, change: &Block) {
    let path = reader.here.join(change.file());
    let old = fs::read_to_string(&path).unwrap();
    let mut new = change.apply_to(&old.replace(['\u{feff}', '\r'], ""));
    if !change.file().ends_with(".rs") {
        new = format!("\u{feff}{}", new.replace('\n', "\r\n"));
    }
    fs::write(path, new).unwrap();
}

/// It looks seldom, to leave the cores to the compiler.
#[track_caller]
fn wait(patience: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + patience;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        pause(200);
    }
}

struct Running {
    dev: Launch,
    address: SocketAddr,
}

impl Running {
    fn start(reader: &Reader, line: &str) -> Self {
        // Another program may have the tutorial's port.
        let dev = Launch::new(&mut reader.command(&format!("{line} --listen 127.0.0.1:0")));
        // `dev` outlives a failed build, to wait for the fix.
        wait(PATIENCE, "the first build", || {
            let output = dev.output();
            assert!(!output.contains("error:"));
            output.contains("ready on") || dev.process.has_exited()
        });
        let ready = dev.wait_for_line("ready on", FOR_A_CHANGE);
        let address = ready.split(' ').find_map(|url| url.strip_prefix("http://"));
        let address = address.unwrap().parse().unwrap();
        Self { dev, address }
    }

    #[track_caller]
    fn ask(&self, request: Vec<u8>) -> Response {
        Client::connect(self.address).ask(request)
    }

    #[track_caller]
    fn wait_for(&self, target: &str, status: u16, text: &str) {
        wait(FOR_A_CHANGE, &format!("{status} {text:?}"), || {
            let response = self.ask(get(target));
            response.status == status && response.text().contains(text)
        });
    }
}
