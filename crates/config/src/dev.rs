//! `[dev]`: how `casemate dev` builds the site.

use crate::error::{Result, quote};
use crate::name::Name;
use crate::walk::{Keys, Value};

const KEYS: Keys = &[r#"profile = "release""#];

#[derive(Clone, Debug, Default)]
pub struct Dev {
    /// A cargo profile, by a name that cannot be taken for an option.
    pub profile: Option<String>,
}

pub(crate) fn read(value: Value<'_>) -> Result<Dev> {
    let profile = value.table(KEYS)?.read("profile", profile)?;
    Ok(Dev { profile })
}

fn profile(value: Value<'_>) -> Result<String> {
    let text = value.text()?;
    let help = match text {
        "debug" => "cargo's name for a debug build is \"dev\"",
        _ if Name::allows(text) => return Ok(text.to_owned()),
        _ => "write \"dev\", \"release\", or the NAME of a `[profile.NAME]` in Cargo.toml",
    };
    Err(value.error(format!("{} is not a cargo profile", quote(text)), help))
}
