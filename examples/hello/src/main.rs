//! The least that a service can be: an axum router, given to `casemate::serve`.
//!
//! Its config is `[service.hello]` in `config/demo.toml`. It has no SQL and no template.

use casemate::axum::{Router, routing::get};

fn app() -> Router {
    Router::new().route("/hello", get(async || "Hello, world!\n"))
}

fn main() -> casemate::Result<()> {
    casemate::serve(app())
}

#[test]
fn it_greets() {
    let hello = casemate::testing::Site::at("../../config/demo.toml").serve("hello", app);
    assert_eq!(hello.get("/hello").text(), "Hello, world!\n");
}
