//! The proxy from start to stop, apart from its launcher.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use casemate_procedures::Error;
use tokio::task::JoinSet;

use crate::catalog::Catalog;
use crate::service::Service;
use crate::session::{MAX_DEADLINE, Session};
use crate::sqlite::{self, Connection};
use crate::turns::{Lane, Turns};
use crate::{Grant, Settings, worker};

/// By then every call in hand has ended, so only a service that reads no replies is cut off.
const STOP_WAIT: Duration = MAX_DEADLINE.saturating_add(Duration::from_secs(1));

pub(crate) struct Proxy {
    catalog: Rc<Catalog>,
    services: HashMap<String, Rc<Service>>,
    turns: Rc<Turns>,
    workers: JoinSet<(Lane, Connection)>,
}

impl Proxy {
    pub(crate) async fn start(settings: Settings) -> Result<Self, Error> {
        sqlite::migrate(&settings.file, &settings.migrations).await?;
        let open = |lane| Connection::open(&settings.file, lane, settings.procedures.len());
        let mut writer = open(Lane::Write).await?;
        let catalog = Catalog::prepare(&settings.name, &settings.procedures, &mut writer).await?;

        let turns = Rc::new(Turns::default());
        let mut workers = JoinSet::new();
        workers.spawn_local(worker::work(Lane::Write, writer, turns.clone()));
        for _ in 0..Lane::READERS {
            let reader = open(Lane::Read).await?;
            workers.spawn_local(worker::work(Lane::Read, reader, turns.clone()));
        }
        let mut proxy = Self {
            catalog: Rc::new(catalog),
            services: HashMap::new(),
            turns,
            workers,
        };
        proxy.set_grants(settings.grants);
        Ok(proxy)
    }

    /// These hold for every call that has not begun to run.
    pub(crate) fn set_grants(&mut self, grants: Vec<Grant>) {
        self.services.values().for_each(|service| service.revoke());
        for grant in grants {
            self.service(&grant.service).grant(grant, &self.catalog);
        }
    }

    /// `service` is the launcher's word on who holds the other end.
    pub(crate) fn attach(&mut self, service: &str, end: OwnedFd) -> Session {
        let service = self.service(service);
        Session::new(service, self.catalog.clone(), self.turns.clone(), end)
    }

    /// Waits until a worker has lost its connection. Cancel-safe.
    pub(crate) async fn broken(&mut self) {
        self.workers.join_next().await;
    }

    /// Refuses new calls, answers those in hand, and closes the database.
    pub(crate) async fn stop(mut self) {
        let _ = tokio::time::timeout(STOP_WAIT, self.turns.drain()).await;
        self.turns.close();
        let mut connections = Vec::new();
        while let Some(ended) = self.workers.join_next().await {
            connections.extend(ended);
        }
        // The last to close moves the write-ahead log into the file, if it can write.
        connections.sort_by_key(|(lane, _)| *lane == Lane::Write);
        for (_, connection) in connections {
            connection.close().await;
        }
    }

    fn service(&mut self, name: &str) -> Rc<Service> {
        let entry = self.services.entry(name.to_owned());
        entry.or_insert_with(|| Rc::new(Service::new(name))).clone()
    }
}
