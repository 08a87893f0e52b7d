//! A daemon survives any bytes from a peer. The first byte picks the kind of channel.
#![no_main]

use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use casemate_wire::{Inbox, Message, VERSION, acme, control, database, handoff, keys, log};

fn read<M: Message>(bytes: &[u8]) {
    let (mut peer, own) = UnixStream::pair().unwrap();
    peer.write_all(&[b"csmt", &VERSION.to_le_bytes()[..], bytes].concat())
        .unwrap();
    let mut inbox = Inbox::<M>::default();
    while inbox.fill(own.as_fd()).is_ok_and(|is_emptied| !is_emptied) {}
    let messages = std::iter::from_fn(|| inbox.pop().ok()?).count();
    // Each has a header of four bytes.
    assert!(messages <= bytes.len() / 4);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let readers = [
        read::<control::Report>,
        read::<handoff::FromService>,
        read::<database::ToProxy>,
        read::<log::Record>,
        read::<keys::Sign>,
        read::<acme::Question>,
    ];
    if let Some((&kind, bytes)) = input.split_first() {
        readers[usize::from(kind) % readers.len()](bytes);
    }
});
