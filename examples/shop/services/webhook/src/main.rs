//! Hears from the payment provider that an order is paid.
//!
//! Anyone can post here, so nothing is parsed until the signature has been checked. The provider
//! sends an event until it gets a 2xx, so one may come twice.

mod signature;

use casemate::axum::body::Bytes;
use casemate::axum::extract::State;
use casemate::axum::http::{HeaderMap, StatusCode};
use casemate::axum::{Json, Router, routing::post};
use casemate::types::{Timestamp, Uuid};
use casemate::{Db, DbErrorKind, Error, Result, Secret};
use serde::Deserialize;

casemate::procedures!(mod db = "../../db/procedures");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    signing_key: Secret,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Event {
    #[serde(rename = "payment.succeeded")]
    Paid { order: Uuid, cents: i64 },
    #[serde(other)]
    Other,
}

/// It takes `Bytes` and not `Json`: the signature is of the bytes that were sent, and JSON that is
/// parsed and written again has others.
async fn receive(db: Db, State(key): State<Secret>, headers: HeaderMap, body: Bytes) -> Result<()> {
    signature::verify(key.expose(), &headers, &body, Timestamp::now())?;
    let Json(Event::Paid { order: id, cents }) = Json::from_bytes(&body)? else {
        return Ok(());
    };
    match db::record_payment(&db, id, cents).await {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == DbErrorKind::NoRow => {
            tracing::error!("{cents} cents were paid for order {id}, and no order matches that");
            Err(Error::new(StatusCode::CONFLICT, "No order matches"))
        }
        Err(error) => Err(error.into()),
    }
}

fn main() -> Result<()> {
    let Settings { signing_key } = casemate::settings()?;
    // An empty file would let anyone sign.
    if signing_key.expose().len() < 16 {
        return Err("`signing_key` must have at least 16 bytes; copy it from the provider".into());
    }
    let app = Router::new().route("/webhooks/payments", post(receive));
    casemate::serve(app.with_state(signing_key))
}
