//! Whatever slips are made in a config, it loads, or its refusal is complete and safe to show.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

const SLIPS: &[&str] = &[
    "", "\n", "\r", " ", "\"", "'", "[", "]", "{", "=", ".", ",", "#", "\\", "\\n", "\\e", "x",
    "0", "é", "\x1b", "\u{9b}", "\u{202e}",
];

/// Each edit is a place, how many characters are removed there, and what is put in.
fn with_slips(text: &str, edits: Vec<(Index, usize, &str)>) -> String {
    let mut text: Vec<char> = text.chars().collect();
    for (place, removed, slip) in edits {
        let start = place.index(text.len() - removed);
        text.splice(start..start + removed, slip.chars());
    }
    String::from_iter(text)
}

fn is_unsafe(c: char) -> bool {
    (c.is_control() && c != '\n') || c == '\u{202e}'
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_slip_in_a_url_shows_its_password(
        line in select(&[
            "url = 'postgres://app:hunter2@db.test:5432/shop?sslmode=require'",
            "url = \"mysql://app@db.test/shop?password=hunter2\"",
        ][..]),
        place in any::<Index>(),
        removed in 0..4usize,
        slip in select([SLIPS, &["/", "?", "@", ":", "%", "&"]].concat()),
    ) {
        let mut line = line.to_owned();
        let start = place.index(line.len() - removed);
        line.replace_range(start..start + removed, slip);
        if let Err(message) = load_with(database_with(&line), None) {
            prop_assert!(!message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn no_slip_among_pages_or_listeners_gives_an_unsafe_or_placeless_refusal(
        text in select(&[pages::PAGES, listeners::INTERNET][..]),
        edits in prop::collection::vec((any::<Index>(), 0..4usize, select(SLIPS)), 1..4),
    ) {
        if let Err(message) = load_with(with_slips(text, edits), None) {
            prop_assert!(!message.contains(is_unsafe), "{message:?}");
            prop_assert!(message.contains("\n  --> site.toml:") && message.contains("\nhelp: "));
        }
    }

    #[test]
    fn every_refusal_has_a_cause_a_real_line_and_a_fix(
        edits in prop::collection::vec((any::<Index>(), 0..4usize, select(SLIPS)), 1..4),
    ) {
        let text = with_slips(SITE, edits);
        let Err(message) = load_with(&text, None) else {
            return Ok(());
        };

        prop_assert!(!message.contains(is_unsafe), "{message:?}");
        let [cause, place, shown, help] = message.split('\n').collect::<Vec<_>>()[..] else {
            panic!("{message}");
        };
        prop_assert!(!cause.is_empty() && !help.strip_prefix("help: ").unwrap().is_empty());
        let number: usize = place.strip_prefix("  --> site.toml:").unwrap().parse().unwrap();
        let line = text.lines().nth(number - 1).unwrap();
        if !line.contains(is_unsafe) {
            let expected = format!("   | {}", line.trim());
            match shown.strip_suffix("***") {
                Some(start) => prop_assert!(expected.starts_with(start) && line.contains("ur")),
                None => prop_assert_eq!(shown, expected),
            }
        }
    }
}
