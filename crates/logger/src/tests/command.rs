//! A logger that is given no files.

use super::*;

#[test]
fn a_command_is_shown_every_line_bare_and_escaped() {
    let files = Files(TempDir::new().unwrap());
    let logger = Logger::new(files.open("terminal")).unwrap();
    let mut site = Site { logger, files };
    let mut proxy = site.link(Role::Proxy, "main");
    proxy.send(event(Level::Error, "no such table\x1b\nhelp: make it"));
    // More than a site's logger would keep for its terminal.
    let long = "x".repeat(16 * 1024);
    for _ in 0..64 {
        assert!(proxy.send(info(&long)));
        site.settle();
    }
    let lines = site.stop().lines("terminal");
    assert_eq!(lines[..2], ["error: no such table\\x1b", "help: make it"]);
    assert_eq!(lines[2..], vec![long; 64]);
}
