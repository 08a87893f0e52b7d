//! The first bytes inside TLS: a token one way, and a verdict the other. Both have a fixed size,
//! and open with a magic word and a version.

use std::io;

use casemate_wire::control::SecretBytes;
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::TOKEN_BYTES;

const OPENING: [u8; 8] = *b"csmr\x01\0\0\0";

/// It has neither `Debug` nor `PartialEq`, so it is not logged, nor compared in variable time.
#[derive(Clone)]
pub(crate) struct Token([u8; TOKEN_BYTES]);

impl Token {
    pub(crate) fn new(bytes: &SecretBytes) -> Option<Self> {
        bytes.0.as_slice().try_into().ok().map(Self)
    }

    /// Its place among `tokens`, in a time that depends only on how many they are.
    pub(crate) fn place_among(&self, tokens: &[Token]) -> Option<usize> {
        let (mut found, mut place) = (Choice::from(0), 0u64);
        for (candidate, token) in (0u64..).zip(tokens) {
            let is_same = self.0.ct_eq(&token.0);
            place.conditional_assign(&candidate, is_same);
            found |= is_same;
        }
        bool::from(found).then_some(place as usize)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Welcome = 1,
    UnknownToken = 2,
    TooManyConnections = 3,
    /// The peer speaks another version, or another protocol.
    Foreign = 4,
}

/// A web host's whole part.
pub(crate) async fn present(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    token: &Token,
) -> io::Result<Verdict> {
    write(stream, &token.0).await?;
    let body = read(stream).await?;
    let known = [
        Verdict::Welcome,
        Verdict::UnknownToken,
        Verdict::TooManyConnections,
    ];
    let verdict = known.into_iter().find(|known| body == Some([*known as u8]));
    Ok(verdict.unwrap_or(Verdict::Foreign))
}

/// `None` if the peer is [`Verdict::Foreign`].
pub(crate) async fn read_token(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<Token>> {
    Ok(read(stream).await?.map(Token))
}

pub(crate) async fn answer(
    stream: &mut (impl AsyncWrite + Unpin),
    verdict: Verdict,
) -> io::Result<()> {
    write(stream, &[verdict as u8]).await
}

async fn write(stream: &mut (impl AsyncWrite + Unpin), body: &[u8]) -> io::Result<()> {
    stream.write_all(&[&OPENING, body].concat()).await?;
    stream.flush().await
}

async fn read<const N: usize>(
    stream: &mut (impl AsyncRead + Unpin),
) -> io::Result<Option<[u8; N]>> {
    let (mut opening, mut body) = ([0; OPENING.len()], [0; N]);
    stream.read_exact(&mut opening).await?;
    if opening != OPENING {
        return Ok(None);
    }
    stream.read_exact(&mut body).await?;
    Ok(Some(body))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bit_of_a_token_counts() {
        let tokens = [1, 2, 3].map(|byte| Token([byte; TOKEN_BYTES]));
        for (place, token) in tokens.iter().enumerate() {
            assert_eq!(token.place_among(&tokens), Some(place));
            for bit in 0..8 * TOKEN_BYTES {
                let mut near = token.clone();
                near.0[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(near.place_among(&tokens), None);
            }
        }
        assert_eq!(tokens[0].place_among(&[]), None);
    }
}
