//! The request that hyper would make of a head. Its target and values share the head's memory.

use std::mem::MaybeUninit;

use axum::body::Bytes;
use axum::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri, Version};

/// A head with up to this many fields is parsed on the stack.
const USUAL_FIELDS: usize = 100;

/// The dispatcher has checked the head, but it lets through targets that are no `Uri`.
pub(super) fn parse(head: Vec<u8>, is_http_2: bool) -> Option<Request<()>> {
    let head = Bytes::from(head);
    let mut usual = [const { MaybeUninit::uninit() }; USUAL_FIELDS];
    let mut many;
    let mut parsed = httparse::Request::new(&mut []);
    let mut status = parsed.parse_with_uninit_headers(&head, &mut usual);
    if status == Err(httparse::Error::TooManyHeaders) {
        many = vec![MaybeUninit::uninit(); memchr::memchr_iter(b'\n', &head).count()];
        status = parsed.parse_with_uninit_headers(&head, &mut many);
    }
    status.ok().filter(httparse::Status::is_complete)?;

    let mut headers = HeaderMap::try_with_capacity(parsed.headers.len()).ok()?;
    for field in parsed.headers.iter() {
        let name = HeaderName::from_bytes(field.name.as_bytes()).ok()?;
        // HTTP/2 has no such field: it is the dispatcher's way to say that there is a body.
        let is_made_up = is_http_2 && name == TRANSFER_ENCODING;
        let is_repeat = name == CONTENT_LENGTH && headers.contains_key(CONTENT_LENGTH);
        if !is_made_up && !is_repeat {
            let value = HeaderValue::from_maybe_shared(head.slice_ref(field.value)).ok()?;
            headers.try_append(name, value).ok()?;
        }
    }
    let mut request = Request::new(());
    *request.method_mut() = Method::from_bytes(parsed.method?.as_bytes()).ok()?;
    *request.uri_mut() = Uri::from_maybe_shared(head.slice_ref(parsed.path?.as_bytes())).ok()?;
    *request.version_mut() = match parsed.version? {
        _ if is_http_2 => Version::HTTP_2,
        0 => Version::HTTP_10,
        _ => Version::HTTP_11,
    };
    *request.headers_mut() = headers;
    Some(request)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_keeps_its_target_version_and_every_field() {
        let head = "\r\nPUT /a?b=é HTTP/1.0\r\nX-A: 1\r\nx-a:\r\nx-a:  é \r\n\
                    Content-Length: 3\r\ncontent-length: 3\r\n\r\n";
        let request = parse(head.into(), false).unwrap();
        assert_eq!(request.method(), Method::PUT);
        assert_eq!(request.uri(), "/a?b=é");
        assert_eq!(request.version(), Version::HTTP_10);
        let values = request.headers().values().map(HeaderValue::as_bytes);
        assert!(values.eq(["1", "", "é", "3"].map(str::as_bytes)));
    }

    #[test]
    fn http_2_has_no_transfer_encoding() {
        let head = "POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n";
        let request = parse(head.into(), true).unwrap();
        assert_eq!(
            (request.version(), request.headers().len()),
            (Version::HTTP_2, 1)
        );
    }

    #[test]
    fn the_largest_head_may_be_all_fields() {
        let fields = (casemate_route::MAX_HEAD - 16) / 3;
        let head = format!("GET / HTTP/1.0\n{}\n", "a:\n".repeat(fields));
        assert_eq!(parse(head.into(), false).unwrap().headers().len(), fields);
    }
}
