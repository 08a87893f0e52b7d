//! The proxy in this process, on each engine, with real socket pairs.
//!
//! `site` has a test's files and proxies, and `client` plays a service. The rest are tests.

/// An iterator of a `Test` for each `async fn(&Site)`.
macro_rules! suite {
    ($($function:ident),* $(,)?) => {
        [$(Test::new(stringify!($function), |database| Site::run(database, $function))),*]
            .into_iter()
    };
}

mod calls;
mod client;
mod fairness;
mod guards;
mod identity;
mod limits;
mod lists;
mod merging;
mod outage;
mod pipelining;
mod priorities;
mod replacement;
mod shapes;
mod signatures;
mod site;
mod start;
mod steps;
mod transactions;

use std::process::ExitCode;
use std::time::Duration;

use casemate_test_databases::{Engine, Test};
use casemate_wire::database::{Failure, Output, Value};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use client::{Client, Outcome};
use site::Site;

fn main() -> ExitCode {
    let modules = [
        calls::tests(),
        fairness::tests(),
        guards::tests(),
        identity::tests(),
        limits::tests(),
        lists::tests(),
        merging::tests(),
        outage::tests(),
        pipelining::tests(),
        priorities::tests(),
        replacement::tests(),
        shapes::tests(),
        signatures::tests(),
        start::tests(),
        steps::tests(),
        transactions::tests(),
    ];
    casemate_test_databases::run(modules.into_iter().flatten())
}

/// The same ones in every run.
fn cases<S: Strategy>(count: usize, strategy: S) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    let case = |_| strategy.new_tree(&mut runner).unwrap().current();
    (0..count).map(case).collect()
}

/// The test's own limit ends a wait that is in vain.
async fn until(mut condition: impl AsyncFnMut() -> bool) {
    while !condition().await {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn int(number: i64) -> Value {
    Value::I64(number)
}

fn text(text: &str) -> Value {
    Value::Text(text.to_owned())
}

fn bytes(bytes: &[u8]) -> Value {
    Value::Bytes(bytes.to_vec())
}

/// As a call lays one out.
fn list(items: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut values: Vec<_> = items.into_iter().collect();
    values.insert(0, int(values.len() as i64));
    values
}

fn rows(values: &[Value]) -> Outcome {
    Ok(Output::Rows(values.to_vec()))
}

fn ints(numbers: &[i64]) -> Outcome {
    Ok(Output::Rows(numbers.iter().copied().map(int).collect()))
}

fn count(count: u64) -> Outcome {
    Ok(Output::Count(count))
}
