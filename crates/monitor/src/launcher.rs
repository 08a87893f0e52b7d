//! Commands that have gone to the launcher, and wait for their answers.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use casemate_wire::admin::{Answer, Command, Kernel, MAX_COMMANDS};
use tokio::sync::{Semaphore, oneshot};

/// Triggers that wait for their runs. Each holds a connection for as long as that takes.
pub(crate) const MAX_TRIGGERS: usize = 2 * MAX_COMMANDS;

pub(crate) struct Launcher {
    send: Box<dyn Fn(u32, Command)>,
    next_number: Cell<u32>,
    waiting: RefCell<HashMap<u32, oneshot::Sender<Answer>>>,
    changes: Semaphore,
    triggers: Semaphore,
}

impl Launcher {
    pub(crate) fn new(send: impl Fn(u32, Command) + 'static) -> Self {
        Self {
            send: Box::new(send),
            next_number: Cell::new(0),
            waiting: RefCell::default(),
            changes: Semaphore::new(MAX_COMMANDS),
            triggers: Semaphore::new(MAX_TRIGGERS),
        }
    }

    /// The launcher answers this at once, ahead of any change that waits.
    pub(crate) async fn status(&self) -> Answer {
        self.ask(Command::Status).await
    }

    /// And this.
    pub(crate) async fn kernel(&self) -> Option<Kernel> {
        match self.ask(Command::Kernel).await {
            Answer::Kernel(kernel) => Some(kernel),
            _ => None,
        }
    }

    /// Returns once the change has taken effect or failed. Cancelling does not withdraw it.
    pub(crate) async fn change(&self, command: Command) -> Answer {
        match self.changes.try_acquire() {
            Ok(_place) => self.ask(command).await,
            Err(_) => failed(format!(
                "{MAX_COMMANDS} changes are already waiting\n\
                 help: try again when they have ended; `casemate status` shows what is starting"
            )),
        }
    }

    /// With `waits`, it returns once the run has ended. Cancelling does not end the run.
    pub(crate) async fn trigger(&self, index: u32, waits: bool) -> Answer {
        if !waits {
            return self.ask(Command::Trigger(index)).await;
        }
        match self.triggers.try_acquire() {
            Ok(_place) => self.ask(Command::TriggerAndWait(index)).await,
            Err(_) => failed(format!(
                "{MAX_TRIGGERS} triggers are already waiting for their runs\n\
                 help: pass `--no-wait`; `casemate status` shows the result"
            )),
        }
    }

    pub(crate) fn answered(&self, number: u32, answer: Answer) {
        if let Some(asker) = self.waiting.borrow_mut().remove(&number) {
            let _ = asker.send(answer);
        }
    }

    async fn ask(&self, command: Command) -> Answer {
        let number = self.next_number.get();
        self.next_number.set(number.wrapping_add(1));
        let (asker, answer) = oneshot::channel();
        self.waiting.borrow_mut().insert(number, asker);
        (self.send)(number, command);
        let answer = answer.await;
        answer.unwrap_or_else(|_| failed("the launcher did not answer"))
    }
}

/// A failure of the monitor's own, about which no member's log says more.
pub(crate) fn failed(cause: impl Into<String>) -> Answer {
    Answer::Failed {
        cause: cause.into(),
        member: None,
    }
}
