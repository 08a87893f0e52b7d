//! The site's forms that take a password. They are here so that no other service sees one.

use casemate::axum::extract::Query;
use casemate::axum::response::{Html, IntoResponse, Redirect, Response};
use casemate::axum::routing::{get, post};
use casemate::axum::{Form, Router};
use casemate::{Db, Result, Templates, context};
use conduit_api::Problems;
use conduit_api::pages::{again, site};
use serde::Deserialize;

use crate::account::Visitor;

pub(crate) fn routes() -> Router {
    let blank = |name| {
        async move |templates: Templates, next: Query<Next>| {
            page(
                &templates,
                name,
                &next,
                &Visitor::default(),
                Problems::default(),
            )
        }
    };
    site(
        Router::new()
            .route("/sign-up", get(blank("sign-up.html")).post(sign_up))
            .route("/sign-in", get(blank("sign-in.html")).post(sign_in))
            .route("/sign-out", post(sign_out)),
    )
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

async fn sign_up(
    db: Db,
    templates: Templates,
    next: Query<Next>,
    form: Form<Visitor>,
) -> Result<Response> {
    match form.sign_up(&db).await {
        Ok(token) => Ok((token, Redirect::to(next.path())).into_response()),
        Err(error) => page(
            &templates,
            "sign-up.html",
            &next,
            &form,
            error.into_problems()?,
        )
        .map(again),
    }
}

async fn sign_in(
    db: Db,
    templates: Templates,
    next: Query<Next>,
    form: Form<Visitor>,
) -> Result<Response> {
    match form.sign_in(&db).await {
        Ok(token) => Ok((token, Redirect::to(next.path())).into_response()),
        Err(error) => page(
            &templates,
            "sign-in.html",
            &next,
            &form,
            error.into_problems()?,
        )
        .map(again),
    }
}

async fn sign_out() -> impl IntoResponse {
    (casemate::sign_out(), Redirect::to("/"))
}

fn page(
    templates: &Templates,
    name: &str,
    next: &Next,
    form: &Visitor,
    problems: Problems,
) -> Result<Html<String>> {
    templates.render(name, context! { form, problems, next => next.path() })
}
