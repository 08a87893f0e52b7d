//! The jail, as a compromised service and an honest one each meet it.
//!
//! - `scene`: a site with an intruder in it, behind a choice of guards.
//! - `attempts`: what the intruder tries. `guards` says which guard stops what.
//! - `channels`: abuse of the channels that it does have.
//! - `calls`: denied system calls, and the setting that allows one.
//! - `leftovers`: temporary directories and core files, which the launcher handles for it.
//! - `directories`, `grants`: what a service is given.
//! - `proxies`: what a proxy is given, to reach a server.
//! - `host`: what the launcher asks of its host, and what it reports.

mod attempts;
mod calls;
mod channels;
mod directories;
mod grants;
mod guards;
mod host;
mod leftovers;
mod proxies;
mod scene;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let tests = [
        calls::tests(),
        channels::tests(),
        directories::tests(),
        grants::tests(),
        guards::tests(),
        host::tests(),
        leftovers::tests(),
        proxies::tests(),
    ];
    tests.into_iter().flatten().collect()
}
