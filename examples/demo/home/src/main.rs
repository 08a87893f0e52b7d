//! The demo's front page, which shows the client's address.
//!
//! - Config: `[service.home]` in `config/demo.toml`
//! - Template: `examples/demo/templates/home.html`

use std::net::SocketAddr;

use casemate::axum::extract::ConnectInfo;
use casemate::axum::response::{Html, Redirect};
use casemate::axum::{Router, routing::get};
use casemate::{Result, Templates, context};

async fn home(templates: Templates, client: ConnectInfo<SocketAddr>) -> Result<Html<String>> {
    templates.render("home.html", context! { address => client.ip() })
}

fn main() -> Result<()> {
    // Browsers ask here for the icon of a page that names none.
    let icon = get(Redirect::to("/static/favicon.svg"));
    let app = Router::new().route("/", get(home));
    casemate::serve(app.route("/favicon.ico", icon))
}
