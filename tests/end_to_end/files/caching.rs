//! Validators, ranges and variants.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{config, get_with, large_text, set_modified, start, start_by};
use crate::harness::{Delivery, get, request, tests};

tests! {
    preconditions_are_held_against_the_tag_and_the_date on EachDelivery,
    a_date_out_of_range_is_brought_into_it,
    one_range_is_served_and_several_are_answered_whole on EachDelivery,
    each_variant_has_its_own_tag_and_every_answer_varies on EachDelivery,
    a_variant_is_ignored_if_it_is_older_or_has_no_original,
    the_longest_prefix_gives_the_cache_control,
}

const BEFORE: &str = "Sun, 09 Sep 2001 01:46:39 GMT";
const THEN: &str = "Sun, 09 Sep 2001 01:46:40 GMT";

/// That many milliseconds after [`THEN`].
fn then(milliseconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(1_000_000_000_000 + milliseconds)
}

fn preconditions_are_held_against_the_tag_and_the_date(delivery: Delivery) {
    let site = start_by(delivery, &config(""));
    set_modified(&site, "public/a.txt", then(500));
    let whole = site.get("/static/a.txt");
    assert_eq!(whole.field("last-modified"), Some(THEN));
    let tag = whole.field("etag").unwrap();

    // On one connection, so that a body after a 304 would spoil the next response.
    let mut client = site.connect();
    for (fields, status) in [
        (format!("If-None-Match: \"x\", W/{tag}"), 304),
        (format!("If-Modified-Since: {THEN}"), 304),
        (format!("If-Modified-Since: {BEFORE}"), 200),
        (
            format!("If-None-Match: \"x\"|If-Modified-Since: {THEN}"),
            200,
        ),
        (format!("If-Match: {tag}"), 200),
        (format!("If-Match: W/{tag}"), 412),
        (format!("If-Unmodified-Since: {THEN}"), 200),
        (format!("If-Unmodified-Since: {BEFORE}"), 412),
        (format!("Range: bytes=1-|If-Range: {tag}"), 206),
        (format!("Range: bytes=1-|If-Range: {THEN}"), 206),
        (format!("Range: bytes=1-|If-Range: W/{tag}"), 200),
        (format!("Range: bytes=1-|If-Range: {BEFORE}"), 200),
    ] {
        let fields: Vec<_> = fields.split('|').collect();
        client.send(request("GET", "/static/a.txt", &fields));
        let response = match status {
            304 => client.head(),
            _ => client.response(),
        };
        assert_eq!(response.status, status, "{fields:?}");
        if status != 412 {
            assert_eq!(response.field("etag"), Some(tag));
            assert_eq!(response.field("cache-control"), Some("no-cache"));
        }
    }
}

fn a_date_out_of_range_is_brought_into_it() {
    let site = start(&config(""));
    let century = Duration::from_secs(100 * 365 * 24 * 3600);
    set_modified(&site, "public/a.txt", SystemTime::now() + century);
    let response = site.get("/static/a.txt");
    assert_eq!(response.field("last-modified"), response.field("date"));
    set_modified(&site, "public/a.txt", UNIX_EPOCH - century / 10);
    assert_eq!(
        site.get("/static/a.txt").field("last-modified"),
        Some("Thu, 01 Jan 1970 00:00:00 GMT")
    );
}

