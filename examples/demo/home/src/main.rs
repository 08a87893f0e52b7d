//! The demo's front page.

use std::net::SocketAddr;

use askama::Template;
use axum::Router;
use axum::extract::ConnectInfo;
use axum::response::Html;
use axum::routing::get;

#[derive(Template)]
#[template(path = "home.html")]
struct Page {
    client: SocketAddr,
}

async fn home(ConnectInfo(client): ConnectInfo<SocketAddr>) -> casemate::Result<Html<String>> {
    Ok(Html(Page { client }.render()?))
}

fn main() -> casemate::Result<()> {
    casemate::serve(Router::new().route("/", get(home)))
}
