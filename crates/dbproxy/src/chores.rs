//! What `casemate migrate`, `check` and `backup` do in the proxy's jail.

use std::path::Path;
use std::time::Duration;

use casemate_backend::{Access, Backend, Connection, Sqlite, StartError, Target};
use casemate_child::{Control, Event};
use casemate_procedures::Migration;
use casemate_wire::control::Purpose;

use crate::catalog::{Catalog, Schema};
use crate::{Settings, Task, with_backend};

pub(crate) async fn migrate(
    name: &str,
    target: &Target,
    migrations: &[Migration],
) -> Result<(), StartError> {
    // The limit is for procedures' statements, and none runs here.
    let applied = with_backend!(target, Duration::from_secs(1), |backend| backend
        .migrate(migrations)
        .await?);
    match applied.is_empty() {
        true => tracing::info!("database `{name}` has all its migrations"),
        false => log_applied(name, &applied),
    }
    Ok(())
}

pub(crate) fn log_applied(name: &str, versions: &[i64]) {
    if !versions.is_empty() {
        tracing::info!("applied {} to database `{name}`", describe(versions));
    }
}

/// `migration 3`, or `migrations 3, 4`.
pub(crate) fn describe(versions: &[i64]) -> String {
    let list: Vec<_> = versions.iter().map(i64::to_string).collect();
    let plural = if versions.len() == 1 { "" } else { "s" };
    format!("migration{plural} {}", list.join(", "))
}

pub(crate) async fn check(mut settings: Settings) -> Result<(), StartError> {
    if let Target::Sqlite(file) = &mut settings.target
        && (!settings.migrations.is_empty() || !Path::new(file).exists())
    {
        *file = std::env::temp_dir()
            .join("scratch.db")
            .display()
            .to_string();
        Sqlite::new(file)?.migrate(&settings.migrations).await?;
    }
    let longest = settings.limits.call_timeout;
    with_backend!(&settings.target, longest, |backend| check_on(
        backend, &settings
    )
    .await)
}

async fn check_on(backend: impl Backend, settings: &Settings) -> Result<(), StartError> {
    // Trying them in a transaction would lock the tables of a live site.
    let pending = backend.pending(&settings.migrations).await?;
    let schema = match pending.is_empty() {
        true => Schema::Current,
        false => Schema::Unknown,
    };
    let mut connection = backend.connect(Access::Write).await?;
    let checked = Catalog::new(settings)?.check(&mut connection, schema).await;
    connection.close().await;
    checked?;
    let (name, count) = (&settings.name, settings.procedures.len());
    match schema {
        Schema::Unknown => tracing::warn!(
            "database `{name}` lacks {}, so only the syntax of its procedures was checked",
            describe(&pending)
        ),
        _ => tracing::info!("database `{name}` accepts its procedures ({count})"),
    }
    Ok(())
}

pub(crate) async fn back_up(control: &mut Control<Task>, file: &str) -> Result<(), StartError> {
    let product = loop {
        if let Event::Take(Purpose::Product, product) = control.next().await {
            break product;
        }
    };
    Sqlite::new(file)?.back_up(product.into()).await?;
    Ok(())
}
