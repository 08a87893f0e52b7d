//! The site's forms that take a password. They are here so that no other service sees one.

use casemate::axum::extract::Query;
use casemate::axum::response::{IntoResponse, Redirect, Response};
use casemate::axum::routing::{MethodRouter, get, post};
use casemate::axum::{Form, Router};
use casemate::{Db, Result, Templates, Token, context};
use conduit_api::Problems;
use conduit_api::pages::{again, site};
use serde::Deserialize;

use crate::account::Visitor;

pub(crate) fn routes() -> Router {
    let routes = Router::new()
        .route("/sign-up", blank("sign-up.html").post(sign_up))
        .route("/sign-in", blank("sign-in.html").post(sign_in))
        .route("/sign-out", post(sign_out));
    site(routes)
}

/// Where the visitor was going.
#[derive(Deserialize)]
struct Next {
    next: Option<String>,
}

impl Next {
    /// Anyone can write the link, so only a plain path on this site will do.
    fn path(&self) -> &str {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '/' || c == '-';
        let is_ours = |path: &&str| {
            path.starts_with('/') && !path.starts_with("//") && path.chars().all(is_plain)
        };
        self.next.as_deref().filter(is_ours).unwrap_or("/")
    }
}

fn blank(page: &'static str) -> MethodRouter {
    get(async move |templates: Templates, next: Query<Next>| {
        let (form, problems) = (Visitor::default(), Problems::default());
        templates.render(page, context! { form, problems, next => next.path() })
    })
}

async fn sign_up(
    db: Db,
    templates: Templates,
    next: Query<Next>,
    form: Form<Visitor>,
) -> Result<Response> {
    let outcome = form.sign_up(&db).await;
    answer(outcome, &templates, "sign-up.html", &form, &next)
}

async fn sign_in(
    db: Db,
    templates: Templates,
    next: Query<Next>,
    form: Form<Visitor>,
) -> Result<Response> {
    let outcome = form.sign_in(&db).await;
    answer(outcome, &templates, "sign-in.html", &form, &next)
}

async fn sign_out() -> impl IntoResponse {
    (casemate::sign_out(), Redirect::to("/"))
}

/// Sets the cookie and goes on, or shows the form with its problems.
fn answer(
    outcome: conduit_api::Result<Token>,
    templates: &Templates,
    page: &str,
    form: &Visitor,
    next: &Next,
) -> Result<Response> {
    match outcome {
        Ok(token) => Ok((token, Redirect::to(next.path())).into_response()),
        Err(error) => {
            let problems = error.into_problems()?;
            let context = context! { form, problems, next => next.path() };
            templates.render(page, context).map(again)
        }
    }
}
