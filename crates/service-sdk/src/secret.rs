//! The secrets that a service is granted.

use std::fmt;
use std::sync::Arc;

use casemate_wire::control::ServiceSettings;

use crate::{Result, settings};

/// A value that is printed only on purpose: it has no `Display`, and its `Debug` hides it. It is
/// cheap to clone.
pub struct Secret<T: ?Sized = str>(Arc<T>);

impl<T: ?Sized> Secret<T> {
    /// The value itself.
    pub fn expose(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized> Clone for Secret<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// The text of `[secret.NAME]`, which the config lists in this service's `secrets`. One line
/// ending, LF or CRLF, is taken off its end, since editors and `echo` add one.
///
/// It works anywhere, and in `main` before [`serve`](crate::serve). The value never changes: a
/// reload that finds a new one replaces the process.
///
/// ```no_run
/// # fn main() -> casemate::Result<()> {
/// let key = casemate::secret("stripe")?;
/// let header = format!("Bearer {}", key.expose());
/// # Ok(())
/// # }
/// ```
///
/// # Errors
///
/// If it is not granted or not UTF-8, or the program was not started by the launcher.
pub fn secret(name: &str) -> Result<Secret> {
    Ok(text(&*settings::latest()?, name)?)
}

/// [`secret`], as the exact bytes of its file.
///
/// # Errors
///
/// If it is not granted, or the program was not started by the launcher.
pub fn secret_bytes(name: &str) -> Result<Secret<[u8]>> {
    Ok(Secret(bytes(&*settings::latest()?, name)?.into()))
}

#[derive(Debug, thiserror::Error)]
enum SecretError {
    #[error(
        "service `{service}` may not read secret `{name}`\n  --> {location}\n\
         help: add \"{name}\" to `secrets` under [service.{service}], and declare [secret.{name}]"
    )]
    Denied {
        service: String,
        location: String,
        name: String,
    },
    #[error("secret `{0}` is not UTF-8 text\nhelp: read it with `casemate::secret_bytes`")]
    NotText(String),
}

fn bytes<'a>(settings: &'a ServiceSettings, name: &str) -> Result<&'a [u8], SecretError> {
    let secret = settings
        .secrets
        .get(name)
        .ok_or_else(|| SecretError::Denied {
            service: settings.name.clone(),
            location: settings.location.clone(),
            name: name.to_owned(),
        })?;
    Ok(&secret.0)
}

fn text(settings: &ServiceSettings, name: &str) -> Result<Secret, SecretError> {
    let text = str::from_utf8(bytes(settings, name)?);
    let text = text.map_err(|_| SecretError::NotText(name.to_owned()))?;
    let trimmed = text.strip_suffix("\r\n").or(text.strip_suffix('\n'));
    Ok(Secret(trimmed.unwrap_or(text).into()))
}

#[cfg(test)]
mod tests {
    use casemate_wire::control::SecretBytes;

    use super::*;

    fn granted(value: &[u8]) -> ServiceSettings {
        ServiceSettings {
            name: "shop".to_owned(),
            location: "casemate.toml:21".to_owned(),
            has_routes: true,
            databases: Vec::new(),
            secrets: [("key".to_owned(), SecretBytes(value.to_vec()))].into(),
            identity: None,
            signing_key: None,
        }
    }

    #[test]
    fn text_loses_one_line_ending_and_bytes_lose_nothing() {
        for (file, expected) in [
            ("a\n", "a"),
            ("a\r\n", "a"),
            ("a\n\n", "a\n"),
            (" a\r", " a\r"),
        ] {
            let settings = granted(file.as_bytes());
            assert_eq!(text(&settings, "key").unwrap().expose(), expected);
            assert_eq!(bytes(&settings, "key").unwrap(), file.as_bytes());
        }
        assert!(matches!(
            text(&granted(b"\xff"), "key"),
            Err(SecretError::NotText(_))
        ));
    }

    #[test]
    fn debug_output_does_not_depend_on_the_value() {
        let shown = |value| {
            let settings = granted(value);
            format!("{settings:?} {:?}", text(&settings, "key"))
        };
        assert_eq!(shown(b"one"), shown(b"another"));
    }

    #[test]
    fn a_denial_names_the_line_to_add() {
        let error = text(&granted(b""), "stripe").unwrap_err().to_string();
        let help = "casemate.toml:21\nhelp: add \"stripe\" to `secrets` under [service.shop]";
        assert!(error.contains(help), "{error}");
    }
}
