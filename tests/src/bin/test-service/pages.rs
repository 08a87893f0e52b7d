//! Templates, and errors with and without words of their own.

use std::collections::HashMap;

use axum::Router;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use casemate::{Error, OrNotFound, RequestId, Result, Templates, context};
use serde::{Serialize, Serializer};
use tower_http::compression::CompressionLayer;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{any}/render/{name}", get(render))
        .route("/{any}/error/{kind}", get(fail))
        .layer(CompressionLayer::new())
}

struct Fussy<'a>(&'a str);

impl Serialize for Fussy<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            "unserializable" => Err(serde::ser::Error::custom("it refuses")),
            text => serializer.serialize_str(text),
        }
    }
}

async fn render(
    templates: Templates,
    id: RequestId,
    Path((_, name)): Path<(String, String)>,
    Query(query): Query<HashMap<String, String>>,
) -> Result<Html<String>> {
    let text = query.get("text").map(|text| Fussy(text));
    templates.render(&name, context! { id, text })
}

async fn fail(Path((_, kind)): Path<(String, String)>) -> Result<impl IntoResponse> {
    match kind.as_str() {
        "missing" => None.or_not_found(),
        "empty" => Ok((StatusCode::NOT_FOUND, [("x-kept", "yes")])),
        "worded" => Err(Error::new(StatusCode::NOT_FOUND, "No such hat")),
        _ => {
            let boxed: Box<dyn std::error::Error + Send + Sync> = kind.into();
            Err(boxed)?
        }
    }
}
