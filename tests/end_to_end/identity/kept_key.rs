//! The key that a site makes for itself.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use crate::accounts::{Accounts, Operator, SQLITE, config, with};
use crate::harness::{assert_has, tests};

tests! {
    a_key_is_made_at_first_start_and_kept_from_then_on,
    a_key_that_is_lost_spoiled_or_exposed_is_refused_and_not_replaced,
}

const KEY: &str = "state/identity.key";

fn keyless() -> String {
    config(SQLITE).replace("key = \"identity_key\"\n", "")
}

fn a_key_is_made_at_first_start_and_kept_from_then_on() {
    for operator in Operator::each() {
        let mut site = Accounts::new(&keyless(), operator);
        site.casemate(&["check"]);
        assert_has(&site.casemate(&["audit"]), "kept in the state directory");
        assert!(!site.path(KEY).exists());

        site.launch();
        assert_has(&site.output(), "made a new identity key");
        assert_eq!(site.path(KEY).metadata().unwrap().mode() & 0o777, 0o600);
        let (ann, key) = (site.new_user(1, "org=10"), site.read(KEY));
        site.casemate(&["reload"]);
        site.stop();
        site.launch();
        assert!(!site.output().contains("identity key"));
        site.add_note(&ann, "ann");

        // It moves into a secret, and nobody is signed out.
        assert_has(&site.keygen("public", KEY), "casemate-public-");
        fs::rename(site.path(KEY), site.path("identity.key")).unwrap();
        site.configure(&config(SQLITE));
        site.casemate(&["reload"]);
        assert_eq!(site.notes(&ann), "ann");
        assert!(!site.path(KEY).exists());
        site.finish(&[key.trim()]);
    }
}

fn a_key_that_is_lost_spoiled_or_exposed_is_refused_and_not_replaced() {
    let mut site = Accounts::start(&keyless());
    let (ann, key, file) = (site.new_user(1, "org=10"), site.read(KEY), site.path(KEY));
    let expect = |words| assert_has(&site.casemate_refusal(&["reload"]), words);

    let granted = with(&keyless(), "service.app", r#"secrets = ["identity_key"]"#);
    site.configure(&granted.replace("identity.key", KEY));
    expect("it is the identity key");
    site.configure(&keyless());

    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    expect("other users may read");
    fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
    fs::rename(&file, site.path("aside")).unwrap();
    expect("is gone");
    symlink(site.path("nowhere"), &file).unwrap();
    expect("it is a link");
    fs::rename(site.path("aside"), &file).unwrap();
    assert_eq!(site.notes(&ann), "");

    site.stop();
    fs::write(&file, &key[..30]).unwrap();
    let refusal = site.refusal(&mut site.command());
    assert_has(&refusal, "cannot use the identity key");
    assert!(!refusal.contains(&key[..30]));
    assert_eq!(site.read(KEY), key[..30]);
}
