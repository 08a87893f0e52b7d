//! From the name that the operator typed to the launcher's index for that member.

use casemate_wire::admin::MemberStatus;
use casemate_wire::control::Role;

/// A service comes first, so one that is called `logger` is found by its bare name like any other.
pub(crate) fn find(name: &str, members: &[MemberStatus]) -> Result<u32, String> {
    let known: Vec<_> = members.iter().map(|one| one.member.to_string()).collect();
    let place = |wanted: &str| known.iter().position(|known| known == wanted);
    match place(&format!("service.{name}")).or_else(|| place(name)) {
        Some(place) => Ok(members[place].index),
        None => Err(format!(
            "the running site has no `{name}`\n\
             help: it has {}; `casemate reload` adds what is new in the config",
            known.join(", ")
        )),
    }
}

pub(crate) fn publisher(members: &[MemberStatus]) -> Result<u32, String> {
    let pubd = (members.iter()).find(|one| one.member.role == Role::Publisher);
    pubd.map(|one| one.index).ok_or_else(|| {
        "the running site has no templates to publish\n\
         help: give a service `templates`, or add [error_pages], then run `casemate reload`"
            .to_owned()
    })
}
