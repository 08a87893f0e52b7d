//! Logging in, and the settings of a session.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use casemate_procedures::Location;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, MySqlConnection, Row};
use tokio::time::timeout;

use super::errors;
use super::kill::Killer;
use crate::{Access, Address, Server, StartError};

/// How long the server has for what should take no time.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

/// For each connection. The server's own limit, over all its clients, is 16,382 by default.
const PREPARED: usize = 256;

/// None is left to the server's config. Constraints' names are read from its English messages, and
/// an idle connection is kept for as long as it allows.
const SETTINGS: &str = "SET NAMES utf8mb4, time_zone = '+00:00', lc_messages = 'en_US', \
    autocommit = 1, completion_type = 'NO_CHAIN', sql_auto_is_null = 0, wait_timeout = 2147483, \
    sql_mode = 'STRICT_ALL_TABLES,NO_ZERO_DATE,NO_ZERO_IN_DATE,ERROR_FOR_DIVISION_BY_ZERO,\
    NO_ENGINE_SUBSTITUTION,NO_BACKSLASH_ESCAPES,PIPES_AS_CONCAT'";

const WHO: &str = "SELECT VERSION(), CAST(ID AS SIGNED), HOST \
    FROM information_schema.PROCESSLIST WHERE ID = CONNECTION_ID()";

/// It has no `Debug`, as sqlx's would show the password.
#[derive(Clone)]
pub(super) struct Login {
    options: Rc<MySqlConnectOptions>,
    location: Location,
}

impl Login {
    pub(super) fn new(server: &Server) -> Result<Self, StartError> {
        let options = MySqlConnectOptions::new()
            .username(&server.user)
            .database(&server.database)
            .ssl_mode(MySqlSslMode::Disabled)
            .found_rows(true)
            .statement_cache_capacity(PREPARED)
            .disable_statement_logging()
            // `SETTINGS` does these, in the same round trip as the rest.
            .pipes_as_concat(false)
            .no_engine_substitution(false)
            .timezone(None)
            .set_names(false);
        let (mut options, file) = match &server.address {
            Address::Unix(path) => (options.socket(path), path.clone()),
            Address::Tcp { host, port, .. } => {
                (options.host(host).port(*port), format!("{host}:{port}"))
            }
        };
        let location = Location { file, line: None };
        if let Address::Tcp {
            roots: Some(roots), ..
        } = &server.address
        {
            // sqlx adds the system's certificates to these. A jail has none.
            options = options.ssl_mode(MySqlSslMode::VerifyIdentity);
            options = options.ssl_ca_from_pem(roots.clone().into_bytes());
        }
        if let Some(password) = &server.password {
            let Ok(password) = str::from_utf8(&password.0) else {
                let error = location.error("the password is not UTF-8", "correct the URL");
                return Err(error.into());
            };
            options = options.password(password);
        }
        let options = Rc::new(options);
        Ok(Self { options, location })
    }

    pub(super) fn location(&self) -> Location {
        self.location.clone()
    }

    /// With the server's own settings, and no limit of time.
    pub(super) async fn open(&self) -> sqlx::Result<MySqlConnection> {
        let is_plain = matches!(self.options.get_ssl_mode(), MySqlSslMode::Disabled);
        match self.options.connect().await {
            // For a user's first login since it started, MySQL 8 wants the password itself, which
            // sqlx sends only over TLS. This peer is trusted without a certificate already.
            Err(refusal) if is_plain && errors::may_want_password(&refusal) => {
                let encrypted = (*self.options).clone().ssl_mode(MySqlSslMode::Required);
                encrypted.connect().await.map_err(|error| match error {
                    sqlx::Error::Tls(_) => refusal,
                    other => other,
                })
            }
            result => result,
        }
    }

    /// A migration's SQL means what a procedure's does, and may take any time.
    pub(super) async fn for_migrations(&self) -> sqlx::Result<MySqlConnection> {
        promptly(async {
            let mut link = self.open().await?;
            link.execute(SETTINGS).await?;
            Ok(link)
        })
        .await
    }

    pub(super) async fn for_calls(
        &self,
        access: Access,
        longest: Duration,
    ) -> sqlx::Result<(MySqlConnection, Killer)> {
        promptly(async {
            let mut link = self.open().await?;
            link.execute(SETTINGS).await?;
            let who = link.fetch_one(WHO).await?;
            let is_mariadb = who.try_get_unchecked::<&str, _>(0)?.contains("MariaDB");
            link.execute(AssertSqlSafe(limits(access, longest, is_mariadb)))
                .await?;
            let killer = Killer::new(self.clone(), who.try_get(1)?, who.try_get_unchecked(2)?);
            Ok((link, killer))
        })
        .await
    }
}

fn limits(access: Access, longest: Duration, is_mariadb: bool) -> String {
    // To the server 0 is no limit, and more than this is out of range.
    let millis = longest.as_micros().div_ceil(1000).clamp(1, u32::MAX.into());
    let seconds = millis.div_ceil(1000);
    let statements = match is_mariadb {
        true => {
            format!("max_statement_time = {millis} / 1000, idle_transaction_timeout = {seconds}")
        }
        // This one covers only SELECT.
        false => format!("max_execution_time = {millis}"),
    };
    let access = match access {
        Access::Read => "READ ONLY",
        Access::Write => "READ WRITE",
    };
    format!(
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, {access}; \
         SET innodb_lock_wait_timeout = {seconds}, lock_wait_timeout = {seconds}, {statements}"
    )
}

pub(super) async fn close(link: MySqlConnection) {
    // The goodbye only keeps a warning out of the server's log.
    let _ = promptly(link.close()).await;
}

pub(super) async fn promptly<T>(work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    within(PATIENCE, work).await
}

/// Silence counts as a lost connection.
pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let silence = |_| io::Error::new(io::ErrorKind::TimedOut, "the server does not answer");
    timeout(limit, work).await.map_err(silence)?
}
