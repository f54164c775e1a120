//! Authenticates a request by login cookie, client address, token or password.

use std::{sync::LazyLock, thread};

use aws_lc_rs::hmac;
use quick_cache::sync::Cache;
use tokio::sync::Semaphore;

use super::{
    attempt::{CredentialKind, LoginAttempt},
    basic::BasicCredentials,
    cookie::{build_set_cookie, has_valid_cookie},
    htpasswd::Htpasswd,
};
use crate::{
    domain::{engine::AuthStatus, request::RequestHead},
    support::value::Secret,
};

/// The header that carries `access.token`.
const TOKEN_HEADER: &str = "x-robotgate-token";
const PASSWORD_CACHE_CAPACITY: usize = 256;

/// Limits bcrypt, which is CPU-intensive by design, to half of the cores.
static BCRYPT_PERMITS: LazyLock<Semaphore> = LazyLock::new(|| {
    let parallelism = thread::available_parallelism();
    Semaphore::new(parallelism.map_or(1, |core_count| core_count.get().div_ceil(2)))
});

/// Holds the secrets of one staging site.
pub struct Authenticator {
    users: Htpasswd,
    token: Option<Secret>,
    signing_key: hmac::Key,
    /// Recent bcrypt results, keyed by the HMAC of the user name and password.
    password_cache: Cache<Vec<u8>, bool>,
}

#[derive(Debug, Default)]
pub struct AuthResult {
    pub status: AuthStatus,
    /// Whether the Authorization header is meant for robotgate and must not reach the upstream.
    pub should_strip_authorization: bool,
    /// The Set-Cookie value after a new password login.
    pub set_cookie: Option<String>,
}

impl Authenticator {
    /// `cookie_key` signs login cookies.
    pub fn new(users: Htpasswd, token: Option<Secret>, cookie_key: &[u8]) -> Self {
        let signing_key = hmac::Key::new(hmac::HMAC_SHA256, cookie_key);
        Self { users, token, signing_key, password_cache: Cache::new(PASSWORD_CACHE_CAPACITY) }
    }

    pub fn users(&self) -> &Htpasswd {
        &self.users
    }

    /// Returns the result for an open path. Verifying a password there would allow brute-force
    /// attempts that emit no event, so a known user's password is stripped without verification.
    pub fn skip_authentication(&self, head: &RequestHead) -> AuthResult {
        let should_strip_authorization = BasicCredentials::from_request(head)
            .is_some_and(|credentials| self.users.get_hash(&credentials.user).is_some());
        AuthResult { should_strip_authorization, ..AuthResult::default() }
    }

    pub async fn authenticate_request(&self, attempt: LoginAttempt<'_>) -> AuthResult {
        let has_cookie = has_valid_cookie(&self.signing_key, &self.users, &attempt);
        let status = if has_cookie || attempt.is_allowed_address {
            AuthStatus::Accepted
        } else {
            self.verify_token(&attempt)
        };
        let is_authenticated = status == AuthStatus::Accepted;
        let Some(BasicCredentials { user, password }) =
            BasicCredentials::from_request(attempt.head)
        else {
            return AuthResult { status, ..AuthResult::default() };
        };
        // If the client is already authenticated, an unknown user name is meant for the upstream.
        let user_hash = self.users.get_hash(&user);
        let dummy_hash = self.users.get_dummy_hash().filter(|_| !is_authenticated);
        let Some(hash) = user_hash.or(dummy_hash) else {
            return AuthResult { status, ..AuthResult::default() };
        };
        let password_status =
            self.verify_password(&attempt, &user, password, hash, is_authenticated).await;
        let is_new_login = password_status == AuthStatus::Accepted && !has_cookie;
        AuthResult {
            status: if is_authenticated { status } else { password_status },
            // A rate-limited password is unverified and may be valid, so it is stripped too.
            should_strip_authorization: user_hash.is_some()
                && password_status != AuthStatus::Rejected,
            set_cookie: is_new_login
                .then(|| build_set_cookie(&self.signing_key, &user, hash, &attempt)),
        }
    }

    fn verify_token(&self, attempt: &LoginAttempt) -> AuthStatus {
        let (Some(token), Some(candidate)) = (&self.token, attempt.head.get(TOKEN_HEADER)) else {
            return AuthStatus::Absent;
        };
        match attempt.get_retry_delay(CredentialKind::Token) {
            Some(delay) => AuthStatus::Throttled(delay),
            None => attempt.record_result(CredentialKind::Token, token.matches(candidate)),
        }
    }

    /// `is_authenticated` is whether another method has already accepted the request.
    async fn verify_password(
        &self,
        attempt: &LoginAttempt<'_>,
        user: &str,
        password: Vec<u8>,
        hash: &str,
        is_authenticated: bool,
    ) -> AuthStatus {
        let cache_key =
            hmac::sign(&self.signing_key, &[b"basic\0", user.as_bytes(), b":", &password].concat());
        let cache_key = cache_key.as_ref();
        if let Some(status) = self.resolve_without_hashing(attempt, cache_key, is_authenticated) {
            return status;
        }
        let permit = BCRYPT_PERMITS.acquire().await;
        // An earlier request in the queue may have cached the result or reached the rate limit.
        if let Some(status) = self.resolve_without_hashing(attempt, cache_key, is_authenticated) {
            return status;
        }
        // The blocking task owns the permit, so a client disconnect does not release it early.
        let hash = hash.to_owned();
        let verify_hash = move || (bcrypt::verify(password, &hash).unwrap_or(false), permit);
        let Ok((is_match, _permit)) = tokio::task::spawn_blocking(verify_hash).await else {
            return AuthStatus::Rejected;
        };
        let is_valid = is_match && self.users.get_hash(user).is_some();
        self.password_cache.insert(cache_key.into(), is_valid);
        attempt.record_result(CredentialKind::Password, is_valid)
    }

    /// Returns the status of a password if the rate limit or the cache determines it.
    fn resolve_without_hashing(
        &self,
        attempt: &LoginAttempt,
        cache_key: &[u8],
        is_authenticated: bool,
    ) -> Option<AuthStatus> {
        let cached_result = self.password_cache.get(cache_key);
        if is_authenticated && cached_result == Some(false) {
            return Some(AuthStatus::Rejected);
        }
        // The rate limit takes precedence, or cache hits would allow unlimited attempts.
        if let Some(delay) = attempt.get_retry_delay(CredentialKind::Password) {
            return Some(AuthStatus::Throttled(delay));
        }
        cached_result.map(|is_valid| attempt.record_result(CredentialKind::Password, is_valid))
    }
}

/// Compares only `users`. The other fields derive from site settings, which the caller compares.
impl PartialEq for Authenticator {
    fn eq(&self, other: &Self) -> bool {
        self.users == other.users
    }
}
