//! The PostgreSQL or MySQL server that tests may make databases on.

use std::time::Duration;

use casemate_backend::{Address, Scratch, Server, StartError};
use casemate_config::Database;
use casemate_wire::database::Engine;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::Mistake;

/// How long a test waits for the others to give up their connections.
pub(super) const CROWD_WAIT: Duration = Duration::from_secs(60);
const MAX_PAUSE: Duration = Duration::from_millis(500);

/// The name of the variable, and a value that it could have.
fn variable(engine: Engine) -> (&'static str, &'static str) {
    match engine {
        Engine::Postgres => (
            "CASEMATE_TEST_POSTGRES_URL",
            "postgres://USER:PASSWORD@localhost/postgres?sslmode=disable",
        ),
        _ => (
            "CASEMATE_TEST_MYSQL_URL",
            "mysql://USER:PASSWORD@localhost/information_schema?sslmode=disable",
        ),
    }
}

/// A stand-in for `database`, yet to be created. Of its `url`, only the engine counts.
pub(super) fn scratch_for(database: &Database, engine: Engine) -> Result<Scratch, Mistake> {
    let (variable, example) = variable(engine);
    let refuse = |flaw: &str| {
        let (name, engine) = (&database.name, engine.name());
        let cause =
            format!("a test needs a {engine} server for database `{name}`, and {variable} {flaw}");
        let help = format!("set it to a login that may create databases, such as \"{example}\"");
        let error = database.url.location.error_without_line(cause, help);
        error.to_string()
    };
    let text = std::env::var(variable).ok().filter(|text| !text.is_empty());
    let text = text.ok_or_else(|| refuse("is not set"))?;
    let url = database.url.parse_secret(&database.name, &text);
    let url = url.map_err(|error| {
        // What follows "the URL in secret `NAME`", which never quotes a value.
        let said = error.to_string();
        let flaw = said.lines().next().and_then(|line| line.split_once("` "));
        refuse(flaw.map_or("is not a URL", |(_, flaw)| flaw))
    })?;
    let server = url.server().expect("it is of the same engine").clone();
    let address = match server.address {
        casemate_config::Address::Unix(path) => Address::Unix(path),
        casemate_config::Address::Tcp { is_tls: true, .. } => {
            return Err(refuse(
                "must name a Unix socket, or a loopback host with `sslmode=disable`",
            ));
        }
        casemate_config::Address::Tcp { host, port, .. } => Address::Tcp {
            host,
            port,
            roots: None,
        },
    };
    let parent = Server {
        address,
        user: server.user,
        password: server.password,
        database: server.database,
    };
    Ok(Scratch::beside(parent, engine, fastrand::u128(..)))
}

pub(super) async fn create(scratch: &Scratch, engine: Engine) -> Result<(), Mistake> {
    let created = past_crowds(async || scratch.create().await).await;
    created.map_err(|(StartError::Invalid(error) | StartError::Unavailable(error))| {
        format!(
            "cannot create a database for the test: {}\n  --> {}\n\
             help: see that the server is running, and that {} is a login that may create databases",
            error.cause,
            error.location,
            variable(engine).0,
        )
    })
}

/// Tests on many cores can want more connections together than the server allows.
pub(super) async fn past_crowds<T>(
    attempt: impl AsyncFn() -> Result<T, StartError>,
) -> Result<T, StartError> {
    /// Rivals that tried at once could each take some connections, and none get enough.
    static TURN: Mutex<()> = Mutex::const_new(());

    let deadline = Instant::now() + CROWD_WAIT;
    let mut result = attempt().await;
    while result.as_ref().is_err_and(StartError::is_crowded) && Instant::now() < deadline {
        // Of random length, to part from tests in other processes.
        sleep(MAX_PAUSE.mul_f32(fastrand::f32())).await;
        let _turn = TURN.lock().await;
        result = attempt().await;
    }
    result
}
