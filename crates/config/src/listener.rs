//! `[[listener]]`: an address that the site accepts connections on.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crate::Config;
use crate::error::{Result, quote};
use crate::name::Name;
use crate::scalar::duration;
use crate::source::Located;
use crate::tree::Content;
use crate::walk::{Keys, Table, Value};

const KEYS: Keys = &[
    r#"name = "public""#,
    r#"address = "127.0.0.1:8080""#,
    r#"head_timeout = "10s""#,
    r#"idle_timeout = "60s""#,
];

/// Each listener is a process, with a channel to each of its services.
const MAX_LISTENERS: usize = 64;
const DEFAULT_NAME: &str = "default";
/// Ample for a head on a poor link, and soon rid of a client that trickles one.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for a reader's next click to reuse the connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Listener {
    pub name: Name,
    /// Port 0 leaves the choice to the kernel.
    pub address: Located<SocketAddr>,
    /// How long a client may take over a request's head.
    pub head_timeout: Duration,
    /// How long a connection may be silent between requests.
    pub idle_timeout: Duration,
}

pub(crate) fn read_all(value: Value<'_>) -> Result<Vec<Listener>> {
    let mut listeners = Vec::new();
    for value in value.repeated(MAX_LISTENERS)? {
        listeners.push(read(value, &listeners)?);
    }
    Ok(listeners)
}

/// Only a database's own machine can do without. `root` is the whole config.
pub(crate) fn require_one(root: &Table<'_>, site: &Config) -> Result<()> {
    let has_routes = site.services.iter().any(|own| !own.routes.is_empty());
    let has_remote = site.databases.iter().any(|own| own.remote.is_some());
    if !site.listeners.is_empty() || (has_remote && !has_routes) {
        return Ok(());
    }
    let help = "replace this line with a `[[listener]]` that has an `address`";
    Err((root.require("listener")?).error("the site has no listener", help))
}

fn read(value: Value<'_>, earlier: &[Listener]) -> Result<Listener> {
    let table = value.table(KEYS)?;
    let name = table.read("name", Value::text)?.unwrap_or(DEFAULT_NAME);
    let named_at = table.get("name").unwrap_or(value);
    let listener = Listener {
        name: Name::parse(name, named_at)?,
        address: address(table.require("address")?)?,
        head_timeout: table
            .read("head_timeout", duration)?
            .unwrap_or(HEAD_TIMEOUT),
        idle_timeout: table
            .read("idle_timeout", duration)?
            .unwrap_or(IDLE_TIMEOUT),
    };
    for other in earlier {
        let place = &other.address.location;
        if other.name == listener.name {
            let cause = format!("the listener at {place} is also named `{name}`");
            let help = "give each listener a name of its own, such as `name = \"admin\"`";
            return Err(named_at.error(cause, help));
        }
        refuse_overlap(&listener.address, &other.address)?;
    }
    Ok(listener)
}

pub(crate) fn refuse_overlap(own: &Located<SocketAddr>, other: &Located<SocketAddr>) -> Result<()> {
    if overlap(own.value, other.value) {
        let cause = format!(
            "this address is taken by {}, at {}",
            other.value, other.location
        );
        return Err(own.location.error(cause, "give each its own port"));
    }
    Ok(())
}

fn overlap(one: SocketAddr, other: SocketAddr) -> bool {
    let either_is_any = one.ip().is_unspecified() || other.ip().is_unspecified();
    let same_port = one.port() != 0 && one.port() == other.port();
    same_port && (one == other || (either_is_any && one.is_ipv4() == other.is_ipv4()))
}

pub(crate) fn address(value: Value<'_>) -> Result<Located<SocketAddr>> {
    let text = match value.content() {
        Content::Integer(Some(port)) => port.to_string(),
        _ => value.text()?.to_owned(),
    };
    text.parse()
        .map(|address| value.locate(address))
        .map_err(|_| {
            let (problem, help) = diagnose(&text);
            value.error(format!("the address {} {problem}", quote(&text)), help)
        })
}

fn diagnose(text: &str) -> (&'static str, String) {
    let choices = |port: u16| {
        format!(
            "write \"127.0.0.1:{port}\" for this machine only, or \"0.0.0.0:{port}\" for everyone"
        )
    };
    let any_port = || choices(8080);
    if text.contains('/') {
        return ("must have no scheme or path", any_port());
    }
    if text.contains(char::is_whitespace) {
        return ("has a space in it", "remove the space".to_owned());
    }
    let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
    if let Ok(ip) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
        let example = SocketAddr::new(ip, 8080);
        return match host.parse::<IpAddr>().ok().zip(port.parse().ok()) {
            Some(meant) => (
                "needs brackets around its IPv6 part",
                format!("write \"{}\"", SocketAddr::from(meant)),
            ),
            None => ("has no port", format!("add one, as in \"{example}\"")),
        };
    }
    match (host, port.parse()) {
        (_, Err(_)) => ("does not end in a port from 0 to 65535", any_port()),
        ("" | "*", Ok(port)) => ("has a port but no IP address", choices(port)),
        (_, Ok(port)) => ("needs an IP address, not a host name", choices(port)),
    }
}
