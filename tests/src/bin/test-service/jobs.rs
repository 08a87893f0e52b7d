//! What it does as a job, by the variable `WORK`. It keeps a `journal` in its working directory,
//! where a file `wait` holds an item up, and a file `error` fails it.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use casemate::{Db, Result};

use crate::notes::db;

pub(crate) async fn work(db: Db, kind: &str) -> Result<()> {
    match kind {
        "item" => item(None).await,
        // It has a transaction open while it waits, and makes a call of its own afterwards.
        "notes" => {
            let transaction = db.transaction();
            db::note(&transaction, 0).await?;
            item(Some(&db)).await?;
            transaction.commit().await?;
            journal("committed")
        }
        "hoard" => {
            std::hint::black_box(vec![1u8; 200 << 20]);
            Ok(())
        }
        "calls" => item(Some(&db)).await,
        // It calls the service `m` before its item, and after.
        "asks" => {
            ask().await?;
            item(None).await?;
            ask().await
        }
        // Each item lasts until it is told to stop, and then for as long as it is held up.
        "watchful" => {
            while !casemate::is_stopping() {
                journal("waiting")?;
                while !casemate::is_stopping() {
                    pause().await;
                }
                item(Some(&db)).await?;
            }
            Ok(())
        }
        _ => Err(io::Error::other("no such work").into()),
    }
}

async fn item(db: Option<&Db>) -> Result<()> {
    journal("began")?;
    while Path::new("wait").exists() {
        pause().await;
    }
    if Path::new("error").exists() {
        return Err(io::Error::other("the item was bad").into());
    }
    if let Some(db) = db {
        db::note(db, 0).await?;
    }
    journal("ended")
}

async fn ask() -> Result<()> {
    let response = casemate::client("m")?.get("/in/caller").await?;
    response.error_for_status()?;
    Ok(())
}

async fn pause() {
    tokio::time::sleep(Duration::from_millis(10)).await;
}

fn journal(event: &str) -> Result<()> {
    let version = std::env::var("VERSION").unwrap_or_default();
    let mut file = File::options().append(true).create(true).open("journal")?;
    Ok(file.write_all(format!("{event}{version}\n").as_bytes())?)
}
