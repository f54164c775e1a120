//! Signs and verifies form tokens and passes.
//!
//! Both are the URL-safe Base64 of a version byte, a pass id, an expiry time and a truncated
//! HMAC-SHA256. A pass inherits the id of its form token, so a replayed token shares the rate limit
//! of the first pass that it earned.

use std::iter;

use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use subtle::ConstantTimeEq;

use crate::{
    domain::limit::{NameHash, PassId},
    support::time::Timestamp,
};

const FORMAT_VERSION: u8 = 1;
const PAYLOAD_BYTES: usize = 17;
const SIGNATURE_BYTES: usize = 16;

/// The length of an encoded token.
pub const TOKEN_LENGTH: usize = (PAYLOAD_BYTES + SIGNATURE_BYTES) / 3 * 4;

/// Part of the signed message, so that a token of one kind is invalid as the other.
#[derive(Clone, Copy)]
pub enum TokenKind {
    Form = 0,
    Pass = 1,
}

/// The keys of one site.
#[derive(Clone, Copy)]
pub struct PassSigner<'a> {
    pub site: NameHash,
    pub local_key: &'a hmac::Key,
    /// The key that replicas share through the store. If present, it signs in place of `local_key`.
    pub shared_key: Option<&'a hmac::Key>,
}

impl PassSigner<'_> {
    pub fn sign_token(&self, kind: TokenKind, id: PassId, expires_at: Timestamp) -> String {
        let mut token = [FORMAT_VERSION; PAYLOAD_BYTES + SIGNATURE_BYTES];
        token[1..9].copy_from_slice(&id.0.to_be_bytes());
        token[9..PAYLOAD_BYTES].copy_from_slice(&expires_at.0.to_be_bytes());
        let (payload, signature) = token.split_at_mut(PAYLOAD_BYTES);
        let tag = self.compute_tag(self.shared_key.unwrap_or(self.local_key), kind, payload);
        signature.copy_from_slice(&tag.as_ref()[..SIGNATURE_BYTES]);
        BASE64_URL_SAFE_NO_PAD.encode(token)
    }

    /// Returns the pass id in `text` if that is an authentic, unexpired token of `kind`.
    pub fn verify_token(&self, kind: TokenKind, text: &[u8], now: Timestamp) -> Option<PassId> {
        let mut token = [0; PAYLOAD_BYTES + SIGNATURE_BYTES];
        if text.len() != TOKEN_LENGTH
            || BASE64_URL_SAFE_NO_PAD.decode_slice(text, &mut token).is_err()
        {
            return None;
        }
        let (payload, signature) = token.split_at(PAYLOAD_BYTES);
        let ([id, expires_at], _) = payload[1..].as_chunks() else { return None };
        let is_valid = now < Timestamp(u64::from_be_bytes(*expires_at))
            && self.shared_key.into_iter().chain(iter::once(self.local_key)).any(|key| {
                self.compute_tag(key, kind, payload).as_ref()[..SIGNATURE_BYTES]
                    .ct_eq(signature)
                    .into()
            });
        is_valid.then(|| PassId(u64::from_be_bytes(*id)))
    }

    fn compute_tag(&self, key: &hmac::Key, kind: TokenKind, payload: &[u8]) -> hmac::Tag {
        let mut context = hmac::Context::with_key(key);
        for part in [&[kind as u8][..], &self.site.0.to_be_bytes(), payload] {
            context.update(part);
        }
        context.sign()
    }
}

#[cfg(test)]
mod tests {
    use super::{TokenKind::*, *};

    #[test]
    fn token_is_valid_only_unmodified_for_its_kind_site_key_and_lifetime() {
        let [key, other_key] = [b"a", b"b"].map(|key| hmac::Key::new(hmac::HMAC_SHA256, key));
        let signer = PassSigner { site: NameHash(1), local_key: &key, shared_key: None };
        let token = signer.sign_token(Pass, PassId(7), Timestamp(100)).into_bytes();
        let verify_with = |signer: PassSigner| signer.verify_token(Pass, &token, Timestamp(99));

        assert_eq!(verify_with(signer), Some(PassId(7)));
        assert_eq!(
            verify_with(PassSigner { shared_key: Some(&other_key), ..signer }),
            Some(PassId(7))
        );
        assert_eq!(verify_with(PassSigner { local_key: &other_key, ..signer }), None);
        assert_eq!(verify_with(PassSigner { site: NameHash(2), ..signer }), None);
        assert_eq!(signer.verify_token(Form, &token, Timestamp(99)), None);
        assert_eq!(signer.verify_token(Pass, &token, Timestamp(100)), None);
        for index in 0..token.len() {
            let mut modified = token.clone();
            modified[index] = if modified[index] == b'A' { b'B' } else { b'A' };
            assert_eq!(signer.verify_token(Pass, &modified, Timestamp(0)), None, "byte {index}");
            assert_eq!(signer.verify_token(Pass, &token[..index], Timestamp(0)), None);
        }
    }
}
