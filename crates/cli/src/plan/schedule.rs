//! A job's schedule, as the launcher takes it and as `audit` words it.

use std::sync::Arc;

use casemate_config::Service;
use casemate_launcher::Schedule;

pub(super) fn of(service: &Service) -> Option<Schedule> {
    let own = service.schedule.clone()?;
    Some(Schedule {
        text: own.text.clone(),
        time_zone: own.time_zone.clone(),
        timeout: own.run_timeout,
        next_after: Arc::new(move |time| own.next_after(time)),
    })
}

pub(super) fn in_words(service: &Service) -> Option<String> {
    let own = service.schedule.as_ref()?;
    let when = match own.is_manual() {
        true => "only when triggered".to_owned(),
        false => format!("on the schedule {} ({})", own.text, own.time_zone),
    };
    Some(format!("runs {when}, for at most {:?}", own.run_timeout))
}
