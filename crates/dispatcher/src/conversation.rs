//! Looks after an HTTP/1 connection: waits for each head, then lends the connection, relays the
//! request or refuses it.
//!
//! An idle connection is one of these tasks, so all that is large is boxed while it runs.

use std::rc::Rc;

use casemate_route::{Head, HeadError, HeadScanner, is_blank};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep_until, timeout};

use crate::client::Client;
use crate::decision::Decision;
use crate::reception::Reception;
use crate::refusal::Refusal;
use crate::relay::{self, Next, Trip};
use crate::seats::Stage;
use crate::service::Service;

/// What is to be done with a head.
enum Step {
    Lend(Rc<Service>),
    Relay(Box<Trip>),
    Refuse(Refusal),
}

/// How a connection leaves its task.
enum Exit {
    Lend(Rc<Service>),
    Close,
    Linger,
    Reset,
}

impl Reception {
    /// Takes a connection that is between requests. In the usual case its head is whole and its
    /// service has room, and it costs neither a task nor a place in the epoll set.
    pub(crate) fn attend(self: &Rc<Self>, client: Client) {
        self.take_in(client, false);
    }

    /// Takes back one whose request was on its way to a service, and routes that anew. It is not
    /// counted toward rate limits again.
    pub(crate) fn attend_again(self: &Rc<Self>, client: Client) {
        self.take_in(client, true);
    }

    fn take_in(self: &Rc<Self>, mut client: Client, is_counted: bool) {
        if client.seat.is_lost() {
            return;
        }
        // Its last request no longer takes room at a service.
        client.seat.set(Stage::Incomplete);
        let step = match self.examine(&mut HeadScanner::default(), &client, is_counted) {
            Some(Step::Lend(service)) => {
                client.stop_watching();
                return service.enqueue(client);
            }
            step => step,
        };
        let (reception, seat) = (self.clone(), client.seat.clone());
        spawn_local(async move {
            let exit = tokio::select! {
                biased;
                () = seat.loss() => return,
                exit = reception.converse(&mut client, step) => exit,
            };
            match exit {
                Exit::Lend(service) => {
                    client.stop_watching();
                    service.enqueue(client);
                }
                Exit::Close => client.close(),
                Exit::Reset => client.reset(),
                Exit::Linger => drop(spawn_local(client.linger())),
            }
        });
    }

    /// `None` while the head is unfinished.
    fn examine(
        self: &Rc<Self>,
        scanner: &mut HeadScanner,
        client: &Client,
        is_counted: bool,
    ) -> Option<Step> {
        let head = scanner.scan(&client.unread).transpose()?;
        let step = head.map_err(Refusal::from).and_then(|head| {
            let decision = match is_counted {
                true => self.judge_again(&head, client.origin),
                false => self.judge(&head, client.origin),
            };
            Ok(self.direct(&head, decision?, client))
        });
        Some(step.unwrap_or_else(Step::Refuse))
    }

    fn direct(self: &Rc<Self>, head: &Head<'_>, decision: Decision, client: &Client) -> Step {
        let (service, seat) = (&decision.service, &client.seat);
        if decision.origin != client.origin {
            seat.move_to(self.seat_range(decision.origin.address.ip()));
        }
        if !self.make_room_at(service, seat) {
            return Step::Refuse(Refusal::Busy);
        }
        seat.wait_on(service);
        let has_filters = !self.routing().settings.filters.is_empty();
        match has_filters || service.is_relayed() || client.tls.is_some() {
            true => Step::Relay(Trip::new(self, head, decision, client.request)),
            false => Step::Lend(decision.service),
        }
    }

    async fn converse(self: &Rc<Self>, client: &mut Client, mut step: Option<Step>) -> Exit {
        loop {
            if step.is_none() {
                step = self.await_head(client).await;
            }
            let next = match step.take() {
                None => return Exit::Close,
                Some(Step::Lend(service)) => return Exit::Lend(service),
                Some(Step::Relay(trip)) => relay::serve(self, client, trip).await,
                Some(Step::Refuse(refusal)) => Next::Refuse {
                    refusal,
                    may_keep_alive: true,
                },
            };
            let exit = match next {
                Next::Request => None,
                Next::Lend(service) => Some(Exit::Lend(service)),
                Next::Refuse {
                    refusal,
                    may_keep_alive,
                } => Box::pin(self.refuse(client, refusal, may_keep_alive)).await,
                Next::Close => Some(Exit::Close),
                Next::Linger => Some(Exit::Linger),
                Next::Reset => Some(Exit::Reset),
            };
            if let Some(exit) = exit {
                return exit;
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// `None` if the connection goes on.
    async fn refuse(
        &self,
        client: &mut Client,
        refusal: Refusal,
        may_keep_alive: bool,
    ) -> Option<Exit> {
        // A refusal is owed to nobody, so it does not keep the seat from a new connection.
        client.seat.set(Stage::Idle);
        let origin = self.origin_of(&client.unread, client.origin);
        let answer = refusal.answer_from(origin, client, may_keep_alive && !self.is_stopping());
        let patience = self.routing().settings.head_timeout;
        let written = timeout(patience, client.write(&answer.bytes)).await;
        client.seat.watch();
        match (written, answer.skip) {
            (Ok(Ok(())), Some(length)) => {
                client.unread.drain(..length);
                client.request.sequence = client.request.sequence.wrapping_add(1);
                None
            }
            (Ok(Ok(())), None) => Some(Exit::Linger),
            _ => Some(Exit::Close),
        }
    }

    /// `None` if the connection ends, or stays silent, before a request begins.
    async fn await_head(self: &Rc<Self>, client: &mut Client) -> Option<Step> {
        // A balancer's connection counted toward its last client's range.
        (client.seat).move_to(self.seat_range(client.origin.address.ip()));
        client.seat.set(match client.request.sequence {
            0 => Stage::Incomplete,
            _ => Stage::Idle,
        });
        if is_blank(&client.unread) {
            self.rest(client).await?;
        }
        let mut scanner = HeadScanner::default();
        let mut deadline = None;
        loop {
            if let Some(step) = self.examine(&mut scanner, client, false) {
                return Some(step);
            }
            let deadline = *deadline.get_or_insert_with(|| {
                client.unread.shrink_to_fit();
                Instant::now() + self.routing().settings.head_timeout
            });
            if !self.make_room_for_head(&client.seat, client.unread.capacity()) {
                return Some(Step::Refuse(Refusal::Busy));
            }
            // It may have been the costliest itself.
            (!client.seat.is_lost()).then_some(())?;
            match tokio::time::timeout_at(deadline, client.read()).await {
                Ok(true) => {}
                Ok(false) => return Some(Step::Refuse(HeadError::Syntax.into())),
                Err(_) => return Some(Step::Refuse(Refusal::Slow)),
            }
        }
    }

    /// Waits for the first byte of a request.
    async fn rest(&self, client: &mut Client) -> Option<()> {
        let silence = Instant::now()
            + match client.request.sequence {
                0 => self.routing().settings.head_timeout,
                _ => self.routing().settings.idle_timeout,
            };
        while is_blank(&client.unread) {
            // Blank lines that never stop would keep the timer below from being looked at.
            (client.unread.is_empty() || Instant::now() < silence).then_some(())?;
            client.unread = Vec::new();
            tokio::select! {
                biased;
                open = client.read() => open.then_some(())?,
                () = sleep_until(silence) => return None,
                () = self.last_call() => {
                    // A request may have come since the event loop last looked.
                    client.receive().ok()?;
                    (!is_blank(&client.unread)).then_some(())?;
                }
            }
        }
        Some(())
    }
}
