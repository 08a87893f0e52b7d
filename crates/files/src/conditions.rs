//! Preconditions and ranges, in the order of RFC 9110, section 13.2.2.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use casemate_wire::accept::members;
use http_range_header::{RangeUnsatisfiableError, parse_range_header};

use crate::request::{Field, Fields, Request};

/// What a request's conditions are held against.
pub(crate) struct Version<'a> {
    /// Strong, and with its quotes.
    pub tag: &'a str,
    /// In whole seconds.
    pub modified: SystemTime,
    pub size: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Whole,
    Part(Range<u64>),
    NotModified,
    Failed,
    Unsatisfiable,
}

pub(crate) fn judge(request: &Request<'_>, version: &Version<'_>, now: SystemTime) -> Verdict {
    let (fields, tag) = (&request.fields, version.tag.as_bytes());
    let is_expected = match &fields.if_match {
        Some(list) => members(list).any(|member| member == b"*" || member == tag),
        None => date(&fields.if_unmodified_since).is_none_or(|date| version.modified <= date),
    };
    let is_held = match &fields.if_none_match {
        Some(list) => members(list)
            .any(|member| member == b"*" || member.strip_prefix(b"W/").unwrap_or(member) == tag),
        None => date(&fields.if_modified_since).is_some_and(|date| version.modified <= date),
    };
    match &fields.range {
        _ if !is_expected => Verdict::Failed,
        _ if is_held => Verdict::NotModified,
        Some(range) if request.method == "GET" && may_resume(fields, version, now) => {
            select(range, version.size).unwrap_or(Verdict::Whole)
        }
        _ => Verdict::Whole,
    }
}

fn may_resume(fields: &Fields<'_>, version: &Version<'_>, now: SystemTime) -> bool {
    // A file may change again within the second that its date names.
    let is_settled = version.modified + Duration::from_secs(1) <= now;
    fields.if_range.as_deref().is_none_or(|validator| {
        validator == version.tag.as_bytes()
            || (is_settled && date(&fields.if_range) == Some(version.modified))
    })
}

/// `None` for a field that is invalid or has several ranges, which a server may ignore.
fn select(range: &[u8], size: u64) -> Option<Verdict> {
    let asked = parse_range_header(str::from_utf8(range).ok()?).ok()?;
    match asked.validate(size).as_deref() {
        Ok([only]) if asked.len() == 1 => Some(Verdict::Part(*only.start()..only.end() + 1)),
        Err(RangeUnsatisfiableError::Unsatisfiable) => Some(Verdict::Unsatisfiable),
        _ => None,
    }
}

fn date(field: &Field<'_>) -> Option<SystemTime> {
    httpdate::parse_http_date(str::from_utf8(field.as_deref()?).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Verdict::*;
    use super::*;

    const BEFORE: &str = "Sun, 06 Nov 1994 08:49:36 GMT";
    const THEN: &str = "Sun, 06 Nov 1994 08:49:37 GMT";

    fn verdict(method: &str, fields: &[(&str, &str)], size: u64, age: u64) -> Verdict {
        let lines = fields.iter().map(|(a, b)| (a.as_bytes(), b.as_bytes()));
        let request = Request {
            method,
            fields: lines.collect(),
            ..Request::default()
        };
        let (tag, modified) = ("\"a\"", httpdate::parse_http_date(THEN).unwrap());
        let version = Version {
            tag,
            modified,
            size,
        };
        judge(&request, &version, modified + Duration::from_millis(age))
    }

    #[test]
    fn preconditions_are_taken_in_order() {
        let (since, not_since) = ("If-Modified-Since", "If-Unmodified-Since");
        let (one_of, none_of) = ("If-Match", "If-None-Match");
        let cases: &[(&[_], _)] = &[
            (&[(one_of, "\"b\", \"a\"")], Whole),
            (&[(one_of, "*")], Whole),
            (&[(one_of, "W/\"a\"")], Failed),
            (&[(one_of, "\"a\""), (not_since, BEFORE)], Whole),
            (&[(one_of, "\"b\""), (none_of, "\"a\"")], Failed),
            (&[(not_since, BEFORE)], Failed),
            (&[(not_since, THEN)], Whole),
            (&[(not_since, "yesterday")], Whole),
            (&[(none_of, "W/\"a\"")], NotModified),
            (&[(none_of, "*")], NotModified),
            (&[(none_of, "\"a\""), (none_of, "\"b\"")], NotModified),
            (&[(none_of, "\"b\""), (since, THEN)], Whole),
            (&[(none_of, "\"a\""), ("Range", "bytes=99-")], NotModified),
            (&[(since, THEN)], NotModified),
            (&[(since, "Sun Nov  6 08:49:37 1994")], NotModified),
            (&[(since, BEFORE)], Whole),
            (&[(since, THEN), (since, THEN)], Whole),
        ];
        for (fields, expected) in cases {
            assert_eq!(verdict("GET", fields, 10, 5000), *expected, "{fields:?}");
        }
    }

    #[test]
    fn only_a_strong_validator_resumes() {
        for (validator, age, expected) in [
            ("\"a\"", 0, Part(1..10)),
            ("W/\"a\"", 5000, Whole),
            ("\"b\"", 5000, Whole),
            (THEN, 1000, Part(1..10)),
            (THEN, 999, Whole),
            (BEFORE, 5000, Whole),
        ] {
            let fields = [("Range", "bytes=1-"), ("If-Range", validator)];
            assert_eq!(verdict("GET", &fields, 10, age), expected, "{validator}");
        }
    }

    #[test]
    fn one_range_is_selected() {
        for (range, size, expected) in [
            ("bytes=0-0", 10, Part(0..1)),
            ("bytes=5-99999999999999999999999", 10, Part(5..10)),
            ("bytes=-3", 10, Part(7..10)),
            ("bytes=-30", 10, Part(0..10)),
            ("bytes=10-", 10, Unsatisfiable),
            ("bytes=-0", 10, Unsatisfiable),
            ("bytes=10-11,20-", 10, Unsatisfiable),
            ("bytes=0-", 0, Unsatisfiable),
            ("bytes=-1", 0, Whole),
            ("bytes=0-1,5-6", 10, Whole),
            ("bytes=5-1", 10, Whole),
            ("lines=0-1", 10, Whole),
        ] {
            let found = verdict("GET", &[("Range", range)], size, 0);
            assert_eq!(found, expected, "{range}");
        }
        assert_eq!(verdict("HEAD", &[("Range", "bytes=0-0")], 10, 0), Whole);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_part_is_within_the_file_and_never_empty(
            range in "bytes=([0-9]{0,2}|9{20})-([0-9]{0,2}|9{20})[, é-]{0,2}",
            size in 0..50u64,
        ) {
            if let Part(part) = verdict("GET", &[("Range", &range)], size, 0) {
                prop_assert!(part.start < part.end && part.end <= size);
            }
        }
    }
}
