//! Whose rows a call gets.

use std::time::SystemTime;

use casemate_dbproxy::Revocation;
use casemate_identity::{SigningKey, Verifier};
use casemate_wire::database::BadIdentity;

use super::*;
use crate::site::NEVER;

pub(crate) fn tests() -> Vec<Test> {
    Vec::from_iter(suite![
        only_a_good_token_names_a_user,
        a_token_that_is_remembered_still_expires,
        claims_reach_the_statement,
        users_never_merge,
        a_revoked_token_is_refused_however_its_call_runs,
        a_verdict_is_remembered_only_for_its_time,
        a_check_that_fails_fails_the_call,
        a_verdict_from_a_transaction_that_is_rolled_back_is_not_remembered,
    ])
}

pub(crate) const REVOKED: Failure = Failure::Identity(BadIdentity::Revoked);

const PROCEDURES: &str = "
-- name: visible :many
-- returns: id i64
-- identity: optional
SELECT id FROM doc WHERE owner = :current_user OR (owner IS NULL AND :current_user IS NULL) ORDER BY id;

-- name: claims :one
-- returns: who i64, org i64, title text?, id uuid, issued timestamp
SELECT :current_user AS who, :current_org AS org, :current_title AS title,
    :current_token_id AS id, :current_issued_at AS issued;

-- name: disown :count
UPDATE doc SET owner = NULL WHERE owner = :current_user;

-- name: enrol :count
-- params: id i64
INSERT INTO person VALUES (:id);";

pub(crate) fn check(remembered_for: Duration) -> Option<Revocation> {
    Some(Revocation {
        procedure: "is_live".to_owned(),
        remembered_for,
    })
}

async fn checked(site: &Site, remembered_for: Duration) -> Client {
    site.declare(PROCEDURES);
    let mut client = site
        .start_with(|s| s.revocation = check(remembered_for))
        .await;
    client.token = site.token(1);
    client
}

async fn only_a_good_token_names_a_user(site: &Site) {
    site.declare(PROCEDURES);
    let mut client = site.start().await;
    let missing = Err(BadIdentity::Missing.into());
    assert_eq!(client.call("docs", &[]).await, missing);
    assert_eq!(client.call("disown", &[]).await, missing);
    assert_eq!(client.call("visible", &[]).await, ints(&[4]));
    client.token = site.token(1);
    assert_eq!(client.call("docs", &[]).await, ints(&[1, 3]));
    assert_eq!(client.call("visible", &[]).await, ints(&[1, 3]));

    let (now, ours, theirs) = (
        SystemTime::now(),
        client.token.clone().unwrap(),
        site.token(2).unwrap(),
    );
    let (claims, signature) = (
        theirs.rsplit_once('.').unwrap().0,
        ours.rsplit_once('.').unwrap().1,
    );
    for (token, why) in [
        (
            site.token_from(&SigningKey::generate(), 1, now),
            BadIdentity::Invalid,
        ),
        (Some(format!("{claims}.{signature}")), BadIdentity::Invalid),
        (Some(String::new()), BadIdentity::Invalid),
        (Some("x".repeat(10_000)), BadIdentity::Invalid),
        (
            site.token_from(&site.key, 1, now - 2 * NEVER),
            BadIdentity::Expired,
        ),
    ] {
        client.token = token;
        for name in ["docs", "visible", "disown"] {
            assert_eq!(client.call(name, &[]).await, Err(why.into()), "{name}");
        }
        // So a user whose token has expired can still sign in.
        assert_eq!(client.call("balance", &[int(1)]).await, ints(&[100]));
    }
}

async fn a_token_that_is_remembered_still_expires(site: &Site) {
    let mut client = site.start().await;
    let issued = SystemTime::now() - NEVER + Duration::from_millis(1200);
    client.token = site.token_from(&site.key, 1, issued);
    until(async || client.call("docs", &[]).await != ints(&[1, 3])).await;
    let expired = Err(BadIdentity::Expired.into());
    assert_eq!(client.call("docs", &[]).await, expired);
}

async fn claims_reach_the_statement(site: &Site) {
    let mut client = checked(site, NEVER).await;
    let (settings, now) = (site.identity(), SystemTime::now());
    for (user, title) in [(1, Value::Null), (2, text("it's"))] {
        let claims = [
            ("org".to_owned(), int(7)),
            ("title".to_owned(), title.clone()),
        ];
        let token = site.key.sign(&settings, &int(user), &claims, now).unwrap();
        let id = Verifier::new(&settings).verify(&token, now).unwrap().id;
        let issued = now.duration_since(SystemTime::UNIX_EPOCH).unwrap();
        let issued = Value::Timestamp(issued.as_micros() as i64);
        client.token = Some(token);
        let expected = rows(&[int(user), int(7), title, Value::Uuid(id), issued]);
        assert_eq!(client.call("claims", &[]).await, expected);
    }
}

