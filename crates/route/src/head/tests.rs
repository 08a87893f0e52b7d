use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;

fn whole(bytes: &[u8]) -> Result<Option<Head<'_>>, HeadError> {
    HeadScanner::default().scan(bytes)
}

fn head(text: &str) -> Head<'_> {
    whole(text.as_bytes()).unwrap().unwrap()
}

/// Scans ever longer prefixes, as a socket would deliver them.
fn in_pieces<'a>(bytes: &'a [u8], pieces: &[usize]) -> Result<Option<Head<'a>>, HeadError> {
    let mut scanner = HeadScanner::default();
    let mut end = 0;
    for piece in pieces.iter().cycle() {
        end = bytes.len().min(end + piece);
        let result = scanner.scan(&bytes[..end]);
        if result != Ok(None) || end == bytes.len() {
            return result;
        }
    }
    unreachable!()
}

/// A head whose request line and whole length are as given.
fn sized(line: usize, length: usize) -> String {
    let start = format!("GET /{} HTTP/1.1\r\nHost: a\r\nX: ", "p".repeat(line - 14));
    format!("{start}{}\r\n\r\n", "v".repeat(length - start.len() - 4))
}

#[test]
fn the_host_comes_from_an_absolute_target_before_the_host_field() {
    for (target, field, host, path) in [
        ("/x?y=/z", "A.TEST:80", "A.TEST", "/x"),
        ("/x#y", "a.test.", "a.test", "/x"),
        ("/", "[::1]:8080", "[::1]", "/"),
        ("/", "[::1]", "[::1]", "/"),
        ("/", "", "", "/"),
        ("http://a.test/x", "b.test", "a.test", "/x"),
        ("HTTP://a.test:81?x=/y", "b.test", "a.test", "/"),
    ] {
        let text = format!("GET {target} HTTP/1.1\r\nHost: {field}\r\n\r\n");
        assert_eq!((head(&text).host, head(&text).path), (host, path), "{text}");
    }
}

#[test]
fn a_head_that_two_parsers_could_read_differently_is_refused() {
    for (fields, error) in [
        ("", HeadError::Host),
        ("Host: a\r\nHost: a\r\n", HeadError::Host),
        ("Host: a@b\r\n", HeadError::Host),
        ("Host: a:b\r\n", HeadError::Host),
        ("Host : a\r\n", HeadError::Syntax),
        ("Host: a\r\n folded\r\n", HeadError::Syntax),
        ("Host: a\r\nContent-Length: +1\r\n", HeadError::Length),
        ("Host: a\r\nContent-Length: 1, 1\r\n", HeadError::Length),
        (
            "Host: a\r\nContent-Length: 99999999999999999999\r\n",
            HeadError::Length,
        ),
        (
            "Host: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n",
            HeadError::Length,
        ),
        (
            "Host: a\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n",
            HeadError::Length,
        ),
        (
            "Host: a\r\nTransfer-Encoding: gzip, chunked\r\n",
            HeadError::Length,
        ),
    ] {
        let text = format!("POST / HTTP/1.1\r\n{fields}\r\n");
        assert_eq!(whole(text.as_bytes()), Err(error), "{text}");
    }
    assert_eq!(
        whole(b"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"),
        Err(HeadError::Length)
    );
    assert_eq!(
        whole(b"CONNECT a:443 HTTP/1.1\r\nHost: a\r\n\r\n"),
        Err(HeadError::Target)
    );
}

#[test]
fn another_protocol_is_refused_before_its_line_ends() {
    assert_eq!(whole(b"\x16\x03\x01"), Err(HeadError::Syntax));
}

#[test]
fn the_limits_are_exact_however_the_head_arrives() {
    for pieces in [[1], [usize::MAX / 2]] {
        let length =
            |text: String| in_pieces(text.as_bytes(), &pieces).map(|head| head.unwrap().length);
        assert_eq!(length(sized(MAX_LINE, MAX_HEAD) + "body"), Ok(MAX_HEAD));
        assert_eq!(
            length(sized(MAX_LINE + 1, MAX_HEAD)),
            Err(HeadError::LineTooLong)
        );
        assert_eq!(length(sized(20, MAX_HEAD + 1)), Err(HeadError::TooLarge));
        assert_eq!(length("\r\n".repeat(MAX_HEAD)), Err(HeadError::TooLarge));
    }
}

#[test]
fn the_number_of_fields_has_no_limit_of_its_own() {
    let text = format!(
        "GET / HTTP/1.1\r\n{}Host: a\r\n\r\n",
        "x:\r\n".repeat(10_000)
    );
    assert_eq!((head(&text).fields, head(&text).host), (10_001, "a"));
}

fn good_head() -> impl Strategy<Value = (String, String)> {
    let fields = prop::collection::vec(("X-[a-z]{1,8}", "[ -~]{0,20}"), 0..5);
    (
        0..3usize,
        select(&["\r\n", "\n"][..]),
        "/[a-z/%.]{0,12}",
        fields,
    )
        .prop_map(|(blanks, end, path, fields)| {
            let fields: String = fields
                .iter()
                .map(|(name, value)| format!("{name}: {value}{end}"))
                .collect();
            (
                format!(
                    "{}PUT {path}?q HTTP/1.1{end}{fields}Host: a{end}{end}",
                    end.repeat(blanks)
                ),
                path,
            )
        })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_head_is_found_however_it_is_split_and_whatever_follows(
        (text, path) in good_head(),
        tail in prop::collection::vec(any::<u8>(), 0..20),
        pieces in prop::collection::vec(1..30usize, 1..6),
    ) {
        let bytes = [text.as_bytes(), &tail].concat();
        let head = in_pieces(&bytes, &pieces).unwrap().unwrap();
        prop_assert_eq!((head.method, head.host, head.path, head.length), ("PUT", "a", &*path, text.len()));
        let line = format!("PUT {path}?q HTTP/1.1");
        prop_assert_eq!(head.line, line.as_bytes());
    }

    #[test]
    fn a_damaged_head_gets_the_same_verdict_however_it_is_split(
        (text, _) in good_head(),
        damage in prop::collection::vec((any::<Index>(), select(&b"\r\n\0 :/\xffa"[..])), 1..4),
        pieces in prop::collection::vec(1..30usize, 1..6),
    ) {
        let mut bytes = text.into_bytes();
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        bytes.extend(b"x\r\n\r\n");
        prop_assert_eq!(in_pieces(&bytes, &pieces), whole(&bytes));
    }
}

#[test]
fn the_query_and_the_fields_are_as_sent() {
    let scan = |bytes| HeadScanner::default().scan(bytes).unwrap().unwrap();
    let head =
        scan(b"\r\nGET http://a/b?c=?%20#d HTTP/1.1\r\nHost: a:1\nX:\t y z \r\nX:\r\n\r\nY: z");
    assert_eq!(head.query(), Some(&b"c=?%20"[..]));
    let fields: [(&[u8], &[u8]); 3] = [(b"Host", b"a:1"), (b"X", b"y z"), (b"X", b"")];
    assert_eq!(head.each_field().collect::<Vec<_>>(), fields);
    assert_eq!(scan(b"GET /a#b?c HTTP/1.0\r\n\r\n").query(), None);
}
