//! The monitor: it serves the admin socket, so that the launcher never reads an operator's text.
//! It turns each request into a command of a few bytes, and passes the answer back.
//!
//! It trusts the launcher. Whoever can open the socket may give any command: the socket's mode is
//! the only check. It holds the socket and its connections, and its jail is empty.
//!
//! - `protocol`: what is said on the socket.
//! - `accept`: takes a bounded number of connections.
//! - `exchange`: one request and its answer.
//! - `names`: from a name to a member.
//! - `launcher`: commands that wait for their answers.
#![forbid(unsafe_code)]

mod accept;
mod exchange;
mod launcher;
mod names;
mod protocol;
#[cfg(test)]
mod tests;

use std::io;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use casemate_child::{Control, Event};
use casemate_wire::control::Purpose;
use tokio::net::UnixListener;
use tokio::task::JoinSet;

use accept::Connections;
use launcher::Launcher;
pub use protocol::Request;

/// How long requests in hand get once the monitor is told to stop. A launcher that is stopping may
/// never answer them, and the site should not wait for that.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

/// Runs the monitor, in a process that the launcher started, until it is told to stop.
pub fn main() -> ExitCode {
    let error = match casemate_child::run(async |control, ()| serve(control).await) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(error)) => format!("cannot use the admin socket: {error}"),
        Err(error) => error.to_string(),
    };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

async fn serve(mut control: Control<()>) -> io::Result<()> {
    let reporter = control.reporter();
    reporter.ready();
    let launcher = Rc::new(Launcher::new(move |number, command| {
        reporter.command(number, command)
    }));
    let connections = Connections::new(launcher.clone());
    let mut listeners = JoinSet::new();
    loop {
        match control.next().await {
            Event::Take(Purpose::Listener, socket) => {
                let listener = UnixListener::from_std(socket.into())?;
                listeners.spawn_local(connections.clone().accept(listener));
            }
            Event::Answer(number, answer) => launcher.answered(number, answer),
            Event::Stop => break,
            _ => {}
        }
    }
    // The launcher keeps the socket open, so new connections wait for the next monitor.
    listeners.shutdown().await;
    tokio::select! {
        () = connections.ended() => {}
        () = pass_answers(&mut control, &launcher) => {}
        () = tokio::time::sleep(LAST_ANSWERS) => {}
    }
    Ok(())
}

async fn pass_answers(control: &mut Control<()>, launcher: &Launcher) {
    loop {
        if let Event::Answer(number, answer) = control.next().await {
            launcher.answered(number, answer);
        }
    }
}
