//! A service that connects to other hosts, with stock clients and with plain sockets.
//!
//! A failure is answered with `failed:` and its causes. With `SEND_TO`, it is a job.

use std::error::Error;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::routing::{get, post};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use sqlx::Connection;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;

type Outcome = Result<String, Box<dyn Error + Send + Sync>>;
type Held = Arc<Mutex<Vec<TcpStream>>>;

fn main() -> casemate::Result<()> {
    #[allow(deprecated, reason = "for lacking post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    if let Ok(to) = std::env::var("SEND_TO") {
        return casemate::run(async |_| {
            Ok(TcpStream::connect(to).await?.write_all(b"done").await?)
        });
    }
    let router = Router::new()
        .route("/{own}/fetch", post(async |url| shown(fetch(url).await)))
        .route("/{own}/mail", post(async |url| shown(mail(url).await)))
        .route("/{own}/query", post(async |url| shown(query(url).await)))
        .route(
            "/{own}/exchange/{to}",
            post(async |Path((_, to)): Path<(String, String)>, body| {
                shown(exchange(to, body).await)
            }),
        )
        .route(
            "/{own}/hold",
            post(async |State(held), to| shown(hold(held, to).await)),
        )
        .route(
            "/{own}/ping",
            get(async |State(held)| shown(ping(held).await)),
        )
        .route(
            "/{own}/release",
            get(async |State(held): State<Held>| held.lock().await.clear()),
        )
        .route("/{own}/listen", get(async || shown(listen().await)));
    casemate::serve(router.with_state(Held::default()))
}

fn shown(outcome: Outcome) -> String {
    outcome.unwrap_or_else(|error| {
        let causes = std::iter::successors(Some(&*error as &dyn Error), |&own| own.source());
        causes.fold("failed".into(), |all, cause| format!("{all}: {cause}"))
    })
}

async fn fetch(url: String) -> Outcome {
    let client = reqwest::Client::builder().build()?;
    Ok(client.get(url).send().await?.text().await?)
}

async fn mail(url: String) -> Outcome {
    let (host, port) = url.split_once(':').ok_or("there is no port")?;
    let relay = AsyncSmtpTransport::<Tokio1Executor>::relay(host)?.port(port.parse()?);
    let message = Message::builder()
        .from("shop@site.test".parse()?)
        .to("buyer@site.test".parse()?)
        .body("Thank you".to_owned())?;
    Ok(relay.build().send(message).await?.code().to_string())
}

/// With sqlx, and on PostgreSQL with tokio-postgres too.
async fn query(url: String) -> Outcome {
    if url.starts_with("mysql") {
        sqlx::MySqlConnection::connect(&url).await?.ping().await?;
    } else {
        sqlx::PgConnection::connect(&url).await?.ping().await?;
        let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        client.batch_execute("SELECT 1").await?;
    }
    Ok("answered".into())
}

/// Sends all, closes its own direction, and only then reads.
async fn exchange(to: String, body: Bytes) -> Outcome {
    let (mut stream, mut answer) = (TcpStream::connect(to).await?, String::new());
    stream.write_all(&body).await?;
    stream.shutdown().await?;
    stream.read_to_string(&mut answer).await?;
    Ok(answer)
}

/// Keeps a connection to a server that echoes.
async fn hold(held: Held, to: String) -> Outcome {
    let mut stream = TcpStream::connect(to).await?;
    let answer = echo(&mut stream).await?;
    held.lock().await.push(stream);
    Ok(answer)
}

async fn ping(held: Held) -> Outcome {
    echo(held.lock().await.last_mut().ok_or("none is held")?).await
}

async fn echo(stream: &mut TcpStream) -> Outcome {
    let mut answer = [0; 4];
    stream.write_all(b"ping").await?;
    stream.read_exact(&mut answer).await?;
    Ok(String::from_utf8(answer.into())?)
}

async fn listen() -> Outcome {
    Ok(TcpListener::bind("127.0.0.1:0")
        .await?
        .local_addr()?
        .to_string())
}
