//! The pages for reading, writing and commenting. Those that take a password are in `accounts`.

use std::num::NonZeroU32;

use casemate::axum::extract::{Path, Query};
use casemate::axum::response::{Html, IntoResponse, Redirect, Response};
use casemate::axum::{Form, Router, routing::get};
use casemate::{Db, Identity, OrNotFound, Result, Templates, context};
use conduit_api::pages::{again, site};
use conduit_api::writing::{NewArticle, NewComment};
use conduit_api::{Problems, db};
use serde::{Deserialize, Serialize};

const PAGE_SIZE: i64 = 10;

fn main() -> Result<()> {
    let routes = Router::new()
        .route("/", get(home))
        .route("/write", get(write).post(publish))
        .route("/articles/{slug}", get(read).post(comment));
    casemate::serve(site(routes))
}

#[derive(Deserialize)]
struct Listing {
    page: Option<NonZeroU32>,
    tag: Option<String>,
}

async fn home(db: Db, templates: Templates, listing: Query<Listing>) -> Result<Html<String>> {
    let page = listing.page.map_or(1, |page| i64::from(page.get()));
    let tag = listing.tag.as_deref().filter(|tag| !tag.is_empty());
    // One more than is shown, to learn whether there is another page.
    let (limit, offset) = (PAGE_SIZE + 1, (page - 1) * PAGE_SIZE);
    let wanted = db::ArticlesParams {
        tag,
        author: None,
        favorited: None,
        limit,
        offset,
    };
    let mut articles = db::articles(&db, wanted).await?;
    let has_more = articles.len() as i64 > PAGE_SIZE;
    articles.truncate(PAGE_SIZE as usize);
    let viewer = db::viewer(&db).await?;
    let context = context! { viewer, articles, tag, page, has_more };
    templates.render("home.html", context)
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Draft {
    title: String,
    description: String,
    body: String,
    /// With commas between them.
    tags: String,
}

/// Without an `Identity` this is a 401, which `site` turns into a visit to the sign-in page.
async fn write(_: Identity, db: Db, templates: Templates) -> Result<Html<String>> {
    editor(&db, &templates, &Draft::default(), Problems::default()).await
}

async fn publish(_: Identity, db: Db, templates: Templates, form: Form<Draft>) -> Result<Response> {
    let article = NewArticle {
        title: form.title.clone(),
        description: form.description.clone(),
        body: form.body.replace("\r\n", "\n"),
        tag_list: form.tags.split(',').map(String::from).collect(),
    };
    match article.publish(&db).await {
        Ok(slug) => Ok(Redirect::to(&format!("/articles/{slug}")).into_response()),
        Err(error) => {
            let problems = error.into_problems()?;
            editor(&db, &templates, &form, problems).await.map(again)
        }
    }
}

async fn editor(
    db: &Db,
    templates: &Templates,
    form: &Draft,
    problems: Problems,
) -> Result<Html<String>> {
    let viewer = db::viewer(db).await?;
    templates.render("write.html", context! { viewer, form, problems })
}

async fn read(db: Db, templates: Templates, slug: Path<String>) -> Result<Html<String>> {
    article(&db, &templates, &slug, "", Problems::default()).await
}

async fn comment(
    _: Identity,
    db: Db,
    templates: Templates,
    slug: Path<String>,
    form: Form<NewComment>,
) -> Result<Response> {
    let body = form.body.replace("\r\n", "\n");
    match (NewComment { body }).add_to(&db, &slug).await {
        Ok(_) => Ok(Redirect::to(&format!("/articles/{}#comments", *slug)).into_response()),
        Err(error) => {
            let page = article(&db, &templates, &slug, &form.body, error.into_problems()?);
            page.await.map(again)
        }
    }
}

async fn article(
    db: &Db,
    templates: &Templates,
    slug: &str,
    typed: &str,
    problems: Problems,
) -> Result<Html<String>> {
    let article = db::article(db, slug).await?.or_not_found()?;
    let comments = db::comments(db, slug, None).await?;
    let viewer = db::viewer(db).await?;
    let context = context! { viewer, article, comments, typed, problems };
    templates.render("article.html", context)
}
