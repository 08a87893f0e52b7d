//! Errors that no handler wrote, in the form that a router's clients expect.

use axum::Router;
use axum::body::{HttpBody, to_bytes};
use axum::extract::OriginalUri;
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{StatusCode, Uri};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};

use crate::error::{bare, is_bare};

/// A longer text is a document, and is left alone.
const MAX_TEXT: usize = 4 << 20;

/// A 4xx or 5xx response whose body is plain text, or empty. [`map_errors`] gives it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlainError {
    /// The response's.
    pub status: StatusCode,
    /// What the client would have been told, or else the status's reason, such as `Not Found`. It
    /// can quote the request.
    pub text: String,
    /// The request's, with any prefix that `nest` has taken off.
    pub uri: Uri,
    /// Whether it is a 401 for a token that is invalid, expired or revoked, and not for a lack of one.
    pub has_bad_token: bool,
}

/// Lets `replace` answer in place of each [`PlainError`] of the routes that `router` has so far:
/// an [`Error`](crate::Error), a 401, one of axum's rejections, a 404 or a 405. `None` keeps it.
///
/// ```
/// use casemate::axum::{Json, Router, response::Redirect};
///
/// # let (api, pages): (Router, Router) = Default::default();
/// let api = casemate::map_errors(api, |error| {
///     Some((error.status, Json(serde_json::json!({ "error": error.text }))))
/// });
/// let pages = casemate::map_errors(pages, |error| {
///     (error.status == 401).then(|| Redirect::to("/sign-in"))
/// });
/// ```
///
/// The answer keeps the error's other headers, such as the one that clears a bad cookie. A panic, or
/// a request that passes one of the service's limits, is answered outside the router, and so is not
/// replaced.
pub fn map_errors<S, R>(
    router: Router<S>,
    replace: impl Fn(PlainError) -> Option<R> + Clone + Send + Sync + 'static,
) -> Router<S>
where
    S: Clone + Send + Sync + 'static,
    R: IntoResponse,
{
    router.layer(map_response(
        move |OriginalUri(uri): OriginalUri, response: Response| {
            let replace = replace.clone();
            map(uri, response, move |error| {
                Some(replace(error)?.into_response())
            })
        },
    ))
}

async fn map(
    uri: Uri,
    response: Response,
    replace: impl FnOnce(PlainError) -> Option<Response>,
) -> Response {
    if !is_plain_error(&response) {
        return response;
    }
    let has_text = !is_bare(&response);
    let (mut head, body) = response.into_parts();
    let Ok(body) = to_bytes(body, MAX_TEXT).await else {
        return bare(head.status);
    };
    let text = match String::from_utf8_lossy(&body).trim() {
        text if has_text && !text.is_empty() => text.to_owned(),
        _ => head.status.canonical_reason().unwrap_or("Error").to_owned(),
    };
    let challenge = head.headers.get(WWW_AUTHENTICATE);
    let challenge = challenge.and_then(|value| value.to_str().ok());
    let error = PlainError {
        status: head.status,
        text,
        uri,
        has_bad_token: challenge.is_some_and(|value| value.contains("invalid_token")),
    };
    let Some(mut answer) = replace(error) else {
        return Response::from_parts(head, body.into());
    };
    head.headers.remove(CONTENT_TYPE);
    head.headers.remove(CONTENT_LENGTH);
    head.headers.extend(std::mem::take(answer.headers_mut()));
    *answer.headers_mut() = head.headers;
    answer
}

fn is_plain_error(response: &Response) -> bool {
    let (headers, length) = (response.headers(), response.body().size_hint().exact());
    response.status() >= StatusCode::BAD_REQUEST
        && !headers.contains_key(CONTENT_ENCODING)
        && length.is_some_and(|length| length <= MAX_TEXT as u64)
        && match headers.get(CONTENT_TYPE) {
            Some(kind) => kind.as_bytes().starts_with(b"text/plain"),
            None => length == Some(0),
        }
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use axum::extract::Path;
    use axum::http::Request;
    use axum::response::{Html, Redirect};
    use axum::routing::get;
    use tower_service::Service;

    use super::*;
    use crate::OrNotFound;

    async fn ask(method: &str, path: &str) -> (Response<()>, String) {
        let headers = [
            ("www-authenticate", r#"Bearer error="invalid_token""#),
            ("set-cookie", "identity="),
        ];
        let routes = Router::new()
            .route("/number/{n}", get(async |Path(_): Path<u8>| "fine"))
            .route("/missing", get(async || None::<()>.or_not_found()))
            .route("/page", get((StatusCode::GONE, Html("own"))))
            .route("/kept", get((StatusCode::CONFLICT, "own\n")))
            .route("/stale", get((StatusCode::UNAUTHORIZED, headers)));
        let routes = map_errors(routes, |error| match error.status {
            StatusCode::CONFLICT => None,
            _ if error.has_bad_token => Some(Redirect::to(error.uri.path()).into_response()),
            status => Some((status, Html(format!("[{}]", error.text))).into_response()),
        });
        let request = Request::builder().method(method).uri(format!("/in{path}"));
        let mut router = Router::new().nest("/in", routes);
        let response = router.call(request.body(Body::empty()).unwrap()).await;
        let (head, body) = response.unwrap().into_parts();
        let body = to_bytes(body, MAX_TEXT).await.unwrap();
        let text = String::from_utf8(body.into()).unwrap();
        assert_eq!(head.headers[CONTENT_LENGTH], text.len().to_string());
        (Response::from_parts(head, ()), text)
    }

    #[tokio::test]
    async fn only_plain_errors_are_replaced() {
        for (method, path, status, text) in [
            ("GET", "/number/1", 200, "fine"),
            ("GET", "/number/x", 400, "[Invalid URL: Cannot parse"),
            ("PUT", "/number/1", 405, "[Method Not Allowed]"),
            ("GET", "/missing", 404, "[Not Found]"),
            ("GET", "/page", 410, "own"),
            ("GET", "/kept", 409, "own\n"),
        ] {
            let (head, body) = ask(method, path).await;
            assert_eq!(head.status(), status, "{path}");
            assert!(body.starts_with(text), "{path}: {body}");
        }
    }

    #[tokio::test]
    async fn a_replacement_keeps_the_header_that_clears_a_cookie() {
        let (head, _) = ask("GET", "/stale").await;
        assert_eq!(head.status(), 303);
        assert_eq!(head.headers()["location"], "/in/stale");
        assert_eq!(head.headers()["set-cookie"], "identity=");
    }
}
