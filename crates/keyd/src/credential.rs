//! A chain of certificates, with the key that fits it.

use std::sync::Arc;

use casemate_home::Mistake;
use casemate_wire::keys::{Certificate, KeyId};
use ring::digest::{SHA256, digest};
use rustls::SignatureScheme;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::sign::SigningKey;
use x509_cert::TbsCertificate;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{AuthorityInfoAccessSyntax, SubjectAltName};

use crate::lifetime::Lifetime;
use crate::sections;

/// The most bytes in a chain. Common clients take no larger message in a handshake.
const MAX_CHAIN: usize = 60 * 1024;

/// The best first.
const SCHEMES: [SignatureScheme; 9] = [
    SignatureScheme::ECDSA_NISTP256_SHA256,
    SignatureScheme::ECDSA_NISTP384_SHA384,
    SignatureScheme::ED25519,
    SignatureScheme::RSA_PSS_SHA256,
    SignatureScheme::RSA_PSS_SHA384,
    SignatureScheme::RSA_PSS_SHA512,
    SignatureScheme::RSA_PKCS1_SHA256,
    SignatureScheme::RSA_PKCS1_SHA384,
    SignatureScheme::RSA_PKCS1_SHA512,
];

#[derive(Clone)]
pub(crate) struct Credential {
    /// All that a dispatcher is told.
    pub public: Certificate,
    pub key: Arc<dyn SigningKey>,
    pub lifetime: Lifetime,
    /// What does not stop it from being served, but that clients may refuse.
    pub doubts: Vec<Mistake>,
}

impl Credential {
    /// Both are PEM, and may be the same text.
    pub(crate) fn read(chain: &[u8], key: &[u8]) -> Result<Self, Mistake> {
        let chain = sections::certificates(chain)?;
        let key = any_supported_type(&sections::key(key)?).map_err(|_| {
            Mistake::new(
                "the key is damaged, or of a kind that cannot be used",
                "use ECDSA on P-256 or P-384, RSA of 2048 to 4096 bits, or Ed25519",
            )
        })?;
        let parsed = parse(&chain)?;
        let public_key = key.public_key().expect("ring's keys have one");
        check_fit(&parsed, &public_key)?;
        let mut doubts = check_order(&parsed)?;

        let leaf = &parsed[0];
        let alternatives = match leaf.get::<SubjectAltName>() {
            Ok(Some((_, SubjectAltName(names)))) => names,
            _ => Vec::new(),
        };
        if alternatives.is_empty() {
            doubts.push(Mistake::new(
                "the certificate has no subject alternative names, so browsers will refuse it",
                "make one that lists the site's names in `subjectAltName`",
            ));
        }
        let names = alternatives.iter().filter_map(|name| match name {
            GeneralName::DnsName(name) => Some(name.as_str().to_ascii_lowercase()),
            _ => None,
        });
        let schemes = (SCHEMES.into_iter()).filter(|&it| key.choose_scheme(&[it]).is_some());
        let hash = digest(&SHA256, &public_key);
        let id = hash.as_ref().first_chunk().expect("it has 32 bytes");
        let public = Certificate {
            key: KeyId(u64::from_le_bytes(*id)),
            schemes: schemes.map(u16::from).collect(),
            names: names.collect(),
            chain,
            is_challenge: false,
        };
        let lifetime = Lifetime {
            from: leaf.validity.not_before.to_system_time(),
            until: leaf.validity.not_after.to_system_time(),
        };
        Ok(Self {
            public,
            key,
            lifetime,
            doubts,
        })
    }
}

fn parse(chain: &[Vec<u8>]) -> Result<Vec<TbsCertificate>, Mistake> {
    if chain.iter().map(Vec::len).sum::<usize>() > MAX_CHAIN {
        return Err(Mistake::new(
            format_args!("the chain is over {} KiB", MAX_CHAIN / 1024),
            "keep only the site's certificate and those that issued it",
        ));
    }
    let parse = |(place, der): (usize, &Vec<u8>)| match x509_cert::Certificate::from_der(der) {
        Ok(certificate) => Ok(certificate.tbs_certificate),
        Err(error) => Err(Mistake::new(
            format_args!("certificate {place} of the chain is damaged: {error}"),
            "copy it again from the authority",
        )),
    };
    (1..).zip(chain).map(parse).collect()
}

fn check_fit(chain: &[TbsCertificate], public_key: &[u8]) -> Result<(), Mistake> {
    let fits = |certificate: &TbsCertificate| {
        (certificate.subject_public_key_info.to_der()).is_ok_and(|der| der == public_key)
    };
    match chain.iter().position(fits) {
        Some(0) => Ok(()),
        Some(index) => Err(wrong_order(format_args!(
            "the key fits certificate {}, not the first",
            index + 1
        ))),
        None => Err(Mistake::new(
            "the key does not fit the certificate",
            "use the key that this certificate was issued for; a renewal often changes both files",
        )),
    }
}

/// A certificate may be followed by several issuers, as when its own is cross-signed.
fn check_order(chain: &[TbsCertificate]) -> Result<Vec<Mistake>, Mistake> {
    let mut doubts = Vec::new();
    for (index, certificate) in chain.iter().enumerate().skip(1) {
        let issued = |other: &TbsCertificate| other.issuer == certificate.subject;
        let place = index + 1;
        if chain[..index].iter().any(issued) {
            continue;
        }
        if chain[place..].iter().any(issued) {
            return Err(wrong_order(format_args!(
                "certificate {place} comes before one that it issued"
            )));
        }
        doubts.push(Mistake::new(
            format_args!("certificate {place} of the chain issued none of the others"),
            "use the chain that came with this certificate",
        ));
    }
    // Public authorities have this extension, and never issue from their roots.
    if let [leaf] = chain
        && matches!(leaf.get::<AuthorityInfoAccessSyntax>(), Ok(Some(_)))
    {
        doubts.push(Mistake::new(
            "the chain lacks the certificate of its issuer, so some clients will refuse it",
            "use the full chain, which is often named fullchain.pem",
        ));
    }
    Ok(doubts)
}

fn wrong_order(how: std::fmt::Arguments<'_>) -> Mistake {
    Mistake::new(
        format_args!("the chain is in the wrong order: {how}"),
        "put the site's own certificate first, then its issuer's, and so on",
    )
}
