//! What `Backend` and `Connection` promise, shown on every engine.
//!
//! - `subject`, `sql`, `relay`: the harness.
//! - The rest are tests, by topic.

/// The tests for these async functions, each on a runtime of its own.
macro_rules! cases {
    ($($function:ident),* $(,)?) => {
        [$(casemate_test_databases::Test::new(stringify!($function), |database| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let test = Box::pin(async { $function(&crate::subject::Subject::new(database)).await });
            let test = async { tokio::time::timeout(crate::subject::HANG, test).await };
            tokio::task::LocalSet::new().block_on(&runtime, test).expect("the test hangs");
        })),*].into_iter()
    };
}

mod logins;
mod migrations;
mod mysql;
mod outages;
mod relay;
mod sql;
mod statements;
mod stopping;
mod subject;
mod transactions;
mod values;

fn main() -> std::process::ExitCode {
    let topics = [
        values::tests(),
        statements::tests(),
        stopping::tests(),
        transactions::tests(),
        migrations::tests(),
        logins::tests(),
        outages::tests(),
        mysql::tests(),
    ];
    casemate_test_databases::run(topics.into_iter().flatten())
}
