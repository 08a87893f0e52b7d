//! A URL's parts, decoded.

use percent_encoding::percent_decode_str;

use super::{FORMS, Flaw, flaw};

const ENCODE: &str = "in a user or a password, write `@` as %40, `/` as %2F, `?` as %3F, `#` as \
    %23, `%` as %25 and a space as %20";

/// None is empty, or has a control character.
pub(super) struct Parts {
    pub user: Option<String>,
    pub password: Option<String>,
    pub host: Option<String>,
    pub port: Option<u16>,
    /// Without its first `/`.
    pub path: Option<String>,
    pub parameters: Vec<(String, Option<String>)>,
}

impl Parts {
    /// `text` is what follows the scheme's colon.
    pub(super) fn split(text: &str) -> Result<Self, Flaw> {
        let Some(text) = text.strip_prefix("//") else {
            return Err(flaw("has no `//` after its engine", FORMS));
        };
        // The parser would drop some of these in silence.
        if text.contains(|c: char| c.is_whitespace() || c.is_control()) {
            let help = format!("give the URL alone, on one line; {ENCODE}");
            return Err(flaw("has a space or a line break in it", help));
        }
        let (authority, rest) = text.split_at(text.find(['/', '?', '#']).unwrap_or(text.len()));
        // Or the start of a password would be taken for a host, and be shown as one.
        if rest.contains(['@', '#']) {
            return Err(flaw("has a character that must be percent-encoded", ENCODE));
        }
        // The URL of a Unix socket has a user and no host, which the standard does not allow.
        let (login, place) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let has_host = !place.is_empty() && !place.starts_with(':');
        let filler = if has_host { "" } else { "none" };
        let url = ::url::Url::parse(&format!("any://{login}{filler}{place}{rest}"));
        let url = url.map_err(|error| {
            let help = "give one host, with an IPv6 address in brackets, and a port up to 65535";
            flaw(format!("cannot be read: {error}"), help)
        })?;

        // Not as a form's: here `+` is no space.
        let pairs = url.query().unwrap_or_default().split('&');
        let parameters = pairs.filter(|pair| !pair.is_empty()).map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            Ok((name.to_ascii_lowercase(), decode(value)?))
        });
        Ok(Self {
            user: decode(url.username())?,
            password: decode(url.password().unwrap_or_default())?,
            host: decode(url.host_str().filter(|_| has_host).unwrap_or_default())?,
            port: url
                .port()
                .map(|number| port(&number.to_string()))
                .transpose()?,
            path: decode(url.path().strip_prefix('/').unwrap_or_default())?,
            parameters: parameters.collect::<Result<_, _>>()?,
        })
    }
}

pub(super) fn port(text: &str) -> Result<u16, Flaw> {
    let port = text.parse().ok().filter(|port| *port != 0);
    port.ok_or_else(|| flaw("has a bad port", "give a number from 1 to 65535"))
}

fn decode(text: &str) -> Result<Option<String>, Flaw> {
    match percent_decode_str(text).decode_utf8() {
        Ok(text) if !text.contains(char::is_control) => {
            Ok((!text.is_empty()).then(|| text.into_owned()))
        }
        _ => Err(flaw("has a `%` that does not encode text", ENCODE)),
    }
}
