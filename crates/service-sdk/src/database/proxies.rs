//! Finds a procedure's proxy, and a channel to it.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use casemate_wire::Context;
use casemate_wire::control::{DatabaseView, ServiceSettings};
use casemate_wire::database::{Cardinality, Failure, MAX_CALLS, Output, Value};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::channel::Channel;
use super::error::Cause;
use super::private::Procedure;
use super::{Db, DbError};

/// How long a call waits for a channel: enough for a proxy to restart, and little in an outage.
const CHANNEL_WAIT: Duration = Duration::from_secs(2);

/// How long a call waits in all. It is well past the proxy's own deadline, so only a proxy that is
/// stuck, or still migrating, lets it pass.
const REPLY_WAIT: Duration = Duration::from_secs(30);

/// A service's channels to the proxies of all databases.
#[derive(Clone)]
pub struct Proxies(Arc<Site>);

struct Site {
    service: String,
    latest: Mutex<Latest>,
    databases: Vec<Database>,
    /// Where a procedure goes if `procedures!` named no database. Nowhere if that is ambiguous.
    homes: HashMap<String, Option<usize>>,
}

/// What a reload can change under a running service. Its grants are not among that, so this
/// decides only how a refused call is explained.
struct Latest {
    location: String,
    views: Vec<DatabaseView>,
}

impl Latest {
    fn new(settings: &ServiceSettings) -> Self {
        Self {
            location: settings.location.clone(),
            views: settings.databases.clone(),
        }
    }
}

struct Database {
    name: String,
    has_grants: bool,
    /// The newest. An older one closes when its last call is answered, which lets its proxy exit.
    channel: watch::Sender<Option<Arc<Channel>>>,
    calls: Semaphore,
}

impl Proxies {
    /// With no channels yet.
    pub fn new(settings: &ServiceSettings) -> Self {
        let views = &settings.databases;
        let databases = views.iter().map(|view| Database {
            name: view.name.clone(),
            has_grants: !view.granted.is_empty(),
            channel: watch::Sender::new(None),
            calls: Semaphore::new(MAX_CALLS),
        });
        let declared = views.iter().flat_map(|view| &view.declared);
        let homes = declared.map(|name| (name.clone(), home(views, name)));
        Self(Arc::new(Site {
            service: settings.name.clone(),
            latest: Mutex::new(Latest::new(settings)),
            databases: databases.collect(),
            homes: homes.collect(),
        }))
    }

    /// Takes settings that have changed while the service runs.
    pub fn update(&self, settings: &ServiceSettings) {
        *self.0.latest() = Latest::new(settings);
    }

    /// Takes a new or replacement channel. Call it inside the runtime.
    pub fn connect(&self, database: &str, end: OwnedFd) {
        if let Some(database) = self.0.named(database) {
            database.channel.send_replace(Some(Channel::open(end)));
        }
    }

    /// For the calls of one request, whose deadline counts from now.
    pub fn db(&self, context: Context) -> Db {
        Db::new(self.clone(), context)
    }
}

/// A grant settles a tie, so that a new procedure in another database breaks no service.
fn home(views: &[DatabaseView], name: &String) -> Option<usize> {
    let only = |list: fn(&DatabaseView) -> &Vec<String>| {
        let mut places = (0..views.len()).filter(|&place| list(&views[place]).contains(name));
        places.next().filter(|_| places.next().is_none())
    };
    only(|view| &view.declared).or_else(|| only(|view| &view.granted))
}

impl Site {
    fn named(&self, name: &str) -> Option<&Database> {
        self.databases.iter().find(|database| database.name == name)
    }

    fn find(&self, procedure: &Procedure) -> Result<&Database, Cause> {
        match procedure.database {
            Some(name) => self.named(name).ok_or(Cause::Undeclared),
            None => {
                let home = self.homes.get(procedure.name).ok_or(Cause::Undeclared)?;
                Ok(&self.databases[home.ok_or(Cause::Ambiguous)?])
            }
        }
    }

    /// Explains a failure of [`Site::find`]. The procedure may have been declared since the start.
    fn not_found(&self, procedure: &Procedure, cause: Cause) -> DbError {
        let declares = |view: &&DatabaseView| {
            procedure.database.is_none_or(|name| name == view.name)
                && view.declared.iter().any(|name| name == procedure.name)
        };
        let home = self
            .latest()
            .views
            .iter()
            .find(declares)
            .map(|view| view.name.clone());
        match (cause, home) {
            (Cause::Undeclared, Some(home)) => self.error(&home, procedure, Failure::Denied.into()),
            (cause, _) => DbError::new(procedure.database, procedure.name, cause),
        }
    }

    fn error(&self, database: &str, procedure: &Procedure, cause: Cause) -> DbError {
        let cause = match cause {
            Cause::Failure(Failure::Denied) => Cause::Denied {
                service: self.service.clone(),
                location: self.latest().location.clone(),
            },
            other => other,
        };
        DbError::new(Some(database), procedure.name, cause)
    }

    fn latest(&self) -> MutexGuard<'_, Latest> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Database {
    async fn channel(&self) -> Result<Arc<Channel>, Cause> {
        let open = |newest: &Option<Arc<Channel>>| newest.clone().filter(|c| c.is_open());
        if let Some(channel) = open(&self.channel.borrow()) {
            return Ok(channel);
        }
        if !self.has_grants {
            return Err(Failure::Denied.into());
        }
        // Boxed, because this is rare and would otherwise be a part of every handler's future.
        let arrival = Box::pin(async {
            let mut newest = self.channel.subscribe();
            let arrival = newest.wait_for(|newest| open(newest).is_some());
            open(&*timeout(CHANNEL_WAIT, arrival).await.ok()?.ok()?)
        });
        arrival.await.ok_or(Cause::NoProxy)
    }
}

impl Db {
    /// `read` gives nothing for an output that does not fit the signature.
    pub(super) async fn call<T>(
        &self,
        procedure: &Procedure,
        cardinality: Cardinality,
        arguments: Vec<Value>,
        read: fn(Output) -> Option<T>,
    ) -> Result<T, DbError> {
        let site = &self.proxies.0;
        let database = site.find(procedure);
        let database = database.map_err(|cause| site.not_found(procedure, cause))?;
        let exchange = async {
            let permit = database.calls.try_acquire();
            let _permit = permit.map_err(|_| Failure::Overloaded)?;
            let (handle, signature) = (procedure.handle()?, || procedure.signature(cardinality));
            let channel = database.channel().await?;
            let call = channel.send(handle, signature, self.context(), arguments)?;
            read(call.reply().await?).ok_or(Cause::BadReply)
        };
        let latest = Instant::now() + REPLY_WAIT;
        let deadline = self.expires.map_or(latest, |expires| expires.min(latest));
        let result = timeout_at(deadline, exchange).await;
        let result = result.unwrap_or(Err(Cause::Silence));
        result.map_err(|cause| site.error(&database.name, procedure, cause))
    }
}
