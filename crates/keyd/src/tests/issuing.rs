//! Certificates from an ACME server, with the test in acmed's place.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use casemate_wire::acme::Challenge;

use super::*;

fn pending_key(home: &TempDir, id: &str) -> KeyPair {
    let text = fs::read_to_string(home.path().join(format!("acme-{id}.key")));
    KeyPair::from_pem(&text.unwrap()).unwrap()
}

/// The first that is wanted. Gives the chain.
fn obtain(keyring: &mut Keyring, home: &TempDir, today: u32) -> String {
    let wanted = keyring.wanted().remove(0);
    keyring.request(&wanted.id, day(today)).unwrap();
    let names: Vec<_> = wanted.names.iter().map(String::as_str).collect();
    let chain = issue(&pending_key(home, &wanted.id), &names, today);
    keyring.store(&wanted.id, &chain, day(today)).unwrap();
    chain
}

fn listing(home: &TempDir) -> Vec<String> {
    (Home::new("keyd", home.path()).list().map(|(name, _)| name)).collect()
}

pub(super) fn challenge(name: &str) -> Challenge {
    let (name, digest) = (name.to_owned(), [9; 32]);
    Challenge { name, digest }
}

#[test]
fn a_certificate_is_stored_as_documented_and_served_after_a_restart() {
    let home = TempDir::new().unwrap();
    let mut keyring = open(&home, &[acme(&["b.test", "a.test"])], 0);
    assert_eq!(served(&keyring, "0"), []);
    let chain = obtain(&mut keyring, &home, 0);

    let name = "acme-a.test-a63e9ec808a3c8e3.pem";
    assert_eq!(listing(&home), [name]);
    let text = fs::read_to_string(home.path().join(name)).unwrap();
    assert!(text.starts_with("-----BEGIN PRIVATE KEY-----\n") && text.ends_with(&chain));
    let mode = home
        .path()
        .join(name)
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);

    let next = open(&home, &[acme(&["A.test", "b.test"])], 1);
    assert_eq!(served(&next, "0"), served(&keyring, "0"));
    assert_eq!(next.wanted()[0].due, day(60));
}

#[test]
fn a_chain_with_the_wrong_key_names_or_dates_is_refused() {
    let home = TempDir::new().unwrap();
    let mut keyring = open(&home, &[acme(&["a.test"])], 100);
    let id = keyring.wanted().remove(0).id;
    keyring.request(&id, day(100)).unwrap();
    let key = pending_key(&home, &id);
    for (chain, expected) in [
        (issue(&new_key(), &["a.test"], 100), "does not fit"),
        (issue(&key, &["b.test"], 100), "its names"),
        (issue(&key, &["a.test", "b.test"], 100), "its names"),
        (issue(&key, &["a.test"], 0), "is valid from 2020-01-01"),
        (issue(&key, &["a.test"], 101), "is valid from"),
        ("<html>".to_owned(), "no certificate"),
    ] {
        let cause = keyring.store(&id, &chain, day(100)).unwrap_err().cause;
        assert!(cause.contains(expected), "{cause}");
    }
    assert_eq!(served(&keyring, "0"), []);

    // A key in acmed's text never takes the place of keyd's.
    let chain = new_key().serialize_pem() + &issue(&key, &["a.test"], 100);
    keyring.store(&id, &chain, day(100)).unwrap();
    assert_eq!(served(&keyring, "0").len(), 1);
}

#[test]
fn a_renewal_has_a_new_key_and_the_old_one_lasts_a_while() {
    let home = TempDir::new().unwrap();
    let mut keyring = open(&home, &[acme(&["a.test"])], 0);
    obtain(&mut keyring, &home, 0);
    let (id, old) = (keyring.wanted().remove(0).id, served(&keyring, "0"));
    assert!(keyring.request(&id, day(59)).is_err());
    assert!(
        keyring
            .put_up(&id, &[challenge("a.test")], day(59))
            .is_err()
    );

    obtain(&mut keyring, &home, 60);
    assert_ne!(served(&keyring, "0")[0].key, old[0].key);
    let signs = |it: &Keyring| it.listener("0").unwrap().sign(&handshake(&old[0])).is_ok();
    assert!(signs(&keyring));
    keyring.refresh(day(61));
    assert!(!signs(&keyring));
}

