//! What the launcher keeps of the running site's signatures, so that no reload or restart breaks a
//! call. One that fails already holds nothing up, since the change may be urgent.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use casemate_config::Service;
use casemate_procedures::check_compatible;
use casemate_wire::Encoded;
use casemate_wire::control::{Member, Role};
use casemate_wire::database::{Signature, Stamp};
use serde::{Deserialize, Serialize};

use super::compatibility::{self, Offers, joined, may_mean};
use crate::Result;
use crate::site::Site;

#[derive(Serialize, Deserialize)]
struct Memo {
    offers: Offers,
    /// The services that have grants.
    callers: BTreeMap<Member, Caller>,
}

#[derive(Serialize, Deserialize)]
struct Caller {
    /// Each with its database, in order of that.
    granted: Vec<(String, Signature)>,
    /// Those of its binary that do not fit.
    failing: Vec<Stamp>,
}

impl Caller {
    fn new(site: &Site, service: &Service) -> Self {
        let grants = service.grants.iter().map(|grant| &grant.value);
        let mut granted: Vec<_> = grants
            .filter_map(|own| {
                Some((
                    own.database.to_string(),
                    site.procedure(own)?.signature.clone(),
                ))
            })
            .collect();
        granted.sort_by(|one, other| one.0.cmp(&other.0));
        let failing = Vec::new();
        Self { granted, failing }
    }

    fn meant_by(&self, stamp: &Stamp) -> Vec<&(String, Signature)> {
        let granted = self.granted.iter();
        granted
            .filter(|(database, own)| may_mean(stamp, database, &own.name))
            .collect()
    }
}

/// The memo of a new plan, and a warning of the calls that will fail. `running` is the memo of the
/// site that a reload would change. At a start there is no working site to protect.
pub(crate) fn of_plan(
    site: &Site,
    binaries: &[Option<PathBuf>],
    running: Option<&Encoded>,
) -> Result<(Encoded, Option<String>)> {
    let running: Option<Memo> = running.map(Encoded::decode).transpose()?;
    let member = |service: &Service| Member::new(Role::Service, &service.name);
    let services = site.config.services.iter();
    let mut callers: BTreeMap<_, _> = services
        .filter(|own| !own.grants.is_empty())
        .map(|own| (member(own), Caller::new(site, own)))
        .collect();
    let (mut warnings, mut refusals) = (Vec::new(), Vec::new());
    for found in compatibility::mismatches(site, binaries)? {
        let (member, stamp) = (member(found.service), found.stamp);
        let caller = callers.get_mut(&member).expect("it has a grant");
        let is_as_it_was = |old: &Caller| {
            old.failing.contains(&stamp) && old.meant_by(&stamp) == caller.meant_by(&stamp)
        };
        match &running {
            Some(running) if !running.callers.get(&member).is_some_and(is_as_it_was) => {
                refusals.push(found.message);
            }
            _ => warnings.push(found.message),
        }
        caller.failing.push(stamp);
    }
    let of_clients = || compatibility::of_clients(site, &running?.offers);
    if let Some(refusal) = joined(refusals).or_else(of_clients) {
        return Err(refusal.into());
    }
    let offers = compatibility::offers(site);
    Ok((Encoded::new(&Memo { offers, callers }), joined(warnings)))
}

/// A restart reads the binary again, and leaves the proxies with the SQL that they have.
pub(crate) fn after_restart(running: &Encoded, member: &Member, binary: &Path) -> Result<Encoded> {
    let mut memo: Memo = running.decode()?;
    let Some(caller) = memo.callers.get_mut(member) else {
        return Ok(running.clone());
    };
    let stamps = compatibility::stamps(binary)
        .map_err(|error| format!("cannot read {}: {error}", binary.display()))?;
    caller.failing.retain(|stamp| stamps.contains(stamp));
    for stamp in stamps.iter().filter(|own| !caller.failing.contains(own)) {
        let (database, procedure, reason) = match caller.meant_by(stamp)[..] {
            [] => continue,
            [(database, own)] => match check_compatible(&stamp.signature, own) {
                Ok(()) => continue,
                Err(reason) => (database, own, reason),
            },
            [(database, own), ..] => {
                let reason = "it names no database, and is granted that name on two";
                (database, own, reason.to_owned())
            }
        };
        return Err(format!(
            "the new binary of {member} does not fit the running site's `{database}.{}`: {reason}\n\
             help: use `casemate reload`, which reads the config and the SQL too",
            procedure.name
        )
        .into());
    }
    Ok(Encoded::new(&memo))
}
