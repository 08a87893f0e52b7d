//! The proxy from start to stop, apart from its launcher.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::rc::{Rc, Weak};

use casemate_procedures::Error;
use tokio::task::JoinSet;

use crate::catalog::Catalog;
use crate::service::Service;
use crate::session::Session;
use crate::sqlite::{self, Connection};
use crate::turns::{Lane, Turns};
use crate::{Grant, Settings, worker};

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    /// The database is locked, say, or its disk is full. The same start may work later.
    #[error(transparent)]
    Unavailable(Error),
    #[error(transparent)]
    Invalid(#[from] Error),
}

pub(crate) enum End {
    /// A worker has lost its connection.
    Broken,
    /// The proxy is stopping, and its last channel has closed.
    Deserted,
}

pub(crate) struct Proxy {
    catalog: Rc<Catalog>,
    /// Each lasts as long as any of its channels.
    services: HashMap<String, Weak<Service>>,
    turns: Rc<Turns>,
    workers: JoinSet<(Lane, Connection)>,
}

impl Proxy {
    pub(crate) async fn start(settings: Settings) -> Result<Self, StartError> {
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
        Ok(Self {
            catalog: Rc::new(catalog),
            services: HashMap::new(),
            turns,
            workers,
        })
    }

    /// `service` and `grant` are the launcher's word on who holds the other end.
    pub(crate) fn attach(&mut self, service: &str, grant: &Grant, end: OwnedFd) -> Session {
        let service = self.service(service);
        Session::new(
            service,
            grant,
            self.catalog.clone(),
            self.turns.clone(),
            end,
        )
    }

    /// Waits until there is no more to do. Cancel-safe.
    pub(crate) async fn end(&mut self, is_stopping: bool) -> End {
        tokio::select! {
            _ = self.workers.join_next() => End::Broken,
            () = self.turns.deserted(), if is_stopping => End::Deserted,
        }
    }

    /// Interrupts what still runs, and closes the database.
    pub(crate) async fn close(mut self) {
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
        if let Some(service) = self.services.get(name).and_then(Weak::upgrade) {
            return service;
        }
        self.services
            .retain(|_, service| service.strong_count() > 0);
        let service = Rc::new(Service::new(name));
        self.services
            .insert(name.to_owned(), Rc::downgrade(&service));
        service
    }
}
