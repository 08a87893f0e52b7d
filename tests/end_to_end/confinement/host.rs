//! What the launcher asks of its host, and what it reports.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::Value;

use super::scene::{Intruder, LAYERS, NAMESPACES, intruder, set_mode, waive};
use crate::harness::{MEMBERS, Site, WITH_DATABASE, assert_has, program, tests};

tests! {
    a_layer_that_the_kernel_refuses_stops_the_start_unless_it_is_waived
        needs [Root, Program("setpriv")],
    two_sites_share_no_uid needs [Root],
    a_removed_services_uid_is_not_given_to_a_new_one needs [Root],
    root_refuses_a_config_or_binary_that_anyone_can_write needs [Root],
    a_restart_refuses_a_binary_that_anyone_can_write needs [Root],
    an_audit_shows_each_layer_on_and_a_waived_one_off needs [Root],
    every_process_has_the_limits needs [Jails],
}

fn a_layer_that_the_kernel_refuses_stops_the_start_unless_it_is_waived() {
    let limited = ["setpriv", "--bounding-set=-sys_admin"];
    let mut site = Site::new("");
    for (waived, next) in NAMESPACES.iter().enumerate() {
        site.configure(&(intruder("a", "") + &waive(&NAMESPACES[..waived])));
        let refusal = site.refusal(&mut site.command_through(&limited));
        assert_has(&refusal, "this host refuses");
        assert_has(&refusal, &format!("adding {next:?} to `waive`"));
    }
    site.configure(&(intruder("a", "") + &waive(&NAMESPACES)));
    site.run(&mut site.command_through(&limited));
    site.wait_for_output("waived in the config");
    Intruder(&site, "a").does("file.write", &["file", "text"]);
}

fn uids(site: &Site) -> BTreeSet<String> {
    let members = site.members().into_values();
    members.flat_map(|member| member.status("Uid")).collect()
}

fn two_sites_share_no_uid() {
    let mut first = Site::start(WITH_DATABASE);
    let taken = uids(&first);
    assert_eq!(taken.len(), MEMBERS.len());
    // Its files are still there.
    first.stop();
    assert!(uids(&Site::start(WITH_DATABASE)).is_disjoint(&taken));
}

fn a_removed_services_uid_is_not_given_to_a_new_one() {
    let mut site = Site::start(&(intruder("old", "") + &intruder("kept", "")));
    let owner = Intruder(&site, "old").home().metadata().unwrap().uid();
    assert!(uids(&site).contains(&owner.to_string()));
    site.configure(&intruder("kept", ""));
    site.restart();

    site.reload(&(intruder("new", "") + &intruder("kept", "")));
    Intruder(&site, "new").does("random", &[]);
    assert!(!uids(&site).contains(&owner.to_string()));
}

/// Its binary is `own/service`, which no other test has.
fn site_with_own_binary() -> Site {
    let site = Site::new(&intruder("a", "").replace("bin/test-intruder", "own/service"));
    site.write("own/service", "");
    fs::copy(program("test-intruder"), site.path("own/service")).unwrap();
    site
}

fn root_refuses_a_config_or_binary_that_anyone_can_write() {
    let mut site = site_with_own_binary();
    for name in ["casemate.toml", "own/service", "own"] {
        set_mode(&site.path(name), 0o757);
        let refusal = site.refusal(&mut site.command());
        assert_has(&refusal, "root will not trust");
        assert_has(&refusal, &format!("{name}\"`"));
        set_mode(&site.path(name), 0o755);
    }
    site.run(&mut site.command());
}

fn a_restart_refuses_a_binary_that_anyone_can_write() {
    let mut site = site_with_own_binary();
    site.run(&mut site.command());
    let old = site.member("service.a");
    set_mode(&site.path("own/service"), 0o757);
    let refusal = site.admin_refusal(&["restart", "a"]);
    assert_has(&refusal, "root will not trust");
    Intruder(&site, "a").does("random", &[]);
    assert!(!old.has_exited());
}

fn an_audit_shows_each_layer_on_and_a_waived_one_off() {
    check_audit(&[], &[]);
    for layer in LAYERS {
        let namespace = format!("{layer}_namespace");
        match layer {
            "mount" => check_audit(&[layer], &[&namespace, "own_root"]),
            "landlock" | "seccomp" => check_audit(&[layer], &[layer]),
            _ => check_audit(&[layer], &[&namespace]),
        }
    }
}

#[track_caller]
fn check_audit(waived: &[&str], off: &[&str]) {
    let site = Site::start(&(waive(waived) + WITH_DATABASE));
    let audit: Value = serde_json::from_str(&site.admin(&["audit", "--json"])).unwrap();
    let announced = audit["protections_off"].as_array().unwrap();
    assert_eq!(announced.len(), waived.len());
    let members = audit["members"].as_array().unwrap();
    assert_eq!(members.len(), MEMBERS.len());
    for member in members {
        let protections = member["processes"][0]["protections"].as_object().unwrap();
        assert!(off.iter().all(|name| protections.contains_key(*name)));
        for (name, verdict) in protections {
            let expected = if off.contains(&&**name) { "off" } else { "on" };
            assert_eq!(verdict, expected, "{name} of {}", member["name"]);
        }
    }
}

fn every_process_has_the_limits() {
    let site = Site::start(WITH_DATABASE);
    for (name, process) in site.members() {
        let limits = fs::read_to_string(process.path("limits")).unwrap();
        for (label, most) in [
            ("Max core file size", 0),
            ("Max processes", 4096),
            ("Max locked memory", 65_536),
            ("Max pending signals", 4096),
            ("Max msgqueue size", 0),
            ("Max nice priority", 0),
            ("Max realtime priority", 0),
        ] {
            let (_, values) = limits.split_once(label).unwrap();
            let hard = values.split_whitespace().nth(1).unwrap();
            // The host's own may be lower.
            let is_within = hard.parse::<u64>().is_ok_and(|hard| hard <= most);
            assert!(is_within, "{label} of {name} is {hard}");
        }
    }
}
