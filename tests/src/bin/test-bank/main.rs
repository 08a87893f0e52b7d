//! A bank and a shop, written with the public SDK alone. One build runs on every engine.
//!
//! Its handlers are at `/ANY/NAME`, and speak JSON. A failed call is answered as `?` would, with its
//! kind in `x-kind`.
//!
//! - `accounts`: transfers, and transactions that go wrong.
//! - `shop`: customers and invoices.
//! - `samples`: a value of every type.

mod accounts;
mod samples;
mod shop;

use axum::Json;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use casemate::DbError;

casemate::procedures!(mod db = "bank/procedures");

type Answer<T> = Result<Json<T>, Failed>;
type Id = Path<(String, i64)>;

struct Failed(DbError);

impl From<DbError> for Failed {
    fn from(error: DbError) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failed {
    fn into_response(self) -> Response {
        let kind = [("x-kind", format!("{:?}", self.0.kind()))];
        (kind, casemate::Error::from(self.0)).into_response()
    }
}

fn main() -> casemate::Result<()> {
    let router = accounts::routes().merge(shop::routes());
    casemate::serve(router.merge(samples::routes()))
}