async fn users_never_merge(site: &Site) {
    let mut client = site.start().await;
    let tokens = [site.token(1), site.token(2)];
    let asked = [(1, 1), (2, 1), (1, 2), (2, 2), (1, 3), (2, 3)];
    let lookups = asked.map(|(user, id)| ("doc", vec![int(id)], tokens[user as usize - 1].clone()));
    // The second time, no call waits for its token to be verified.
    client.together(&lookups).await;
    for ((user, id), reply) in asked.into_iter().zip(client.together(&lookups).await) {
        let is_owner = user == 2 - id % 2;
        let expected = if is_owner {
            ints(&[id, user])
        } else {
            ints(&[])
        };
        assert_eq!((reply.outcome, reply.cost.shared_by), (expected, 3));
    }
}

/// As a read, a write, a merged read, and the first and a later call of a transaction.
async fn outcomes(client: &mut Client) -> Vec<Outcome> {
    let token = client.token.clone();
    let mut outcomes = vec![
        client.call("docs", &[]).await,
        client.call("disown", &[]).await,
    ];
    let lookups = [1, 3].map(|id| ("doc", vec![int(id)], token.clone()));
    outcomes.extend(
        client
            .together(&lookups)
            .await
            .into_iter()
            .map(|reply| reply.outcome),
    );
    client.token = token;
    for is_first in [true, false] {
        client.begin();
        if !is_first {
            client.note("doomed").await.unwrap();
        }
        outcomes.push(client.call("disown", &[]).await);
        assert_eq!(client.commit().await, Err(Failure::Aborted));
    }
    outcomes
}

async fn a_revoked_token_is_refused_however_its_call_runs(site: &Site) {
    let mut client = checked(site, Duration::ZERO).await;
    assert_eq!(client.call("docs", &[]).await, ints(&[1, 3]));
    site.database.sql("DELETE FROM person WHERE id = 1;");
    assert_eq!(client.call("visible", &[]).await, Err(REVOKED));
    assert_eq!(outcomes(&mut client).await, vec![Err(REVOKED); 6]);

    // One live token in a transaction does not vouch for the next.
    let revoked = std::mem::replace(&mut client.token, site.token(2));
    client.begin();
    assert_eq!(client.call("docs", &[]).await, ints(&[2]));
    client.token = revoked;
    assert_eq!(client.call("docs", &[]).await, Err(REVOKED));
    assert_eq!(site.database.sql("SELECT count(owner) FROM doc;"), "3");
}

async fn a_verdict_is_remembered_only_for_its_time(site: &Site) {
    let mut long = checked(site, NEVER).await;
    let mut short = checked(site, Duration::from_millis(200)).await;
    for client in [&mut long, &mut short] {
        assert_eq!(client.call("docs", &[]).await, ints(&[1, 3]));
    }
    site.database.sql("DELETE FROM person WHERE id = 1;");
    until(async || short.call("docs", &[]).await == Err(REVOKED)).await;
    assert_eq!(long.call("docs", &[]).await, ints(&[1, 3]));
    long.token = site.token(1);
    assert_eq!(long.call("docs", &[]).await, Err(REVOKED));
    site.database.sql("INSERT INTO person VALUES (1);");
    until(async || short.call("docs", &[]).await == ints(&[1, 3])).await;
}

async fn a_check_that_fails_fails_the_call(site: &Site) {
    let mut client = checked(site, NEVER).await;
    site.database.sql("ALTER TABLE person RENAME TO away;");
    assert_eq!(outcomes(&mut client).await, vec![Err(Failure::Failed); 6]);
    site.database.sql("ALTER TABLE away RENAME TO person;");
    assert_eq!(client.call("docs", &[]).await, ints(&[1, 3]));
}

async fn a_verdict_from_a_transaction_that_is_rolled_back_is_not_remembered(site: &Site) {
    let mut client = checked(site, NEVER).await;
    client.token = site.token(3);
    client.begin();
    assert_eq!(client.call("enrol", &[int(3)]).await, count(1));
    assert_eq!(client.call("docs", &[]).await, ints(&[]));
    client.roll_back();
    assert_eq!(client.call("docs", &[]).await, Err(REVOKED));
}
