//! What the daemon asks of DNS, and makes of the answers. The site has a `resolv.conf` of its own.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::sync::mpsc::{self, Receiver};

use super::{mocks, service};
use crate::harness::{Site, assert_has, tests};

tests! {
    only_listed_names_are_asked_for_and_each_answer_is_judged needs [Root, Program("unshare")],
}

const HEADER: usize = 12;
const A: u8 = 1;
const AAAA: u8 = 28;

/// Each is on loopback, where the test's mock has `127.0.0.1`.
const RECORDS: [(&str, &str); 3] = [
    ("allowed.test", "127.0.0.1"),
    ("turned.test", "127.0.0.1"),
    ("mapped.test", "::ffff:127.0.0.1"),
];

/// The name in a query, and the reply.
fn answer(query: &[u8]) -> (String, Vec<u8>) {
    let (mut labels, mut rest) = (Vec::new(), &query[HEADER..]);
    while let [length @ 1..=63, after @ ..] = rest {
        let label;
        (label, rest) = after.split_at(usize::from(*length));
        labels.push(str::from_utf8(label).unwrap());
    }
    let (name, kind) = (labels.join("."), rest[2]);
    let record = RECORDS.iter().find(|(own, _)| *own == name);
    let data = match (record.map(|(_, address)| address.parse().unwrap()), kind) {
        (Some(IpAddr::V4(address)), A) => address.octets().to_vec(),
        (Some(IpAddr::V6(address)), AAAA) => address.octets().to_vec(),
        _ => Vec::new(),
    };
    let (code, answers) = (if record.is_some() { 0 } else { 3 }, !data.is_empty());
    let header = [0x81, 0x80 | code, 0, 1, 0, answers.into(), 0, 0, 0, 0];
    let question = &query[HEADER..query.len() - rest.len() + 5];
    let mut reply = [&query[..2], &header, question].concat();
    if answers {
        reply.extend([0xc0, 12, 0, kind, 0, 1, 0, 0, 0, 0, 0, data.len() as u8]);
        reply.extend(data);
    }
    (name, reply)
}

/// Its address, and the names that it is asked for. `resolv.conf` cannot give a port.
fn name_server() -> (Ipv4Addr, Receiver<String>) {
    let address = Ipv4Addr::from(0x7f80_0000 | std::process::id());
    let (socket, (tell, asked)) = (UdpSocket::bind((address, 53)).unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length, asker)) = socket.recv_from(&mut query) {
            let (name, reply) = answer(&query[..length]);
            let _ = tell.send(name);
            socket.send_to(&reply, asker).unwrap();
        }
    });
    (address, asked)
}

fn only_listed_names_are_asked_for_and_each_answer_is_judged() {
    let ((server, asked), port) = (name_server(), mocks::http("inside"));
    let names = ["allowed.test", "turned.test", "mapped.test", "missing.test"];
    let listed = names.map(|name| format!("{name}:{port}"));
    let allowance = format!("[egress.allow_private]\n'{}' = ['127.0.0.1']\n", listed[0]);
    let config = service("a", &listed.each_ref().map(String::as_str)) + &allowance;
    let mut site = Site::new(&config);
    site.write("resolv.conf", &format!("nameserver {server}\nsearch .\n"));
    let script = "mount --bind resolv.conf /etc/resolv.conf && exec \"$@\"";
    site.run(&mut site.command_through(&["unshare", "--mount", "sh", "-c", script, "sh"]));
    let fetch = |name| site.post("/a/fetch", format!("http://{name}:{port}/")).ok();

    assert_eq!(fetch("allowed.test"), "inside");
    let not_public = "it has no public address, only 127.0.0.1 (loopback)";
    for (name, cause) in [
        ("turned.test", not_public),
        ("mapped.test", not_public),
        ("missing.test", "failed to lookup address"),
    ] {
        assert_has(&fetch(name), "failed");
        let line = format!("could not reach {name}:{port}: {cause}");
        site.service_log().wait_for(&line);
    }
    assert_has(&fetch("a-secret.allowed.test"), "failed");
    site.stop();
    let asked: BTreeSet<_> = asked.try_iter().collect();
    assert_eq!(asked, names.map(String::from).into());
    assert_eq!(site.service_log().lines_with("denied"), [""; 0]);
}
