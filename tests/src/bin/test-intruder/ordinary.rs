//! What an honest service does too.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::sync::OnceLock;
use std::thread;

use casemate::{OrNotFound, Secret};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::{Outcome, unknown};

static EARLY_SECRET: OnceLock<Secret> = OnceLock::new();

/// Reads the secret that `EARLY_SECRET` names, if that is set.
pub(crate) fn read_early_secret() -> casemate::Result<()> {
    if let Ok(name) = std::env::var("EARLY_SECRET") {
        let secret = casemate::secret(&name)?;
        println!("read {secret:?} early");
        EARLY_SECRET.get_or_init(|| secret);
    }
    Ok(())
}

pub(crate) fn attempt(action: &str, arguments: &[&str]) -> Outcome {
    Ok(match (action, arguments) {
        ("variable", [name]) => std::env::var(name)?,
        ("directory", [name]) => casemate::directory(name)?.display().to_string(),
        ("secret", [name]) => casemate::secret(name)?.expose().to_owned(),
        ("early-secret", []) => EARLY_SECRET.get().or_not_found()?.expose().to_owned(),
        ("offset", [zone]) => {
            let time = Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::get(zone)?);
            time.strftime("%z").to_string()
        }
        ("random", []) => RandomState::new().hash_one(()).to_string(),
        ("sample", [device]) => {
            let mut bytes = [0; 16];
            File::open(device)?.read_exact(&mut bytes)?;
            u128::from_ne_bytes(bytes).to_string()
        }
        ("threads", []) => {
            let count = thread::available_parallelism()?.get().max(8);
            let start = |_| thread::Builder::new().name("worker".into()).spawn(|| ());
            let threads: Vec<_> = (0..count).map(start).collect::<Result<_, _>>()?;
            let is_well = threads.into_iter().all(|thread| thread.join().is_ok());
            is_well.to_string()
        }
        ("print", lines) => {
            println!("{}", lines.join("\n"));
            String::new()
        }
        ("event", lines) => {
            tracing::info!("{}", lines.join("\n"));
            String::new()
        }
        _ => unknown(action, arguments),
    })
}
