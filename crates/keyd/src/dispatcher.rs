//! Serves one dispatcher: its listener's certificates, and signatures by their keys.
//!
//! It reads no request while an answer is unsent, so one that does not read holds up only itself.

use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use casemate_wire::control::Peer;
use casemate_wire::keys::{Certificate, FromKeyd, Sign};
use casemate_wire::{ChannelError, Reader, Writer};

use crate::listener::Unsigned;
use crate::shared::Shared;

/// How long it signs for one dispatcher before it answers, and the others have their turns.
const TURN: Duration = Duration::from_millis(1);

struct Channel {
    shared: Rc<Shared>,
    peer: Peer,
    writer: Writer<FromKeyd>,
    reader: Reader<Sign>,
    told: Option<Vec<Certificate>>,
    was_warned: bool,
}

/// The dispatcher counts as present from now, and not from the first poll.
pub(crate) fn serve(
    shared: Rc<Shared>,
    peer: Peer,
    end: OwnedFd,
) -> impl Future<Output = ChannelError> {
    let (writer, reader) = casemate_wire::open(end);
    let mut channel = Channel {
        shared,
        peer,
        writer,
        reader,
        told: None,
        was_warned: false,
    };
    channel.has_read(0);
    async move {
        let Err(error) = channel.run().await;
        error
    }
}

impl Channel {
    async fn run(&mut self) -> Result<Infallible, ChannelError> {
        let mut editions = self.shared.edition.subscribe();
        editions.mark_changed();
        loop {
            tokio::select! {
                biased;
                _ = editions.changed() => {
                    let edition = *editions.borrow_and_update();
                    self.tell().await?;
                    self.has_read(edition);
                }
                request = self.reader.receive() => self.take_turn(request?).await?,
            }
        }
    }

    async fn tell(&mut self) -> Result<(), ChannelError> {
        let certificates = (self.shared.keyring().listener(&self.peer.member.name))
            .map_or_else(Vec::new, |listener| listener.certificates.clone());
        if self.told.as_ref() == Some(&certificates) {
            return Ok(());
        }
        self.told = Some(certificates.clone());
        if let Err(error) = (self.writer).push(&FromKeyd::Certificates(certificates), None) {
            tracing::error!(
                "cannot send {} its certificates: {error}\nhelp: give the listener fewer",
                self.peer.member
            );
        }
        self.writer.flush().await?;
        self.writer.delivered().await
    }

    fn has_read(&self, edition: u64) {
        let entry = (self.peer.member.name.clone(), edition);
        (self.shared.dispatchers).send_modify(|all| _ = all.insert(self.peer.instance, entry));
    }

    async fn take_turn(&mut self, first: Sign) -> Result<(), ChannelError> {
        let began = Instant::now();
        let mut next = Some(first);
        while let Some(request) = next {
            let answer = FromKeyd::Signature(request.number, self.sign(&request));
            (self.writer.push(&answer, None)).expect("a signature fits");
            next = match began.elapsed() < TURN {
                true => self.reader.buffered()?,
                false => None,
            };
        }
        self.writer.flush().await?;
        tokio::task::yield_now().await;
        Ok(())
    }

    fn sign(&mut self, request: &Sign) -> Option<Vec<u8>> {
        let member = &self.peer.member;
        let signed = self.shared.keyring().listener(&member.name)?.sign(request);
        if signed == Err(Unsigned::NotAHandshake) && !std::mem::replace(&mut self.was_warned, true)
        {
            tracing::error!("refused to sign for {member} what is not a part of a TLS handshake");
        }
        signed.ok()
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        (self.shared.dispatchers).send_modify(|all| _ = all.remove(&self.peer.instance));
    }
}
