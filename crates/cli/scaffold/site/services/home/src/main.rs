//! The home page: the latest notes, and a form that adds one.

use casemate::axum::http::StatusCode;
use casemate::axum::response::{Html, Redirect};
use casemate::axum::routing::get;
use casemate::axum::{Form, Router};
use casemate::{Db, Error, Result, Templates, context};

// Makes a function of each procedure, such as `db::recent_notes`.
casemate::procedures!(mod db = "../../db/procedures");

/// The most characters in a note.
const MAX_NOTE: usize = 500;

fn main() -> Result<()> {
    casemate::serve(app())
}

fn app() -> Router {
    Router::new().route("/", get(show).post(add))
}

async fn show(db: Db, templates: Templates) -> Result<Html<String>> {
    let notes = db::recent_notes(&db).await?;
    templates.render("home.html", context! { notes, max_note => MAX_NOTE })
}

#[derive(serde::Deserialize)]
struct NewNote {
    body: String,
}

async fn add(db: Db, Form(note): Form<NewNote>) -> Result<Redirect> {
    let body = note.body.trim();
    if body.is_empty() || body.chars().count() > MAX_NOTE {
        let message = format!("A note has from 1 to {MAX_NOTE} characters.");
        return Err(Error::new(StatusCode::BAD_REQUEST, message));
    }
    db::add_note(&db, body).await?;
    Ok(Redirect::to("/"))
}

#[cfg(test)]
mod tests {
    use casemate::testing::Site;

    use super::app;

    #[test]
    fn a_note_is_kept_and_shown_as_text() {
        let home = Site::find().serve("home", app);
        assert_eq!(home.post_form("/", &[("body", "1 < 2")]).status(), 303);
        assert!(home.get("/").text().contains("1 &lt; 2"));
    }

    #[test]
    fn an_empty_note_is_refused() {
        let home = Site::find().serve("home", app);
        assert_eq!(home.post_form("/", &[("body", " ")]).status(), 400);
    }
}
