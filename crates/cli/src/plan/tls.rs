//! keyd and acmed. Root reads their certificates and keys as bytes, and parses none.

use std::path::PathBuf;

use casemate_config::{Certificate, Config, Listener, Located, Name};
use casemate_keyd::{ListenerKeys, Settings, Source};
use casemate_launcher::{MemberPlan, Reach};
use casemate_wire::control::{Member, Role};
use casemate_wire::{Encoded, MAX_FRAME};

use super::host::Host;
use super::{certificates, daemons, reach};
use crate::Result;

/// All chains and keys travel to keyd in one message, which this half fills.
const MAX_TOTAL: usize = MAX_FRAME / 2;

/// It has no terms: keyd knows a peer by its channel.
pub(super) fn channel() -> (Member, Encoded) {
    (Member::new(Role::Keyd, ""), Encoded::default())
}

/// `None` if no listener has TLS.
pub(super) fn keyd(host: &mut Host<'_>, only_check: bool) -> Result<Option<MemberPlan>> {
    let config = host.config;
    let secure = || config.listeners.iter().filter(|own| own.is_tls());
    let Some(first) = secure().next() else {
        return Ok(None);
    };
    let (mut listeners, mut total) = (Vec::new(), 0);
    for listener in secure() {
        let name = listener.name.to_string();
        let sources = (listener.certificates.iter()).map(|own| source(host, own, &mut total));
        let sources = sources.collect::<Result<_>>()?;
        listeners.push(ListenerKeys { name, sources });
    }
    let settings = Settings {
        listeners,
        only_check,
    };
    let mut plan = daemons::daemon(Role::Keyd, "", Encoded::new(&settings), reach::keyd(config));
    plan.location = Some(first.certificates[0].location.to_string());
    plan.launch.fixed_settings = Encoded::new(&without_places(settings));
    plan.launch.may_finish = only_check;
    Ok(Some(plan))
}

/// `None` if no listener has `acme`.
pub(super) fn acmed(host: &mut Host<'_>) -> Result<Option<MemberPlan>> {
    let (config, acme) = (host.config, &host.config.acme);
    let Some(Located { location, .. }) = config.listeners.iter().find_map(Listener::acme) else {
        return Ok(None);
    };
    let roots = match &acme.ca {
        Some(file) => file.clone(),
        None => certificates::roots_of_host(&location, "`ca` under [acme]")?,
    };
    let settings = Encoded::new(&casemate_acmed::Settings {
        directory: acme.directory.clone(),
        contact: acme.contact.clone(),
        roots: host.certificates(&roots)?.into_bytes(),
    });
    let mut plan = daemons::daemon(Role::Acmed, "", settings.clone(), reach::acmed(config));
    plan.location = Some(location.to_string());
    plan.uses.extend([channel()]);
    plan.launch.fixed_settings = settings;
    plan.launch.grants.network = Some(Reach::Tcp { port: acme.port });
    Ok(Some(plan))
}

/// No key's file may be in a `[directory]`. [`keyd`] has read them, and the launcher's own check
/// keeps them out of all else that a service is shown.
pub(super) fn refuse_shared_keys(host: &Host<'_>) -> Result<()> {
    for directory in &host.config.directories {
        let path = directory.path.as_ref();
        let Some(real) = path.and_then(|own| own.value.canonicalize().ok()) else {
            continue;
        };
        for (_, key) in files(host.config) {
            let mut way = host.secrets.files[&key.value].ancestors();
            if way.any(|own| own.canonicalize().is_ok_and(|own| own.starts_with(&real))) {
                let cause = format!(
                    "services could read the TLS key in secret `{}`: it is in directory `{}`",
                    key.value, directory.name
                );
                let help = "move the key out of there; only keyd needs it";
                return Err(key.location.error(cause, help).into());
            }
        }
    }
    Ok(())
}

/// Each chain, and the name of the secret that has its key.
pub(crate) fn files(config: &Config) -> impl Iterator<Item = (&Located<PathBuf>, &Located<Name>)> {
    let all = config.listeners.iter().flat_map(|own| &own.certificates);
    all.filter_map(|own| match &own.value {
        Certificate::Files { chain, key } => Some((chain, key)),
        Certificate::Acme(_) | Certificate::Local => None,
    })
}

/// `total` is the bytes of the files so far.
fn source(host: &mut Host<'_>, own: &Located<Certificate>, total: &mut usize) -> Result<Source> {
    Ok(match &own.value {
        Certificate::Files { chain, key } => {
            let (chain, key) = host.chain_and_key(chain, &key.value)?;
            *total += chain.len() + key.0.len();
            if *total > MAX_TOTAL {
                let cause = format!("all chains and keys are over the limit of {MAX_TOTAL} bytes");
                let help = "remove some, or split the site";
                return Err(own.location.error(cause, help).into());
            }
            let location = own.location.to_string();
            Source::Files {
                chain,
                key,
                location,
            }
        }
        Certificate::Acme(names) => Source::Acme {
            names: names.clone(),
            issuer: host.config.acme.directory.clone(),
        },
        Certificate::Local => Source::Local,
    })
}

/// A line that has only moved replaces no process.
fn without_places(mut settings: Settings) -> Settings {
    for source in (settings.listeners.iter_mut()).flat_map(|own| &mut own.sources) {
        if let Source::Files { location, .. } = source {
            location.clear();
        }
    }
    settings
}
