//! A reload applies what has changed, and touches nothing else.

use std::fs;
use std::net::{SocketAddr, TcpStream};

use super::{
    NOBODY, SERVICE_C, build, replaced_by, with_own_binary, with_version, write_procedure,
};
use crate::harness::{
    Client, PLAIN, Signal, Site, WITH_DATABASE, assert_has, get, tests, wait_until,
};

tests! {
    only_what_changed_is_replaced,
    lines_that_move_replace_nothing,
    a_binary_is_replaced_only_if_its_bytes_differ,
    the_first_request_after_a_reload_meets_the_new_version,
    a_route_moves_with_no_new_process,
    a_revoked_grant_is_refused,
    a_new_migration_is_applied,
    sighup_reloads,
    a_listener_can_be_added_moved_and_removed,
}

fn only_what_changed_is_replaced() {
    let site = Site::start(WITH_DATABASE);
    let reload = |config: &str| replaced_by(&site, || site.reload(config));
    assert_eq!(reload(WITH_DATABASE), NOBODY);

    let config = with_version(WITH_DATABASE, 2);
    assert_eq!(reload(&config), ["service.a"]);
    assert_eq!(reload(&format!("{config}{SERVICE_C}")), ["service.c"]);
    assert_eq!(site.get("/c").service(), Some("c"));
    assert_eq!(reload(&config), NOBODY);
    assert_eq!(site.get("/c").status, 404);
    write_procedure(&site, "1 AS n");
    assert_eq!(reload(&config), ["dbproxy.main"]);
    site.post("/a/notes/1", "one").ok();
}

fn lines_that_move_replace_nothing() {
    let site = Site::start(WITH_DATABASE);
    let file = "db/procedures/notes.sql";
    let sql = fs::read_to_string(site.path(file)).unwrap();
    site.write(file, &format!("\n\n{sql}"));
    let (first, last) = WITH_DATABASE.split_at(WITH_DATABASE.find("[service.b]").unwrap());
    let first = first.replace(
        r#""main.note", "main.add_note""#,
        r#""main.add_note", "main.note""#,
    );
    let config = format!("# A comment.\n\n{last}{first}");
    assert_eq!(replaced_by(&site, || site.reload(&config)), NOBODY);

    // Errors give the line as it is now.
    assert_eq!(site.post("/b/notes/1", "forbidden").status, 500);
    let place = site.service_log().wait_for("service.b   --> ");
    assert_has(&place, &site.place_of("casemate.toml", r#"["main.note"]"#));
}

fn a_binary_is_replaced_only_if_its_bytes_differ() {
    let mut site = Site::new(&with_own_binary(PLAIN));
    build(&site, 0);
    site.run(&mut site.command());
    let running_size = || fs::metadata(site.member("service.a").path("exe")).map(|exe| exe.len());

    build(&site, 0);
    assert_eq!(replaced_by(&site, || site.admin(&["reload"])), NOBODY);
    for (padding, command) in [(1, &["reload"][..]), (2, &["restart", "a"])] {
        let size = build(&site, padding);
        assert_eq!(replaced_by(&site, || site.admin(command)), ["service.a"]);
        assert_eq!(running_size().unwrap(), size);
    }
}

fn the_first_request_after_a_reload_meets_the_new_version() {
    let site = Site::start(PLAIN);
    let mut kept = site.connect();
    for version in 1..=5 {
        kept.ask(get("/a")).ok();
        site.reload(&with_version(PLAIN, version));
        for response in [kept.ask(get("/a")), site.get("/a")] {
            assert_eq!(response.field("x-version"), Some(&*version.to_string()));
        }
    }
}

fn a_route_moves_with_no_new_process() {
    let site = Site::start(PLAIN);
    let mut kept = site.connect();
    assert_eq!(kept.ask(get("/a/moved")).service(), Some("a"));
    let config = PLAIN.replace(r#"["/b"]"#, r#"["/b", "/a/moved"]"#);
    let replaced = replaced_by(&site, || {
        site.reload(&config);
        assert_eq!(kept.ask(get("/a/moved")).service(), Some("b"));
    });
    assert_eq!(replaced, NOBODY);
}

fn a_revoked_grant_is_refused() {
    let site = Site::start(WITH_DATABASE);
    site.post("/a/notes/1", "allowed").ok();
    site.reload(&WITH_DATABASE.replace(r#", "main.add_note""#, ""));
    assert_eq!(site.post("/a/notes/2", "forbidden").status, 500);
    (site.service_log()).wait_for("service `a` may not call `main.add_note`");
    assert_eq!(site.get("/a/notes/1").ok(), "allowed");
    assert_eq!(site.get("/a/notes/2").status, 404);
}

fn a_new_migration_is_applied() {
    let site = Site::start(WITH_DATABASE);
    site.post("/a/notes/1", "old").ok();
    let migration = "ALTER TABLE notes ADD COLUMN author TEXT;\nUPDATE notes SET body = 'new';\n";
    site.write("db/migrations/2_add_author.sql", migration);
    site.admin(&["reload"]);
    assert_eq!(site.get("/a/notes/1").ok(), "new");
}

fn sighup_reloads() {
    let site = Site::start(PLAIN);
    site.configure("misspelt = true");
    site.launcher().signal(Signal::HUP);
    site.wait_for_output("the site goes on as it was");

    site.configure(&with_version(PLAIN, 2));
    site.launcher().signal(Signal::HUP);
    site.wait_for_output("reloaded: replaced service.a");
    assert_eq!(site.get("/a").field("x-version"), Some("2"));
}

fn a_listener_can_be_added_moved_and_removed() {
    let site = Site::start(PLAIN);
    // No other test uses these addresses, so none can take a port that is given up.
    let listen_on = |ip: &str| -> SocketAddr {
        site.reload(&format!(
            "{PLAIN}[[listener]]\naddress = \"127.0.0.1:0\"\n\
             [[listener]]\nname = \"extra\"\naddress = \"{ip}:0\"\n"
        ));
        let status = site.status_of("dispatcher.extra");
        let address: SocketAddr = status["address"].as_str().unwrap().parse().unwrap();
        assert_eq!(address.ip().to_string(), ip);
        assert_eq!(Client::connect(address).ask(get("/a")).ok(), "GET /a");
        address
    };
    let wait_for_closure =
        |address| wait_until("the port to close", || TcpStream::connect(address).is_err());

    let replaced = replaced_by(&site, || {
        let first = listen_on("127.0.0.2");
        let second = listen_on("127.0.0.3");
        wait_for_closure(first);
        site.reload(PLAIN);
        wait_for_closure(second);
    });
    assert_eq!(replaced, NOBODY);
    assert_eq!(site.get("/a").ok(), "GET /a");
}
