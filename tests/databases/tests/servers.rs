//! What the other suites rely on.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use casemate_test_databases::{Database, Engine, Server, run, tests};

fn main() -> ExitCode {
    if let Ok(name) = env::var("HOLD_A_SERVER") {
        let server = Server::start(
            Engine::ALL
                .into_iter()
                .find(|it| it.name() == name)
                .unwrap(),
        );
        println!(
            "{} {}",
            server.process_id().unwrap(),
            server.ca_file().display()
        );
        io::stdin().read_to_end(&mut Vec::new()).unwrap();
        return ExitCode::SUCCESS;
    }
    let shared = tests![
        a_data_user_changes_only_rows,
        a_server_dies_with_its_test_and_no_sooner
    ];
    let own = tests![commits_outlast_a_kill_and_a_stop].map(|test| test.with_own_server());
    run(shared.chain(own).map(|test| test.on_servers()))
}

fn is_alive(id: &str) -> bool {
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn a_data_user_changes_only_rows(database: &Database) {
    let user = database.data_user();
    database.sql_as_user("CREATE TABLE t (a INT, b INT);");
    assert_eq!(
        user.sql_as_user("INSERT INTO t VALUES (1, NULL); SELECT * FROM t;"),
        "1\tNULL"
    );
    assert!(user.try_sql_as_user("CREATE TABLE u (a INT);").is_err());
    assert!(user.try_sql_as_user("DROP TABLE t;").is_err());
}

fn commits_outlast_a_kill_and_a_stop(database: &Database) {
    let server = database.server();
    database.sql("CREATE TABLE t (a INT); INSERT INTO t VALUES (1);");
    for end in [Server::kill, Server::stop] {
        let id = server.process_id().unwrap().to_string();
        end(server);
        assert!(!is_alive(&id) && database.try_sql("SELECT 1;").is_err());
        server.start_again();
        assert_eq!(database.sql("SELECT a FROM t;"), "1");
        assert_eq!(
            fs::read_dir(server.socket().parent().unwrap())
                .unwrap()
                .count(),
            1
        );
    }
}

fn a_server_dies_with_its_test_and_no_sooner(database: &Database) {
    let engine = database.engine();
    let server = thread::spawn(move || Server::start(engine)).join().unwrap();
    assert_eq!(server.sql("SELECT 1;"), "1");
    let (id, file) = (server.process_id().unwrap().to_string(), server.ca_file());
    drop(server);
    assert!(!is_alive(&id) && !file.parent().unwrap().exists());

    let mut holder = Command::new(env::current_exe().unwrap());
    holder
        .env("HOLD_A_SERVER", engine.name())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut holder = holder.spawn().unwrap();
    let line = BufReader::new(holder.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let (id, file) = line.split_once(' ').unwrap();
    holder.kill().unwrap();
    holder.wait().unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    while is_alive(id) {
        assert!(Instant::now() < deadline, "the server outlived its test");
        thread::sleep(Duration::from_millis(20));
    }
    fs::remove_dir_all(file.strip_suffix("ca.pem").unwrap()).unwrap();
}