fn one_range_is_served_and_several_are_answered_whole(delivery: Delivery) {
    let site = start_by(delivery, &config(""));
    let mut client = site.connect();
    for text in ["0123456789".to_owned(), large_text()] {
        site.write("public/b.txt", &text);
        let size = text.len();
        let mut ask = |range: &str| {
            let field = format!("Range: bytes={range}");
            client.ask(request("GET", "/static/b.txt", &[&field]))
        };
        for (range, part) in [
            ("0-0", 0..1),
            ("6-8", 6..9),
            ("7-", 7..size),
            ("-3", size - 3..size),
            ("1-99999999999", 1..size),
        ] {
            let response = ask(range);
            let stated = format!("bytes {}-{}/{size}", part.start, part.end - 1);
            assert_eq!(response.status, 206);
            assert_eq!(response.field("content-range"), Some(&*stated));
            assert!(response.text() == text[part], "{range}");
        }
        let beyond = ask(&format!("{size}-"));
        assert_eq!(beyond.status, 416);
        let stated = format!("bytes */{size}");
        assert_eq!(beyond.field("content-range"), Some(&*stated));
        for ignored in ["0-1,4-5", "5-1"] {
            assert!(ask(ignored).ok() == text, "{ignored}");
        }
    }
    let whole = client.ask(get("/static/a.txt"));
    assert_eq!(whole.field("accept-ranges"), Some("bytes"));
}

fn each_variant_has_its_own_tag_and_every_answer_varies(delivery: Delivery) {
    let site = start_by(delivery, &config(""));
    for suffix in ["br", "zst", "gz"] {
        site.write(&format!("public/a.txt.{suffix}"), &format!("as {suffix}"));
    }
    let mut tags = Vec::new();
    for (accepted, coding, text) in [
        ("deflate", None, "hello"),
        ("gzip, deflate, br, zstd", Some("br"), "as br"),
        ("br;q=0, *", Some("zstd"), "as zst"),
        ("br;q=0.5, gzip", Some("gzip"), "as gz"),
    ] {
        let accepted = format!("Accept-Encoding: {accepted}");
        let ask = |field: &str| {
            let response = get_with(&site, "/static/a.txt", &[&accepted, field]);
            assert_eq!(response.field("vary"), Some("Accept-Encoding"));
            response
        };
        let others = format!("If-None-Match: {}", tags.join(", "));
        let whole = ask(&others);
        assert_eq!(whole.ok(), text);
        assert_eq!(whole.field("content-encoding"), coding);
        let media_type = whole.field("content-type");
        assert_eq!(media_type, Some("text/plain; charset=utf-8"));
        let part = ask("Range: bytes=3-");
        assert_eq!((part.status, &*part.text()), (206, &text[3..]));
        assert_eq!(part.field("content-encoding"), coding);
        let tag = whole.field("etag").unwrap().to_owned();
        assert_eq!(ask(&format!("If-None-Match: {tag}")).status, 304);
        tags.push(tag);
    }
}

fn a_variant_is_ignored_if_it_is_older_or_has_no_original() {
    let site = start(&config(""));
    let ask = |target| get_with(&site, target, &["Accept-Encoding: br, gzip"]);
    site.write("public/a.txt.br", "as br");
    site.write("public/a.txt.gz", "as gz");
    set_modified(&site, "public/a.txt", then(500));
    for (brotli, gzip, text) in [
        (then(500), then(500), "as br"),
        (then(499), then(500), "as gz"),
        (then(499), UNIX_EPOCH, "hello"),
        // As a compressor leaves it that copies whole seconds.
        (then(0), then(500), "as br"),
    ] {
        set_modified(&site, "public/a.txt.br", brotli);
        set_modified(&site, "public/a.txt.gz", gzip);
        assert_eq!(ask("/static/a.txt").ok(), text);
    }
    site.write("public/b.txt.gz", "");
    assert_eq!(ask("/static/b.txt").status, 404);
}

fn the_longest_prefix_gives_the_cache_control() {
    let site = start(&config(
        r#"cache_control = { "" = "max-age=1", "d/" = "max-age=2", "d/index" = "max-age=3" }"#,
    ));
    site.write("public/d/a.txt", "");
    site.write("public/d/index.html", "");
    for (target, expected) in [
        ("/static/a.txt", "max-age=1"),
        ("/static/%64/a.txt", "max-age=2"),
        ("/static/d/", "max-age=3"),
        ("/static/d/missing.txt", "no-cache"),
    ] {
        assert_eq!(site.get(target).field("cache-control"), Some(expected));
    }
}
