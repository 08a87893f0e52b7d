//! One list of certificates from keyd, and which of them a client is shown.

use std::sync::Arc;

use casemate_wire::keys::Certificate;
use rustls::SignatureScheme;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::signer::{RemoteKey, Requests};

/// The protocol of ACME's TLS-ALPN-01 challenge (RFC 8737).
pub(super) const CHALLENGE: &[u8] = b"acme-tls/1";

#[derive(Debug)]
pub(super) struct Certificates {
    listed: Vec<Certificate>,
    /// One for each of those.
    keys: Vec<Arc<CertifiedKey>>,
}

impl Certificates {
    pub(super) fn new(mut listed: Vec<Certificate>, requests: &Arc<Requests>) -> Arc<Self> {
        let keys = listed.iter_mut().map(|certificate| {
            let key = RemoteKey {
                requests: requests.clone(),
                id: certificate.key,
                schemes: certificate.schemes.iter().map(|&it| it.into()).collect(),
            };
            let chain = certificate.chain.drain(..).map(Into::into).collect();
            Arc::new(CertifiedKey::new(chain, Arc::new(key)))
        });
        let keys = keys.collect();
        Arc::new(Self { listed, keys })
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let name = hello.server_name().unwrap_or_default();
        let schemes = hello.signature_schemes();
        let chosen = choose(&self.listed, name, schemes, is_challenge(&hello))?;
        Some(self.keys[chosen].clone())
    }
}

pub(super) fn is_challenge(hello: &ClientHello<'_>) -> bool {
    (hello.alpn()).is_some_and(|mut offered| offered.any(|protocol| protocol == CHALLENGE))
}

/// The best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    Wildcard,
    None,
}

fn fit(certificate: &Certificate, wanted: &str) -> Fit {
    let wanted = wanted.strip_suffix('.').unwrap_or(wanted);
    let parent = wanted.split_once('.').map(|(_, parent)| parent);
    let fits = certificate
        .names
        .iter()
        .map(|name| match name.strip_prefix("*.").zip(parent) {
            Some((ours, parent)) if ours.eq_ignore_ascii_case(parent) => Fit::Wildcard,
            _ if name.eq_ignore_ascii_case(wanted) => Fit::Exact,
            _ => Fit::None,
        });
    fits.min().unwrap_or(Fit::None)
}

/// One that has the name comes first, then one whose key the client can use, then the closer name,
/// then the config's order.
fn choose(
    listed: &[Certificate],
    name: &str,
    schemes: &[SignatureScheme],
    is_challenge: bool,
) -> Option<usize> {
    let ranked = listed.iter().enumerate().filter_map(|(place, it)| {
        let fit = fit(it, name);
        let is_usable = (it.schemes.iter()).any(|&scheme| schemes.contains(&scheme.into()));
        let may_be_shown = it.is_challenge == is_challenge && (!is_challenge || fit == Fit::Exact);
        may_be_shown.then_some((fit == Fit::None, !is_usable, fit, place))
    });
    ranked.min().map(|(.., place)| place)
}

#[cfg(test)]
mod tests {
    use casemate_wire::keys::KeyId;

    use super::*;

    const RSA: SignatureScheme = SignatureScheme::RSA_PSS_SHA256;
    const ECDSA: SignatureScheme = SignatureScheme::ECDSA_NISTP256_SHA256;

    fn listed() -> [Certificate; 7] {
        [
            ("new.test", ECDSA, true),
            ("first.test", ECDSA, false),
            ("*.a.test", ECDSA, false),
            ("www.a.test", ECDSA, false),
            ("*.a.test", RSA, false),
            ("b.test", ECDSA, false),
            ("b.test", ECDSA, true),
        ]
        .map(|(name, scheme, is_challenge)| Certificate {
            key: KeyId(0),
            schemes: vec![scheme.into()],
            names: vec!["every.test".into(), name.into()],
            chain: Vec::new(),
            is_challenge,
        })
    }

    #[test]
    fn a_client_is_shown_the_closest_certificate_that_it_can_use() {
        for (name, schemes, expected) in [
            ("", &[RSA, ECDSA][..], 1),
            ("unknown.test", &[RSA, ECDSA], 1),
            ("unknown.test", &[RSA], 4),
            ("every.test", &[RSA, ECDSA], 1),
            ("www.a.test", &[RSA, ECDSA], 3),
            ("WWW.A.test.", &[RSA, ECDSA], 3),
            ("www.a.test", &[RSA], 4),
            ("x.a.test", &[RSA, ECDSA], 2),
            ("x.a.test", &[RSA], 4),
            // A wildcard stands for one label.
            ("a.test", &[ECDSA], 1),
            ("x.y.a.test", &[ECDSA], 1),
            ("xa.test", &[ECDSA], 1),
            // The handshake fails, which is clearer than another site's certificate.
            ("b.test", &[RSA], 5),
            ("new.test", &[ECDSA], 1),
        ] {
            let chosen = choose(&listed(), name, schemes, false);
            assert_eq!(chosen, Some(expected), "{name} {schemes:?}");
        }
        assert_eq!(choose(&listed()[..1], "new.test", &[ECDSA], false), None);
    }

    #[test]
    fn a_challenge_is_shown_only_its_own_certificate() {
        for (name, expected) in [
            ("new.test", Some(0)),
            ("b.test", Some(6)),
            ("first.test", None),
            ("", None),
        ] {
            assert_eq!(choose(&listed(), name, &[ECDSA], true), expected, "{name}");
        }
    }
}
