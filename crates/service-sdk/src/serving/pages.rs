//! The site's error pages, in place of responses that have nothing of their own to say.

use axum::body::{Body, HttpBody};
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, VARY};
use axum::http::{HeaderValue, Response};
use casemate_wire::publish::ErrorPages;

use crate::error::is_bare;

pub(super) fn dress(response: &mut Response<Body>, pages: &ErrorPages, accept: &[u8]) {
    let status = response.status().as_u16();
    if !pages.0.contains_key(&status) || !(is_bare(response) || is_empty(response)) {
        return;
    }
    let headers = response.headers_mut();
    // Also without the page, or a cache could give that answer to a browser.
    headers.append(VARY, HeaderValue::from_static("Accept"));
    if let Some(page) = pages.find(status, accept) {
        let html = HeaderValue::from_static("text/html; charset=utf-8");
        headers.insert(CONTENT_TYPE, html);
        headers.insert(CONTENT_LENGTH, page.len().into());
        headers.remove(CONTENT_ENCODING);
        *response.body_mut() = page.to_owned().into();
    }
}

/// For HEAD, axum has taken the body away and left its length or its type.
fn is_empty(response: &Response<Body>) -> bool {
    let headers = response.headers();
    response.body().size_hint().exact() == Some(0)
        && match headers.get(CONTENT_LENGTH) {
            Some(length) => length == "0",
            None => !headers.contains_key(CONTENT_TYPE),
        }
}
