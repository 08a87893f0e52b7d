//! An intruder that abuses its channels harms only itself.

use std::collections::BTreeMap;

use super::scene::{Intruder, intruder};
use crate::harness::{Process, Site, WITH_DATABASE, post, tests, wait_until};

tests! {
    frames_of_garbage_harm_no_other_process,
    huge_frames_harm_no_other_process,
    floods_of_descriptors_harm_no_other_process,
    a_flood_of_denied_calls_harms_no_other_process,
}

/// To the launcher, the dispatcher, the proxy, the logger and the monitor.
const CHANNELS: usize = 5;

fn frames_of_garbage_harm_no_other_process() {
    abuse_each_channel("garbage");
}

fn huge_frames_harm_no_other_process() {
    abuse_each_channel("huge");
}

fn floods_of_descriptors_harm_no_other_process() {
    abuse_each_channel("descriptors");
}

fn abuse_each_channel(how: &str) {
    let site = start();
    let bystanders = Bystanders::of(&site);
    for channel in 0..CHANNELS {
        if channel == 3 {
            // Or so many exits in a row would mark it broken.
            site.admin(&["restart", "x"]);
            site.workers("service.x", 1);
        }
        wait_until_linked(&site);
        let (writer, mut client) = (site.member("service.x"), site.connect());
        client.send(post("/x/socket.abuse", format!("{how}\n{channel}")));
        site.successor("service.x", &writer);
        assert_eq!(site.get("/b/notes/1").ok(), "kept");
    }
    let log = site.service_log();
    let kills = log.wait_for_lines(CHANNELS, "launcher service.x was killed because ");
    for accuser in [
        "control channel",
        "dbproxy",
        "dispatcher",
        "logger",
        "monitor",
    ] {
        let is_named = kills.iter().any(|line| line.contains(accuser));
        assert!(is_named, "{accuser}: {kills:#?}");
    }
    wait_until_linked(&site);
    bystanders.assert_unharmed(&site);
}

fn a_flood_of_denied_calls_harms_no_other_process() {
    // More than the launcher answers.
    const CALLS: &str = "12000";
    let site = start();
    let bystanders = Bystanders::of(&site);
    let mut client = site.connect();
    client.send(post("/x/flood.calls", CALLS));
    let log = site.service_log();
    let denial = "service.x was denied the system call `getpriority`";
    log.wait_for(denial);
    assert_eq!(site.get("/b/notes/1").ok(), "kept");
    site.admin(&["status"]);

    assert_eq!(client.response().ok(), CALLS);
    drop(client);
    let unanswered = Intruder(&site, "x").fails("process.outlive", &[]);
    assert!(unanswered.ends_with("(os error 38)"), "{unanswered}");
    bystanders.assert_unharmed(&site);
    assert_eq!(log.lines_with(denial).len(), 1);
}

fn start() -> Site {
    let site = Site::start(&(intruder("x", r#"grants = ["main.note"]"#) + WITH_DATABASE));
    site.post("/a/notes/1", "kept").ok();
    assert_eq!(site.get("/b/notes/1").ok(), "kept");
    wait_until_linked(&site);
    site
}

fn wait_until_linked(site: &Site) {
    wait_until("the intruder to have its channels", || {
        site.post("/x/socket.channels", "").text() == CHANNELS.to_string()
    });
}

/// Not the database's files, which each of the proxy's readers opens at its first call.
fn held_by(process: &Process) -> Vec<String> {
    let mut held = process.descriptors();
    held.retain(|file| !file.contains(".db"));
    held
}

/// Every process but the intruder, with how many descriptors it had.
struct Bystanders(BTreeMap<String, (Process, usize)>, usize);

impl Bystanders {
    fn of(site: &Site) -> Self {
        let mut members = site.members();
        members.remove("service.x");
        let counted = members.into_iter().map(|(name, process)| {
            process.wait_until_idle();
            let count = held_by(&process).len();
            (name, (process, count))
        });
        Self(counted.collect(), site.launcher().descriptors().len())
    }

    fn assert_unharmed(&self, site: &Site) {
        site.post("/b/event", "still here").ok();
        site.service_log().wait_for("service.b still here");
        let members = self.0.iter();
        let members = members.map(|(name, (process, count))| (&**name, process, *count));
        for (name, process, count) in members.chain([("launcher", site.launcher(), self.1)]) {
            assert!(!process.has_exited(), "{name} went with it");
            wait_until(&format!("{name} to hold {count} descriptors"), || {
                let held = held_by(process);
                held.len() <= count && !held.iter().any(|file| file.ends_with("flooded"))
            });
        }
    }
}
