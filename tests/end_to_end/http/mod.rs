//! Requests and responses, over real sockets.

mod bodies;
mod connections;
mod heads;
mod load;
mod routing;
mod streams;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let tests = [
        streams::tests(),
        bodies::tests(),
        connections::tests(),
        heads::tests(),
        load::tests(),
        routing::tests(),
    ];
    tests.into_iter().flatten().collect()
}
