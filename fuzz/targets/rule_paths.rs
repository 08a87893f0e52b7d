//! A rule covers every request whose path, once decoded, is under its route.
#![no_main]

#[path = "../../crates/dispatcher/src/rules/coverage.rs"]
mod coverage;

use std::sync::LazyLock;

use casemate_route::HeadScanner;
use coverage::{Coverage, Readings};

static RULE: LazyLock<Coverage> = LazyLock::new(|| Coverage::new(&["/a".to_owned()]));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(Some(head)) = HeadScanner::default().scan(input) else {
        return;
    };
    let is_covered = RULE.covers(&Readings::of(&head));
    let decoded = percent_encoding::percent_decode_str(head.path).decode_utf8_lossy();
    let first = decoded.split('/').find(|segment| !segment.is_empty());
    assert!(is_covered || !first.is_some_and(|first| first.eq_ignore_ascii_case("a")));
});
