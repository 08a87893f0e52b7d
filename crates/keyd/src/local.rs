//! The self-signed certificate for this machine's loopback names. It is no authority, so whoever
//! trusts it trusts it for no other name.

use std::time::{Duration, SystemTime};

use casemate_home::{Home, Mistake, PUBLIC};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};

use crate::LOCAL_CERTIFICATE;
use crate::credential::Credential;
use crate::key::kept_key;
use crate::lifetime::DAY;

/// It outlasts each certificate, so that the two files always fit.
const KEY: &str = "local.key";
const NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
/// Apple's systems refuse any over 825 days.
const LENGTH: Duration = DAY.saturating_mul(800);
/// It is made anew when it has less than this left.
const MARGIN: Duration = DAY.saturating_mul(30);

/// The one that is kept, or else a new one.
pub(crate) fn credential(home: &Home, now: SystemTime) -> Result<Credential, Mistake> {
    let key = kept_key(home, KEY)?;
    let read = |chain: &[u8]| Credential::read(chain, key.serialize_pem().as_bytes());
    if let Some(Ok(kept)) = home.read(LOCAL_CERTIFICATE)?.as_deref().map(read)
        && kept.lifetime.from <= now
        && now + MARGIN < kept.lifetime.until
    {
        return Ok(kept);
    }
    let made = make(&key, now);
    home.write(LOCAL_CERTIFICATE, &made, PUBLIC)?;
    tracing::info!("made a new self-signed certificate, {LOCAL_CERTIFICATE}");
    read(made.as_bytes())
}

fn make(key: &KeyPair, now: SystemTime) -> String {
    let now = (now.duration_since(SystemTime::UNIX_EPOCH)).unwrap_or_default();
    let mut params = CertificateParams::new(NAMES.map(String::from)).expect("they are ASCII");
    // Clients look a trusted certificate up by its subject, and a user may trust several sites'.
    let mark = hex::encode(&key.public_key_raw()[1..5]);
    (params.distinguished_name).push(DnType::CommonName, format!("Casemate local {mark}"));
    params.is_ca = IsCa::ExplicitNoCa;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // Firefox refuses a number that it has seen on another certificate of the same issuer.
    params.serial_number = Some((now.as_micros() as u64).into());
    params.not_before = rcgen::date_time_ymd(1970, 1, 1) + now.saturating_sub(DAY);
    params.not_after = params.not_before + LENGTH;
    params.self_signed(key).expect("the key can sign").pem()
}
