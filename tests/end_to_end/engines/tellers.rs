//! Clients that make transfers without a pause, and keep what they were told of each.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};
use std::thread;

use serde_json::json;

use super::bank::{ACCOUNTS, WAYS, json_request};
use crate::harness::{PATIENCE, pause, wait_until};

const TELLERS: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Done,
    /// With the kind of error.
    Failed(String),
    /// The service said so, or said nothing.
    Unknown,
}

#[derive(Clone, Debug)]
pub(super) struct Slip {
    pub ticket: usize,
    pub way: &'static str,
    /// How many kills had begun when it had been sent.
    pub kills: usize,
    pub outcome: Outcome,
}

pub(super) struct Tellers {
    address: RwLock<SocketAddr>,
    slips: Mutex<Vec<Slip>>,
    tickets: AtomicUsize,
    kills: AtomicUsize,
    is_over: AtomicBool,
}

impl Tellers {
    /// Gives a slip for every transfer that was sent.
    pub(super) fn during(address: SocketAddr, test: impl FnOnce(&Self)) -> Vec<Slip> {
        struct Closing<'a>(&'a AtomicBool);
        impl Drop for Closing<'_> {
            fn drop(&mut self) {
                self.0.store(true, SeqCst);
            }
        }

        let (slips, tickets, kills, is_over) = Default::default();
        let address = RwLock::new(address);
        let tellers = Self {
            address,
            slips,
            tickets,
            kills,
            is_over,
        };
        thread::scope(|scope| {
            let (tellers, _closing) = (&tellers, Closing(&tellers.is_over));
            for way in WAYS.into_iter().cycle().take(TELLERS) {
                scope.spawn(move || tellers.work(way));
            }
            test(tellers);
        });
        tellers.slips.into_inner().unwrap()
    }

    /// Returns when more transfers that were sent since the last kill are done, of each way.
    #[track_caller]
    pub(super) fn flow(&self) {
        let (kills, before) = (self.kills.load(SeqCst), self.slips.lock().unwrap().len());
        for way in WAYS {
            wait_until(&format!("transfers by {way}"), || {
                let slips = self.slips.lock().unwrap();
                let recent = slips[before..]
                    .iter()
                    .filter(|slip| slip.kills == kills && slip.way == way);
                recent.filter(|slip| slip.outcome == Outcome::Done).count() >= 10
            });
        }
    }

    /// Says whether it cut a transfer short. `kill` gives the site's address afterwards. Nobody
    /// connects meanwhile, since a port that has been given up may be another test's.
    #[track_caller]
    pub(super) fn suffer(&self, kill: impl FnOnce() -> SocketAddr) -> bool {
        let mut address = self.address.write().unwrap();
        let (kills, before) = (
            self.kills.fetch_add(1, SeqCst),
            self.slips.lock().unwrap().len(),
        );
        *address = kill();
        drop(address);
        self.was_hurt(kills, before)
    }

    /// For a kill that takes longer than a transfer, and leaves the site's address alone. Transfers
    /// go on meanwhile, so that it falls among them. Says whether any was lost or refused.
    #[track_caller]
    pub(super) fn work_through(&self, kill: impl FnOnce()) -> bool {
        let before = self.slips.lock().unwrap().len();
        kill();
        self.was_hurt(self.kills.fetch_add(1, SeqCst), before)
    }

    /// Waits for transfers to succeed again, and looks at those that began before the kill's end.
    #[track_caller]
    fn was_hurt(&self, kills: usize, before: usize) -> bool {
        self.flow();
        let slips = self.slips.lock().unwrap();
        slips[before..].iter().any(|slip| {
            slip.kills == kills
                && match &slip.outcome {
                    Outcome::Done => false,
                    Outcome::Failed(kind) => kind == "Unavailable",
                    Outcome::Unknown => true,
                }
        })
    }

    fn work(&self, way: &'static str) {
        while !self.is_over.load(SeqCst) {
            let slip = self.transfer(way, self.tickets.fetch_add(1, SeqCst));
            // Other tests share the processors, and refusals come quickly.
            let rest = if slip.outcome == Outcome::Done { 0 } else { 10 };
            self.slips.lock().unwrap().push(slip);
            pause(rest);
        }
    }

    fn transfer(&self, way: &'static str, ticket: usize) -> Slip {
        let mut random = fastrand::Rng::with_seed(ticket as u64);
        let payer = random.usize(..ACCOUNTS);
        let payee = (payer + random.usize(1..ACCOUNTS)) % ACCOUNTS;
        let cents = random.i64(1..10);
        let body = json!({ "ticket": ticket, "payer": payer, "payee": payee, "cents": cents });

        let address = self.address.read().unwrap();
        let mut socket = TcpStream::connect(*address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
            .write_all(&json_request(&format!("/a/transfer/{way}"), &body))
            .unwrap();
        let kills = self.kills.load(SeqCst);
        drop(address);

        let mut answer = Vec::new();
        // A kill can end the connection in any way.
        let _ = socket.read_to_end(&mut answer);
        let answer = String::from_utf8_lossy(&answer);
        let outcome = match answer
            .lines()
            .find_map(|line| line.strip_prefix("x-kind: "))
        {
            None if answer.starts_with("HTTP/1.1 200 ") => Outcome::Done,
            None | Some("OutcomeUnknown") => Outcome::Unknown,
            Some(kind) => Outcome::Failed(kind.to_owned()),
        };
        Slip {
            ticket,
            way,
            kills,
            outcome,
        }
    }
}
