//! Keys as people store and paste them.

use casemate_identity::{KeyError, SigningKey, parse_public_key, public_key_text};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn a_key_survives_an_editor() {
    let key = SigningKey::generate();
    assert_ne!(key.to_bytes(), SigningKey::generate().to_bytes());
    for (before, after) in [("", ""), ("\u{feff}", "\r\n"), ("\n  ", "\t\n\n")] {
        let file = format!("{before}{}{after}", key.to_text().trim_end());
        let read = SigningKey::parse(file.as_bytes()).unwrap();
        assert_eq!(read.to_bytes(), key.to_bytes());
        let line = format!("{before}{}{after}", public_key_text(&key.public_key()));
        assert_eq!(parse_public_key(&line), Ok(key.public_key()));
    }
}

#[test]
fn one_kind_of_key_is_not_taken_for_the_other() {
    let key = SigningKey::generate();
    let public = public_key_text(&key.public_key());
    assert_eq!(parse_public_key(&key.to_text()), Err(KeyError::IsPrivate));
    let error = SigningKey::parse(public.as_bytes()).unwrap_err();
    assert_eq!(error, KeyError::IsPublic);
    assert_eq!(format!("{key:?}"), "SigningKey(..)");
}

#[test]
fn a_spoilt_key_is_refused() {
    let file = SigningKey::generate().to_text();
    let line = file.trim_end();
    for spoilt in ["", &line[..line.len() - 1], &line[1..], &file.repeat(2)] {
        let error = SigningKey::parse(spoilt.as_bytes()).unwrap_err();
        assert_eq!(error, KeyError::NotPrivate);
    }
    assert_eq!(
        parse_public_key("casemate-public-AAAA"),
        Err(KeyError::NotPublic)
    );
}

#[test]
fn a_weak_public_key_is_refused() {
    // Points of order 4 and 1, and then no point at all.
    for first in [0, 1, 2] {
        let mut key = [0; 32];
        key[0] = first;
        assert_eq!(
            parse_public_key(&public_key_text(&key)),
            Err(KeyError::Weak)
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_other_file_is_a_key(file: Vec<u8>) {
        prop_assert!(SigningKey::parse(&file).is_err());
        prop_assert!(parse_public_key(&String::from_utf8_lossy(&file)).is_err());
    }
}
