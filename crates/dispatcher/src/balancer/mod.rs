//! What load balancers say about their clients.

use std::net::IpAddr;

use casemate_route::Head;

use crate::Settings;
use crate::client::{Client, Origin};
use crate::refusal::Refusal;

/// Whether a connection from this address carries many clients' requests.
pub(crate) fn is_balancer(settings: &Settings, address: IpAddr) -> bool {
    let mut networks = settings.balancers.iter().flat_map(|all| &all.addresses);
    networks.any(|network| network.contains(&address))
}

/// Whether a new connection from this address must open with the PROXY protocol's header.
pub(crate) fn expects_header(settings: &Settings, address: IpAddr) -> bool {
    false
}

/// Takes that header out of `unread`, and sets the client's origin. False if there is no good one.
pub(crate) async fn read_header(client: &mut Client) -> bool {
    false
}

pub(crate) fn origin_of(
    settings: &Settings,
    head: &Head<'_>,
    connection: Origin,
) -> Result<Origin, Refusal> {
    Ok(connection)
}
