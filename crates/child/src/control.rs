//! The child's end of the control channel.

use std::os::fd::OwnedFd;

use casemate_wire::control::{Instance, Order, Peer, Purpose, Report, Role};
use casemate_wire::log::Level;
use casemate_wire::{ChannelError, Reader, Sender, Violation};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use crate::{events, log, valve};

/// Bytes of reports that may wait for the launcher.
const UNSENT_REPORTS: usize = 64 * 1024;
/// Orders that may wait for the role's own code. Past it, they wait in the channel.
const UNREAD_ORDERS: usize = 64;

/// An order that the role's own code must carry out.
#[derive(Debug)]
pub enum Event<S> {
    /// These replace the earlier settings.
    Settings(S),
    Take(Purpose, OwnedFd),
    Note(Level, String),
    Stop,
}

pub struct Control<S> {
    events: mpsc::Receiver<Event<S>>,
    reporter: Reporter,
}

impl<S: DeserializeOwned + Send + 'static> Control<S> {
    pub(crate) async fn open(channel: OwnedFd) -> Result<(Self, S), ChannelError> {
        let (reports, mut orders) = casemate_wire::open(channel);
        let Order::Settings {
            log_level,
            settings,
        } = orders.receive().await?
        else {
            return Err(Violation::Rule("the first order was not the settings").into());
        };
        events::subscribe(log_level);

        let (sender, events) = mpsc::channel(UNREAD_ORDERS);
        tokio::spawn(async move {
            let Err(error) = follow(orders, sender).await;
            eprintln!("lost the launcher: {error}");
            std::process::exit(1);
        });
        let reporter = Reporter(reports.share(UNSENT_REPORTS));
        Ok((Self { events, reporter }, settings.decode()?))
    }

    /// The next order. Cancel-safe.
    pub async fn next(&mut self) -> Event<S> {
        self.events.recv().await.unwrap_or(Event::Stop)
    }

    pub fn reporter(&self) -> Reporter {
        self.reporter.clone()
    }
}

/// Carries out the orders that are the same for every role, and passes on the rest.
async fn follow<S: DeserializeOwned>(
    mut orders: Reader<Order>,
    events: mpsc::Sender<Event<S>>,
) -> Result<std::convert::Infallible, ChannelError> {
    loop {
        let event = match orders.receive_with_descriptor().await? {
            (Order::Take(Purpose::Link(peer)), Some(end)) if peer.member.role == Role::Logger => {
                log::connect(end);
                continue;
            }
            (Order::Take(Purpose::OwnOutput), Some(pipe)) => {
                valve::start(pipe)?;
                continue;
            }
            (Order::Take(purpose), Some(descriptor)) => Event::Take(purpose, descriptor),
            (Order::Take(_), None) => {
                return Err(std::io::Error::from(rustix::io::Errno::MFILE).into());
            }
            (Order::Settings { settings, .. }, _) => Event::Settings(settings.decode()?),
            (Order::Note(level, text), _) => Event::Note(level, text),
            (Order::Stop, _) => Event::Stop,
        };
        // A role that has stopped listening is about to exit.
        let _ = events.send(event).await;
    }
}

/// Speaks to the launcher. A failed send needs no handling: the process ends with its channel.
#[derive(Clone)]
pub struct Reporter(Sender<Report>);

impl Reporter {
    pub fn ready(&self) {
        let _ = self.0.send(&Report::Ready);
    }

    /// Has the launcher replace a peer that broke the protocol.
    pub fn faulty(&self, peer: Instance) {
        let _ = self.0.send(&Report::Faulty(peer));
    }

    /// For a daemon whose channel to `peer` has ended. Unless the peer simply closed it, this logs
    /// why, and has the launcher replace the peer, which makes the channel anew.
    pub fn channel_ended(&self, peer: &Peer, error: &ChannelError) {
        if !matches!(error, ChannelError::Closed) {
            tracing::error!("dropped the channel to {}: {error}", peer.member);
            self.faulty(peer.instance);
        }
    }
}
