//! Customers and invoices.

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use casemate::Db;
use serde::Deserialize;

use crate::{Answer, Id, db};

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{any}/customers/{id}", get(customer).post(add_customer))
        .route("/{any}/whole-customers/{id}", get(whole_customer))
        .route("/{any}/headcount", get(headcount))
        .route("/{any}/invoices", get(invoices).post(create_invoice))
        .route("/{any}/lines", post(lines))
}

async fn add_customer(db: Db, Path((_, id)): Id, name: String) -> Answer<u64> {
    Ok(Json(db::add_customer(&db, id, &name).await?))
}

async fn customer(db: Db, Path((_, id)): Id) -> Answer<Option<db::CustomerRow>> {
    Ok(Json(db::customer(&db, id).await?))
}

async fn whole_customer(db: Db, Path((_, id)): Id) -> Answer<Option<db::WholeCustomerRow>> {
    Ok(Json(db::whole_customer(&db, id).await?))
}

async fn headcount(db: Db) -> Answer<db::HeadcountRow> {
    Ok(Json(db::headcount(&db).await?))
}

#[derive(Deserialize)]
struct Invoice {
    customer: i64,
    note: Option<String>,
    lines: Vec<db::Line>,
}

async fn create_invoice(db: Db, Json(invoice): Json<Invoice>) -> Answer<i64> {
    let params = db::CreateInvoiceParams {
        customer: invoice.customer,
        note: invoice.note.as_deref(),
        lines: &invoice.lines,
    };
    Ok(Json(db::create_invoice(&db, params).await?.id))
}

async fn invoices(db: Db) -> Answer<Vec<db::InvoicesRow>> {
    Ok(Json(db::invoices(&db).await?))
}

#[derive(Deserialize)]
struct Search {
    invoices: Vec<i64>,
    most: i64,
    #[serde(default)]
    order: db::InvoiceLinesOrder,
}

async fn lines(db: Db, Json(search): Json<Search>) -> Answer<Vec<db::InvoiceLinesRow>> {
    let params = db::InvoiceLinesParams {
        invoices: &search.invoices,
        most: search.most,
        order: search.order,
    };
    Ok(Json(db::invoice_lines(&db, params).await?))
}
