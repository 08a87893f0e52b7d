//! An HTTP/2 head that is written as text scans as the same request, and as only one.
#![no_main]

#[path = "../../crates/dispatcher/src/http2/head.rs"]
mod head;

use casemate_route::HeadScanner;
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, Request, Uri};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(request) = parse(input) else { return };
    let has_body = input.len().is_multiple_of(2);
    let (text, fault) = head::write(&request, has_body);
    let (Ok(()), Ok(head)) = (fault, HeadScanner::default().scan(&text)) else {
        return;
    };
    let head = head.expect("it is whole");
    assert_eq!(head.length, text.len());
    assert_eq!(head.method, request.method.as_str());
    assert_eq!(head.path, request.uri.path());
    assert!(head.fields <= request.headers.len() + 2);
});

/// The parts are between NULs, and go through the constructors that h2 uses.
fn parse(input: &[u8]) -> Option<Parts> {
    let mut parts = input.split(|&byte| byte == 0);
    let method = Method::from_bytes(parts.next()?).ok()?;
    let uri = Uri::builder().scheme("https").authority(parts.next()?);
    let uri = uri.path_and_query(parts.next()?).build().ok()?;
    let mut request = Request::builder().method(method).uri(uri);
    while let (Some(name), Some(value)) = (parts.next(), parts.next()) {
        let name = HeaderName::from_lowercase(name).ok()?;
        request = request.header(name, HeaderValue::from_bytes(value).ok()?);
    }
    Some(request.body(()).ok()?.into_parts().0)
}
