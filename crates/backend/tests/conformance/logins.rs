//! Who the server is, and who the user is.

use casemate_backend::{Access, Address};
use casemate_test_databases::{Authority, Server, Test, Tls};
use casemate_wire::control::SecretBytes;

use crate::subject::{Subject, invalid};

pub(crate) fn tests() -> Vec<Test> {
    cases![
        a_wrong_login_is_invalid,
        tls_needs_the_right_authority,
        tls_needs_the_right_name,
        there_is_no_falling_back_to_plaintext,
    ]
    .map(Test::on_servers)
    .collect()
}

async fn refusal(subject: &Subject) -> String {
    let error = invalid(subject.connect(Access::Read).await);
    invalid(subject.pending(&[]).await);
    invalid(subject.migrate(&[]).await);
    assert!(!error.contains(subject.database.password()), "{error}");
    error
}

async fn a_wrong_login_is_invalid(subject: &Subject) {
    let wrong = Some(SecretBytes(b"hunter2".into()));
    let error = refusal(&subject.with(|server| server.password = wrong)).await;
    assert!(
        error.contains("password") && !error.contains("hunter2"),
        "{error}"
    );
    refusal(&subject.with(|server| server.password = None)).await;
    let error = refusal(&subject.with(|server| server.database = "missing".into())).await;
    assert!(error.contains("missing"), "{error}");
}

async fn tls_needs_the_right_authority(subject: &Subject) {
    let (server, stranger) = (subject.database.server(), Authority::generate().pem());
    let bundle = format!("{stranger}{}", server.ca_pem());
    subject
        .over_tcp(server.port(), Some(bundle))
        .create("CREATE TABLE t (a BIGINT);")
        .await;
    let error = refusal(&subject.over_tcp(server.port(), Some(stranger))).await;
    assert!(error.contains("certificate"), "{error}");
}

async fn tls_needs_the_right_name(subject: &Subject) {
    let server = Server::start_with(subject.engine(), Tls::For(&["localhost"]));
    let (subject, port, roots) = (
        Subject::new(&server.database()),
        server.port(),
        Some(server.ca_pem()),
    );
    let error = refusal(&subject.over_tcp(port, roots.clone())).await;
    assert!(error.contains("certificate"), "{error}");
    let address = Address::Tcp {
        host: "localhost".into(),
        port,
        roots,
    };
    subject
        .with(|server| server.address = address)
        .reader()
        .await;
}

async fn there_is_no_falling_back_to_plaintext(subject: &Subject) {
    let server = Server::start_with(subject.engine(), Tls::Off);
    let database = server.database();
    // Until a user has logged in once, MySQL 8 takes none of this backend's logins without TLS.
    database.sql_as_user("SELECT 1;");
    let subject = Subject::new(&database);
    let error = refusal(&subject.over_tcp(server.port(), Some(server.ca_pem()))).await;
    assert!(error.contains("TLS"), "{error}");
    assert!(error.contains("`sslmode=disable`"), "{error}");
    subject.over_tcp(server.port(), None).reader().await;
}
