//! Files that change under a running site.

use std::fs;
use std::io::Read;
use std::os::unix::fs::FileExt;

use super::{
    config, large_text, modified, open_to_write, set_modified, start, start_by, write_zeros,
};
use crate::harness::{Client, Delivery, Load, Site, assert_has, get, request, tests, wait_until};

tests! {
    a_change_shows_in_the_very_next_response_under_load on EachDelivery,
    an_edit_that_keeps_the_size_and_the_time_changes_the_tag,
    a_download_is_cut_short_if_its_file_is_written_to on EachDelivery,
    a_download_is_finished_if_its_file_is_replaced on EachDelivery,
    a_directory_that_is_made_anew_is_served_by_a_new_process on EachDelivery,
    rebuilds_are_not_errors_and_never_break_the_service,
}

/// More than the kernel holds for a client that does not read.
const SIZE: u64 = 64 << 20;

fn a_change_shows_in_the_very_next_response_under_load(delivery: Delivery) {
    let site = start_by(delivery, &config(""));
    let mut client = site.connect();
    let address = site.addresses[0];
    // Others ask for the same file, so that there are look-ups to share.
    let errand = || {
        let mut client = Client::connect(address);
        client.send(get("/static/a.txt").repeat(20));
        (0..20).for_each(|_| drop(client.response().ok()));
    };
    Load::during(errand, |_| {
        for round in 0..200 {
            let text = format!("{round:03}").repeat([1, 1, 20_000, 20_000, 3][round % 5]);
            site.write("next", &text);
            fs::rename(site.path("next"), site.path("public/a.txt")).unwrap();
            assert!(client.ask(get("/static/a.txt")).ok() == text, "{round}");
        }
    });
    for text in [&large_text(), "shorter", ""] {
        site.write("public/a.txt", text);
        assert!(client.ask(get("/static/a.txt")).ok() == text);
    }
    fs::remove_file(site.path("public/a.txt")).unwrap();
    assert_eq!(client.ask(get("/static/a.txt")).status, 404);
}

fn an_edit_that_keeps_the_size_and_the_time_changes_the_tag() {
    let site = start(&config(""));
    for text in ["hello".to_owned(), large_text()] {
        site.write("public/a.txt", &text);
        let time = modified(&site, "public/a.txt");
        let before = site.get("/static/a.txt");
        // Some kernels date a change only to a few milliseconds.
        wait_until("the file system's clock", || {
            site.write("clock", "tick");
            modified(&site, "clock") > time
        });
        let file = open_to_write(&site, "public/a.txt");
        file.write_all_at(b"!", 0).unwrap();
        set_modified(&site, "public/a.txt", time);
        let held = format!("If-None-Match: {}", before.field("etag").unwrap());
        let mut client = site.connect();
        client.send(request("GET", "/static/a.txt", &[&held]));
        assert_eq!(client.head().status, 200);
        assert_eq!(client.bytes(1), b"!");
    }
}

/// Gives the body that the client has once the connection ends, if `change` comes after the head.
fn download_during(site: &Site, change: impl FnOnce()) -> Vec<u8> {
    write_zeros(site, "public/big", SIZE);
    set_modified(site, "public/big", std::time::UNIX_EPOCH);
    let mut client = site.connect();
    client.send(request("GET", "/static/big", &["Connection: close"]));
    let mut bytes = vec![0];
    client.socket().read_exact(&mut bytes).unwrap();
    change();
    client.socket().read_to_end(&mut bytes).unwrap();
    assert!(bytes.starts_with(b"HTTP/1.1 200 "));
    bytes.split_off(memchr::memmem::find(&bytes, b"\r\n\r\n").unwrap() + 4)
}

fn a_download_is_cut_short_if_its_file_is_written_to(delivery: Delivery) {
    let site = start_by(delivery, &config(""));
    let file = || open_to_write(&site, "public/big");
    let shrink = || file().set_len(10).unwrap();
    let overwrite = || file().write_all_at(b"new", SIZE - 3).unwrap();
    assert!(download_during(&site, shrink).len() < SIZE as usize);
    assert!(download_during(&site, overwrite).len() < SIZE as usize);
    let lines = site.service_log().wait_for_lines(2, "was cut short");
    assert_has(&lines[1], "the file changed");
}

fn a_download_is_finished_if_its_file_is_replaced(delivery: Delivery) {
    let site = start_by(delivery, &config(""));
    site.write("next", "new");
    let replace = || fs::rename(site.path("next"), site.path("public/big")).unwrap();
    assert!(download_during(&site, replace) == vec![0; SIZE as usize]);
    assert_eq!(site.get("/static/big").ok(), "new");
}

fn a_directory_that_is_made_anew_is_served_by_a_new_process(delivery: Delivery) {
    for lines in ["", "[jail]\nwaive = ['mount']"] {
        let site = start_by(delivery, &config(lines));
        let old = site.member("service.assets");
        assert_eq!(site.get("/static/b.txt").status, 404);
        assert!(!old.has_exited());
        fs::remove_dir_all(site.path("public")).unwrap();
        site.write("public/a.txt", "rebuilt");
        if delivery == Delivery::Relay {
            // Only a socket can be handed back for the next process.
            let first = site.get("/static/a.txt");
            assert_eq!((first.status, first.field("retry-after")), (503, Some("1")));
        }
        assert_eq!(site.wait_for_ok("/static/a.txt"), "rebuilt");
        assert!(old.has_exited());
        site.service_log().wait_for("has been removed or replaced");
    }
}

fn rebuilds_are_not_errors_and_never_break_the_service() {
    // More than it takes to break a service that has a program.
    const ROUNDS: usize = 6;
    let site = start(&config(""));
    for round in 0..ROUNDS {
        fs::remove_dir_all(site.path("public")).unwrap();
        site.write("public/a.txt", &round.to_string());
        assert_eq!(site.wait_for_ok("/static/a.txt"), round.to_string());
    }
    let log = site.service_log();
    log.wait_for_lines(ROUNDS, "INFO launcher service.assets needs a new process");
    assert_eq!(log.lines_with("ERROR"), [""; 0]);

    fs::remove_dir_all(site.path("public")).unwrap();
    let mut waiting = site.connect();
    waiting.send(get("/static/a.txt"));
    log.wait_for("cannot start service.assets");
    site.write("public/a.txt", "back");
    assert_eq!(site.wait_for_ok("/static/a.txt"), "back");
    assert_eq!(log.lines_with("broken"), [""; 0]);
}
