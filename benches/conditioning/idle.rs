//! What an idle connection costs the dispatcher in memory.

use std::fmt;
use std::thread::sleep;
use std::time::Duration;

use casemate_benches::{Result, verdict};
use serde::Serialize;

use crate::HEAVY;
use crate::Scale;
use crate::site::{Plan, Site};
use casemate_benches::client::Connection;

const TARGET: u64 = 2048;

/// Long enough for a service to hand back a connection that has gone quiet.
const SETTLE: Duration = Duration::from_millis(300);

#[derive(Serialize)]
pub(crate) struct Cost {
    connections: usize,
    bytes_each: u64,
}

pub(crate) fn measure(plan: Plan<'_>, scale: &Scale) -> Result<Cost> {
    // A new site, since one that has freed memory would use that first.
    let site = Site::start(plan)?;
    let served = || -> Result<Connection> {
        let mut connection = Connection::open(HEAVY, site.address)?;
        connection.get("/quick")?;
        Ok(connection)
    };
    let _first = served()?;
    let (before, at_rest) = (site.memory()?, site.descriptors()?);
    let _idle = (0..scale.idle)
        .map(|_| served())
        .collect::<Result<Vec<_>>>()?;
    sleep(SETTLE);
    let after = site.memory()?;
    if site.descriptors()? < at_rest + scale.idle {
        return Err("the dispatcher closed idle connections".into());
    }
    Ok(Cost {
        connections: scale.idle,
        bytes_each: after.saturating_sub(before) / scale.idle as u64,
    })
}

impl Cost {
    pub(crate) fn meets_target(&self) -> bool {
        self.bytes_each <= TARGET
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} connections, each idle after one request",
            self.connections
        )?;
        writeln!(
            f,
            "  Each takes {} bytes of the dispatcher's resident memory. Target {TARGET}: {}.",
            self.bytes_each,
            verdict(self.meets_target())
        )
    }
}
