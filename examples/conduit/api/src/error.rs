//! How a request is refused: as `{"errors": {"title": ["can't be blank"]}}`, or beside a form's fields.

use std::collections::BTreeMap;

use casemate::axum::Json;
use casemate::axum::http::StatusCode;
use casemate::axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::json;

use crate::check::Check;

pub type Result<T> = std::result::Result<T, Error>;

pub enum Error {
    /// The client is told why.
    Refused(StatusCode, Problems),
    /// Whatever else `?` meets. The SDK gives it a status, and logs it.
    Failed(casemate::Error),
}

impl Error {
    pub fn new(status: StatusCode, subject: &'static str, problem: &str) -> Self {
        Self::Refused(status, Problems([(subject, [problem.into()])].into()))
    }

    pub fn not_found(subject: &'static str) -> Self {
        Self::new(StatusCode::NOT_FOUND, subject, "not found")
    }

    pub fn forbidden(subject: &'static str) -> Self {
        Self::new(StatusCode::FORBIDDEN, subject, "forbidden")
    }

    /// For a form to show. A failure stays one.
    pub fn into_problems(self) -> casemate::Result<Problems> {
        match self {
            Self::Refused(_, problems) => Ok(problems),
            Self::Failed(error) => Err(error),
        }
    }
}

impl<E: Into<casemate::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        match self {
            Self::Refused(status, errors) => {
                (status, Json(json!({ "errors": errors }))).into_response()
            }
            Self::Failed(error) => error.into_response(),
        }
    }
}

/// What is wrong with each field.
#[derive(Default, Serialize)]
pub struct Problems(BTreeMap<&'static str, [String; 1]>);

impl Problems {
    /// `None` passes: it is a field that an update leaves alone.
    pub fn check<T>(mut self, field: &'static str, value: Option<T>, rule: fn(T) -> Check) -> Self {
        if let Some(Err(problem)) = value.map(rule) {
            self.0.insert(field, [problem]);
        }
        self
    }

    /// 422, if there are any.
    pub fn finish(self) -> Result<()> {
        match self.0.is_empty() {
            true => Ok(()),
            false => Err(Error::Refused(StatusCode::UNPROCESSABLE_ENTITY, self)),
        }
    }
}
