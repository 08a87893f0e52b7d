//! From a destination to a connection: look up, check, and connect to exactly what was checked.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::resolver::Resolver;
use crate::{Destination, Way, addresses};

/// Time for a second name server, if the first is silent.
const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(15);
/// Time for three lost packets.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long one address has before the next is tried beside it, as RFC 8305 advises.
const HEAD_START: Duration = Duration::from_millis(250);
/// The most addresses that are tried for one connection.
const MAX_ADDRESSES: usize = 6;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub cause: String,
    pub help: String,
}

pub(crate) async fn dial(to: &Destination, resolver: &Resolver) -> Result<TcpStream, Failure> {
    let (addresses, help) = match &to.way {
        Way::ConnectTo(address) => (
            vec![*address],
            "start the server there, or correct `connect_to` under [egress]",
        ),
        Way::LookUp(allowed) => {
            let answer = timeout(LOOK_UP_TIMEOUT, resolver.look_up(&to.name)).await;
            let answer = answer.unwrap_or_else(|_| Err("no name server answered".into()));
            let found = answer.map_err(|cause| Failure {
                cause,
                help: "check the name; if this host's name servers have changed, run `casemate restart egress`".into(),
            })?;
            (
                choose(to, &found, allowed)?,
                "check the port, and that the server is up and no firewall is in the way",
            )
        }
    };
    let connected = timeout(CONNECT_TIMEOUT, race(&addresses, TcpStream::connect)).await;
    let late = || format!("{} did not answer in {CONNECT_TIMEOUT:?}", addresses[0]);
    connected
        .unwrap_or_else(|_| Err(late()))
        .map_err(|cause| Failure {
            cause,
            help: help.into(),
        })
}

/// Those that may be tried, of which there is one at least. The two families take turns.
fn choose(
    to: &Destination,
    found: &[IpAddr],
    allowed: &[IpNet],
) -> Result<Vec<SocketAddr>, Failure> {
    let objection = |address: &IpAddr| addresses::objection(*address, allowed);
    let mut fit = found
        .iter()
        .filter(|own| objection(own).is_none())
        .peekable();
    let Some(&first) = fit.peek() else {
        let mut found: Vec<_> = found.iter().map(IpAddr::to_canonical).collect();
        found.sort();
        found.dedup();
        found.truncate(MAX_ADDRESSES);
        let class = |own| format!("{own} ({})", objection(own).unwrap_or_default());
        let classes: Vec<_> = found.iter().map(class).collect();
        let quoted: Vec<_> = found.iter().map(|own| format!("\"{own}\"")).collect();
        return Err(Failure {
            cause: format!("it has no public address, only {}", classes.join(", ")),
            help: format!(
                "if that is meant, add `\"{to}\" = [{}]` under [egress.allow_private]",
                quoted.join(", ")
            ),
        });
    };
    let (preferred, others): (Vec<&IpAddr>, _) =
        fit.partition(|own| own.is_ipv4() == first.is_ipv4());
    let turns = (0..MAX_ADDRESSES).flat_map(|turn| [preferred.get(turn), others.get(turn)]);
    let with_port = |address: &&IpAddr| SocketAddr::new(**address, to.inside.port());
    Ok(turns.flatten().take(MAX_ADDRESSES).map(with_port).collect())
}

/// The first to connect wins. If none does, it tells how each failed.
async fn race<T: 'static, F: Future<Output = io::Result<T>> + 'static>(
    addresses: &[SocketAddr],
    connect: impl Fn(SocketAddr) -> F,
) -> Result<T, String> {
    let (mut untried, mut attempts) = (addresses.iter(), JoinSet::new());
    let mut failures = Vec::new();
    loop {
        if let Some(&address) = untried.next() {
            let attempt = connect(address);
            attempts.spawn_local(async move {
                attempt.await.map_err(|error| format!("{address}: {error}"))
            });
        }
        tokio::select! {
            ended = attempts.join_next() => match ended {
                Some(Ok(Ok(connection))) => return Ok(connection),
                Some(Ok(Err(failure))) => failures.push(failure),
                Some(Err(panic)) => failures.push(panic.to_string()),
                None => return Err(failures.join("; ")),
            },
            () = sleep(HEAD_START), if untried.len() > 0 => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(found: &str) -> Result<String, Failure> {
        let to = Destination {
            name: "api.test".into(),
            inside: "127.0.2.1:443".parse().unwrap(),
            way: Way::LookUp(Vec::new()),
        };
        let found: Vec<_> = found.split(' ').map(|own| own.parse().unwrap()).collect();
        let all = choose(&to, &found, &[])?;
        Ok(all
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(" "))
    }

    #[test]
    fn only_public_addresses_are_chosen_and_the_families_take_turns() {
        assert_eq!(
            chosen("10.0.0.1 2a00::1 2a00::2 ::1 2a00::3 1.0.0.1").unwrap(),
            "[2a00::1]:443 1.0.0.1:443 [2a00::2]:443 [2a00::3]:443"
        );
        let Failure { cause, help } = chosen("::ffff:10.0.0.1 10.0.0.1 ::1").unwrap_err();
        assert!(
            cause.ends_with("only 10.0.0.1 (private), ::1 (loopback)"),
            "{cause}"
        );
        assert!(
            help.contains(r#""api.test:443" = ["10.0.0.1", "::1"]"#),
            "{help}"
        );
    }

    /// Nothing is connected to. Port 0 never answers, 1 refuses, and the rest accept.
    async fn raced(ports: &[u16]) -> Result<u16, String> {
        let addresses: Vec<_> = (ports.iter())
            .map(|&port| ([127, 0, 0, 1], port).into())
            .collect();
        let connect = async |address: SocketAddr| match address.port() {
            0 => std::future::pending().await,
            1 => Err(io::Error::other("refused")),
            port => Ok(port),
        };
        race(&addresses, connect).await
    }

    #[tokio::test(flavor = "local")]
    async fn a_silent_or_refusing_address_gives_way_to_the_next() {
        assert_eq!(raced(&[2, 3]).await, Ok(2));
        assert_eq!(raced(&[0, 1, 0, 4]).await, Ok(4));
        assert_eq!(raced(&[0, 0, 0, 0, 5]).await, Ok(5));
        let failure = "127.0.0.1:1: refused; 127.0.0.1:1: refused";
        assert_eq!(raced(&[1, 1]).await, Err(failure.into()));
    }
}
