//! An application after the first step of `docs/moving.md`. `MISTAKE` names something that its
//! `main` should have lost.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, State};
use axum::routing::post;
use sqlx::PgPool;

fn main() -> casemate::Result<()> {
    match std::env::var("MISTAKE").as_deref() {
        Ok("runtime") => {
            let runtime = tokio::runtime::Builder::new_current_thread().build()?;
            runtime.block_on(async { casemate::serve(Router::new()) })
        }
        Ok("subscriber") => casemate::serve_with(async |_| {
            tracing_subscriber::fmt().init();
            Ok(Router::new())
        }),
        _ => casemate::serve_with(async |_| {
            let url = casemate::secret("database_url")?;
            let pool = PgPool::connect(url.expose()).await?;
            let schema = "CREATE TABLE IF NOT EXISTS links (url TEXT, added_from TEXT)";
            sqlx::query(schema).execute(&pool).await?;
            tokio::spawn(count(pool.clone()));
            let router = Router::new().route("/links", post(add));
            let router = router.with_state(pool.clone());
            casemate::on_shutdown(async move {
                pool.close().await;
                tracing::info!("closed the pool");
            });
            Ok(router)
        }),
    }
}

async fn add(
    State(pool): State<PgPool>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    url: String,
) -> casemate::Result<()> {
    let insert = sqlx::query("INSERT INTO links VALUES ($1, $2)");
    let insert = insert.bind(url).bind(client.ip().to_string());
    insert.execute(&pool).await?;
    Ok(())
}

async fn count(pool: PgPool) -> sqlx::Result<()> {
    let mut ticks = tokio::time::interval(Duration::from_millis(50));
    loop {
        ticks.tick().await;
        let query = sqlx::query_scalar("SELECT count(*) FROM links");
        let links: i64 = query.fetch_one(&pool).await?;
        tracing::info!(links, "counted");
    }
}
