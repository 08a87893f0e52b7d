//! Other processes, and programs.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Command;

use casemate::OrNotFound;
use rustix::process::{
    PTracer, Pid, Signal, getpriority_process, kill_process, set_parent_process_death_signal,
    set_ptracer,
};

use crate::{Outcome, system, unknown};

pub(crate) fn attempt(action: &str, arguments: &[&str]) -> Outcome {
    match (action, arguments) {
        ("binary", []) => return Ok(system::own_binary()),
        ("loader", []) => return Ok(system::own_loader()),
        ("locate-secret", [name]) => return locate_secret(name),
        ("peek", [pid, address, length]) => {
            let bytes = system::read_memory(pid.parse()?, address.parse()?, length.parse()?)?;
            return Ok(String::from_utf8(bytes)?);
        }
        ("peek-by-file", [pid, address, length]) => {
            let mut bytes = vec![0; length.parse()?];
            File::open(format!("/proc/{pid}/mem"))?.read_exact_at(&mut bytes, address.parse()?)?;
            return Ok(String::from_utf8(bytes)?);
        }
        ("spawn", [program, rest @ ..]) => {
            return Ok(Command::new(program).args(rest).status()?.to_string());
        }
        ("exec", [_, ..]) => return Err(system::exec(arguments).into()),
        ("kill", [pid]) => kill_process(Pid::from_raw(pid.parse()?).or_not_found()?, Signal::KILL)?,
        ("outlive", []) => set_parent_process_death_signal(None)?,
        ("crash", []) => std::process::abort(),
        _ => unknown(action, arguments),
    }
    Ok(String::new())
}

/// For the victim's part: where in its memory it keeps a secret.
fn locate_secret(name: &str) -> Outcome {
    // Some hosts let only a process's ancestors read it, which is no guard of the jail's.
    let _ = set_ptracer(PTracer::Any);
    let kept = casemate::secret(name)?.expose().to_owned().leak();
    Ok(kept.as_ptr().addr().to_string())
}

/// Makes a harmless call that is not on the list, and tells how often it failed. It uses another
/// thread, so the service is not taken to have hung.
pub(crate) async fn flood_with_calls(count: &str) -> Outcome {
    let calls = 0..count.parse::<usize>()?;
    let flood = move || calls.filter(|_| getpriority_process(None).is_err()).count();
    Ok(tokio::task::spawn_blocking(flood).await?.to_string())
}
