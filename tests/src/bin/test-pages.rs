//! Renders whichever template a request names, under any first segment of the path.

use std::collections::BTreeMap;

use casemate::Templates;
use casemate::axum::Router;
use casemate::axum::body::Body;
use casemate::axum::extract::{Path, Query};
use casemate::axum::response::Html;
use casemate::axum::routing::{get, post};

/// The query is the context.
async fn page(
    templates: Templates,
    Path((_, name)): Path<(String, String)>,
    Query(context): Query<BTreeMap<String, String>>,
) -> casemate::Result<String> {
    templates.render_text(&name, context)
}

/// One page of two renders, with time for a new version to come between them.
async fn twice(templates: Templates) -> casemate::Result<Html<String>> {
    let Html(first) = templates.render("page.html", ())?;
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    let Html(second) = templates.render("page.html", ())?;
    Ok(Html(first + &second))
}

/// Takes the templates only once the body has come.
async fn after_body(_: String) -> casemate::Result<Html<String>> {
    casemate::templates()?.render("page.html", ())
}

/// A response that ends only when the process is told to stop.
async fn until_stopping() -> Body {
    Body::from_stream(futures_util::stream::once(async {
        casemate::stopping().await;
        Ok::<_, std::convert::Infallible>("goodbye")
    }))
}

fn main() -> casemate::Result<()> {
    casemate::serve(
        Router::new()
            .route("/{service}/page/{*name}", get(page))
            .route("/{service}/after-body", post(after_body))
            .route("/{service}/twice", get(twice))
            .route("/{service}/until-stopping", get(until_stopping)),
    )
}
