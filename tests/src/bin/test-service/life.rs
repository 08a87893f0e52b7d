//! Settings, start-up and shutdown.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use casemate::{Db, Secret, context};
use futures_util::stream;
use serde::Deserialize;

use crate::notes::db;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// It has no routes, and only starts up.
    pub is_job: bool,
    pub is_filter: bool,
    page_size: u8,
    key: Option<Secret>,
    /// The start-up step adds this note, and a shutdown step adds the next.
    note: Option<i64>,
    /// The start-up step renders this template.
    banner: Option<String>,
    /// The start-up step waits until the working directory has this file.
    awaits: Option<String>,
}

pub(crate) fn read_settings() -> casemate::Result<Settings> {
    match std::env::var("FIRST_CALL").as_deref() {
        Ok("serve") => casemate::serve(Router::new())?,
        Ok("run") => casemate::run(async |_| Ok(()))?,
        Ok("secret") => drop(casemate::secret("any")?),
        Ok("directory") => drop(casemate::directory("any")?),
        Ok("templates") => drop(casemate::templates()?),
        _ => {}
    }
    casemate::settings()
}

pub(crate) async fn start(db: Db, settings: &Settings) -> casemate::Result<Router> {
    if let Some(file) = &settings.awaits {
        casemate::on_shutdown(async { tracing::info!("tidied up") });
        tracing::info!("waiting for {file}");
        while !Path::new(file).exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
    let banner = match &settings.banner {
        Some(name) => casemate::templates()?.render_text(name, context! { name })?,
        None => String::new(),
    };
    if let Some(id) = settings.note {
        let size = settings.page_size;
        db::add_note(&db, id, &format!("started {size} {banner}")).await?;
        casemate::on_shutdown(async move {
            let added = db::add_note(&db, id + 1, "stopped").await;
            tracing::info!("the last step: {added:?}");
        });
        casemate::on_shutdown(async { panic!("a step failed") });
    }
    let key = settings.key.as_ref().map(Secret::expose);
    let shown = format!("{} {key:?}", settings.page_size);
    Ok(Router::new()
        .route("/{any}/settings", get(shown))
        .route("/{any}/until-stopping", get(until_stopping)))
}

async fn until_stopping() -> Body {
    Body::from_stream(stream::once(async {
        casemate::stopping().await;
        Ok::<_, Infallible>("goodbye")
    }))
}
