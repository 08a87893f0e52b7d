//! Finds each `*` that makes a statement's result wider when a migration adds a column.

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Wildcard {
    pub(crate) offset: usize,
    /// Whether it follows `RETURNING`.
    pub(crate) is_returned: bool,
}

/// `sql` has no comments. A `*` within brackets is a subquery's or a function's, and is left out.
pub(crate) fn wildcards(sql: &str) -> Vec<Wildcard> {
    let (mut found, mut depth, mut is_returned, mut offset) = (Vec::new(), 0, false, 0);
    while let Some(first) = sql[offset..].chars().next() {
        let rest = &sql[offset + first.len_utf8()..];
        let through = |end: char| rest.find(end).map_or(rest.len(), |at| at + 1) + 1;
        let length = match first {
            '\'' | '"' | '`' => through(first),
            '[' => through(']'),
            _ => word(&sql[offset..]).len().max(first.len_utf8()),
        };
        match &sql[offset..offset + length] {
            "(" => depth += 1,
            ")" => depth -= 1,
            "*" if depth == 0 && ends_column(rest) => found.push(Wildcard {
                offset,
                is_returned,
            }),
            token => is_returned |= depth == 0 && token.eq_ignore_ascii_case("returning"),
        }
        offset += length;
    }
    found
}

/// Whether what follows a `*` shows that it does not multiply.
fn ends_column(rest: &str) -> bool {
    let rest = rest.trim_start();
    rest.is_empty() || rest.starts_with([',', ';']) || word(rest).eq_ignore_ascii_case("from")
}

fn word(text: &str) -> &str {
    let end = text.find(|character: char| !character.is_alphanumeric() && character != '_');
    &text[..end.unwrap_or(text.len())]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::wildcards;

    #[test]
    fn only_a_star_that_chooses_the_result_is_found() {
        for (sql, expected) in [
            ("SELECT * FROM t", &[false][..]),
            ("SELECT a.*, b.*from a, b", &[false, false]),
            (
                "SELECT count(*), a * from_b, ', *,' FROM (SELECT * FROM t)",
                &[],
            ),
            (
                "INSERT INTO t SELECT * FROM u RETURNING *, 1",
                &[false, true],
            ),
            ("SELECT is_returning, 'returning', * FROM t", &[false]),
        ] {
            let found: Vec<_> = wildcards(sql).iter().map(|star| star.is_returned).collect();
            assert_eq!(found, expected, "{sql}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_offset_is_a_star(sql in "[*,'\"()\\[\\] aé€]{0,30}") {
            for star in wildcards(&sql) {
                prop_assert!(sql[star.offset..].starts_with('*'));
            }
        }
    }
}
