//! A form that is checked, kept in a database, and shown through a template.
//!
//! - Config: `[service.guestbook]` and `[database.guestbook]` in `config/demo.toml`
//! - SQL: `examples/guestbook/db/`
//! - Template: `examples/demo/templates/guestbook.html`

use casemate::axum::http::StatusCode;
use casemate::axum::response::{Html, IntoResponse, Redirect, Response};
use casemate::axum::{Form, Router, routing::get};
use casemate::{Db, Result, Templates, context};
use serde::{Deserialize, Serialize};

casemate::procedures!(mod db = "db/procedures");

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Draft {
    name: String,
    message: String,
}

async fn show(db: Db, templates: Templates) -> Result<Html<String>> {
    page(&db, &templates, Draft::default(), None).await
}

async fn sign(db: Db, templates: Templates, Form(draft): Form<Draft>) -> Result<Response> {
    // A browser sends each line break as two characters.
    let (name, message) = (
        draft.name.trim(),
        draft.message.trim().replace("\r\n", "\n"),
    );
    if let Some(problem) = problem_with(name, &message) {
        let page = page(&db, &templates, draft, Some(problem)).await?;
        return Ok((StatusCode::UNPROCESSABLE_ENTITY, page).into_response());
    }
    db::add_entry(&db, name, &message).await?;
    // So that reloading the page does not sign it again.
    Ok(Redirect::to("/guestbook").into_response())
}

fn problem_with(name: &str, message: &str) -> Option<&'static str> {
    match (name.chars().count(), message.chars().count()) {
        (0, _) => Some("Please give your name."),
        (61.., _) => Some("Please shorten your name to 60 characters."),
        (_, 0) => Some("Please write a message."),
        (_, 501..) => Some("Please shorten your message to 500 characters."),
        _ => None,
    }
}

async fn page(
    db: &Db,
    templates: &Templates,
    draft: Draft,
    problem: Option<&str>,
) -> Result<Html<String>> {
    let entries = db::latest_entries(db).await?;
    templates.render("guestbook.html", context! { entries, draft, problem })
}

fn app() -> Router {
    Router::new().route("/guestbook", get(show).post(sign))
}

fn main() -> Result<()> {
    casemate::serve(app())
}

#[cfg(test)]
mod tests;
