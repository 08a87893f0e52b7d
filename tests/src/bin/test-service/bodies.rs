//! Whole requests and responses.

use std::net::SocketAddr;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{ConnectInfo, Path};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::routing::{any, get};
use jiff::Timestamp;
use jiff::tz::TimeZone;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{any}/echo", any(async |body: Bytes| body))
        .route("/{any}/with-status/{status}", get(with_status))
        .route("/{any}/count/{limit}", get(count))
        .route("/{any}/fields", get(fields))
        .route("/{any}/client", get(client))
        .route("/{any}/epoch", get(epoch))
}

/// It never reads the request's body.
pub(crate) async fn describe(method: Method, uri: Uri) -> String {
    format!("{method} {}", uri.path())
}

/// With a body, whether or not the status allows one.
async fn with_status(Path((_, status)): Path<(String, u16)>) -> (StatusCode, &'static str) {
    (StatusCode::from_u16(status).unwrap(), "a body")
}

/// The numbers below `limit`, of four bytes each, so that no part of it is like another.
async fn count(Path((_, limit)): Path<(String, u32)>) -> Vec<u8> {
    (0..limit).flat_map(u32::to_be_bytes).collect()
}

async fn fields(fields: HeaderMap) -> Vec<u8> {
    let lines = fields
        .iter()
        .map(|(name, value)| [name.as_ref(), &b": "[..], value.as_bytes(), b"\r\n"].concat());
    lines.flatten().collect()
}

async fn client(ConnectInfo(address): ConnectInfo<SocketAddr>) -> String {
    address.to_string()
}

/// The start of 1970, in local time.
async fn epoch() -> casemate::Result<String> {
    let time = Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::try_system()?);
    Ok(time.strftime("%F %R %Z").to_string())
}
