//! An answer, before it is framed for any delivery.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use casemate_wire::publish::ErrorPages;

use crate::file::File;
use crate::request::Request;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Ok = 200,
    PartialContent = 206,
    MovedPermanently = 301,
    NotModified = 304,
    Forbidden = 403,
    NotFound = 404,
    MethodNotAllowed = 405,
    PreconditionFailed = 412,
    RangeNotSatisfiable = 416,
    InternalServerError = 500,
    ServiceUnavailable = 503,
}

impl Status {
    /// Its code and reason.
    pub(crate) fn text(self) -> &'static str {
        match self {
            Self::Ok => "200 OK",
            Self::PartialContent => "206 Partial Content",
            Self::MovedPermanently => "301 Moved Permanently",
            Self::NotModified => "304 Not Modified",
            Self::Forbidden => "403 Forbidden",
            Self::NotFound => "404 Not Found",
            Self::MethodNotAllowed => "405 Method Not Allowed",
            Self::PreconditionFailed => "412 Precondition Failed",
            Self::RangeNotSatisfiable => "416 Range Not Satisfiable",
            Self::InternalServerError => "500 Internal Server Error",
            Self::ServiceUnavailable => "503 Service Unavailable",
        }
    }
}

pub(crate) struct Response {
    pub status: Status,
    /// All but `Date` and those of the connection.
    pub fields: Vec<(&'static str, Cow<'static, str>)>,
    pub body: Body,
}

pub(crate) enum Body {
    Empty,
    Text(String),
    Part(Rc<File>, Range<u64>),
}

impl Response {
    pub(crate) fn new(status: Status) -> Self {
        Self {
            status,
            fields: Vec::with_capacity(12),
            body: Body::Empty,
        }
    }

    /// The site's page for `status` if there is one for this client, or else a line of text.
    pub(crate) fn plain(status: Status, request: &Request<'_>, pages: &ErrorPages) -> Self {
        let accept = request.fields.accept.as_deref().unwrap_or_default();
        let (media_type, text) = match pages.find(status as u16, accept) {
            Some(page) => ("text/html; charset=utf-8", page.to_owned()),
            None => ("text/plain; charset=utf-8", format!("{}\n", status.text())),
        };
        Self::new(status)
            .with("cache-control", "no-cache")
            .with("vary", "Accept")
            .carrying(media_type, Body::Text(text))
    }

    pub(crate) fn busy(request: &Request<'_>, pages: &ErrorPages) -> Self {
        Self::plain(Status::ServiceUnavailable, request, pages).with("retry-after", "1")
    }

    pub(crate) fn with(mut self, name: &'static str, value: impl Into<Cow<'static, str>>) -> Self {
        self.fields.push((name, value.into()));
        self
    }

    pub(crate) fn carrying(self, media_type: impl Into<Cow<'static, str>>, body: Body) -> Self {
        let length = match &body {
            Body::Empty => 0,
            Body::Text(text) => text.len() as u64,
            Body::Part(_, range) => range.end - range.start,
        };
        Self { body, ..self }
            .with("content-type", media_type)
            .with("content-length", length.to_string())
            .with("x-content-type-options", "nosniff")
    }
}
