//! Transfers, and transactions that go wrong.

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use casemate::{Db, DbError, Transaction};
use serde::Deserialize;

use crate::{Answer, Id, db};

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{any}/transfer/procedure", post(by_procedure))
        .route("/{any}/transfer/transaction", post(by_transaction))
        .route("/{any}/total", get(total))
        .route("/{any}/books", get(books))
        .route("/{any}/endless", get(endless))
        .route("/{any}/clash/{id}", post(clash))
        .route("/{any}/abandon/{id}", post(abandon))
        .route("/{any}/panic/{id}", post(panic))
        .route("/{any}/hold/{id}", post(hold))
}

#[derive(Deserialize)]
struct Transfer {
    ticket: i64,
    payer: i64,
    payee: i64,
    cents: i64,
}

async fn by_procedure(db: Db, Json(transfer): Json<Transfer>) -> Answer<()> {
    let Transfer {
        ticket,
        payer,
        payee,
        cents,
    } = transfer;
    db::transfer(
        &db,
        db::TransferParams {
            ticket,
            payer,
            payee,
            cents,
        },
    )
    .await?;
    Ok(Json(()))
}

/// It writes what it has worked out from what it read, so weak isolation would lose money.
async fn by_transaction(db: Db, Json(transfer): Json<Transfer>) -> Answer<()> {
    let Transfer {
        ticket,
        payer,
        payee,
        cents,
    } = transfer;
    let tx = db.transaction();
    for (id, change) in [(payer, -cents), (payee, cents)] {
        let before = db::balance(&tx, id).await?.balance;
        db::set_balance(&tx, id, before + change).await?;
    }
    db::record_transfer(
        &tx,
        db::RecordTransferParams {
            ticket,
            payer,
            payee,
            cents,
        },
    )
    .await?;
    Ok(Json(tx.commit().await?))
}

async fn total(db: Db) -> Answer<i64> {
    Ok(Json(db::total(&db).await?.cents))
}

/// Both are of one moment.
async fn books(db: Db) -> Answer<(Vec<i64>, Vec<db::TransfersRow>)> {
    let tx = db.transaction();
    let balances = db::balances(&tx).await?;
    let transfers = db::transfers(&tx).await?;
    tx.commit().await?;
    let balances = balances.iter().map(|row| row.balance).collect();
    Ok(Json((balances, transfers)))
}

async fn endless(db: Db) -> Answer<i64> {
    Ok(Json(db::endless(&db).await?.n))
}

/// Two transactions read a balance, and then each adds a cent to it.
async fn clash(db: Db, Path((_, id)): Id) -> Answer<()> {
    let (first, second) = (db.transaction(), db.transaction());
    let balance = db::balance(&first, id).await?.balance;
    db::balance(&second, id).await?;
    let add = async |tx: Transaction| {
        db::set_balance(&tx, id, balance + 1).await?;
        tx.commit().await
    };
    let (first, second) = tokio::join!(add(first), add(second));
    Ok(Json(first.and(second)?))
}

async fn abandon(db: Db, Path((_, id)): Id) -> Answer<()> {
    drop(begin_to_empty(&db, id).await?);
    Ok(Json(()))
}

async fn panic(db: Db, Path((_, id)): Id) -> Answer<()> {
    let _tx = begin_to_empty(&db, id).await?;
    panic!("in a transaction");
}

async fn hold(db: Db, Path((_, id)): Id) -> Answer<()> {
    let _tx = begin_to_empty(&db, id).await?;
    tracing::info!("holding account {id}");
    std::future::pending().await
}

async fn begin_to_empty(db: &Db, id: i64) -> Result<Transaction, DbError> {
    let tx = db.transaction();
    db::set_balance(&tx, id, 0).await?;
    Ok(tx)
}
