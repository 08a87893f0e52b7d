//! The keys that keyd makes.

use casemate_home::{Home, Mistake, SECRET};
use rcgen::KeyPair;

/// Not rcgen's default, P-384, which is many times slower to sign with.
pub(crate) fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("the kernel has random bytes")
}

/// The key in this file, which is made if it is missing or damaged.
pub(crate) fn kept_key(home: &Home, name: &str) -> Result<KeyPair, Mistake> {
    let text = home.read_or_make(name, || new_key().serialize_pem())?;
    KeyPair::from_pem(&String::from_utf8_lossy(&text)).or_else(|_| {
        let key = new_key();
        home.write(name, &key.serialize_pem(), SECRET).map(|()| key)
    })
}
