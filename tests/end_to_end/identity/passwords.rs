//! Hashing passwords in a jail.

use crate::accounts::{Accounts, SQLITE, config};
use crate::harness::{post, tests, wait_until};

tests! {
    other_requests_are_answered_while_a_password_is_hashed,
}

fn other_requests_are_answered_while_a_password_is_hashed() {
    let mut site = Accounts::start(&config(SQLITE));
    let mut signing_up = site.connect();
    signing_up.send(post("/login/hash", "hunter2"));
    wait_until("an answer in the middle of a hash", || {
        site.get("/login/is-hashing").ok() == "true"
    });
    let hash = signing_up.response().ok();

    let verify = |body: &str| site.post("/login/verify", body);
    assert_eq!(verify(&format!("hunter2\n{hash}")).ok(), "true");
    assert_eq!(verify(&format!("hunter3\n{hash}")).ok(), "false");
    assert_eq!(verify("hunter2").ok(), "false");
    assert_eq!(verify(&"a".repeat(1025)).status, 400);
    assert_eq!(verify("hunter2\nhunter2").status, 500);
    site.service_log().wait_for("not a whole Argon2 hash");
    site.finish(&["hunter2", &hash]);
}
