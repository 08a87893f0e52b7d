//! The server, or the network, fails.

use std::time::Duration;

use casemate_backend::{Access, Isolation, StartError};
use casemate_test_databases::{Server, Test};
use casemate_wire::database::Failure;

use crate::relay::{Relay, Trouble};
use crate::sql::Sql;
use crate::subject::Subject;

const SCHEMA: &str = "CREATE TABLE t (a BIGINT);";

pub(crate) fn tests() -> Vec<Test> {
    cases![
        a_commit_that_is_cut_off_has_an_unknown_outcome,
        a_silent_server_holds_nothing_up
    ]
    .chain(cases![only_commits_outlast_the_server].map(Test::with_own_server))
    .map(Test::on_servers)
    .collect()
}

async fn only_commits_outlast_the_server(subject: &Subject) {
    let server = subject.database.server();
    let mut link = subject.create(SCHEMA).await;
    for (end, rows) in [Server::kill, Server::stop].into_iter().zip(1..) {
        link.begin(Isolation::Serializable).await;
        link.write("INSERT INTO t VALUES (1)").await;
        link.commit().await.unwrap();
        link.begin(Isolation::Serializable).await;
        link.write("INSERT INTO t VALUES (2)").await;

        end(server);
        assert_eq!(
            link.failure(&Sql::read("SELECT 1")).await,
            Failure::Unavailable
        );
        assert!(link.is_broken());
        link.rollback().await;
        link.close().await;
        for subject in [
            subject,
            &subject.over_tcp(server.port(), Some(server.ca_pem())),
        ] {
            assert!(matches!(
                subject.connect(Access::Read).await,
                Err(StartError::Unavailable(_))
            ));
            assert!(matches!(
                subject.migrate(&[]).await,
                Err(StartError::Unavailable(_))
            ));
        }

        server.start_again();
        link = subject.writer().await;
        assert_eq!(link.count("t").await, rows);
    }
}

async fn a_commit_that_is_cut_off_has_an_unknown_outcome(subject: &Subject) {
    let mut direct = subject.create(SCHEMA).await;
    let relay = Relay::to(subject.database.server().port());
    let relayed = subject.over_tcp(relay.port, None);
    let (mut early, mut late) = (relayed.writer().await, relayed.writer().await);
    early.begin(Isolation::Statement).await;
    late.begin(Isolation::Statement).await;
    late.write("INSERT INTO t VALUES (1)").await;

    relay.fail(Trouble::Cut);
    assert_eq!(
        early.failure(&Sql::write("INSERT INTO t VALUES (2)")).await,
        Failure::Unavailable
    );
    assert_eq!(
        late.commit().await.unwrap_err().failure,
        Failure::OutcomeUnknown
    );
    assert!(early.is_broken() && late.is_broken());
    assert_eq!(
        (direct.count("t").await, direct.count("t WHERE a = 1").await),
        (1, 1)
    );
}

async fn a_silent_server_holds_nothing_up(subject: &Subject) {
    let relay = Relay::to(subject.database.server().port());
    let relayed = subject.over_tcp(relay.port, None);
    let (mut running, mut ending) = (relayed.reader().await, relayed.writer().await);
    ending.begin(Isolation::Statement).await;
    ending.values(&Sql::read("SELECT 1")).await;

    relay.fail(Trouble::Silence);
    let (sql, stop) = (
        Sql::read("SELECT 1"),
        tokio::time::sleep(Duration::from_millis(50)),
    );
    let (ran, connected, ()) = tokio::join!(
        running.run_until(&sql, stop),
        relayed.connect(Access::Read),
        ending.rollback()
    );
    assert!(matches!(
        ran.unwrap_err().failure,
        Failure::Cancelled | Failure::Unavailable
    ));
    assert!(running.is_broken() && ending.is_broken());
    assert!(matches!(connected, Err(StartError::Unavailable(_))));
}
