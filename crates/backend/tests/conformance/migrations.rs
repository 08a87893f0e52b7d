//! Each migration is applied once, and never changes.

use casemate_procedures::Migration;
use casemate_test_databases::{Engine, Test};

use crate::subject::{Subject, invalid, login, migration};

pub(crate) fn tests() -> Vec<Test> {
    let on_servers = cases![
        a_user_with_only_data_rights_sees_what_is_pending,
        two_at_once_apply_each_once
    ];
    cases![
        only_new_ones_are_applied,
        history_cannot_change,
        a_failed_one_can_be_put_right
    ]
    .chain(on_servers.map(Test::on_servers))
    .collect()
}

fn three() -> [Migration; 3] {
    [
        migration(1, "CREATE TABLE t (a BIGINT);\nINSERT INTO t VALUES (1);\n"),
        migration(2, "INSERT INTO t VALUES (2);"),
        migration(3, "ALTER TABLE t ADD COLUMN b TEXT;"),
    ]
}

async fn only_new_ones_are_applied(subject: &Subject) {
    let all = three();
    assert_eq!(subject.pending(&all).await.unwrap(), [1, 2, 3]);
    assert_eq!(subject.migrate(&all[..2]).await.unwrap(), [1, 2]);
    assert_eq!(subject.pending(&all).await.unwrap(), [3]);
    assert_eq!(subject.migrate(&all).await.unwrap(), [3]);
    // An older release still starts.
    for known in [&all[..], &all[..1]] {
        assert!(subject.migrate(known).await.unwrap().is_empty());
        assert!(subject.pending(known).await.unwrap().is_empty());
    }
    assert_eq!(subject.writer().await.count("t WHERE b IS NULL").await, 2);
}

async fn history_cannot_change(subject: &Subject) {
    let [first, second, third] = three();
    subject.migrate(&[first.clone(), second]).await.unwrap();
    let edited = [
        first.clone(),
        migration(2, "INSERT INTO t VALUES (20);"),
        third.clone(),
    ];
    for (migrations, complaint) in [(&edited[..], "edited"), (&[first, third], "gone")] {
        for result in [
            subject.migrate(migrations).await,
            subject.pending(migrations).await,
        ] {
            let error = invalid(result);
            assert!(
                error.contains("migration 2") && error.contains(complaint),
                "{error}"
            );
        }
    }
    assert_eq!(subject.pending(&three()).await.unwrap(), [3]);
}

async fn a_failed_one_can_be_put_right(subject: &Subject) {
    let wrong = [migration(
        1,
        "CREATE TABLE t (a BIGINT);\nINSERT INTO missing VALUES (1);",
    )];
    let error = invalid(subject.migrate(&wrong).await);
    assert!(
        error.contains("1_step.sql") && error.contains("missing"),
        "{error}"
    );
    if subject.engine() == Engine::Mysql {
        let repair = "DELETE FROM _sqlx_migrations WHERE version = 1";
        for error in [
            error,
            invalid(subject.migrate(&three()).await),
            invalid(subject.pending(&three()).await),
        ] {
            assert!(error.contains(repair), "{error}");
        }
        subject.database.sql(&format!("DROP TABLE t; {repair};"));
    }
    assert_eq!(subject.migrate(&three()).await.unwrap(), [1, 2, 3]);
}

async fn a_user_with_only_data_rights_sees_what_is_pending(subject: &Subject) {
    let user = subject.with(|server| *server = login(&subject.database.data_user()));
    let all = three();
    assert_eq!(user.pending(&all).await.unwrap(), [1, 2, 3]);
    invalid(user.migrate(&all).await);
    subject.migrate(&all[..2]).await.unwrap();
    assert_eq!(user.pending(&all).await.unwrap(), [3]);
    assert!(user.migrate(&all[..2]).await.unwrap().is_empty());
    assert_eq!(user.writer().await.write("DELETE FROM t").await, 2);
}

async fn two_at_once_apply_each_once(subject: &Subject) {
    let pause = subject.pick("", "SELECT pg_sleep(0.2);", "DO SLEEP(0.2);");
    let all = [migration(1, &format!("CREATE TABLE t (a BIGINT); {pause}"))];
    let (first, second) = tokio::join!(subject.migrate(&all), subject.migrate(&all));
    assert_eq!([first.unwrap(), second.unwrap()].concat(), [1]);
}
