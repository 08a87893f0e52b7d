//! Calls between services.

mod changes;
mod requests;
mod walls;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let tests = [changes::tests(), requests::tests(), walls::tests()];
    tests.into_iter().flatten().collect()
}

/// `a` may call `m`, which has only internal routes. `/a/call/m/PATH` passes a request on.
const SITE: &str = r#"
[service.a]
binary = "bin/test-service"
routes = ["/a"]
calls = ["m"]

[service.m]
binary = "bin/test-service"
internal_routes = ["/in"]
"#;

/// The config, with more lines for one service.
fn with(config: &str, service: &str, lines: &str) -> String {
    let heading = format!("[service.{service}]");
    config.replace(&heading, &format!("{heading}\n{lines}"))
}

/// A job that calls `callee` once.
fn job(callee: &str) -> String {
    format!(
        "[service.job]\nbinary = \"bin/test-service\"\ncalls = [\"{callee}\"]\n\
         env = {{ CALLEE = \"{callee}\" }}\n"
    )
}
