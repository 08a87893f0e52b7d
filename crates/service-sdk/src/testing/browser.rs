//! Makes a request look like a browser's.

use axum::body::Body;
use axum::http::header::{ACCEPT, CONTENT_TYPE, COOKIE, HOST};
use axum::http::uri::{Authority, PathAndQuery};
use axum::http::{HeaderValue, Method, Request};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Serialize;

use super::Mistake;
use super::cookies::Jar;

/// It names HTML, so the site's error pages are sent.
const PAGES: &str = "text/html,*/*;q=0.8";
const JSON: &str = "application/json";

/// What a browser encodes in any part of an address, besides all that is not ASCII.
const ENCODED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

pub(super) fn get(url: &str) -> Result<Request<Body>, Mistake> {
    let encoded = utf8_percent_encode(url, ENCODED).to_string();
    let request = Request::get(encoded).header(ACCEPT, PAGES);
    request.body(Body::empty()).map_err(|_| not_a_url(url))
}

pub(super) fn post_form(
    url: &str,
    form: &(impl Serialize + ?Sized),
) -> Result<Request<Body>, Mistake> {
    let body = serde_urlencoded::to_string(form).map_err(|error| {
        format!(
            "cannot send this as a form: {error}\n\
             help: give pairs such as `&[(\"name\", \"value\")]`, or a struct of plain values"
        )
    })?;
    post(url, "application/x-www-form-urlencoded", body)
}

pub(super) fn post_json(
    url: &str,
    value: &(impl Serialize + ?Sized),
) -> Result<Request<Body>, Mistake> {
    let body = serde_json::to_string(value).map_err(|error| {
        format!("cannot send this as JSON: {error}\nhelp: give a map only keys that are text")
    })?;
    let mut request = post(url, JSON, body)?;
    (request.headers_mut()).insert(ACCEPT, HeaderValue::from_static(JSON));
    Ok(request)
}

fn post(url: &str, ty: &'static str, body: String) -> Result<Request<Body>, Mistake> {
    let mut request = get(url)?.map(|_| body.into());
    *request.method_mut() = Method::POST;
    (request.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(ty));
    Ok(request)
}

/// Leaves a path as its target, and gives it a `Host` and the jar's cookies unless it has its own.
/// Gives the host's name.
pub(super) fn complete(request: &mut Request<Body>, jar: &Jar) -> Result<String, Mistake> {
    let uri = request.uri().clone();
    let target = uri.path_and_query().map(PathAndQuery::as_str);
    let target = match (uri.scheme(), target) {
        (Some(_), Some(query)) if !query.starts_with('/') => format!("/{query}"),
        (_, Some(target)) if target.starts_with('/') => target.to_owned(),
        _ => return Err(not_a_url(&uri.to_string())),
    };
    *request.uri_mut() = target.parse().map_err(|_| not_a_url(&target))?;

    let headers = request.headers_mut();
    let host = uri.authority().map_or("localhost", Authority::as_str);
    let host = HeaderValue::from_str(host).map_err(|_| not_a_url(host))?;
    let host = Authority::try_from(headers.entry(HOST).or_insert(host).as_bytes());
    let host = host.map_or(String::new(), |host| host.host().to_ascii_lowercase());
    if let Some(cookies) = jar.header(&host, uri.path())
        && let Ok(cookies) = HeaderValue::try_from(cookies)
    {
        headers.entry(COOKIE).or_insert(cookies);
    }
    Ok(host)
}

fn not_a_url(url: &str) -> Mistake {
    format!(
        "cannot request {url:?}\n\
         help: give a path such as \"/hello?a=1\", or a URL such as \"http://example.com/hello\""
    )
}
