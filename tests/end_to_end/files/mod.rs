//! The built-in service for static files.

mod caching;
mod changes;
mod connections;
mod downloads;
mod names;
mod walls;

use std::fs::{self, File};
use std::time::SystemTime;

use crate::harness::{Delivery, Response, Site, request};

const BROWSER: &str = "Accept: text/html,application/xhtml+xml,*/*;q=0.8";

/// Far more than the kernel holds for a client that does not read.
const HUGE: u64 = 1 << 30;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let tests = [
        downloads::tests(),
        caching::tests(),
        changes::tests(),
        connections::tests(),
        names::tests(),
        walls::tests(),
    ];
    tests.into_iter().flatten().collect()
}

/// `lines` follow those that make `public/` the files of `service.assets`, at `/static`.
fn config(lines: &str) -> String {
    format!("[service.assets]\nstatic = \"public\"\nroutes = [\"/static\"]\n{lines}\n")
}

/// Its one file is `a.txt`, which says "hello".
fn start(config: &str) -> Site {
    run(Site::new(config))
}

fn start_by(delivery: Delivery, config: &str) -> Site {
    run(delivery.site(config))
}

fn run(mut site: Site) -> Site {
    site.write("public/a.txt", "hello");
    site.run(&mut site.command());
    site
}

fn get_with(site: &Site, target: &str, fields: &[&str]) -> Response {
    let mut client = site.connect();
    client.send(request("GET", target, fields));
    let mut response = client.head();
    if response.status != 304 {
        let length = response.field("content-length").unwrap();
        response.body = client.bytes(length.parse().unwrap());
    }
    response
}

/// Too much to be sent from memory. No two of its lines are the same.
fn large_text() -> String {
    (0..400_000).map(|line| format!("{line:07}\n")).collect()
}

/// It takes no room on disk.
fn write_zeros(site: &Site, name: &str, size: u64) {
    site.write(name, "");
    open_to_write(site, name).set_len(size).unwrap();
}

fn open_to_write(site: &Site, name: &str) -> File {
    File::options().write(true).open(site.path(name)).unwrap()
}

fn set_modified(site: &Site, name: &str, time: SystemTime) {
    open_to_write(site, name).set_modified(time).unwrap();
}

fn modified(site: &Site, name: &str) -> SystemTime {
    fs::metadata(site.path(name)).unwrap().modified().unwrap()
}
