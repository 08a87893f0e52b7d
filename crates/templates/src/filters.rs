//! The filters that pages need, and the engine lacks.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;
use minijinja::{Environment, Error, ErrorKind, State, Value};

pub(crate) fn add_to(environment: &mut Environment<'_>) {
    environment.add_filter("date", date);
    environment.add_filter("paragraphs", paragraphs);
}

/// Formats a timestamp or a date, as serde has written it. No error quotes the value.
fn date(
    state: &State<'_, '_>,
    value: &str,
    format: Option<&str>,
    zone: Option<&str>,
) -> Result<String, Error> {
    let refuse = |cause: &'static str| Error::new(ErrorKind::InvalidOperation, cause);
    let zone = zone.map_or(Ok(TimeZone::UTC), TimeZone::get);
    let zone = zone.map_err(|_| refuse("the time zone of date is not one like Europe/Paris"))?;
    let time = match (value.parse::<Timestamp>(), value.parse::<Date>()) {
        (Ok(instant), _) => BrokenDownTime::from(&instant.to_zoned_datetime(zone)),
        (_, Ok(day)) => day.into(),
        _ => return Err(refuse("date takes a timestamp or a date")),
    };
    let format = format.unwrap_or("%Y-%m-%d");
    // A few characters of a format can ask for hundreds.
    state.consume_fuel(format.len() as u64)?;
    strtime::format(format, time)
        .map_err(|_| refuse("the format of date is not strftime's, or asks a date for its time"))
}

/// The parts of a text that blank lines divide. They are still text, and so are escaped.
fn paragraphs(state: &State<'_, '_>, text: &str) -> Result<Vec<Value>, Error> {
    // Before the work, since each line can become a value.
    state.consume_fuel((text.len() / 64 + text.lines().count()) as u64)?;
    let lines: Vec<_> = text.lines().collect();
    let runs = lines.split(|line| line.trim().is_empty());
    let runs = runs.filter(|run| !run.is_empty());
    Ok(runs.map(|run| run.join("\n").into()).collect())
}
