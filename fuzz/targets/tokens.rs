//! No change to a token is accepted, and keys read back as they print.
#![no_main]

use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use casemate_identity::{SigningKey, Verifier, parse_public_key, public_key_text};
use casemate_wire::database::{Kind, Value};
use casemate_wire::identity::IdentitySettings;

static KEY: LazyLock<SigningKey> = LazyLock::new(|| SigningKey::from_bytes(&[7; 32]));
static SETTINGS: LazyLock<IdentitySettings> = LazyLock::new(|| IdentitySettings {
    public_keys: vec![KEY.public_key()],
    user: Kind::I64,
    claims: Vec::new(),
    lifetime: Duration::from_secs(60),
    cookie: String::new(),
    is_cookie_secure: true,
});
static GENUINE: LazyLock<String> = LazyLock::new(|| {
    KEY.sign(&SETTINGS, &Value::I64(1), &[], UNIX_EPOCH)
        .unwrap()
});
static VERIFIER: LazyLock<Verifier> = LazyLock::new(|| Verifier::new(&SETTINGS));

libfuzzer_sys::fuzz_target!(|input: (u16, u16, &str)| {
    let (start, end, text) = input;
    let [start, end] = [start, end].map(|at| usize::from(at) % (GENUINE.len() + 1));
    let token = [&GENUINE[..start], text, &GENUINE[end..]].concat();
    assert_eq!(
        VERIFIER.verify(&token, UNIX_EPOCH).is_ok(),
        token == *GENUINE
    );

    if let Ok(key) = parse_public_key(text) {
        assert_eq!(parse_public_key(&public_key_text(&key)), Ok(key));
    }
    let _ = SigningKey::parse(text.as_bytes());
});
