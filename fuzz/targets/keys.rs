//! keyd finds the same certificates in what it writes, and signs only what has a handshake's length.
#![no_main]

#[path = "../../crates/keyd/src/handshake.rs"]
mod handshake;
#[path = "../../crates/keyd/src/sections.rs"]
mod sections;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(chain) = sections::certificates(input) {
        let written = sections::write_certificates(&chain);
        assert_eq!(sections::certificates(written.as_bytes()), Ok(chain));
    }
    let _ = sections::key(input);
    if handshake::is_a_servers(rustls::SignatureScheme::ED25519, input) {
        assert!([100, 130, 133, 146, 165].contains(&input.len()));
    }
});
