//! What a service has said on one stream, held to the protocol.

use std::collections::VecDeque;

use casemate_wire::Violation;
use casemate_wire::relay::{Piece, Response, Up, WINDOW};

use super::response::{Asked, Flaw, ResponseHead};

/// How a stream ended for its client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    Whole,
    Failed,
    Pass,
    Close,
    /// The process cannot have seen the request.
    Recalled,
    /// To bring the backlog within its limit.
    Shed,
}

pub(super) struct Inflow {
    asked: Asked,
    is_for_verdict: bool,
    /// How many more bytes of the response the service may send.
    pub credit: usize,
    /// Bytes of the request's body that it was sent, and has not given back as credit.
    pub unpaid: usize,
    pub wants_body: bool,
    pub has_responded: bool,
    /// Until the exchange takes it.
    pub head: Option<ResponseHead>,
    has_body: bool,
    /// What the stated length still calls for.
    left: Option<u64>,
    pub bytes: VecDeque<u8>,
    /// From then on, what the service says is checked and dropped.
    pub end: Option<End>,
}

impl Inflow {
    pub(super) fn new(asked: Asked, is_for_verdict: bool) -> Self {
        Self {
            asked: Asked {
                may_upgrade: asked.may_upgrade && !is_for_verdict,
                ..asked
            },
            is_for_verdict,
            credit: WINDOW,
            unpaid: 0,
            wants_body: false,
            has_responded: false,
            head: None,
            has_body: false,
            left: None,
            bytes: VecDeque::new(),
            end: None,
        }
    }

    pub(super) fn receive(&mut self, frame: Up) -> Result<Option<Flaw>, Violation> {
        self.enforce(&frame).map_err(Violation::Rule)?;
        if self.end.is_some() {
            return Ok(None);
        }
        let mut result = Ok(());
        match frame {
            Up::Continue => self.wants_body = true,
            Up::Credit(_) => {}
            Up::Respond(response, first) => result = self.begin(response, first),
            Up::Data(piece) => result = self.add(piece),
            Up::Abort => self.end = Some(End::Failed),
            Up::Pass => self.end = Some(End::Pass),
            Up::Close => self.end = Some(End::Close),
        }
        if result.is_err() {
            self.fail();
        }
        Ok(result.err())
    }

    /// Drops all that the client has not been given.
    pub(super) fn fail(&mut self) {
        (self.head, self.bytes) = (None, VecDeque::new());
        self.end = Some(End::Failed);
    }

    /// Whether all of the stated length has come, and the service has not said that no more will.
    pub(super) fn is_unconfirmed(&self) -> bool {
        self.left == Some(0) && self.end != Some(End::Whole)
    }

    fn enforce(&mut self, frame: &Up) -> Result<(), &'static str> {
        match frame {
            Up::Pass | Up::Close if !self.is_for_verdict => {
                return Err("it gave a verdict that it was not asked for");
            }
            Up::Respond(..) | Up::Pass | Up::Close if self.has_responded => {
                return Err("it answered a request twice");
            }
            Up::Respond(response, _) if !matches!(response.status, 101 | 200..=999) => {
                return Err("it gave a status that no response has");
            }
            Up::Data(_) if !self.has_responded => return Err("it sent a body before its head"),
            Up::Respond(_, piece) | Up::Data(piece) => {
                let left = self.credit.checked_sub(piece.bytes.len());
                self.credit = left.ok_or("it sent more than it had credit for")?;
                self.has_responded = true;
            }
            Up::Credit(bytes) => {
                let left = self.unpaid.checked_sub(*bytes as usize);
                self.unpaid = left.ok_or("it gave credit for more than it was sent")?;
            }
            Up::Continue | Up::Abort | Up::Pass | Up::Close => {}
        }
        Ok(())
    }

    fn begin(&mut self, response: Response, first: Piece) -> Result<(), Flaw> {
        let head = ResponseHead::check(response, &first, self.asked)?;
        self.has_body = head.has_body;
        self.left = head.length.filter(|_| head.has_body);
        self.head = Some(head);
        self.add(first)
    }

    fn add(&mut self, piece: Piece) -> Result<(), Flaw> {
        if !self.has_body {
            // A body that nobody will see need not be waited for.
            self.end = (piece.is_last || !piece.bytes.is_empty()).then_some(End::Whole);
            return Ok(());
        }
        if let Some(left) = &mut self.left {
            let rest = left.checked_sub(piece.bytes.len() as u64);
            let rest = rest.filter(|&rest| rest == 0 || !piece.is_last);
            *left = rest.ok_or(Flaw::Length)?;
        }
        match self.bytes.is_empty() {
            true => self.bytes = piece.bytes.into(),
            false => self.bytes.extend(&piece.bytes),
        }
        self.end = piece.is_last.then_some(End::Whole);
        Ok(())
    }
}
