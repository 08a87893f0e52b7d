//! Compiles a list of networks into classic BPF that looks at a packet's source address.

use std::net::IpAddr;

use casemate_launcher::Instruction;
use ipnet::IpNet;
use nix::libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_B, BPF_JA, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_MEM, BPF_RET,
    BPF_RSH, BPF_ST, BPF_W,
};

/// The most that the [`size`]s of one program's networks may add up to. The kernel translates a
/// program, and the result must fit in `net.core.optmem_max`, which before Linux 6.9 is 20 KiB.
pub(super) const ROOM: usize = 256;

/// What a filter gives.
pub(super) const DROP: u32 = 0;
pub(super) const PASS: u32 = u32::MAX;

/// The offset at which a program finds the IP header: Linux's `SKF_NET_OFF`.
pub(super) const IP_HEADER: u32 = -0x10_0000_i32 as u32;
const IPV4_SOURCE: u32 = IP_HEADER + 12;
const IPV6_SOURCE: u32 = IP_HEADER + 8;
/// A filter's packet begins with its TCP header.
const TCP_FLAGS: u32 = 13;
const SYN: u32 = 0x02;

/// The first network that holds the source decides what the program gives.
pub(super) type Cases = Vec<(IpNet, u32)>;

pub(super) fn size<'a>(networks: impl IntoIterator<Item = &'a IpNet>) -> usize {
    let size = |network: &IpNet| match network {
        IpNet::V4(_) => 1,
        IpNet::V6(_) => 2,
    };
    networks.into_iter().map(size).sum()
}

/// It asks only about a packet that opens a connection. An accepted socket inherits its listener's
/// filter, and so pays three instructions a packet, whatever the number of networks.
pub(super) fn filter(cases: &Cases, otherwise: u32) -> Vec<Instruction> {
    let mut program = vec![
        step(BPF_LD | BPF_B | BPF_ABS, TCP_FLAGS),
        jump(BPF_JSET, SYN, 1, 0),
        step(BPF_RET, PASS),
    ];
    program.extend(by_source(cases, otherwise));
    program
}

/// The packet says which family it is of, since an IPv6 listener may get both.
pub(super) fn by_source(cases: &Cases, otherwise: u32) -> Vec<Instruction> {
    let of = |is_ipv4| (cases.iter()).filter(move |(own, _)| own.addr().is_ipv4() == is_ipv4);
    let ipv4 = family(IPV4_SOURCE, 1, of(true), otherwise);
    let ipv6 = family(IPV6_SOURCE, 4, of(false), otherwise);
    let version = vec![
        step(BPF_LD | BPF_B | BPF_ABS, IP_HEADER),
        step(BPF_ALU | BPF_RSH, 4),
        jump(BPF_JEQ, 4, 1, 0),
        step(BPF_JMP | BPF_JA, ipv4.len() as u32),
    ];
    [version, ipv4, ipv6].concat()
}

fn family<'a>(
    source: u32,
    words: u32,
    cases: impl Iterator<Item = &'a (IpNet, u32)>,
    otherwise: u32,
) -> Vec<Instruction> {
    let mut program = Vec::new();
    // To read the packet is a call in the kernel, so the address is copied once.
    for word in 0..words {
        program.push(step(BPF_LD | BPF_W | BPF_ABS, source + 4 * word));
        program.push(step(BPF_ST, word));
    }
    program.extend(cases.flat_map(|(network, result)| case(network, *result)));
    program.push(step(BPF_RET, otherwise));
    program
}

/// Gives `result` if the source is in `network`, and otherwise goes on to what follows it.
fn case(network: &IpNet, result: u32) -> Vec<Instruction> {
    let parts = words(network.network()).zip(words(network.netmask()));
    let parts: Vec<_> = (0..).zip(parts).collect();
    // Built from its end, so that each comparison knows how much to skip.
    let mut reversed = vec![step(BPF_RET, result)];
    for &(word, (bits, mask)) in parts.iter().rev().filter(|(_, (_, mask))| *mask != 0) {
        reversed.push(jump(BPF_JEQ, bits, 0, reversed.len() as u8));
        reversed.extend((mask != u32::MAX).then(|| step(BPF_ALU | BPF_AND, mask)));
        reversed.push(step(BPF_LD | BPF_MEM, word));
    }
    reversed.reverse();
    reversed
}

fn words(address: IpAddr) -> impl Iterator<Item = u32> {
    let (bits, count) = match address {
        IpAddr::V4(address) => (address.to_bits().into(), 1),
        IpAddr::V6(address) => (address.to_bits(), 4),
    };
    (0..count)
        .rev()
        .map(move |word| (bits >> (32 * word)) as u32)
}

fn step(code: u32, value: u32) -> Instruction {
    Instruction {
        code,
        if_true: 0,
        if_false: 0,
        value,
    }
}

fn jump(test: u32, value: u32, if_true: u8, if_false: u8) -> Instruction {
    Instruction {
        if_true,
        if_false,
        ..step(BPF_JMP | test, value)
    }
}
