//! Requests and responses, over real sockets, by handoff and by relay.

mod bodies;
mod connections;
mod heads;
mod lengths;
mod load;
mod routing;
mod streams;

pub(crate) use streams::{TEXT, check_echo, open_websocket};

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let tests = [
        streams::tests(),
        bodies::tests(),
        connections::tests(),
        heads::tests(),
        lengths::tests(),
        load::tests(),
        routing::tests(),
    ];
    tests.into_iter().flatten().collect()
}
