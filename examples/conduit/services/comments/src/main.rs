//! Comments on articles.

use casemate::axum::extract::Path;
use casemate::axum::http::StatusCode;
use casemate::axum::routing::{delete, get};
use casemate::axum::{Json, Router};
use casemate::{Db, Identity};
use conduit_api::json::{Author, api};
use conduit_api::writing::NewComment;
use conduit_api::{Error, Result, db};
use serde::Deserialize;
use serde_json::{Value, json};

fn main() -> casemate::Result<()> {
    let routes = Router::new()
        .route("/articles/{slug}/comments", get(list).post(add))
        .route("/articles/{slug}/comments/{id}", delete(remove));
    casemate::serve(api(routes))
}

#[derive(Deserialize)]
struct Body {
    comment: NewComment,
}

async fn list(db: Db, slug: Path<String>) -> Result<Json<Value>> {
    let comments = db::comments(&db, &slug, None).await?;
    if comments.is_empty() {
        require_article(&db, &slug).await?;
    }
    let comments: Vec<_> = comments.into_iter().map(present).collect();
    Ok(Json(json!({ "comments": comments })))
}

/// `Identity` only puts the 401 before a 422. It is the SQL that decides whose the comment is.
async fn add(
    _: Identity,
    db: Db,
    slug: Path<String>,
    body: Json<Body>,
) -> Result<(StatusCode, Json<Value>)> {
    let id = body.comment.add_to(&db, &slug).await?;
    let comment = present(find(&db, &slug, id).await?);
    Ok((StatusCode::CREATED, Json(json!({ "comment": comment }))))
}

async fn remove(db: Db, Path((slug, id)): Path<(String, i64)>) -> Result<StatusCode> {
    if db::delete_comment(&db, &slug, id).await? == 1 {
        return Ok(StatusCode::NO_CONTENT);
    }
    // The SQL has refused. All that is left is to say why.
    require_article(&db, &slug).await?;
    find(&db, &slug, id).await?;
    Err(Error::forbidden("comment"))
}

async fn require_article(db: &Db, slug: &str) -> Result<()> {
    let found = db::article_id(db, slug).await?;
    found.map(drop).ok_or_else(|| Error::not_found("article"))
}

async fn find(db: &Db, slug: &str, id: i64) -> Result<db::Comment> {
    let found = db::comments(db, slug, Some(id)).await?.pop();
    found.ok_or_else(|| Error::not_found("comment"))
}

fn present(row: db::Comment) -> Value {
    let author = Author {
        username: row.username,
        bio: row.bio,
        image: row.image,
        following: row.following,
    };
    json!({
        "id": row.id,
        "body": row.body,
        "createdAt": row.created_at,
        "updatedAt": row.created_at, // A comment cannot be edited.
        "author": author,
    })
}
