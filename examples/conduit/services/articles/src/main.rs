//! Articles, with their tags and favourites.

mod view; // the JSON that it answers with

use std::num::NonZeroU32;

use casemate::axum::extract::{Path, Query};
use casemate::axum::http::StatusCode;
use casemate::axum::routing::{get, post};
use casemate::axum::{Json, Router};
use casemate::{Db, Identity};
use conduit_api::writing::{NewArticle, Revision};
use conduit_api::{Error, Result, db, json::api};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::try_join;

use view::{List, One};

fn main() -> casemate::Result<()> {
    casemate::serve(app())
}

fn app() -> Router {
    api(Router::new()
        .route("/articles", get(list).post(create))
        .route("/articles/feed", get(feed))
        .route("/articles/{slug}", get(show).put(update).delete(remove))
        .route(
            "/articles/{slug}/favorite",
            post(favorite).delete(unfavorite),
        )
        .route("/tags", get(tags)))
}

#[derive(Deserialize)]
struct Body<T> {
    article: T,
}

#[derive(Deserialize)]
struct Filter {
    tag: Option<String>,
    author: Option<String>,
    favorited: Option<String>,
}

#[derive(Deserialize)]
struct Page {
    limit: Option<NonZeroU32>,
    offset: Option<u32>,
}

impl Page {
    fn limit_and_offset(&self) -> (i64, i64) {
        let limit = self.limit.map_or(20, |limit| limit.get().min(100));
        (limit.into(), self.offset.unwrap_or(0).into())
    }
}

async fn list(db: Db, filter: Query<Filter>, page: Query<Page>) -> Result<Json<List>> {
    let [tag, author, favorited] = [&filter.tag, &filter.author, &filter.favorited]
        .map(|value| value.as_deref().filter(|value| !value.is_empty()));
    let (limit, offset) = page.limit_and_offset();
    let shown = db::ArticlesParams {
        tag,
        author,
        favorited,
        limit,
        offset,
    };
    let all = db::CountArticlesParams {
        tag,
        author,
        favorited,
    };
    // Calls that are awaited together travel to the proxy together.
    let (rows, count) = try_join!(db::articles(&db, shown), db::count_articles(&db, all))?;
    Ok(Json(List::new(rows, count.total)))
}

async fn feed(db: Db, page: Query<Page>) -> Result<Json<List>> {
    let (limit, offset) = page.limit_and_offset();
    let (rows, count) = try_join!(db::feed(&db, limit, offset), db::count_feed(&db))?;
    Ok(Json(List::new(rows, count.total)))
}

async fn show(db: Db, slug: Path<String>) -> Result<Json<One>> {
    find(&db, &slug).await
}

/// `Identity` only puts the 401 before a 422. It is the SQL that decides whose the article is.
async fn create(
    _: Identity,
    db: Db,
    body: Json<Body<NewArticle>>,
) -> Result<(StatusCode, Json<One>)> {
    let slug = body.article.publish(&db).await?;
    Ok((StatusCode::CREATED, find(&db, &slug).await?))
}

async fn update(
    _: Identity,
    db: Db,
    slug: Path<String>,
    body: Json<Body<Revision>>,
) -> Result<Json<One>> {
    match body.article.apply(&db, &slug).await? {
        true => find(&db, &slug).await,
        false => Err(why_not(&db, &slug).await),
    }
}

async fn remove(db: Db, slug: Path<String>) -> Result<StatusCode> {
    match db::delete_article(&db, &slug).await? {
        0 => Err(why_not(&db, &slug).await),
        _ => Ok(StatusCode::NO_CONTENT),
    }
}

async fn favorite(db: Db, slug: Path<String>) -> Result<Json<One>> {
    db::favorite(&db, &slug).await?;
    find(&db, &slug).await
}

async fn unfavorite(db: Db, slug: Path<String>) -> Result<Json<One>> {
    db::unfavorite(&db, &slug).await?;
    find(&db, &slug).await
}

async fn tags(db: Db) -> Result<Json<Value>> {
    let tags = db::tags(&db).await?;
    let names: Vec<_> = tags.into_iter().map(|tag| tag.name).collect();
    Ok(Json(json!({ "tags": names })))
}

async fn find(db: &Db, slug: &str) -> Result<Json<One>> {
    let row = db::article(db, slug).await?;
    let row = row.ok_or_else(|| Error::not_found("article"))?;
    Ok(Json(One::new(row)))
}

/// A write has changed nothing, so the article is missing, or is another user's.
async fn why_not(db: &Db, slug: &str) -> Error {
    match find(db, slug).await {
        Ok(_) => Error::forbidden("article"),
        Err(error) => error,
    }
}

#[cfg(test)]
mod tests;
