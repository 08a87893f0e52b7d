//! Runs a test once on each engine, with an empty database on a real server.

use std::sync::{Mutex, PoisonError};

use casemate_test_databases::{Database, Engine, Server, is_installed, package};
use libtest_mimic::Trial;

use super::Need;
use super::needs::trial_unless;

/// Each starts when the first test needs it.
static SHARED: [Mutex<Option<Server>>; 3] = [const { Mutex::new(None) }; 3];

#[derive(Clone, Copy)]
pub(crate) enum On {
    EachEngine,
    /// All but SQLite.
    Servers,
    Postgres,
    /// As `EachEngine`, with a server that the test may kill.
    EachEngineAlone,
    /// As `Servers`, likewise.
    ServersAlone,
}

/// Dropping it ends the shared servers, and removes their files.
pub(crate) struct SharedServers;

impl Drop for SharedServers {
    fn drop(&mut self) {
        for server in &SHARED {
            *server.lock().unwrap_or_else(PoisonError::into_inner) = None;
        }
    }
}

/// They are named like `module::test::postgres`.
pub(crate) fn trials(path: &str, on: On, needs: &[Need], test: fn(&Database)) -> Vec<Trial> {
    let is_alone = matches!(on, On::EachEngineAlone | On::ServersAlone);
    let engines = Engine::ALL.into_iter().zip(&SHARED);
    let engines = engines.filter(|&(engine, _)| match on {
        On::EachEngine | On::EachEngineAlone => true,
        On::Servers | On::ServersAlone => engine != Engine::Sqlite,
        On::Postgres => engine == Engine::Postgres,
    });
    let trial = |(engine, shared): (Engine, &'static Mutex<Option<Server>>)| {
        let missing = (!is_installed(engine)).then(|| package(engine));
        let path = format!("{path}::{}", engine.name());
        trial_unless(
            missing.or_else(|| Need::first_unmet(needs)),
            &path,
            move || {
                let server = match is_alone {
                    true => Server::start(engine),
                    false => (shared.lock().unwrap_or_else(PoisonError::into_inner))
                        .get_or_insert_with(|| Server::start(engine))
                        .clone(),
                };
                test(&server.database());
            },
        )
    };
    engines.map(trial).collect()
}
