//! A running site, and what `/proc` says of its dispatcher.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use casemate_benches::{Result, Server};
use serde::Serialize;
use tempfile::TempDir;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Delivery {
    Handoff,
    Relay,
}

impl Delivery {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Handoff => "handoff",
            Self::Relay => "relay",
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Plan<'a> {
    pub program: &'a Path,
    pub delivery: Delivery,
    pub conditioning: bool,
    pub concurrency: Option<usize>,
    /// A limit on open descriptors, below the host's.
    pub descriptors: Option<usize>,
}

pub(crate) struct Site {
    pub address: SocketAddr,
    dispatcher: PathBuf,
    _server: Server,
    _scratch: TempDir,
}

impl Site {
    pub(crate) fn start(plan: Plan<'_>) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let own = std::env::current_exe()?;
        // With the default `head_timeout`, a long measurement would outlast the incomplete heads.
        let mut config = format!(
            "[[listener]]\naddress = '127.0.0.1:0'\ndelivery = '{}'\nconditioning = {}\n\
             head_timeout = '120s'\n\
             [service.bench]\nbinary = {}\nroutes = ['/']\n",
            plan.delivery.name(),
            plan.conditioning,
            toml::Value::from(&*own.to_string_lossy()),
        );
        config.extend(
            plan.concurrency
                .map(|most| format!("concurrency = {most}\n")),
        );
        let mut program = plan.program.to_owned();
        if let Some(limit) = plan.descriptors {
            std::os::unix::fs::symlink(program, scratch.path().join("casemate"))?;
            program = scratch.path().join("limited");
            let script =
                format!("#!/bin/sh\nulimit -n {limit} && exec \"${{0%/*}}/casemate\" \"$@\"\n");
            fs::write(&program, script)?;
            fs::set_permissions(&program, fs::Permissions::from_mode(0o755))?;
        }
        let server = Server::casemate(&program, &scratch.path().join("site"), &config)?;
        Ok(Self {
            address: server.url.trim_start_matches("http://").parse()?,
            dispatcher: server.child("dispatcher")?,
            _server: server,
            _scratch: scratch,
        })
    }

    /// How many the dispatcher has open.
    pub(crate) fn descriptors(&self) -> Result<usize> {
        let entries = fs::read_dir(self.dispatcher.join("fd")).map_err(|error| {
            format!("cannot count the dispatcher's descriptors: {error}\nhelp: run this as root")
        })?;
        Ok(entries.count())
    }

    /// False if the count of descriptors is not as wanted in time.
    pub(crate) fn reaches(
        &self,
        patience: Duration,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<bool> {
        let deadline = Instant::now() + patience;
        while !is_wanted(self.descriptors()?) {
            if Instant::now() > deadline {
                return Ok(false);
            }
            sleep(Duration::from_millis(20));
        }
        Ok(true)
    }

    /// The dispatcher's resident bytes, without its code.
    pub(crate) fn memory(&self) -> Result<u64> {
        let status = fs::read_to_string(self.dispatcher.join("status"))?;
        let field = |line: &str| {
            line.strip_prefix("RssAnon:")?
                .trim()
                .strip_suffix(" kB")?
                .parse()
                .ok()
        };
        let kilobytes: u64 = status
            .lines()
            .find_map(field)
            .ok_or("the dispatcher has gone")?;
        Ok(kilobytes * 1024)
    }
}
