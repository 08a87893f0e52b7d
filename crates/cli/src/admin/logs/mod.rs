//! `casemate logs`. It reads the files itself, so it works when the site is down.
//!
//! - `file`: the end of a log, and what it gains.
//! - `filter`: whose a line is.

mod file;
mod filter;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use casemate_wire::admin::Status;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::socket::AdminSocket;
use super::terminal;
use crate::Result;
use crate::arguments::{LogsArguments, SiteArguments};
pub(super) use file::LogFile;
pub(super) use filter::Filter;

/// How often a followed log is looked at: too short for a reader to notice.
const FOLLOW_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};

pub(super) fn show(site: &SiteArguments, state: &Path, arguments: &LogsArguments) -> Result<()> {
    // The logs are most wanted when the site cannot answer, for whatever reason.
    let socket = AdminSocket::connect(state).ok();
    let status = socket.and_then(|socket| socket.status().ok());
    let path = match &status {
        Some(status) if arguments.access => PathBuf::from(&status.access_log),
        Some(status) => PathBuf::from(&status.service_log),
        None if arguments.access => directory(site, state).join("access.log"),
        None => directory(site, state).join("service.log"),
    };
    let filter = match &arguments.name {
        None => Filter::All,
        Some(name) if arguments.access => Filter::requests(name)?,
        Some(name) => Filter::Member(name.clone()),
    };

    let mut log = LogFile::open(&path).map_err(|error| unreadable(&path, &error))?;
    let found = log.rewind(arguments.lines, &filter);
    // A member that has been removed still has its lines, so only a name with none is doubted.
    if found.map_err(|error| unreadable(&path, &error))? == 0
        && let (Some(name), Some(status)) = (&arguments.name, &status)
    {
        check_name(name, status)?;
    }
    terminal::unless_closed(copy(&mut log, &filter, arguments.follow))
        .map_err(|error| unreadable(&path, &error))
}

/// A config that does not load may be the very reason that the site is down.
fn directory(site: &SiteArguments, state: &Path) -> PathBuf {
    let config = casemate_config::load(&site.config, site.env.as_deref()).ok();
    let configured = config.and_then(|config| config.log.directory);
    configured.unwrap_or_else(|| state.join("logs"))
}

fn check_name(name: &str, status: &Status) -> Result<()> {
    let members = status.members.iter().map(|one| one.member.to_string());
    let known: Vec<_> = members.chain(["launcher".into()]).collect();
    if known
        .iter()
        .any(|member| filter::names(name, member.as_bytes()))
    {
        return Ok(());
    }
    let known = terminal::line(known.join(", "));
    Err(format!("the running site has no `{name}`\nhelp: it has {known}").into())
}

fn copy(log: &mut LogFile, filter: &Filter, follow: bool) -> io::Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    loop {
        log.read_new(filter, |line| writeln!(output, "{}", terminal::line(line)))?;
        output.flush()?;
        if !follow || reader_leaves() {
            return Ok(());
        }
    }
}

/// Waits for one interval. Without this, a closed pipe would go unnoticed until the next line.
fn reader_leaves() -> bool {
    let output = io::stdout();
    let mut closed = [PollFd::new(&output, PollFlags::empty())];
    poll(&mut closed, Some(&FOLLOW_INTERVAL)) == Ok(1)
}

fn unreadable(path: &Path, error: &io::Error) -> Box<dyn std::error::Error> {
    let help = match error.kind() {
        ErrorKind::NotFound => {
            "\nhelp: if the site has run, pass the `-c`, `--env` or `--state-dir` that it was \
             started with; if the file was renamed, run `casemate logs --reopen`"
        }
        ErrorKind::PermissionDenied => {
            "\nhelp: run this as the user that started the site, with `sudo` if that is root"
        }
        _ => "",
    };
    let path = terminal::line(path.as_os_str().as_encoded_bytes());
    format!("cannot show {path}: {error}{help}").into()
}
