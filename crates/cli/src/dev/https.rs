//! HTTPS in development: the local certificate, never an ACME server, and sign-in without either.

use std::path::PathBuf;

use casemate_config::{Certificate, Located};
use casemate_wire::control::{Member, Role};

use crate::Result;
use crate::site::Site;

/// `is_asked` is the flag's word. Gives the local certificate's path, if a listener now has it.
pub(super) fn use_local(site: &mut Site, is_asked: bool) -> Result<Option<PathBuf>> {
    let config = &mut site.config;
    let is_local = |own: &Located<Certificate>| matches!(own.value, Certificate::Local);
    for listener in &mut config.listeners {
        let has_local = listener.certificates.iter().any(is_local);
        listener.certificates.retain_mut(|own| {
            let is_acme = matches!(own.value, Certificate::Acme(_));
            if is_acme {
                own.value = Certificate::Local;
            }
            !(is_acme && has_local)
        });
    }
    if is_asked || config.dev.https {
        let first = config.listeners.first_mut().ok_or(
            "HTTPS is for the first listener, and the site has no listener\n\
             help: leave out `--https`, and `https` under [dev]",
        )?;
        let (value, location) = (Certificate::Local, first.address.location.clone());
        // A client that asks for an address names no host, and gets the first.
        first.certificates.retain(|own| !is_local(own));
        first.certificates.insert(0, Located { value, location });
        first.delivery = None;
    }
    if let Some(first) = config.listeners.first() {
        // The redirects are made again, since `acme` had them lead to port 443.
        config.listen_on(first.address.value)?;
    }
    let mut all = config.listeners.iter().flat_map(|own| &own.certificates);
    Ok(all.any(is_local).then(|| {
        let keyd = Member::new(Role::Keyd, "").to_string();
        let home = site.state_directory.join(keyd).join("files");
        home.join(casemate_keyd::LOCAL_CERTIFICATE)
    }))
}

/// Over plain HTTP, Safari drops a `Secure` cookie even on loopback, and so does any browser on
/// another device. Such a site gets what `secure_cookie = false` would give it.
pub(super) fn fit_cookie(site: &mut Site) {
    let is_plain = (site.config.listeners.first()).is_some_and(|own| own.certificates.is_empty());
    if let Some(identity) = site.identity.as_mut().filter(|_| is_plain) {
        identity.is_cookie_secure = false;
        // Browsers take these only on a `Secure` cookie.
        for prefix in ["__host-", "__secure-"] {
            if identity.cookie.to_ascii_lowercase().starts_with(prefix) {
                identity.cookie.drain(..prefix.len());
            }
        }
    }
}
