//! Bounds what a malformed multipart form can cost.
//!
//! axum's `Multipart` streams a part's content. But it holds all that it reads, and searches it
//! again for each chunk, while it looks for the first boundary or for the end of a part's headers.
//! The stages here follow those of its parser, multer, so that the two agree on where those are.

use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use memchr::memmem;

use super::Breach;

/// The most bytes to the end of the first boundary, and from a boundary to its part's content.
pub(super) const MAX_STRETCH: usize = 64 * 1024;

pub(super) struct FormScanner {
    /// CRLF, two dashes, and the boundary.
    delimiter: Vec<u8>,
    stage: Stage,
    /// The last bytes of this stage, in which what ends it may have begun.
    tail: Vec<u8>,
    stretch: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Preamble,
    /// Two dashes after a boundary end the form.
    FirstDash,
    SecondDash,
    /// The rest of a boundary's line. Its CRLF is no part of the two that end the headers.
    Padding,
    Headers,
    Content,
    Epilogue,
}

impl FormScanner {
    /// Nothing unless `Multipart` would accept a request with these headers.
    pub(super) fn of(headers: &HeaderMap) -> Option<Box<Self>> {
        const KIND: &[u8] = b"multipart/";
        let kind = headers.get(CONTENT_TYPE)?;
        // Other bodies are spared the parse.
        if !KIND.eq_ignore_ascii_case(kind.as_bytes().get(..KIND.len())?) {
            return None;
        }
        let boundary = multer::parse_boundary(kind.to_str().ok()?).ok()?;
        Some(Box::new(Self {
            delimiter: format!("\r\n--{boundary}").into_bytes(),
            stage: Stage::Preamble,
            tail: Vec::new(),
            stretch: 0,
        }))
    }

    /// Takes the next bytes of the body.
    pub(super) fn scan(&mut self, mut bytes: &[u8]) -> Result<(), Breach> {
        while let Some(&first) = bytes.first() {
            let tail = &mut self.tail;
            let (end, next) = match self.stage {
                // The first boundary need not begin a line.
                Stage::Preamble => (seek(&self.delimiter[2..], tail, bytes), Stage::FirstDash),
                Stage::FirstDash if first == b'-' => (Some(1), Stage::SecondDash),
                Stage::SecondDash if first == b'-' => (Some(1), Stage::Epilogue),
                Stage::FirstDash | Stage::SecondDash => (Some(0), Stage::Padding),
                Stage::Padding => (seek(b"\r\n", tail, bytes), Stage::Headers),
                Stage::Headers => (seek(b"\r\n\r\n", tail, bytes), Stage::Content),
                Stage::Content => (seek(&self.delimiter, tail, bytes), Stage::FirstDash),
                Stage::Epilogue => break,
            };
            let length = end.unwrap_or(bytes.len());
            bytes = &bytes[length..];
            if self.stage != Stage::Content {
                self.stretch += length;
            }
            if self.stretch > MAX_STRETCH {
                return Err(Breach::MalformedForm);
            }
            if end.is_some() {
                self.tail.clear();
                self.stage = next;
                if next == Stage::FirstDash {
                    self.stretch = 0;
                }
            }
        }
        Ok(())
    }
}

/// Where in `bytes` the first `mark` ends. It may begin in `tail`, which is kept for the next call.
fn seek(mark: &[u8], tail: &mut Vec<u8>, bytes: &[u8]) -> Option<usize> {
    let (earlier, overlap) = (tail.len(), mark.len() - 1);
    tail.extend_from_slice(&bytes[..overlap.min(bytes.len())]);
    if let Some(start) = memmem::find(tail, mark) {
        return Some(start + mark.len() - earlier);
    }
    if let Some(start) = memmem::find(bytes, mark) {
        return Some(start + mark.len());
    }
    if bytes.len() > overlap {
        tail.extend_from_slice(&bytes[bytes.len() - overlap..]);
    }
    tail.drain(..tail.len().saturating_sub(overlap));
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scanner(kind: &str) -> Option<Box<FormScanner>> {
        FormScanner::of(&HeaderMap::from_iter([(CONTENT_TYPE, kind.parse().ok()?)]))
    }

    fn accepts<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> bool {
        let mut form = scanner("multipart/form-data; boundary=edge").unwrap();
        pieces.into_iter().all(|piece| form.scan(piece).is_ok())
    }

    #[test]
    fn a_form_is_whatever_axum_takes_for_one() {
        let form = scanner("Multipart/Form-Data; charset=utf-8; Boundary=\"a b\"");
        assert_eq!(form.unwrap().delimiter, b"\r\n--a b");
        for kind in ["multipart/mixed; boundary=a", "multipart/form-data", "a/b"] {
            assert!(scanner(kind).is_none(), "{kind}");
        }
    }

    #[test]
    fn only_content_and_the_epilogue_may_be_long() {
        let long = " ".repeat(MAX_STRETCH + 1);
        for (start, expected) in [
            ("", false),
            ("--edg", false),
            ("--edge", false),
            ("--edge-\r\n", false),
            ("--edge\r\n\r\n", false),
            ("--edge\r\na: b\n\n", false),
            ("--edge\r\na: b\r\n\r\n\r\n--edge\r\n", false),
            ("--edge\r\na: b\r\n\r\n--edge--\r\n--edge\r\n", false),
            ("x--edge \t\r\na: b\r\n\r\n", true),
            ("--edge\r\na: b\r\n\r\n--edge\r\n", true),
            ("--edge\r\na: b\r\n\r\n\r\n--edge--", true),
        ] {
            let body = format!("{start}{long}");
            assert_eq!(accepts([body.as_bytes()]), expected, "{start:?}");
        }
    }

    #[test]
    fn each_stretch_has_the_whole_limit() {
        let part = |length: usize| format!("--edge\r\n{}\r\n\r\n\r\n", "a".repeat(length - 6));
        let preamble = "a".repeat(MAX_STRETCH - "--edge".len());
        let full = preamble + &part(MAX_STRETCH).repeat(3);
        assert!(accepts([full.as_bytes()]));
        assert!(!accepts([b"a", full.as_bytes()]));
        assert!(!accepts([
            full.as_bytes(),
            part(MAX_STRETCH + 1).as_bytes()
        ]));
    }

    #[test]
    fn any_split_gives_the_same_verdict() {
        const WORDS: [&str; 8] = [
            "\r\n--edge",
            "--edge",
            "\r\n--edg",
            "\r\n\r\n",
            "\r\n",
            "\r",
            "-",
            "e",
        ];
        let (long, mut accepted) = (vec![b'x'; MAX_STRETCH - 20], 0);
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut words = || String::from_iter((0..12).map(|_| WORDS[random.usize(..8)]));
            let (before, after) = (words().into_bytes(), words().into_bytes());
            let whole = accepts([&[&before[..], &long, &after].concat()[..]]);
            let mut pieces = Vec::new();
            for (mut rest, most) in [(&before[..], 12), (&long, MAX_STRETCH), (&after, 12)] {
                while !rest.is_empty() {
                    let length = random.usize(..=most).min(rest.len());
                    pieces.extend(rest.split_off(..length));
                }
            }
            assert_eq!(accepts(pieces), whole, "seed {seed}");
            accepted += usize::from(whole);
        }
        assert!((200..1800).contains(&accepted), "{accepted}");
    }
}
