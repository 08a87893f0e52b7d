//! The programs, run by a small interpreter on seeded random lists and addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use casemate_launcher::Instruction;
use fastrand::Rng;

use super::program::IP_HEADER;
use super::*;

const SYN: u8 = 0x02;
const ACK: u8 = 0x10;

/// The codes are written out, from the kernel's `filter.rst`, to be independent of the compiler's.
fn run(program: &[Instruction], source: IpAddr, flags: u8) -> u32 {
    let ip = match source {
        IpAddr::V4(own) => [&[0x45][..], &[0xaa; 11], &own.octets(), &[0xbb; 4]].concat(),
        IpAddr::V6(own) => [&[0x64][..], &[0xaa; 7], &own.octets(), &[0xbb; 16]].concat(),
    };
    let tcp = [&[0; 13][..], &[flags], &[0; 6]].concat();
    let at = |offset: u32| match offset.checked_sub(IP_HEADER) {
        Some(offset) => &ip[offset as usize..],
        None => &tcp[offset as usize..],
    };
    let (mut next, mut held, mut memory) = (0, 0, [None; 16]);
    loop {
        let step = program[next];
        let skip = |holds| usize::from(if holds { step.if_true } else { step.if_false });
        next += 1;
        match step.code {
            0x02 => memory[step.value as usize] = Some(held),
            0x05 => next += step.value as usize,
            0x06 => return step.value,
            0x15 => next += skip(held == step.value),
            0x20 => held = u32::from_be_bytes(*at(step.value).first_chunk().unwrap()),
            0x30 => held = at(step.value)[0].into(),
            0x45 => next += skip(held & step.value != 0),
            0x54 => held &= step.value,
            0x60 => held = memory[step.value as usize].unwrap(),
            0x74 => held >>= step.value,
            code => panic!("{code:#x}"),
        }
    }
}

/// Each is a few bits away from one of two others, so that networks nest and nearly match.
fn address(random: &mut Rng) -> IpAddr {
    let mut bits: u128 = 0x2001_0db8_8000_7fff_0123_4567_c000_0201;
    let width = if random.bool() { 32 } else { 128 };
    for _ in 0..random.u8(..4) {
        bits ^= 1 << random.u8(..width);
    }
    match width {
        32 => Ipv4Addr::from(bits as u32).into(),
        _ => Ipv6Addr::from(bits).into(),
    }
}

fn networks(random: &mut Rng, most: usize) -> Vec<IpNet> {
    let count = random.usize(..=most);
    let network = |_| {
        let host = IpNet::from(address(random));
        let longest = host.max_prefix_len();
        let length = random.u8(..=longest).max(random.u8(..=longest));
        IpNet::new_assert(host.addr(), length).trunc()
    };
    (0..count).map(network).collect()
}

fn holds(networks: &[IpNet], address: IpAddr) -> bool {
    networks.iter().any(|network| network.contains(&address))
}

/// One case in four has more networks than fit.
fn most(seed: u64) -> usize {
    if seed.is_multiple_of(4) { 300 } else { 6 }
}

/// The three instructions of a filter, both families' own, and 10 at most for an IPv6 network.
const LONGEST: usize = 3 + 16 + ROOM * 5;

#[test]
fn a_filter_drops_whom_the_rules_bar_and_nobody_else() {
    let (mut dropped, mut served, mut missed) = (0, 0, 0);
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let balancers = networks(random, if seed % 40 == 0 { 300 } else { 1 });
        let rules = Vec::from_iter((0..random.u8(..4)).map(|_| Rule {
            routes: Vec::new(),
            allow: random.bool().then(|| networks(random, most(seed))),
            deny: networks(random, most(seed) / 2),
            rate_limit: None,
        }));
        let mut screen = Screen::default();
        add_filter(&mut screen, &rules, &balancers);
        assert!(screen.filter.len() <= LONGEST, "{seed}");
        let drops =
            |source, flags| !screen.filter.is_empty() && run(&screen.filter, source, flags) == DROP;
        for source in (0..50).map(|_| address(random)) {
            let bars = |rule: &Rule| {
                holds(&rule.deny, source)
                    || (rule.allow.as_ref()).is_some_and(|own| !holds(own, source))
            };
            let is_barred = rules.iter().any(bars) && !holds(&balancers, source);
            match (is_barred, drops(source, SYN)) {
                (true, true) => dropped += 1,
                (false, false) => served += 1,
                (true, false) if !screen.warnings.is_empty() => missed += 1,
                other => panic!("{seed}: {source}: {other:?}"),
            }
            assert!(!drops(source, ACK), "{seed}: {source}");
        }
    }
    assert!(dropped > 1000 && served > 1000 && missed > 0);
}

#[test]
fn each_client_is_steered_to_a_queue_that_only_its_class_has() {
    let (mut steered, mut left_out) = (0, 0);
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        // No two have one priority, so a queue's tells whose it is.
        let mut priorities = [0, i16::MIN, 3, -2, 7, 1];
        random.shuffle(&mut priorities[2..]);
        let classes = priorities.map(|priority| ClassView {
            name: priority.to_string(),
            priority,
        });
        let balancers = networks(random, 1);
        let listed = networks(random, most(seed)).into_iter();
        let mut listed = Vec::from_iter(listed.map(|network| (network, random.u8(3..6))));
        listed.sort_by_key(|&(network, _)| (Reverse(network.prefix_len()), network));
        listed.dedup_by_key(|(network, _)| *network);
        let membership = Membership {
            networks: listed.clone(),
            others: if random.bool() { 0 } else { 2 },
        };
        let others = membership.others;

        let mut screen = Screen::default();
        let queues = add_queues(&mut screen, membership, &classes, &balancers);
        assert_eq!(screen.last_queue + 1, queues.len());
        assert_eq!(screen.steering.is_empty(), queues.len() == 1);
        assert!(screen.steering.len() <= LONGEST, "{seed}");
        left_out += screen.warnings.len();
        listed.retain(|&(_, class)| {
            let name = format!("`{}`", classes[usize::from(class)].name);
            !screen.warnings.iter().any(|own| own.contains(&name))
        });
        for source in (0..50).map(|_| address(random)) {
            let found = listed.iter().find(|(own, _)| own.contains(&source));
            let found = found.filter(|_| !holds(&balancers, source));
            let class = found.map_or(others, |&(_, class)| class);
            let queue = match &screen.steering[..] {
                [] => 0,
                program => run(program, source, SYN) as usize,
            };
            let expected = priorities[usize::from(class)];
            assert_eq!(queues[queue], expected, "{seed}: {source}");
            steered += usize::from(queue > 0);
        }
    }
    assert!(steered > 1000 && left_out > 0);
}
