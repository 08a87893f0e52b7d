//! One service, with one config but for its URL, on each engine.

pub(crate) mod bank;
mod connections;
mod errors;
mod kills;
mod outages;
mod tellers;
mod transactions;
mod upgrades;
mod values;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let tests = [
        kills::tests(),
        outages::tests(),
        upgrades::tests(),
        connections::tests(),
        errors::tests(),
        transactions::tests(),
        values::tests(),
    ];
    tests.into_iter().flatten().collect()
}