#[test]
fn the_old_certificate_serves_on_after_a_change_of_names_or_issuer() {
    let home = TempDir::new().unwrap();
    let mut first = open(&home, &[acme(&["a.test", "gone.test"])], 0);
    obtain(&mut first, &home, 0);
    let old = served(&first, "0").remove(0).chain;
    let elsewhere = Source::Acme {
        names: vec!["a.test".into(), "gone.test".into()],
        issuer: "https://other.test/dir".into(),
    };
    for changed in [elsewhere, acme(&["a.test", "new.test"])] {
        let keyring = open(&home, &[changed, acme(&["z.test"])], 1);
        assert!(keyring.wanted()[0].due < day(1));
        assert_eq!(served(&keyring, "0")[0].chain, old);
        assert_eq!(served(&keyring, "1"), []);
    }
    let mut keyring = open(&home, &[acme(&["a.test", "new.test"])], 50);
    assert_eq!(served(&keyring, "0")[0].names, ["a.test"]);
    obtain(&mut keyring, &home, 50);
    let [only] = served(&keyring, "0").try_into().unwrap();
    assert_eq!(only.names, ["a.test", "new.test"]);

    // Only what is not wanted is removed, and only long after it has expired.
    for (today, kept) in [(119, 2), (121, 1), (999, 1)] {
        open(&home, &[acme(&["a.test", "new.test"])], today);
        assert_eq!(listing(&home).len(), kept);
    }
}

#[test]
fn an_order_that_one_keyd_began_is_finished_by_the_next() {
    let home = TempDir::new().unwrap();
    let [mut old, mut new] = [(); 2].map(|()| open(&home, &[acme(&["a.test"])], 0));
    let id = old.wanted().remove(0).id;
    old.request(&id, day(0)).unwrap();
    let chain = issue(&pending_key(&home, &id), &["a.test"], 0);
    new.request(&id, day(0)).unwrap();
    new.store(&id, &chain, day(0)).unwrap();
    old.store(&id, &chain, day(0)).unwrap();
    assert_eq!(served(&old, "0"), served(&new, "0"));
}

#[test]
fn a_damaged_file_is_ordered_anew_while_the_certificate_serves_on() {
    let home = TempDir::new().unwrap();
    let mut keyring = open(&home, &[acme(&["a.test"])], 0);
    obtain(&mut keyring, &home, 0);
    fs::write(home.path().join(&listing(&home)[0]), "-----BEGIN ").unwrap();
    keyring.refresh(day(1));
    assert_eq!(served(&keyring, "0").len(), 1);
    obtain(&mut keyring, &home, 1);
    assert_eq!(keyring.wanted()[0].due, day(61));
}

#[test]
fn challenges_go_up_only_for_configured_names_and_on_their_listeners() {
    let home = TempDir::new().unwrap();
    let sources = [
        acme(&["a.test", "b.test"]),
        acme(&["b.test"]),
        files("c.test"),
    ];
    let mut keyring = open(&home, &sources, 0);
    let id = keyring.wanted().remove(0).id;
    assert!(keyring.put_up(&id, &[challenge("c.test")], day(0)).is_err());
    assert!(keyring.put_up("../x", &[], day(0)).is_err());

    let reached = keyring.put_up(&id, &["a.test", "b.test"].map(challenge), day(0));
    assert_eq!(reached.unwrap(), ["0", "1"]);
    let up = |keyring: &Keyring| {
        ["0", "1", "2"].map(|it| {
            served(keyring, it)
                .iter()
                .filter(|it| it.is_challenge)
                .count()
        })
    };
    assert_eq!(up(&keyring), [2, 1, 0]);
    keyring.take_down(day(0));
    assert_eq!(up(&keyring), [0; 3]);
}
