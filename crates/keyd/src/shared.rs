//! The keyring as the channels' tasks share it, and how far each dispatcher has followed it.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::time::SystemTime;

use casemate_wire::control::Instance;
use tokio::sync::watch;

use crate::keyring::Keyring;

pub(crate) struct Shared {
    keyring: RefCell<Keyring>,
    /// Counts the keyring's changes, from 1.
    pub edition: watch::Sender<u64>,
    /// For each dispatcher with a channel: its listener, and the edition that it has read.
    pub dispatchers: watch::Sender<BTreeMap<Instance, (String, u64)>>,
    /// The acmed whose challenges are up.
    pub challenger: Cell<Option<Instance>>,
}

impl Shared {
    pub(crate) fn new(keyring: Keyring) -> Self {
        Self {
            keyring: keyring.into(),
            edition: watch::Sender::new(1),
            dispatchers: watch::Sender::default(),
            challenger: Cell::new(None),
        }
    }

    pub(crate) fn keyring(&self) -> Ref<'_, Keyring> {
        self.keyring.borrow()
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut Keyring, SystemTime) -> T) -> T {
        let result = change(&mut self.keyring.borrow_mut(), SystemTime::now());
        self.edition.send_modify(|edition| *edition += 1);
        result
    }

    /// Waits until each of these listeners has a dispatcher, and all of those have read every
    /// change so far. Cancel-safe.
    pub(crate) async fn followed_by(&self, listeners: &[String]) {
        let edition = *self.edition.borrow();
        let mut dispatchers = self.dispatchers.subscribe();
        let have_read = |all: &BTreeMap<Instance, (String, u64)>| {
            listeners.iter().all(|listener| {
                let own = all.values().filter(|(name, _)| name == listener);
                own.map(|(_, read)| *read).min() >= Some(edition)
            })
        };
        let _ = dispatchers.wait_for(have_read).await;
    }

    /// Waits until no dispatcher has a channel. Cancel-safe.
    pub(crate) async fn deserted(&self) {
        let mut dispatchers = self.dispatchers.subscribe();
        let _ = dispatchers.wait_for(BTreeMap::is_empty).await;
    }
}
