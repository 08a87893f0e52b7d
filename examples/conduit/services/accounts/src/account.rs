//! Signing up, signing in, and changing an account, whether the API or a form asks.

use casemate::axum::http::StatusCode;
use casemate::{Db, DbError, Token, password};
use conduit_api::check::{self, Check};
use conduit_api::json::null_as_blank;
use conduit_api::{Error, Problems, Result, db};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// What a visitor has typed. Signing in takes no `username`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Visitor {
    username: String,
    email: String,
    /// A form that is shown again has the other fields.
    #[serde(skip_serializing)]
    password: String,
}

impl Visitor {
    pub(crate) async fn sign_up(&self, db: &Db) -> Result<Token> {
        let (username, email) = (&*tidy_username(&self.username), &*tidy_email(&self.email));
        Problems::default()
            .check("username", Some(username), check_username)
            .check("email", Some(email), check_email)
            .check("password", Some(&*self.password), check_password)
            .finish()?;
        let password_hash = &password::hash(&self.password).await?;
        let user = db::RegisterParams {
            username,
            email,
            password_hash,
        };
        token_for(db::register(db, user).await.map_err(taken)?)
    }

    pub(crate) async fn sign_in(&self, db: &Db) -> Result<Token> {
        let email = &*tidy_email(&self.email);
        Problems::default()
            .check("email", Some(email), check_email)
            .check("password", Some(&*self.password), check_guess)
            .finish()?;
        let user = db::credentials(db, email).await?;
        // It takes as long with no hash, so the time does not tell who has an account.
        let hash = user.as_ref().map(|user| &*user.password_hash);
        let is_right = password::verify(&self.password, hash).await?;
        let wrong = || Error::new(StatusCode::UNAUTHORIZED, "credentials", "invalid");
        token_for(user.filter(|_| is_right).ok_or_else(wrong)?)
    }
}

/// What is left out stays as it is.
#[derive(Default, Deserialize, PartialEq)]
#[serde(default)]
pub(crate) struct Changes {
    #[serde(deserialize_with = "null_as_blank")]
    username: Option<String>,
    #[serde(deserialize_with = "null_as_blank")]
    email: Option<String>,
    #[serde(deserialize_with = "null_as_blank")]
    password: Option<String>,
    #[serde(deserialize_with = "null_as_blank")]
    bio: Option<String>,
    #[serde(deserialize_with = "null_as_blank")]
    image: Option<String>,
}

impl Changes {
    pub(crate) async fn apply(&self, db: &Db) -> Result<db::Account> {
        let [bio, image] = [&self.bio, &self.image].map(|text| text.as_deref().map(str::trim));
        let username = self.username.as_deref().map(tidy_username);
        let username = username.as_deref();
        let email = self.email.as_deref().map(tidy_email);
        // A blank bio or image removes it.
        let is_set = |text: &&str| !text.is_empty();
        Problems::default()
            .check("user", Some(self), Self::check_not_empty)
            .check("username", username, check_username)
            .check("email", email.as_deref(), check_email)
            .check("password", self.password.as_deref(), check_password)
            .check("bio", bio.filter(is_set), |bio| check::text(bio, 1_000))
            .check("image", image.filter(is_set), check_image)
            .finish()?;
        let hash = match &self.password {
            Some(new) => Some(password::hash(new).await?),
            None => None,
        };
        let (email, password_hash) = (email.as_deref(), hash.as_deref());
        let new = db::UpdateAccountParams {
            username,
            email,
            bio,
            image,
            password_hash,
        };
        db::update_account(db, new).await.map_err(taken)
    }

    fn check_not_empty(&self) -> Check {
        check::that(*self != Self::default(), "needs a field to change")
    }
}

fn token_for(user: db::Credentials) -> Result<Token> {
    let sign_in = casemate::sign_in(user.id).claim("password_version", user.password_version);
    Ok(sign_in.issue()?)
}

fn taken(error: DbError) -> Error {
    let field = match error.constraint() {
        Some("users_username_key") => "username",
        Some("users_email_key") => "email",
        _ => return error.into(),
    };
    Error::new(StatusCode::CONFLICT, field, "has already been taken")
}

/// Keyboards send `é` as one character or as two, and both must be the same name.
fn tidy_username(name: &str) -> String {
    name.trim().nfc().collect()
}

fn tidy_email(email: &str) -> String {
    email.trim().to_lowercase()
}

/// It must be fit to be one segment of a path.
fn check_username(name: &str) -> Check {
    check::line(name, 64)?;
    let is_allowed = |c: char| c.is_alphanumeric() || is_combining_mark(c) || "_-.".contains(c);
    let is_fit = name.chars().all(is_allowed);
    check::that(is_fit, "can have only letters, digits, dots, - and _")?;
    let is_word = name.contains(char::is_alphanumeric);
    check::that(is_word, "needs a letter or a digit")
}

fn check_email(email: &str) -> Check {
    check::line(email, 254)?;
    let (name, host) = email.rsplit_once('@').unwrap_or_default();
    let is_fit = !name.is_empty() && !host.is_empty() && !email.contains(char::is_whitespace);
    check::that(is_fit, "must be like name@example.com")
}

fn check_guess(password: &str) -> Check {
    check::that(!password.is_empty(), "can't be blank")?;
    check::at_most(password, 256)
}

fn check_password(password: &str) -> Check {
    check_guess(password)?;
    let is_long_enough = password.chars().count() >= 8;
    check::that(is_long_enough, "is too short (at least 8 characters)")
}

/// Front ends put it in their pages, where `javascript:` could run.
fn check_image(url: &str) -> Check {
    check::line(url, 500)?;
    let scheme = url.split_once("://").unwrap_or_default().0.to_lowercase();
    let is_web = scheme == "https" || scheme == "http";
    check::that(is_web, "must begin with https:// or http://")
}
