//! The signed login cookie. Its value is `USER.EXPIRY.SIGNATURE`, with base64url for the user name
//! and the signature.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use super::{attempt::LoginAttempt, htpasswd::Htpasswd};
use crate::support::time::Timestamp;

const COOKIE_NAME: &str = "robotgate_login";
const COOKIE_TTL: Duration = Duration::from_hours(7 * 24);
/// Bounds the number of signatures that one request can cause to be verified.
const MAX_COOKIES_PER_REQUEST: usize = 4;

struct LoginCookie {
    user: String,
    expires_at: Timestamp,
    signature: Vec<u8>,
}

impl LoginCookie {
    fn parse(value: &[u8]) -> Option<Self> {
        let mut fields = str::from_utf8(value).ok()?.splitn(3, '.');
        Some(Self {
            user: String::from_utf8(URL_SAFE_NO_PAD.decode(fields.next()?).ok()?).ok()?,
            expires_at: Timestamp(fields.next()?.parse().ok()?),
            signature: URL_SAFE_NO_PAD.decode(fields.next()?).ok()?,
        })
    }

    fn is_valid(&self, key: &hmac::Key, users: &Htpasswd, attempt: &LoginAttempt) -> bool {
        attempt.now < self.expires_at
            && users.get_hash(&self.user).is_some_and(|hash| {
                let payload = build_payload(&self.user, hash, attempt.host, self.expires_at);
                hmac::verify(key, payload.as_bytes(), &self.signature).is_ok()
            })
    }
}

/// Whether the request has an unexpired cookie that `key` signed for its host and one of `users`.
pub fn has_valid_cookie(key: &hmac::Key, users: &Htpasswd, attempt: &LoginAttempt) -> bool {
    attempt
        .head
        .iter_cookie_values(COOKIE_NAME)
        .take(MAX_COOKIES_PER_REQUEST)
        .filter_map(LoginCookie::parse)
        .any(|cookie| cookie.is_valid(key, users, attempt))
}

/// Builds the Set-Cookie value for `user`, whose password hash is `hash`.
pub fn build_set_cookie(key: &hmac::Key, user: &str, hash: &str, attempt: &LoginAttempt) -> String {
    let expires_at = attempt.now + COOKIE_TTL;
    let signature = hmac::sign(key, build_payload(user, hash, attempt.host, expires_at).as_bytes());
    format!(
        "{COOKIE_NAME}={}.{}.{}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{}",
        URL_SAFE_NO_PAD.encode(user),
        expires_at.0,
        URL_SAFE_NO_PAD.encode(signature),
        COOKIE_TTL.as_secs(),
        if attempt.client_info.is_https { "; Secure" } else { "" },
    )
}

/// Builds the text to sign. It includes `hash`, so a password change invalidates existing cookies.
fn build_payload(user: &str, hash: &str, host: &str, expires_at: Timestamp) -> String {
    format!("cookie\0{user}\0{hash}\0{host}\0{}", expires_at.0)
}
