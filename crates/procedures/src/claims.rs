//! A procedure against the site's identity settings.

use casemate_wire::identity::{ISSUED_AT, IdentitySettings, TOKEN_ID, USER};

use crate::{Error, Part, Procedure, Source};

/// Checks that a token can fill each `:current_NAME`. `identity` is the config's `[identity]`.
pub fn check_claims(
    procedure: &Procedure,
    identity: Option<&IdentitySettings>,
) -> Result<(), Error> {
    let declared = identity.iter().flat_map(|identity| &identity.claims);
    let mut known = vec![USER, TOKEN_ID, ISSUED_AT];
    known.extend(declared.map(|claim| claim.name.as_str()));
    for (place, claim) in procedure.claims.iter().enumerate() {
        let (cause, help) = if identity.is_none() {
            let help = "add an [identity] section that names the service that signs users in";
            ("the config has no [identity]".to_owned(), help.to_owned())
        } else if !known.contains(&claim.as_str()) {
            let known = known.join("`, `:current_");
            (
                format!("[identity] declares no claim `{claim}`"),
                format!("add it to `claims` under [identity], or use one of `:current_{known}`"),
            )
        } else {
            continue;
        };
        let mention = Part::Value(Source::Claim(place));
        let step = procedure.steps.iter().find(|s| s.parts.contains(&mention));
        let at = step.map_or(&procedure.location, |step| &step.location);
        let name = &procedure.signature.name;
        return Err(at.error(
            format!("`{name}` uses `:current_{claim}`, and {cause}"),
            help,
        ));
    }
    Ok(())
}
