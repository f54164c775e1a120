//! One site's challenge page and signing key.

use std::time::Duration;

use aws_lc_rs::hmac;

use super::page::ChallengePage;

pub struct ChallengeService {
    pub page: ChallengePage,
    pub pass_ttl: Duration,
    pub local_key: hmac::Key,
    /// The bytes of `local_key` if it is generated, in which case the store's key replaces it.
    pub shareable_key: Option<[u8; 32]>,
}

impl ChallengeService {
    /// Signs with `secret`, and ignores the store's key.
    pub fn from_secret(page: ChallengePage, pass_ttl: Duration, secret: &[u8]) -> Self {
        let local_key = hmac::Key::new(hmac::HMAC_SHA256, secret);
        Self { page, pass_ttl, local_key, shareable_key: None }
    }

    /// Signs with a key derived from `login_key`, so that sharing it does not expose `login_key`.
    pub fn from_login_key(page: ChallengePage, pass_ttl: Duration, login_key: &[u8]) -> Self {
        let key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, login_key), b"challenge pass v1");
        let shareable_key = key.as_ref().first_chunk().copied();
        Self { shareable_key, ..Self::from_secret(page, pass_ttl, key.as_ref()) }
    }
}

/// The other fields follow from the site's settings.
impl PartialEq for ChallengeService {
    fn eq(&self, other: &Self) -> bool {
        self.page == other.page
    }
}
