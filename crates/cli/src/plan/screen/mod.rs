//! What the kernel does with a listener's connections before they are accepted: it drops those
//! that the rules bar, and gives each class a queue of its own.
//!
//! The dispatcher applies all rules and classes again. So what does not fit in a `program` is left
//! out, in a way that never drops a client whom the rules would serve.

mod program;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use casemate_config::{Config, Listener, Membership, Rule};
use casemate_launcher::Screen;
use casemate_wire::class::ClassView;
use ipnet::IpNet;

use program::{Cases, DROP, PASS, ROOM, size};

/// With the priority of each of its queues.
pub(super) fn plan(config: &Config, listener: &Listener) -> (Screen, Vec<i16>) {
    let balancers = listener.balancers.as_ref();
    let balancers = balancers.map_or(&[][..], |own| &own.addresses);
    let mut screen = Screen::default();
    // An authority validates from addresses that nobody lists.
    if listener.acme().is_none() {
        add_filter(&mut screen, &listener.rules, balancers);
    }
    let (membership, classes) = (config.membership(listener), config.class_views());
    let priorities = add_queues(&mut screen, membership, &classes, balancers);
    (screen, priorities)
}

fn too_many(consequence: &str) -> String {
    format!(
        "{consequence}\nhelp: the kernel is given at most {ROOM} networks, with `balancers`, and \
         one of IPv6 counts as two; list fewer and wider ones"
    )
}

/// A balancer is never dropped: its connections carry other clients' requests.
fn add_filter(screen: &mut Screen, rules: &[Rule], balancers: &[IpNet]) {
    let rules = || rules.iter().filter(|rule| rule.routes.is_empty());
    let mut room = ROOM.saturating_sub(size(balancers));
    let mut is_whole = true;

    let mut allowed: Option<Vec<IpNet>> = None;
    for list in rules().filter_map(|rule| rule.allow.as_ref()) {
        let narrower = (size(list) <= room).then(|| match &allowed {
            Some(earlier) => in_both(earlier, list),
            None => list.clone(),
        });
        match narrower.filter(|narrower| size(narrower) <= room) {
            Some(narrower) => allowed = Some(narrower),
            None => is_whole = false,
        }
    }
    room -= size(allowed.iter().flatten());

    let mut denied = widest_first(rules().flat_map(|rule| rule.deny.clone()).collect());
    denied.retain(|network| {
        let left = room.checked_sub(size([network]));
        room = left.unwrap_or(room);
        is_whole &= left.is_some();
        left.is_some()
    });

    if !is_whole {
        let consequence = "some denied addresses are refused only once accepted";
        screen.warnings.push(too_many(consequence));
    }
    if allowed.is_some() || !denied.is_empty() {
        let otherwise = if allowed.is_some() { DROP } else { PASS };
        let cases = [
            all_giving(balancers, PASS),
            all_giving(&denied, DROP),
            all_giving(&allowed.unwrap_or_default(), PASS),
        ];
        screen.filter = program::filter(&cases.concat(), otherwise);
    }
}

/// Queue 0 is for the clients that no class lists by address, and for balancers.
fn add_queues(
    screen: &mut Screen,
    membership: Membership,
    classes: &[ClassView],
    balancers: &[IpNet],
) -> Vec<i16> {
    let Membership { networks, others } = membership;
    let priority = |class: u8| classes[usize::from(class)].priority;
    let mut listed: Vec<u8> = networks.iter().map(|&(_, class)| class).collect();
    listed.sort_by_key(|&class| (Reverse(priority(class)), class));
    listed.dedup();

    let mut room = ROOM.saturating_sub(size(balancers));
    let mut queues = vec![others];
    for class in listed {
        let own = networks.iter().filter(|(_, own)| *own == class);
        match room.checked_sub(size(own.map(|(network, _)| network))) {
            Some(left) => {
                room = left;
                queues.push(class);
            }
            None => {
                let name = &classes[usize::from(class)].name;
                let consequence = format!("class `{name}` has no accept queue of its own");
                screen.warnings.push(too_many(&consequence));
            }
        }
    }

    if queues.len() > 1 {
        let mut cases = all_giving(balancers, 0);
        cases.extend(networks.iter().filter_map(|(network, class)| {
            let queue = queues.iter().position(|own| own == class)?;
            Some((*network, queue as u32))
        }));
        screen.steering = program::by_source(&cases, 0);
        screen.last_queue = queues.len() - 1;
    }
    queues.into_iter().map(priority).collect()
}

/// Two networks that overlap are one inside the other.
fn in_both(one: &[IpNet], other: &[IpNet]) -> Vec<IpNet> {
    let inside = |inner: &[IpNet], outer: &[IpNet]| {
        let is_inside = |network: &&IpNet| outer.iter().any(|own| own.contains(*network));
        Vec::from_iter(inner.iter().filter(is_inside).copied())
    };
    widest_first([inside(one, other), inside(other, one)].concat())
}

/// With none twice.
fn widest_first(mut networks: Vec<IpNet>) -> Vec<IpNet> {
    networks.sort_by_key(|network| (network.prefix_len(), *network));
    networks.dedup();
    networks
}

fn all_giving(networks: &[IpNet], result: u32) -> Cases {
    networks.iter().map(|&network| (network, result)).collect()
}
