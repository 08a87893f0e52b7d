//! Tells what a TLS server signs from all else, so that a dispatcher cannot use a key to pose as a
//! client, or to sign a token.

use rustls::SignatureScheme;

pub(crate) fn is_a_servers(scheme: SignatureScheme, message: &[u8]) -> bool {
    use SignatureScheme::{RSA_PKCS1_SHA256, RSA_PKCS1_SHA384, RSA_PKCS1_SHA512};
    let Some((start, rest)) = message.split_first_chunk::<64>() else {
        return false;
    };
    // RFC 8446, 4.4.3: spaces, a context, and the hash of the handshake.
    if let Some(hash) = rest.strip_prefix(b"TLS 1.3, server CertificateVerify\0") {
        return *start == [b' '; 64]
            && matches!(hash.len(), 32 | 48)
            && !matches!(
                scheme,
                RSA_PKCS1_SHA256 | RSA_PKCS1_SHA384 | RSA_PKCS1_SHA512
            );
    }
    // RFC 8422, 5.4: the two randoms, then a named curve and a point on it.
    match rest {
        // X25519, P-256 and P-384.
        [3, 0, 29, 32, point @ ..] => point.len() == 32,
        [3, 0, 23, 65, 4, point @ ..] => point.len() == 64,
        [3, 0, 24, 97, 4, point @ ..] => point.len() == 96,
        _ => false,
    }
}
