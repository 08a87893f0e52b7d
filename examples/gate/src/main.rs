//! A filter. It sees the head of each request on its listener before any service does, and passes
//! the request on, answers it, or closes its connection.
//!
//! Its config is `casemate.toml`, beside `Cargo.toml`.

use std::net::SocketAddr;
use std::sync::Arc;

use casemate::axum::Router;
use casemate::axum::extract::{ConnectInfo, State};
use casemate::axum::http::header::USER_AGENT;
use casemate::axum::http::{HeaderMap, StatusCode, Uri};
use casemate::axum::routing::any;
use casemate::{Result, Verdict};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// How the paths begin that only a scanner asks for.
    probes: Vec<String>,
    /// Parts of the `User-Agent`s that are not welcome.
    crawlers: Vec<String>,
}

fn app() -> Result<Router> {
    let settings: Settings = casemate::settings()?;
    Ok(Router::new()
        // A crawler may always learn that it is not welcome.
        .route("/robots.txt", any(async || Verdict::Pass))
        .fallback(vet)
        .with_state(Arc::new(settings)))
}

async fn vet(
    State(settings): State<Arc<Settings>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Verdict, StatusCode> {
    let path = uri.path();
    if settings.probes.iter().any(|probe| path.starts_with(probe)) {
        tracing::info!("{} probed for {path}", client.ip());
        return Ok(Verdict::Close);
    }
    let agent = headers.get(USER_AGENT).map(|agent| agent.as_bytes());
    let agent = String::from_utf8_lossy(agent.unwrap_or_default());
    match settings.crawlers.iter().any(|name| agent.contains(name)) {
        true => Err(StatusCode::FORBIDDEN),
        false => Ok(Verdict::Pass),
    }
}

fn main() -> Result<()> {
    casemate::serve(app()?)
}

#[test]
fn visitors_pass_and_scanners_and_crawlers_do_not() {
    use casemate::axum::http::Request;

    let gate = casemate::testing::Site::find().serve_with("gate", async |_| app());
    assert_eq!(gate.get("/").verdict(), Some(Verdict::Pass));
    assert_eq!(gate.get("/.git/config").verdict(), Some(Verdict::Close));

    let crawl = |path| {
        let request = Request::get(path).header(USER_AGENT, "Mozilla/5.0 (GreedyBot/2.1)");
        gate.send(request.body(()).unwrap())
    };
    assert_eq!(crawl("/").status(), 403);
    assert_eq!(crawl("/robots.txt").verdict(), Some(Verdict::Pass));
}
