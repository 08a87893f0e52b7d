//! What a dispatcher can have signed.

use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use rustls::SignatureScheme;
use x509_cert::der::Decode;

use super::*;
use crate::handshake::is_a_servers;
use crate::listener::Unsigned;

#[test]
fn a_listener_signs_with_its_own_keys_alone() {
    let home = TempDir::new().unwrap();
    let keyring = open(&home, &[files("a.test"), files("b.test")], 0);
    let own = &served(&keyring, "0")[0];
    let request = handshake(own);
    let signature = keyring.listener("0").unwrap().sign(&request).unwrap();
    let leaf = x509_cert::Certificate::from_der(&own.chain[0]).unwrap();
    let public = leaf.tbs_certificate.subject_public_key_info;
    UnparsedPublicKey::new(
        &ECDSA_P256_SHA256_ASN1,
        public.subject_public_key.raw_bytes(),
    )
    .verify(&request.message, &signature)
    .unwrap();
    let other = keyring.listener("1").unwrap();
    assert_eq!(other.sign(&request), Err(Unsigned::NoKey));
}

#[test]
fn only_a_servers_part_of_a_handshake_is_signed() {
    let home = TempDir::new().unwrap();
    let keyring = open(&home, &[files("a.test")], 0);
    let sign = |message: &[u8]| {
        keyring.listener("0").unwrap().sign(&Sign {
            message: message.to_vec(),
            ..handshake(&served(&keyring, "0")[0])
        })
    };
    let exchange = |curve: &[u8], length| [&[1; 64], curve, &vec![2; length]].concat();
    for good in [
        verify_message("server"),
        exchange(&[3, 0, 29, 32], 32),
        exchange(&[3, 0, 23, 65, 4], 64),
        exchange(&[3, 0, 24, 97, 4], 96),
    ] {
        assert!(sign(&good).is_ok());
        let longer = [&good[..], &[0]].concat();
        for bad in (0..good.len()).map(|end| &good[..end]).chain([&longer[..]]) {
            assert_eq!(sign(bad), Err(Unsigned::NotAHandshake));
        }
    }
    let mut prefixed = verify_message("server");
    prefixed[0] = 0x30;
    for bad in [
        verify_message("client"),
        prefixed,
        exchange(&[3, 0, 23, 32], 32),
    ] {
        assert_eq!(sign(&bad), Err(Unsigned::NotAHandshake));
    }
    let old_scheme = SignatureScheme::RSA_PKCS1_SHA256;
    assert!(!is_a_servers(old_scheme, &verify_message("server")));
}
