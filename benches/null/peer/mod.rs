//! The null service as one would write it without Casemate: one process, axum and sqlx.
//! It has the same data, page, database settings and access log.

mod database;

use std::fmt;
use std::fs::{self, File, Permissions};
use std::io::{BufWriter, Write};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use askama::Template;
use axum::Router;
use axum::body::HttpBody;
use axum::extract::{ConnectInfo, Query, Request, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, Response};
use axum::routing::get;
use casemate_benches::{Result, Server, cores};
use serde::{Deserialize, Serialize};
use sqlx::{MySql, Postgres, Sqlite};
use tokio::net::{TcpSocket, UnixListener};
use tokio::runtime::Builder;

pub(crate) use database::Data;
use database::{Database, Finder};

/// The variable that makes this program the peer.
pub(crate) const SETTINGS: &str = "NULL_BENCH_PEER";

const LOG_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tuning {
    threads: usize,
    connections: u32,
    /// sqlx's pool pings a connection each time that it is given back. This does without the pool.
    is_pooled: bool,
}

impl Tuning {
    pub(crate) const USUAL: Self = Self {
        threads: 1,
        connections: 8,
        is_pooled: true,
    };

    pub(crate) fn candidates() -> impl Iterator<Item = Self> {
        let mut threads = vec![1, cores()];
        threads.dedup();
        let sizes = [
            (2, true),
            (8, true),
            (32, true),
            (1, false),
            (2, false),
            (8, false),
            (32, false),
        ];
        threads.into_iter().flat_map(move |threads| {
            sizes.map(|(connections, is_pooled)| Self {
                threads,
                connections,
                is_pooled,
            })
        })
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.threads == 1 { "" } else { "s" };
        let kind = if self.is_pooled { "pooled" } else { "kept" };
        write!(
            f,
            "{} thread{plural} and {} {kind} connections",
            self.threads, self.connections
        )
    }
}

/// With a `socket` it listens there, and leaves the access log to the server in front.
pub(crate) fn start(
    data: &Data,
    scratch: &Path,
    tuning: Tuning,
    socket: Option<&Path>,
) -> Result<Server> {
    let access_log = scratch.join("peer.log");
    let settings = serde_json::to_string(&(data, &access_log, socket, tuning))?;
    Server::start(
        Command::new(std::env::current_exe()?).env(SETTINGS, settings),
        access_log,
    )
}

pub(crate) fn main(settings: &str) -> Result<()> {
    let (data, log, socket, tuning): (Data, PathBuf, Option<PathBuf>, Tuning) =
        serde_json::from_str(settings)?;
    let runtime = match tuning.threads {
        1 => Builder::new_current_thread().enable_all().build()?,
        threads => Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build()?,
    };
    runtime.block_on(async {
        match data {
            Data::Sqlite(file) => {
                serve::<Sqlite>(
                    Database::open(database::sqlite(&file), tuning).await?,
                    &log,
                    socket,
                )
                .await
            }
            Data::Postgres(login) => {
                serve::<Postgres>(
                    Database::open(login.postgres(), tuning).await?,
                    &log,
                    socket,
                )
                .await
            }
            Data::Mysql(login) => {
                serve::<MySql>(Database::open(login.mysql(), tuning).await?, &log, socket).await
            }
        }
    })
}

async fn serve<E: Finder>(
    database: Arc<Database<E>>,
    log: &Path,
    socket: Option<PathBuf>,
) -> Result<()> {
    let router = Router::new().route("/null", get(show)).with_state(database);
    if let Some(path) = socket {
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path)?;
        // As root, nginx's workers become another user.
        fs::set_permissions(&path, Permissions::from_mode(0o666))?;
        eprintln!("ready on {}", path.display());
        return Ok(axum::serve(listener, router.into_make_service()).await?);
    }
    let router = router.layer(from_fn_with_state(AccessLog::open(log)?, log_request));

    let socket = TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(4096)?;
    eprintln!("ready on http://{}", listener.local_addr()?);
    Ok(axum::serve(
        listener,
        router.into_make_service_with_connect_info::<SocketAddr>(),
    )
    .await?)
}

#[derive(Deserialize)]
struct Lookup {
    id: i64,
}

struct Row {
    x: i64,
    y: Vec<u8>,
}

#[derive(Template)]
#[template(path = "null.html")]
struct Page {
    id: i64,
    row: Row,
}

async fn show<E: Finder>(
    State(database): State<Arc<Database<E>>>,
    Query(Lookup { id }): Query<Lookup>,
) -> std::result::Result<Html<String>, StatusCode> {
    let (x, y) = (database.find(id).await)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?
        .ok_or(StatusCode::NOT_FOUND)?;
    let page = Page {
        id,
        row: Row { x, y },
    }
    .render();
    page.map(Html)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

/// A buffer, and the time as text. A thread writes the one and renews the other.
#[derive(Clone)]
struct AccessLog(Arc<Mutex<(BufWriter<File>, String)>>);

impl AccessLog {
    fn open(path: &Path) -> Result<Self> {
        let file = BufWriter::with_capacity(
            64 * 1024,
            File::options().append(true).create(true).open(path)?,
        );
        let log = Self(Arc::new(Mutex::new((file, String::new()))));
        let shared = log.0.clone();
        std::thread::spawn(move || {
            loop {
                let mut log = shared.lock().expect("no writer panics");
                log.1 = jiff::Timestamp::now()
                    .strftime("%d/%b/%Y:%T +0000")
                    .to_string();
                log.0.flush().expect("the access log can be written");
                drop(log);
                std::thread::sleep(LOG_INTERVAL);
            }
        });
        Ok(log)
    }
}

async fn log_request(
    State(log): State<AccessLog>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let field = |name: HeaderName| request.headers().get(name).cloned();
    let fields = [header::REFERER, header::USER_AGENT].map(field);
    let (method, uri, version) = (
        request.method().clone(),
        request.uri().clone(),
        request.version(),
    );
    let response = next.run(request).await;

    let [referer, agent] = fields
        .each_ref()
        .map(|value| value.as_ref().and_then(|v| v.to_str().ok()).unwrap_or("-"));
    let (ip, status, bytes) = (
        client.ip(),
        response.status().as_u16(),
        response.body().size_hint().lower(),
    );
    let (file, time) = &mut *log.0.lock().expect("no writer panics");
    writeln!(
        file,
        "{ip} - - [{time}] \"{method} {uri} {version:?}\" {status} {bytes} {referer:?} {agent:?}"
    )
    .expect("the access log can be written");
    response
}
