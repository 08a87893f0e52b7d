//! The rules for a service's `after`: whatever it waits for must be able to finish.

use std::collections::HashMap;

use crate::error::Result;
use crate::name::Name;
use crate::service::Service;
use crate::source::Located;

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    OnPath,
    Done,
}

/// `waits` has the `after` of each service, with its lines. Each name in it is a service's.
pub(crate) fn check(services: &[Service], waits: &[Vec<Located<Name>>]) -> Result<()> {
    let names = services.iter().map(|service| &service.name);
    let places: HashMap<_, usize> = names.zip(0..).collect();

    for Located {
        value: name,
        location,
    } in waits.iter().flatten()
    {
        let awaited = &services[places[name]];
        if awaited.serves() {
            let nature = match awaited.is_filter {
                true => "is a filter",
                false => "has routes",
            };
            let cause = format!("service `{name}` {nature}, so it never finishes");
            let help = "`after` is for services that do a job and exit; remove this one from it";
            return Err(location.error(cause, help));
        }
        if awaited.schedule.is_some() {
            let cause =
                format!("service `{name}` has a `schedule`, so it does not run at the start");
            let help = "remove it from this `after`, or add a second service with the same \
                        program and no `schedule`, and name that";
            return Err(location.error(cause, help));
        }
    }

    let mut visits = vec![Visit::NotYet; services.len()];
    for start in 0..services.len() {
        // Each service on the way here, with the part of its `after` that is still to follow.
        let mut path = vec![(start, waits[start].iter())];
        while let Some((place, rest)) = path.last_mut() {
            visits[*place] = Visit::OnPath;
            let Some(wait) = rest.next() else {
                visits[*place] = Visit::Done;
                path.pop();
                continue;
            };
            let next = places[&wait.value];
            match visits[next] {
                Visit::NotYet => path.push((next, waits[next].iter())),
                Visit::Done => {}
                Visit::OnPath => {
                    let places = path.iter().map(|(place, _)| *place);
                    let cycle = places.skip_while(|place| *place != next).chain([next]);
                    let cycle: Vec<_> = cycle.map(|place| &*services[place].name).collect();
                    let cycle = cycle.join(" after ");
                    let cause = format!("`{}` would wait for itself: {cycle}", wait.value);
                    let help = format!("remove \"{}\" from this `after`", wait.value);
                    return Err(wait.location.error(cause, help));
                }
            }
        }
    }
    Ok(())
}
