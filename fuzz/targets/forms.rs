//! A multipart form is judged the same however it is split. The first line is its boundary.
#![no_main]

#[path = "../../crates/service-sdk/src/serving/form.rs"]
mod form;

use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use casemate_fuzz::{with_line, with_step};

/// In place of the SDK's.
#[derive(Debug, PartialEq)]
enum Breach {
    MalformedForm,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((step, rest)) = with_step(input) else {
        return;
    };
    let Some((boundary, body)) = with_line(rest) else {
        return;
    };
    let Ok(kind) = format!("multipart/form-data; boundary={boundary}").parse() else {
        return;
    };
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, kind)]);
    // Enough to pass the limit, unless the body has ended within a part's content.
    let filler = [b'x'; form::MAX_STRETCH + 1];
    let judge = |step: usize| {
        let mut scanner = form::FormScanner::of(&headers)?;
        Some((body.chunks(step).chain([&filler[..]])).try_for_each(|part| scanner.scan(part)))
    };
    assert_eq!(judge(step), judge(usize::MAX));
});
