//! What is in the directory, or near it, and must not be served.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;

use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};

use super::{config, get_with, start, start_by};
use crate::harness::{Delivery, Signal, Site, assert_has, tests};

tests! {
    no_dotfile_is_served_however_it_is_spelt on EachDelivery,
    no_link_is_followed_and_no_path_leads_out,
    a_new_process_is_not_given_a_link_to_the_site_itself,
    a_fifo_or_a_socket_is_not_a_file,
    a_device_is_not_a_file needs [Root],
    an_unreadable_file_is_logged_with_the_fix,
    what_services_wrote_is_sandboxed_and_has_no_variants,
}

fn no_dotfile_is_served_however_it_is_spelt(delivery: Delivery) {
    let site = start_by(delivery, &config(""));
    for name in [".env", ".git/config", ".git/index.html", "d/.a.txt.swp"] {
        site.write(&format!("public/{name}"), "secret");
    }
    for name in [
        ".env",
        "%2eenv",
        "%2Egit/config",
        ".git",
        ".git/",
        "d/.a.txt.swp",
        "d%2F.a.txt.swp",
    ] {
        assert_eq!(site.get(&format!("/static/{name}")).status, 404, "{name}");
    }
}

/// With nothing of the jail around it, so that the service's own checks are all that there is.
fn no_link_is_followed_and_no_path_leads_out() {
    let site = start(&config("[jail]\nwaive = ['mount', 'landlock']"));
    site.write("outside/a.txt", "secret");
    site.write("public/.env", "secret");
    for (link, target) in [
        ("hidden", ".env".into()),
        ("up", "../outside".into()),
        ("absolute", site.path("outside/a.txt")),
        ("loop", "loop".into()),
        ("a.txt.gz", ".env".into()),
    ] {
        symlink(target, site.path(&format!("public/{link}"))).unwrap();
    }
    let by_full_name = site.path("outside/a.txt").display().to_string();
    for name in [
        "hidden",
        "up/a.txt",
        "absolute",
        "loop",
        &by_full_name,
        &by_full_name.replace('/', "%2F"),
        "%252e%252e/outside/a.txt",
    ] {
        assert_eq!(site.get(&format!("/static/{name}")).status, 404, "{name}");
    }
    for name in ["../outside/a.txt", "%2e%2e%2foutside/a.txt"] {
        assert_eq!(site.get(&format!("/static/{name}")).status, 400, "{name}");
    }
    let compressed = get_with(&site, "/static/a.txt", &["Accept-Encoding: gzip"]);
    assert_eq!(compressed.ok(), "hello");
    let line = site.service_log().wait_for("public/hidden");
    assert_has(&line, "symbolic link");
}

fn a_new_process_is_not_given_a_link_to_the_site_itself() {
    let site = start(&config(""));
    fs::rename(site.path("public"), site.path("aside")).unwrap();
    symlink(".", site.path("public")).unwrap();
    site.member("service.assets").signal(Signal::KILL);
    let line = site.service_log().wait_for("cannot start service.assets");
    assert_has(&line, "`static` cannot be");

    fs::remove_file(site.path("public")).unwrap();
    fs::rename(site.path("aside"), site.path("public")).unwrap();
    assert_eq!(site.wait_for_ok("/static/a.txt"), "hello");
}

fn make_node(site: &Site, name: &str, kind: FileType, device: u64) {
    mknodat(CWD, site.path(name), kind, Mode::empty(), device).unwrap();
    set_mode(site, name, 0o644);
}

fn set_mode(site: &Site, name: &str, mode: u32) {
    fs::set_permissions(site.path(name), Permissions::from_mode(mode)).unwrap();
}

fn a_fifo_or_a_socket_is_not_a_file() {
    let site = start(&config(""));
    let service = site.member("service.assets");
    make_node(&site, "public/fifo", FileType::Fifo, 0);
    let _socket = UnixListener::bind(site.path("public/socket")).unwrap();
    assert_eq!(site.get("/static/fifo").status, 404);
    assert_eq!(site.get("/static/socket").status, 404);
    assert!(!service.has_exited());
}

fn a_device_is_not_a_file() {
    let site = start(&config(""));
    let zero = makedev(1, 5);
    make_node(&site, "public/zero", FileType::CharacterDevice, zero);
    assert_eq!(site.get("/static/zero").status, 404);
}

fn an_unreadable_file_is_logged_with_the_fix() {
    let mut site = start(&config(""));
    set_mode(&site, "public/a.txt", 0o200);
    for _ in 0..3 {
        assert_eq!(site.get("/static/a.txt").status, 403);
    }
    set_mode(&site, "public/a.txt", 0o644);
    assert_eq!(site.get("/static/a.txt").ok(), "hello");

    // A directory need not be readable, only searchable.
    site.write("public/d/index.html", "");
    set_mode(&site, "public/d", 0o311);
    assert_eq!(site.get("/static/d").status, 301);
    set_mode(&site, "public/d", 0o755);

    site.stop();
    let log = site.service_log();
    assert_eq!(log.lines_with("cannot serve").len(), 1);
    assert_has(&log.text(), "public/a.txt\": Permission denied");
    assert_has(&log.text(), "chmod -R a+rX");
}

fn what_services_wrote_is_sandboxed_and_has_no_variants() {
    let lines = "[directory.uploads]\n\
        [service.a]\nbinary = \"bin/test-service\"\nroutes = [\"/a\"]\nwrite = [\"uploads\"]";
    let site = Site::start(&config(lines).replace("\"public\"", "{ directory = \"uploads\" }"));
    for name in ["a.html", "a.html.gz"] {
        let path = format!("state/directory.uploads/files/{name}");
        fs::write(site.path(&path), name).unwrap();
        set_mode(&site, &path, 0o644);
    }
    let ask = |field: &str| {
        let response = get_with(&site, "/static/a.html", &[field]);
        assert_eq!(response.field("content-security-policy"), Some("sandbox"));
        response
    };
    assert_eq!(ask("Accept-Encoding: gzip").ok(), "a.html");
    assert_eq!(ask("Range: bytes=1-").status, 206);
    assert_eq!(ask("If-None-Match: *").status, 304);
}
