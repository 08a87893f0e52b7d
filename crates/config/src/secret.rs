//! `[secret.NAME]`: where a secret is kept. Its value is never in the config.

use std::path::{Path, PathBuf};

use crate::error::{Result, quote};
use crate::name::Name;
use crate::scalar;
use crate::source::Located;
use crate::walk::{Keys, Value};

const KEYS: Keys = &[
    r#"file = "/etc/site/stripe.key""#,
    r#"credential = "stripe""#,
];

/// Each is a file that root reads at every reload.
const MAX_SECRETS: usize = 4096;
/// A credential is a file, and this is the longest name that one can have.
const MAX_CREDENTIAL: usize = 255;

#[derive(Clone, Debug)]
pub struct Secret {
    pub name: Name,
    pub source: Located<SecretSource>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SecretSource {
    File(PathBuf),
    /// A plain file name, under systemd's `$CREDENTIALS_DIRECTORY`.
    Credential(String),
}

pub(crate) fn read_all(value: Value<'_>, directory: &Path) -> Result<Vec<Secret>> {
    let read = |(name, value)| {
        let source = source(value, directory)?;
        Ok(Secret { name, source })
    };
    value.named(MAX_SECRETS)?.into_iter().map(read).collect()
}

fn source(value: Value<'_>, directory: &Path) -> Result<Located<SecretSource>> {
    let table = value.table(KEYS)?;
    match (table.get("file"), table.get("credential")) {
        (Some(file), None) => {
            Ok(file.locate(SecretSource::File(scalar::path(file, directory)?.value)))
        }
        (None, Some(name)) => Ok(name.locate(SecretSource::Credential(credential(name)?))),
        (Some(file), Some(credential)) => {
            let place = file.location();
            let cause = format!("this secret has both `credential` and, at {place}, `file`");
            let help = "keep `file` for a path, or `credential` for one that systemd loads";
            Err(credential.error(cause, help))
        }
        (None, None) => {
            let help =
                "add `file = \"PATH\"`, or `credential = \"NAME\"` for one that systemd loads";
            Err(table.error("needs `file` or `credential`", help))
        }
    }
}

fn credential(value: Value<'_>) -> Result<String> {
    let text = value.text()?;
    if text.len() > MAX_CREDENTIAL || !scalar::is_plain_file_name(text) {
        let cause = format!("{} is not a plain file name", quote(text));
        let help = "give the name from the unit's `LoadCredential=`, in ASCII letters, digits, \
                    `.`, `-` and `_`; or use `file` for a path";
        return Err(value.error(cause, help));
    }
    Ok(text.to_owned())
}
