//! Runs each test against each engine.

use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use libtest_mimic::{Arguments, Trial};

use crate::{Database, Engine, Server, is_installed, package};

/// An iterator of a [`Test`] for each function, under its name.
#[macro_export]
macro_rules! tests {
    ($($function:path),* $(,)?) => {
        [$($crate::Test::new(stringify!($function), $function)),*].into_iter()
    };
}

/// It is given an empty database, and fails by a panic.
pub struct Test {
    name: String,
    body: Arc<dyn Fn(&Database) + Send + Sync>,
    engines: Vec<Engine>,
    has_own_server: bool,
}

impl Test {
    pub fn new(name: &str, body: impl Fn(&Database) + Send + Sync + 'static) -> Self {
        let engines = Engine::ALL.into();
        Self {
            name: name.into(),
            body: Arc::new(body),
            engines,
            has_own_server: false,
        }
    }

    pub fn only(self, engines: &[Engine]) -> Self {
        Self {
            engines: engines.into(),
            ..self
        }
    }

    /// Not for SQLite.
    pub fn on_servers(self) -> Self {
        self.only(&[Engine::Postgres, Engine::Mysql])
    }

    /// So that it can kill the server, or change its settings.
    pub fn with_own_server(self) -> Self {
        Self {
            has_own_server: true,
            ..self
        }
    }
}

/// The `main` of a test program. Tests are named like `postgres::name`, and those of one engine
/// share a server, which starts when the first needs it. If an engine is not installed its tests are
/// ignored, and with `--include-ignored` they fail.
pub fn run(tests: impl IntoIterator<Item = Test>) -> ExitCode {
    let tests: Vec<Test> = tests.into_iter().collect();
    let arguments = Arguments::from_args();
    let mut trials = Vec::new();
    for engine in Engine::ALL {
        let is_missing = !is_installed(engine);
        if is_missing && !arguments.list {
            eprintln!(
                "to test {}: apt-get install {}",
                engine.name(),
                package(engine)
            );
        }
        // Only the trials hold it, so it goes when the last of them has run.
        let shared = Arc::new(OnceLock::new());
        for test in tests.iter().filter(|test| test.engines.contains(&engine)) {
            let (body, shared) = (test.body.clone(), shared.clone());
            let server = if test.has_own_server {
                Arc::default()
            } else {
                shared
            };
            let trial = Trial::test(format!("{}::{}", engine.name(), test.name), move || {
                body(&server.get_or_init(|| Server::start(engine)).database());
                Ok(())
            });
            trials.push(trial.with_ignored_flag(is_missing));
        }
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}
