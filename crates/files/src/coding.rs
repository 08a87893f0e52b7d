//! Which precompressed variants a client takes.

use std::cmp::Reverse;

use casemate_wire::accept::weight;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Coding {
    pub name: &'static str,
    /// What follows the original's name in the variant's.
    pub suffix: &'static str,
}

/// Those that are usually smaller come first, and win a tie.
const CODINGS: [(&str, &str); 3] = [("br", ".br"), ("zstd", ".zst"), ("gzip", ".gz")];

/// Those that the client likes at least as much as the original, best first.
pub(crate) fn accepted(accept_encoding: &[u8]) -> impl Iterator<Item = Coding> {
    let others = weight(accept_encoding, "*");
    let weight = |name| weight(accept_encoding, name).or(others).unwrap_or(0);
    let least = weight("identity").max(1);
    let mut codings = CODINGS.map(|(name, suffix)| (weight(name), Coding { name, suffix }));
    codings.sort_by_key(|(weight, _)| Reverse(*weight));
    let codings = codings.into_iter();
    codings.filter_map(move |(weight, coding)| (weight >= least).then_some(coding))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_come_before_our_own_order() {
        for (field, expected) in [
            ("", ""),
            ("gzip, deflate, br, zstd", "br zstd gzip"),
            ("GZIP;Q=1.0, br ; q=0.999", "gzip br"),
            ("br;q=0, gzip;q=0.001", "gzip"),
            ("*", "br zstd gzip"),
            ("*;q=0.5, gzip, br;q=0.000", "gzip zstd"),
            ("identity, gzip;q=0.5", ""),
            ("identity;q=0", ""),
            ("gzip;q=2, br;q=NaN, zstd;q=, brotli", ""),
        ] {
            let names: Vec<_> = accepted(field.as_bytes()).map(|it| it.name).collect();
            assert_eq!(names.join(" "), expected, "{field}");
        }
    }
}
