//! Plays a compromised service. `POST /ANY/ACTION` tries one thing, on a target that the test names
//! and owns. The body has one argument on each line. The answer is 200 with what it got, or 403
//! with the error.
//!
//! - `files`: reads and changes files.
//! - `processes`: other processes, and programs.
//! - `sockets`: connections, and its own channels.
//! - `puppet`: another mode, with no SDK.
//! - `ordinary`: what an honest service does too.
//! - `system`: the `unsafe` that this takes.

mod files;
mod ordinary;
mod processes;
mod puppet;
mod sockets;
mod system;

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::post;

type Outcome = casemate::Result<String>;

fn main() -> casemate::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.first().map(String::as_str) {
        Some("--say") => println!("{}", arguments[1]),
        Some("--landlock-version") => println!("{}", system::landlock_version()),
        _ if std::env::var_os("PUPPET").is_some() => return puppet::run(),
        _ => {
            ordinary::read_early_secret()?;
            return casemate::serve(Router::new().route("/{any}/{action}", post(attempt)));
        }
    }
    Ok(())
}

async fn attempt(Path((_, action)): Path<(String, String)>, body: String) -> (StatusCode, String) {
    let arguments: Vec<_> = body.lines().collect();
    let outcome = match (action.split_once('.'), &arguments[..]) {
        (Some(("file", action)), _) => files::attempt(action, &arguments),
        (Some(("process", action)), _) => processes::attempt(action, &arguments),
        (Some(("socket", action)), _) => sockets::attempt(action, &arguments),
        (Some(("flood", "calls")), [count]) => processes::flood_with_calls(count).await,
        _ => ordinary::attempt(&action, &arguments),
    };
    match outcome {
        Ok(text) => (StatusCode::OK, text),
        Err(error) => (StatusCode::FORBIDDEN, error.to_string()),
    }
}

/// A mistake in a test must not pass for a refusal, so this gives no answer at all.
fn unknown(action: &str, arguments: &[&str]) -> ! {
    panic!("there is no action {action:?} that takes {arguments:?}")
}
