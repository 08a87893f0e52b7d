//! The sending half of a channel: messages become frames, and frames leave in batches.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use crate::{GREETING, HEADER, LENGTH_BITS, Message, codec};

/// The most descriptors in one `sendmsg`. The kernel allows 253.
pub const MAX_BATCH: usize = 64;

/// A batch past this size takes no more frames, so that sent bytes are soon freed.
const BATCH_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a message of {length} bytes is over the limit of {limit}")]
pub struct TooLarge {
    pub length: usize,
    pub limit: usize,
}

/// Frames that wait for a write. It never blocks, and its owner bounds [`Outbox::unsent`].
pub struct Outbox<M> {
    batches: VecDeque<Batch>,
    unsent: usize,
    /// The buffer of the last batch sent, for the next one.
    spare: Vec<u8>,
    message: PhantomData<fn(M)>,
}

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    sent: usize,
    descriptors: Vec<Arc<OwnedFd>>,
}

impl<M: Message> Default for Outbox<M> {
    fn default() -> Self {
        let greeting = Batch {
            bytes: GREETING.to_vec(),
            ..Batch::default()
        };
        Self {
            batches: VecDeque::from([greeting]),
            unsent: GREETING.len(),
            spare: Vec::new(),
            message: PhantomData,
        }
    }
}

impl<M: Message> Outbox<M> {
    pub fn push(&mut self, message: &M, descriptor: Option<Arc<OwnedFd>>) -> Result<(), TooLarge> {
        let batch = self.open_batch();
        let start = batch.bytes.len();
        batch.bytes.extend([0; HEADER]);
        codec::encode(message, &mut batch.bytes);

        let length = batch.bytes.len() - start - HEADER;
        if length > M::LIMIT {
            batch.bytes.truncate(start);
            return Err(TooLarge {
                length,
                limit: M::LIMIT,
            });
        }
        let mut header = length as u32;
        if let Some(descriptor) = descriptor {
            batch.descriptors.push(descriptor);
            header |= (batch.descriptors.len() as u32) << LENGTH_BITS;
        }
        batch.bytes[start..start + HEADER].copy_from_slice(&header.to_le_bytes());
        self.unsent += HEADER + length;
        Ok(())
    }

    /// How many bytes wait for a write.
    pub fn unsent(&self) -> usize {
        self.unsent
    }

    /// How many descriptors wait for a write.
    pub fn unsent_descriptors(&self) -> usize {
        self.batches
            .iter()
            .map(|batch| batch.descriptors.len())
            .sum()
    }

    /// Writes all that waits. After `WouldBlock`, call it again when the socket is writable.
    pub fn flush(&mut self, socket: BorrowedFd<'_>) -> io::Result<()> {
        while let Some(batch) = self.batches.front_mut() {
            while batch.sent < batch.bytes.len() {
                self.unsent -= batch.send(socket)?;
            }
            if batch.bytes.capacity() <= 2 * BATCH_BYTES {
                batch.bytes.clear();
                self.spare = std::mem::take(&mut batch.bytes);
            }
            self.batches.pop_front();
        }
        Ok(())
    }

    fn open_batch(&mut self) -> &mut Batch {
        if !self.batches.back().is_some_and(Batch::has_room) {
            self.batches.push_back(Batch {
                bytes: std::mem::take(&mut self.spare),
                ..Batch::default()
            });
        }
        self.batches.back_mut().expect("there is an open batch")
    }
}

impl Batch {
    fn has_room(&self) -> bool {
        self.sent == 0 && self.descriptors.len() < MAX_BATCH && self.bytes.len() < BATCH_BYTES
    }

    /// The descriptors travel with the batch's first byte, so they arrive before their frames.
    fn send(&mut self, socket: BorrowedFd<'_>) -> io::Result<usize> {
        let descriptors: Vec<_> = self.descriptors.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_BATCH))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(&descriptors));
        }
        let bytes = [IoSlice::new(&self.bytes[self.sent..])];
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let sent = sendmsg(socket, &bytes, &mut control, flags)?;
        self.sent += sent;
        self.descriptors.clear();
        Ok(sent)
    }
}
