//! What is not listed, or not public, or past a limit, fails; and the log says what to do.

use rustix::net::{AddressFamily, SocketType, bind, getsockname, socket};

use super::{connect_to, mocks, service};
use crate::harness::{Site, assert_has, tests};

tests! {
    what_is_not_listed_fails_and_the_log_has_the_line_to_add needs [Jails],
    an_address_that_is_not_public_needs_an_allowance needs [Jails],
    one_service_cannot_use_up_anothers_connections needs [Jails, Program("prlimit")],
}

fn what_is_not_listed_fails_and_the_log_has_the_line_to_add() {
    // It keeps its port, and does not listen.
    let deaf = socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    bind(
        &deaf,
        &"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap(),
    )
    .unwrap();
    let deaf_port = std::net::SocketAddr::try_from(getsockname(&deaf).unwrap())
        .unwrap()
        .port();
    let mock = mocks::http("secret");
    let config = [
        service("a", &["api.test:443", "down.test:80"]),
        service("b", &["mine.test:80"]),
        service("c", &[]),
        connect_to(&[
            ("api.test:443", mock),
            ("mine.test:80", mock),
            ("down.test:80", deaf_port),
        ]),
    ];
    let mut site = Site::start(&config.concat());
    let fails = |name: &str, url: &str| {
        assert_has(&site.post(&format!("/{name}/fetch"), url).ok(), "failed");
    };
    let is_logged = |text: &str| drop(site.service_log().wait_for(text));

    assert_eq!(site.post("/b/fetch", "http://mine.test/").ok(), "secret");
    (0..3).for_each(|_| fails("a", "http://mine.test/"));
    is_logged("service.a looked up mine.test, which it may not reach");
    is_logged(&site.place_of("casemate.toml", "egress = [\"api.test"));
    is_logged("\"mine.test:PORT\" to `egress` under [service.a]");

    fails("a", "http://api.test/");
    is_logged("add \"api.test:80\" to `egress` under [service.a], or have it use port 443");
    fails("a", &format!("http://127.0.0.1:{mock}/"));
    is_logged(&format!("service.a tried to connect to localhost:{mock},"));
    fails("a", "http://down.test/");
    is_logged(&format!(
        "could not reach down.test:80: 127.0.0.1:{deaf_port}: Connection refused"
    ));
    assert_has(&site.get("/a/listen").ok(), "failed");

    fails("c", &format!("http://127.0.0.1:{mock}/"));
    is_logged("`egress = [\"api.example.com:443\"]` under [service.c]");

    (0..30).for_each(|number| fails("b", &format!("http://n{number}.test/")));
    site.stop();
    let count = |text| site.service_log().lines_with(text).len();
    assert_eq!(count("service.a looked up"), 1);
    assert_eq!(count("service.b looked up"), 20);
    assert_eq!(count("the rest are not logged"), 1);
}

fn an_address_that_is_not_public_needs_an_allowance() {
    let listed = format!("localhost:{}", mocks::http("inside"));
    let config = service("a", &[&listed]);
    let allowing =
        |network| format!("{config}[egress.allow_private]\n\"{listed}\" = [\"{network}\"]\n");
    let site = Site::start(&config);
    let fetch = || site.post("/a/fetch", format!("http://{listed}/")).ok();

    assert_has(&fetch(), "failed");
    let log = site.service_log();
    log.wait_for("it has no public address, only 127.0.0.1 (loopback)");
    log.wait_for(&format!("add `\"{listed}\" = [\"127.0.0.1\""));
    site.reload(&allowing("10.0.0.0/8"));
    assert_has(&fetch(), "failed");
    site.reload(&allowing("127.0.0.0/8"));
    assert_eq!(fetch(), "inside");
    assert_has(
        &site.admin(&["audit"]),
        "(at a public address, or in 127.0.0.0/8)",
    );
}

fn one_service_cannot_use_up_anothers_connections() {
    let services = ["a", "b"].map(|name| service(name, &["echo.test:7"]));
    let mut site = Site::new(&(services.concat() + &connect_to(&[("echo.test:7", mocks::echo())])));
    site.run(&mut site.command_through(&["prlimit", "--nofile=800"]));
    let hold = |name: &str| site.post(&format!("/{name}/hold"), "echo.test:7").ok();

    assert_eq!((0..60).take_while(|_| hold("a") == "ping").count(), 50);
    site.service_log()
        .wait_for("service.a has 50 connections open");
    assert_eq!(hold("b"), "ping");
    site.get("/a/release").ok();
    crate::harness::wait_until("room for another", || hold("a") == "ping");
}
