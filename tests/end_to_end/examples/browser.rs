//! Headless Chromium, driven through chromedriver by the W3C's WebDriver protocol.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Client, Launch, Need, PATIENCE, request, wait_for, wait_until};

/// The key under which the protocol names an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub(crate) struct Browser {
    driver: SocketAddr,
    /// The start of each command's path.
    session: String,
    origin: String,
    // Before the directory, so that it is dropped first.
    _launch: Launch,
    home: TempDir,
}

impl Browser {
    pub(crate) fn visiting(origin: String) -> Self {
        let home = TempDir::with_prefix("casemate-test-").unwrap();
        let mut command = Command::new("chromedriver");
        command.arg("--port=0");
        command.envs(["HOME", "TMPDIR"].map(|name| (name, home.path())));
        let launch = Launch::new(&mut command);
        let line = launch.wait_for_line("started successfully on port ", PATIENCE);
        let port = line.rsplit(' ').next().unwrap().trim_end_matches('.');
        let mut browser = Self {
            driver: ([127, 0, 0, 1], port.parse().unwrap()).into(),
            session: "/session".into(),
            origin,
            _launch: launch,
            home,
        };

        let mut flags = Vec::from(FLAGS);
        // Chromium's sandbox does not start as root.
        flags.extend(Need::Root.is_met().then_some("--no-sandbox"));
        let preferences = json!({ "download.default_directory": browser.path("downloads") });
        let wanted = json!({
            "acceptInsecureCerts": true,
            "goog:chromeOptions": { "args": flags, "prefs": preferences },
            "goog:loggingPrefs": { "browser": "ALL" },
        });
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    /// In the browser's home directory.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    #[track_caller]
    pub(crate) fn open(&self, target: &str) {
        let url = format!("{}{target}", self.origin);
        self.post("/url", json!({ "url": url }));
    }

    /// Evaluates JavaScript in the page.
    #[track_caller]
    pub(crate) fn eval(&self, expression: &str) -> Value {
        self.try_eval(expression).unwrap()
    }

    /// The text of the first element that matches, once there is one.
    #[track_caller]
    pub(crate) fn text(&self, selector: &str) -> String {
        let expression = format!("document.querySelector({selector:?}).innerText");
        let text = wait_for(selector, || self.try_eval(&expression).ok());
        text.as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn wait_for_text(&self, selector: &str, part: &str) {
        let what = format!("{part:?} in {selector}");
        wait_until(&what, || self.text(selector).contains(part));
    }

    #[track_caller]
    pub(crate) fn click(&self, selector: &str) {
        self.post(&(self.element(selector) + "/click"), json!({}));
    }

    /// Clicks, and waits until another page has loaded.
    #[track_caller]
    pub(crate) fn follow(&self, selector: &str) {
        self.eval("window.isOld = true");
        self.click(selector);
        let has_loaded = "!window.isOld && document.readyState == 'complete'";
        wait_until("the next page", || {
            self.try_eval(has_loaded) == Ok(json!(true))
        });
    }

    /// For a file input, `text` is the file's path.
    #[track_caller]
    pub(crate) fn type_in(&self, selector: &str, text: &str) {
        self.post(
            &(self.element(selector) + "/value"),
            json!({ "text": text }),
        );
    }

    pub(crate) fn window(&self) -> Value {
        self.send("GET", "/window", "").unwrap()
    }

    pub(crate) fn new_window(&self) -> Value {
        self.post("/window/new", json!({ "type": "window" }))["handle"].take()
    }

    pub(crate) fn switch_to(&self, window: &Value) {
        self.post("/window", json!({ "handle": window }));
    }

    /// The console's errors and warnings since the last call, failed requests among them.
    pub(crate) fn complaints(&self) -> Vec<String> {
        let log = self.post("/se/log", json!({ "type": "browser" }));
        let entries = log.as_array().unwrap().iter();
        entries
            .filter(|entry| entry["level"] == "SEVERE" || entry["level"] == "WARNING")
            .map(|entry| entry["message"].to_string())
            .collect()
    }

    /// `scheme` is "light" or "dark".
    pub(crate) fn emulate(&self, width: u32, scheme: &str) {
        let screen =
            json!({ "width": width, "height": 740, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.devtools("Emulation.setEmulatedMedia", media);
    }

    /// Of the whole page.
    pub(crate) fn save_screenshot(&self, path: &Path) {
        let clip = self.eval(
            "{ x: 0, y: 0, width: innerWidth, height: document.body.scrollHeight, scale: 1 }",
        );
        let options = json!({ "clip": clip, "captureBeyondViewport": true });
        let image = self.devtools("Page.captureScreenshot", options);
        let image = BASE64_STANDARD.decode(image["data"].as_str().unwrap());
        fs::write(path, image.unwrap()).unwrap();
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        let call = json!({ "cmd": command, "params": parameters });
        self.post("/goog/cdp/execute", call)
    }

    #[track_caller]
    fn element(&self, selector: &str) -> String {
        let query = json!({ "using": "css selector", "value": selector });
        let found = self.post("/element", query);
        format!("/element/{}", found[ELEMENT].as_str().unwrap())
    }

    fn try_eval(&self, expression: &str) -> Result<Value, Value> {
        let script = json!({ "script": format!("return ({expression})"), "args": [] });
        self.send("POST", "/execute/sync", &script.to_string())
    }

    #[track_caller]
    fn post(&self, command: &str, parameters: Value) -> Value {
        (self.send("POST", command, &parameters.to_string())).expect(command)
    }

    fn send(&self, method: &str, command: &str, body: &str) -> Result<Value, Value> {
        let host = format!("Host: {}", self.driver);
        let length = format!("Content-Length: {}", body.len());
        let target = format!("{}{command}", self.session);
        let head = request(method, &target, &[&host, &length]);
        let response = Client::connect(self.driver).ask([&head, body.as_bytes()].concat());
        let value = serde_json::from_slice::<Value>(&response.body).unwrap()["value"].take();
        match response.status {
            200 => Ok(value),
            _ => Err(value),
        }
    }
}
