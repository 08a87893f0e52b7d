//! `jobs.toml` in the state directory: each scheduled job's timetable, by the job's name.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Timetable;
use crate::state::write_whole;

const FILE: &str = "jobs.toml";
const FORMAT: u32 = 1;

pub(crate) type Timetables = BTreeMap<String, Timetable>;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    jobs: Timetables,
}

/// A file that cannot be used is moved aside, and the error is a warning that says so.
pub(crate) fn read(state: &Path) -> Result<Timetables, String> {
    let file = state.join(FILE);
    let cause = match fs::read_to_string(&file).map(|text| toml::from_str::<Stored>(&text)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Timetables::new()),
        Ok(Ok(stored)) if stored.format == FORMAT => return Ok(stored.jobs),
        Ok(_) => "it is damaged, or from a later version of Casemate".to_owned(),
        Err(error) => error.to_string(),
    };
    let _ = fs::rename(&file, file.with_extension("damaged"));
    Err(format!(
        "cannot read {}: {cause}; every job counts as new, and has missed nothing\n\
         help: `casemate trigger NAME` runs one that should have run",
        file.display()
    ))
}

pub(crate) fn write(state: &Path, jobs: Timetables) -> io::Result<()> {
    let format = FORMAT;
    let text = toml::to_string(&Stored { format, jobs }).map_err(io::Error::other)?;
    write_whole(state, FILE, &text)
}
