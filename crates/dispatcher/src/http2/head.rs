//! A stream's head as HTTP/1 text, so that one code checks and routes both versions.

use casemate_route::HeadError;
use http::header::{CONNECTION, CONTENT_LENGTH, COOKIE, HOST, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::{HeaderName, Method};

/// Gives the text, and any fault that the text does not show.
///
/// The types of `http` hold no line break, and no space but in a field's value. So each part stays
/// in its place, and only this function says how the body is framed.
pub(super) fn write(request: &Parts, has_body: bool) -> (Vec<u8>, Result<(), HeadError>) {
    let mut fault = Ok(());
    let authority = request.uri.authority().map(|it| it.as_str());
    let path = request.uri.path_and_query().map(|it| it.as_str());
    let target = path.or(authority).unwrap_or_default();
    // A whole URL would name a second host.
    if request.method == Method::CONNECT || !(target.starts_with('/') || target == "*") {
        fault = Err(HeadError::Target);
    }

    let mut text = Vec::with_capacity(512);
    for part in [request.method.as_str(), " ", target, " HTTP/1.1\r\n"] {
        text.extend_from_slice(part.as_bytes());
    }
    let mut push = |name: &HeaderName, value: &[u8]| {
        for part in [name.as_ref(), &b": "[..], value, b"\r\n"] {
            text.extend_from_slice(part);
        }
    };
    if let Some(authority) = authority {
        push(&HOST, authority.as_bytes());
    }
    let mut cookies = Vec::new();
    for (name, value) in &request.headers {
        let value = value.as_bytes();
        if name == COOKIE {
            cookies.push(value);
        } else if let Some(authority) = authority.filter(|_| name == HOST) {
            if !value.eq_ignore_ascii_case(authority.as_bytes()) {
                fault = Err(HeadError::Host);
            }
        } else if name == TRANSFER_ENCODING || name == CONNECTION || name == UPGRADE {
            fault = Err(HeadError::Syntax);
        } else {
            push(name, value);
        }
    }
    // RFC 9113, 8.2.3.
    if !cookies.is_empty() {
        push(&COOKIE, &cookies.join(&b"; "[..]));
    }
    if has_body && !request.headers.contains_key(CONTENT_LENGTH) {
        push(&TRANSFER_ENCODING, b"chunked");
    }
    text.extend_from_slice(b"\r\n");
    (text, fault)
}

#[cfg(test)]
mod tests {
    use casemate_route::HeadScanner;
    use http::{HeaderValue, Request, Uri};

    use super::*;

    fn written(method: &str, uri: &str, fields: &[(&str, &str)]) -> Result<String, HeadError> {
        let mut request = Request::builder().method(method).uri(uri);
        for &(name, value) in fields {
            request = request.header(name, value);
        }
        let (text, fault) = write(&request.body(()).unwrap().into_parts().0, method == "POST");
        fault.map(|()| String::from_utf8(text).unwrap())
    }

    #[test]
    fn a_head_is_written_as_http_1_has_it() {
        let fields = [("cookie", "a=1"), ("host", "A.test"), ("cookie", "b=2")];
        assert_eq!(
            written("GET", "https://a.test/x?y", &fields).unwrap(),
            "GET /x?y HTTP/1.1\r\nhost: a.test\r\ncookie: a=1; b=2\r\n\r\n"
        );
        assert_eq!(
            written("POST", "/", &[("host", "a.test")]).unwrap(),
            "POST / HTTP/1.1\r\nhost: a.test\r\ntransfer-encoding: chunked\r\n\r\n"
        );
        assert_eq!(
            written("POST", "https://a.test/", &[("content-length", "3")]).unwrap(),
            "POST / HTTP/1.1\r\nhost: a.test\r\ncontent-length: 3\r\n\r\n"
        );
    }

    #[test]
    fn what_http_2_forbids_is_refused() {
        for (field, expected) in [
            (("host", "b.test"), HeadError::Host),
            (("transfer-encoding", "chunked"), HeadError::Syntax),
            (("connection", "upgrade"), HeadError::Syntax),
            (("upgrade", "websocket"), HeadError::Syntax),
        ] {
            assert_eq!(written("GET", "https://a.test/", &[field]), Err(expected));
        }
        for uri in ["a.test:443", "https://a.test/"] {
            assert_eq!(written("CONNECT", uri, &[]), Err(HeadError::Target));
        }
    }

    /// It holds `http` to what [`write`] relies on, by the constructors that h2 uses.
    #[test]
    fn no_byte_in_any_part_moves_another_part() {
        let usual = ["GET", "a.test", "/x", "name", "value"];
        for (part, byte) in (0..usual.len()).flat_map(|part| (0..=255).map(move |it| (part, it))) {
            for at in [0, 1, usual[part].len()] {
                let mut parts = usual.map(|text| text.as_bytes().to_vec());
                parts[part].insert(at, byte);
                let Some(request) = parse(&parts) else {
                    continue;
                };
                let (text, fault) = write(&request, false);
                assert_eq!(text.iter().filter(|&&byte| byte == b'\n').count(), 4);
                assert_eq!(text.iter().filter(|&&byte| byte == b'\r').count(), 4);
                if let (Ok(()), Ok(head)) = (fault, HeadScanner::default().scan(&text)) {
                    let head = head.unwrap();
                    assert_eq!((head.length, head.fields), (text.len(), 2));
                    assert_eq!(head.method, request.method.as_str());
                    assert_eq!(head.path, request.uri.path());
                    assert!(head.body.is_done());
                }
            }
        }
    }

    fn parse([method, authority, path, name, value]: &[Vec<u8>; 5]) -> Option<Parts> {
        let uri = Uri::builder().scheme("https").authority(&authority[..]);
        let request = Request::builder()
            .method(Method::from_bytes(method).ok()?)
            .uri(uri.path_and_query(&path[..]).build().ok()?)
            .header(
                HeaderName::from_lowercase(name).ok()?,
                HeaderValue::from_bytes(value).ok()?,
            );
        Some(request.body(()).ok()?.into_parts().0)
    }
}
