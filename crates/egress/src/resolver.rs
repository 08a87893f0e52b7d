//! Looks up one service's names as the host does, off the event loop.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Semaphore, oneshot};

/// The most look-ups at once. Each is a thread, and cannot be cancelled.
const MAX_LOOK_UPS: usize = 8;
/// libc does not tell a record's lifetime. This is shorter than nearly all, and spares the name
/// servers a burst.
const KEEP_ANSWER: Duration = Duration::from_secs(5);
const KEEP_FAILURE: Duration = Duration::from_secs(1);

type Answer = Result<Vec<IpAddr>, String>;
/// With the time until which it is used. Whoever holds the lock asks for all that wait.
type Latest = Mutex<Option<(Instant, Answer)>>;

pub(crate) struct Resolver {
    threads: Arc<Semaphore>,
    /// Only names from the config are asked for.
    names: RefCell<BTreeMap<String, Rc<Latest>>>,
}

impl Default for Resolver {
    fn default() -> Self {
        Self {
            threads: Semaphore::new(MAX_LOOK_UPS).into(),
            names: RefCell::default(),
        }
    }
}

impl Resolver {
    /// In the host's order of preference. Cancel-safe.
    pub(crate) async fn look_up(&self, name: &str) -> Answer {
        let latest = (self.names.borrow_mut().entry(name.to_owned()).or_default()).clone();
        let mut latest = latest.lock().await;
        if let Some((_, answer)) = latest.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return answer.clone();
        }
        let answer = self.ask(name.to_owned()).await;
        let kept = match answer {
            Ok(_) => KEEP_ANSWER,
            Err(_) => KEEP_FAILURE,
        };
        let answer = answer.map_err(|error| error.to_string());
        *latest = Some((Instant::now() + kept, answer.clone()));
        answer
    }

    /// Not on tokio's pool, which all services would share.
    async fn ask(&self, name: String) -> io::Result<Vec<IpAddr>> {
        let permit = self.threads.clone().acquire_owned().await;
        let (tell, answer) = oneshot::channel();
        let thread = std::thread::Builder::new().name("resolver".into());
        thread.spawn(move || {
            let found = (name, 0).to_socket_addrs();
            let _ = tell.send(found.map(|all| all.map(|one| one.ip()).collect()));
            drop(permit);
        })?;
        answer.await.map_err(io::Error::other)?
    }
}
