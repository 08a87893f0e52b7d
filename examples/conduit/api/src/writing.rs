//! Articles and comments are checked and stored in one way, whether the API or a form sent them.

use casemate::Db;
use serde::Deserialize;
use uuid::Uuid;

use crate::check::{self, Check};
use crate::json::{not_null, null_as_blank};
use crate::{Error, Problems, Result, db};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NewArticle {
    pub title: String,
    pub description: String,
    pub body: String,
    pub tag_list: Vec<String>,
}

impl NewArticle {
    /// Gives its slug.
    pub async fn publish(&self, db: &Db) -> Result<String> {
        let (title, description, body) = (&*self.title, &*self.description, &*self.body);
        let tags = &tidy(&self.tag_list);
        check_article(Some(title), Some(description), Some(body), tags)?;
        let slug = slug_for(title);
        let article = db::CreateArticleParams {
            slug: &slug,
            title,
            description,
            body,
            tags,
        };
        db::create_article(db, article).await?;
        Ok(slug)
    }
}

/// What is left out stays as it is. So does the slug, so that links go on working.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Revision {
    #[serde(deserialize_with = "null_as_blank")]
    title: Option<String>,
    #[serde(deserialize_with = "null_as_blank")]
    description: Option<String>,
    #[serde(deserialize_with = "null_as_blank")]
    body: Option<String>,
    #[serde(deserialize_with = "not_null")]
    tag_list: Option<Vec<String>>,
}

impl Revision {
    /// False if the signed-in user has no such article.
    pub async fn apply(&self, db: &Db, slug: &str) -> Result<bool> {
        let new = db::UpdateArticleParams {
            slug,
            title: self.title.as_deref(),
            description: self.description.as_deref(),
            body: self.body.as_deref(),
            replaces_tags: self.tag_list.is_some(),
            tags: &tidy(self.tag_list.as_deref().unwrap_or_default()),
        };
        check_article(new.title, new.description, new.body, new.tags)?;
        Ok(db::update_article(db, new).await? == 1)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NewComment {
    pub body: String,
}

impl NewComment {
    /// Gives its id.
    pub async fn add_to(&self, db: &Db, slug: &str) -> Result<i64> {
        Problems::default()
            .check("body", Some(&self.body), |body| check::text(body, 2_000))
            .finish()?;
        let added = db::add_comment(db, slug, &self.body).await?;
        Ok(added.ok_or_else(|| Error::not_found("article"))?.id)
    }
}

fn check_article(
    title: Option<&str>,
    description: Option<&str>,
    body: Option<&str>,
    tags: &[&str],
) -> Result<()> {
    Problems::default()
        .check("title", title, |title| check::line(title, 200))
        .check("description", description, |text| check::text(text, 500))
        .check("body", body, |body| check::text(body, 100_000))
        .check("tagList", Some(tags), check_tags)
        .finish()
}

fn check_tags(tags: &[&str]) -> Check {
    check::that(tags.len() <= 20, "can't be more than 20")?;
    let each = tags.iter().try_for_each(|tag| check::line(tag, 50));
    each.map_err(|problem| format!("include one that {problem}"))
}

fn tidy(tags: &[String]) -> Vec<&str> {
    let trimmed = tags.iter().map(|tag| tag.trim());
    trimmed.filter(|tag| !tag.is_empty()).collect()
}

/// The random end keeps it apart from `feed` and from others of its title, which may have no letters.
fn slug_for(title: &str) -> String {
    let (words, random) = (slug::slugify(title), Uuid::new_v4().simple().to_string());
    slug::slugify(format!("{words:.60}-{random:.12}"))
}
