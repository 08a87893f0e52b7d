//! A service that fails before it is ready. With `JOB` set it is a job instead, which gets ready
//! and then fails, unless the value is `succeed`.

use std::io;
use std::time::Duration;

/// Long enough for the launcher to have acted on its being ready.
const WORK: Duration = Duration::from_millis(200);

fn main() -> casemate::Result<()> {
    let Ok(job) = std::env::var("JOB") else {
        return Err(io::Error::other("giving up").into());
    };
    casemate::run(async |_| {
        tokio::time::sleep(WORK).await;
        match job.as_str() {
            "succeed" => Ok(()),
            _ => Err(io::Error::other("the job failed").into()),
        }
    })
}
