//! Existing servers, run by `command`.
//!
//! - `requests`: what passes to a server and back.
//! - `life`: starts, crashes, reloads and mistakes.
//! - `walls`: what a server cannot reach, with root and without.

mod life;
mod requests;
mod walls;

use libtest_mimic::Trial;

use crate::harness::Site;

pub(crate) fn tests() -> Vec<Trial> {
    let lists = [life::tests(), requests::tests(), walls::tests()];
    lists.into_iter().flatten().collect()
}

const SERVER: &str = include_str!("server.py");

/// More of the service's keys may follow.
const PYTHON: &str = r#"
[service.py]
command = ["/usr/bin/python3", "server.py"]
code = "my app"
routes = ["/py"]
"#;

/// [`PYTHON`] under another name and route, with an argument for the server.
fn python(name: &str, argument: &str) -> String {
    (PYTHON.replace(".py\"]", &format!(".py\", \"{argument}\"]")))
        .replace("service.py", &format!("service.{name}"))
        .replace("/py\"", &format!("/{name}\""))
}

/// Not yet started.
fn site_of(config: &str) -> Site {
    let site = Site::new(config);
    site.write("my app/server.py", SERVER);
    site
}

fn start(config: &str) -> Site {
    let mut site = site_of(config);
    site.run(&mut site.command());
    site
}
