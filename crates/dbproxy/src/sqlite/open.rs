//! How connections are set up, and migrations.

use std::path::Path;
use std::time::Duration;

use casemate_procedures::{Location, Migration};
use sqlx::migrate::{MigrateError, MigrationType, Migrator};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, SqlSafeStr};

use super::fault::{said, start_error};
use super::query::{LIST_SIZES, MAX_KEYS};
use super::{Connection, Interrupt};
use crate::proxy::StartError;
use crate::turns::Lane;

/// This much of the file is read through a mapping, which saves a system call and a copy per page.
const MAPPED_BYTES: u64 = 1024 * 1024 * 1024;

/// A write-ahead log that one large write has grown is cut back to this.
const KEPT_LOG_BYTES: u64 = 64 * 1024 * 1024;

/// How long a statement waits for a lock, which the proxy that this one replaces, or its
/// successor, or a program outside the site may hold.
const LOCK_WAIT: Duration = Duration::from_secs(5);

/// A row for each key and the end of the result, so that a look-up's thread never waits for room.
const BUFFERED_ROWS: usize = MAX_KEYS + 1;

fn options(file: &str, lane: Lane) -> SqliteConnectOptions {
    let options = SqliteConnectOptions::new()
        .filename(file)
        .foreign_keys(true)
        .busy_timeout(LOCK_WAIT)
        .pragma("mmap_size", MAPPED_BYTES.to_string())
        .row_buffer_size(BUFFERED_ROWS)
        .disable_statement_logging();
    match lane {
        Lane::Read => options.read_only(true),
        Lane::Write => options
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("journal_size_limit", KEPT_LOG_BYTES.to_string()),
    }
}

impl Connection {
    /// It keeps every statement of this many procedures prepared.
    pub(crate) async fn open(
        file: &str,
        lane: Lane,
        procedures: usize,
    ) -> Result<Self, StartError> {
        let options = options(file, lane).statement_cache_capacity(1 + procedures * LIST_SIZES);
        let unusable = |error| unusable(file, &error);
        let mut sqlite = options.connect().await.map_err(unusable)?;
        Ok(Self {
            interrupt: Interrupt::install(&mut sqlite).await.map_err(unusable)?,
            sqlite,
            is_broken: false,
        })
    }
}

/// On a connection of its own, so that no PRAGMA in a migration outlives it.
pub(crate) async fn migrate(file: &str, migrations: &[Migration]) -> Result<(), StartError> {
    let unusable = |error| unusable(file, &error);
    let options = options(file, Lane::Write);
    let mut sqlite = options.connect().await.map_err(unusable)?;
    let mut migrator = Migrator::with_migrations(migrations.iter().map(for_sqlx).collect());
    let mut result = migrator.run(&mut sqlite).await;
    // A reload can migrate and then fail, and the release that goes on serving must still start.
    // The version is the lowest that is missing.
    if let Err(MigrateError::VersionMissing(version)) = result
        && migrations.iter().all(|known| known.version < version)
    {
        tracing::warn!("the database has migration {version}, which is newer than this release's");
        result = migrator.set_ignore_missing(true).run(&mut sqlite).await;
    }
    let closed = sqlite.close().await;
    result.map_err(|error| explain(&error, file, migrations))?;
    closed.map_err(unusable)
}

fn for_sqlx(migration: &Migration) -> sqlx::migrate::Migration {
    sqlx::migrate::Migration::new(
        migration.version,
        migration.description.clone().into(),
        MigrationType::Simple,
        AssertSqlSafe(migration.sql.as_str()).into_sql_str(),
        migration.sql.starts_with("-- no-transaction"),
    )
}

fn explain(error: &MigrateError, file: &str, migrations: &[Migration]) -> StartError {
    let database = Location::of(Path::new(file));
    let at = |version: &i64| {
        let migration = migrations.iter().find(|m| m.version == *version);
        migration.map_or(&database, |migration| &migration.location)
    };
    StartError::Invalid(match error {
        MigrateError::ExecuteMigration(error, version) => {
            let cause = format!("migration {version} failed: {}", said(error));
            return match start_error(
                error,
                at(version).error(cause, "correct it, and start again"),
            ) {
                StartError::Unavailable(_) => unusable(file, error),
                invalid => invalid,
            };
        }
        MigrateError::VersionMismatch(version) => at(version).error(
            format!("migration {version} has been edited since it was applied"),
            "undo the edit, and make the change in a new migration",
        ),
        MigrateError::VersionMissing(version) => database.error(
            format!("migration {version} was applied, and its file is gone"),
            "put the file back, or run the release that has it",
        ),
        MigrateError::Execute(error) => return unusable(file, error),
        other => database.error(
            other.to_string(),
            "repair the database, or restore a backup",
        ),
    })
}

fn unusable(file: &str, error: &sqlx::Error) -> StartError {
    let explained = Location::of(Path::new(file)).error(
        format!("cannot use the database: {}", said(error)),
        "check that `url` names a SQLite file in the database's state directory, that the disk \
         has room, and that no other program has the file locked",
    );
    start_error(error, explained)
}
