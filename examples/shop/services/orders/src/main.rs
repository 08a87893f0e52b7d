//! Takes an order, and tells the customer where to pay for it.

mod payments;

use casemate::axum::extract::{Path, State};
use casemate::axum::http::StatusCode;
use casemate::axum::routing::{get, post};
use casemate::axum::{Json, Router};
use casemate::types::Uuid;
use casemate::{Db, Error, OrNotFound, Result};
use serde::{Deserialize, Serialize};

use payments::Payments;

casemate::procedures!(mod db = "../../db/procedures");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Order {
    product: String,
    email: String,
    #[serde(default)]
    note: String,
}

#[derive(Serialize)]
struct Placed {
    id: Uuid,
    pay_at: String,
}

async fn place(
    db: Db,
    State(payments): State<Payments>,
    Json(order): Json<Order>,
) -> Result<(StatusCode, Json<Placed>)> {
    // The mailer's own parser, so nobody pays and then gets no receipt.
    if order.email.parse::<lettre::Address>().is_err() {
        return Err(invalid("`email` must be one address, with no name"));
    }
    if order.note.chars().count() > 500 {
        return Err(invalid("`note` may have at most 500 characters"));
    }

    // The order is stored first, so every payment has one. If the provider then fails, nobody has
    // been charged, the customer can order again, and `sweep` deletes this row.
    let id = Uuid::new_v4();
    let params = db::PlaceOrderParams {
        id,
        product: &order.product,
        email: &order.email,
        note: &order.note,
    };
    let stored = db::place_order(&db, params).await?;
    let stored = stored.ok_or_else(|| invalid("There is no such `product`"))?;

    let pay_at = payments.open(id, stored.cents).await.map_err(|error| {
        tracing::error!("order {id} got no payment page: {error}");
        Error::new(StatusCode::BAD_GATEWAY, "We cannot take payments just now")
    })?;
    Ok((StatusCode::CREATED, Json(Placed { id, pay_at })))
}

async fn status(db: Db, Path(id): Path<Uuid>) -> Result<Json<db::OrderStatusRow>> {
    Ok(Json(db::order_status(&db, id).await?.or_not_found()?))
}

fn invalid(why: &'static str) -> Error {
    Error::new(StatusCode::UNPROCESSABLE_ENTITY, why)
}

fn main() -> Result<()> {
    let app = Router::new()
        .route("/orders", post(place))
        .route("/orders/{id}", get(status));
    casemate::serve(app.with_state(Payments::new(casemate::settings()?)?))
}
