//! `casemate::testing` on real PostgreSQL and MySQL servers.
//!
//! A process cannot safely set a variable of its own, so each case runs in a child.

mod app;
mod copy;

use std::process::{Command, ExitCode};

use casemate_test_databases::{Database, Engine, Test, run, tests};

use crate::app::app;
use crate::copy::{Copy, panics_with};

/// These tell a child what to do, and the `url` for its config.
const CASE: &str = "CASEMATE_CASE";
const REAL_URL: &str = "CASEMATE_REAL_URL";

fn main() -> ExitCode {
    if let Ok(case) = std::env::var(CASE) {
        let url = std::env::var(REAL_URL).unwrap();
        act(
            &case,
            &Copy::with_overlay(&format!("database.main.url = '{url}'")),
        );
        return ExitCode::SUCCESS;
    }
    // Any other test's scratch database would count as left over.
    let alone = tests![each_test_has_a_database_that_is_then_dropped].map(Test::with_own_server);
    let others = tests![
        tests_wait_for_a_crowded_server,
        a_missing_or_bad_variable_gives_the_fix
    ];
    run(alone.chain(others).map(Test::on_servers))
}

fn act(case: &str, copy: &Copy) {
    let start = || copy.site().serve("notes", app);
    let is_alone = |notes: &casemate::testing::Service, text: &str| {
        assert_eq!(notes.post_form("/notes", &[("text", text)]).status(), 303);
        assert_eq!(notes.get("/notes/wipe").status(), 500);
        assert_eq!(notes.get("/notes").text(), text);
    };
    match case {
        "two" => {
            let (one, other) = (start(), start());
            is_alone(&one, "one");
            is_alone(&other, "other");
            // Neither a test that fails nor one that cannot start leaves its database.
            panics_with(&["does not route"], || start().get("/absent"));
            copy.write("db/migrations/2_more.sql", "ALTER TABLE absent ADD a INT;");
            panics_with(&["2_more.sql"], start);
        }
        "crowd" => std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| is_alone(&start(), "one"));
            }
        }),
        expected => {
            let message = panics_with(&[expected, "CASEMATE_TEST_", "help: "], start);
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}

/// `real` is what the config names.
fn in_child(case: &str, real: &Database, test_url: Option<&str>) {
    let variable = match real.engine() {
        Engine::Postgres => "CASEMATE_TEST_POSTGRES_URL",
        _ => "CASEMATE_TEST_MYSQL_URL",
    };
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.env(CASE, case).env(REAL_URL, real.url());
    child.env_remove(variable);
    child.envs(test_url.map(|url| (variable, url)));
    let output = child.output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&said)
    );
}

/// As the manual has it.
fn let_create(login: &Database) {
    let user = login.user();
    login.sql(&match login.engine() {
        Engine::Postgres => format!("ALTER ROLE {user} CREATEDB;"),
        _ => format!("GRANT ALL ON `casemate\\_test\\_%`.* TO {user};"),
    });
}

fn each_test_has_a_database_that_is_then_dropped(real: &Database) {
    let login = real.server().database();
    let_create(&login);
    // With the database that the example in the message names.
    let (parent, databases) = match real.engine() {
        Engine::Postgres => ("postgres", "pg_database WHERE datname"),
        _ => (
            "information_schema",
            "information_schema.schemata WHERE schema_name",
        ),
    };
    let own = login.tls_url();
    let url = format!(
        "{}/{parent}?sslmode=disable",
        own.rsplit_once('/').unwrap().0
    );
    in_child("two", real, Some(&url));
    let left = format!("SELECT count(*) FROM {databases} LIKE 'casemate%';");
    assert_eq!(real.sql(&left), "0");
    let tables = "SELECT count(*) FROM information_schema.tables WHERE table_name = 'notes';";
    assert_eq!(real.sql(tables), "0");
}

fn tests_wait_for_a_crowded_server(real: &Database) {
    let login = real.server().database();
    let_create(&login);
    // Enough for one test at a time.
    let user = login.user();
    login.sql(&match login.engine() {
        Engine::Postgres => format!("ALTER ROLE {user} CONNECTION LIMIT 11;"),
        _ => format!("ALTER USER {user} WITH MAX_USER_CONNECTIONS 11;"),
    });
    in_child("crowd", real, Some(&login.url()));
}

fn a_missing_or_bad_variable_gives_the_fix(real: &Database) {
    let (scheme, port) = (real.engine().name(), real.server().port());
    let wrong = format!("{scheme}://nobody:hunter2@127.0.0.1:{port}/a?sslmode=disable");
    for (url, expected) in [
        (None, "is not set"),
        (
            Some(format!("{scheme}://a:hunter2@localhost")),
            "_URL has no database",
        ),
        (Some("sqlite:a.db".to_owned()), "_URL is for `sqlite`"),
        (Some(real.tls_url()), "must name a Unix socket"),
        (Some(wrong), "cannot create a database"),
        (Some(real.url()), "denied"),
    ] {
        in_child(expected, real, url.as_deref());
    }
}
