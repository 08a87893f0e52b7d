//! What all of the API's services have in common.

use std::time::Duration;

use casemate::PlainError;
use casemate::axum::Router;
use casemate::axum::http::StatusCode;
use casemate::axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use serde::{Deserialize, Deserializer, Serialize};
use tower_http::cors::{Any, CorsLayer};

use crate::Error;

/// Serves `routes` under `/api`, to front ends on any origin, with errors in the API's form.
pub fn api(routes: Router) -> Router {
    // Without credentials, so another origin must send a token of its own, and never has the cookie.
    let cors = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods(Any)
        .allow_headers([AUTHORIZATION, CONTENT_TYPE])
        .max_age(Duration::from_hours(2));
    let routes = routes.fallback(StatusCode::NOT_FOUND);
    let routes = casemate::map_errors(routes, |error| Some(reword(error)));
    Router::new().nest("/api", routes.layer(cors))
}

fn reword(error: PlainError) -> Error {
    match error.status {
        status if error.has_bad_token => Error::new(status, "token", "is invalid"),
        status @ StatusCode::UNAUTHORIZED => Error::new(status, "token", "is missing"),
        // The specification has one status for all bad input.
        StatusCode::BAD_REQUEST => {
            Error::new(StatusCode::UNPROCESSABLE_ENTITY, "request", &error.text)
        }
        status => Error::new(status, "request", &error.text),
    }
}

/// The author of an article or a comment.
#[derive(Serialize)]
pub struct Author {
    pub username: String,
    pub bio: Option<String>,
    pub image: Option<String>,
    pub following: bool,
}

/// For a field of an update, where only one that is left out is `None`. `null` becomes `""`.
pub fn null_as_blank<'a, D: Deserializer<'a>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Some(Option::deserialize(from)?.unwrap_or_default()))
}

/// The same, but `null` is refused.
pub fn not_null<'a, D: Deserializer<'a>, T: Deserialize<'a>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}
