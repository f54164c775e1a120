//! The fuzz check for the login cookie, Basic credentials and htpasswd files.

use std::{path::Path, sync::LazyLock};

use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    Htpasswd, LoginAttempt,
    basic::BasicCredentials,
    cookie::{build_set_cookie, has_valid_cookie},
};
use crate::{
    domain::{
        limit::RateLimiter,
        request::{ClientInfo, PeerInfo, RequestHead, X_FORWARDED_FOR},
    },
    fuzz::{FuzzCheck, LenientRequest, contains_bytes, to_seeds},
    support::time::{MonotonicTime, Timestamp},
};

/// Well-formed, but the hash of no known password.
const HASH: &str = "$2y$04$abcdefghijklmnopqrstuuabcdefghijklmnopqrstuvwxyzabcde";

impl FuzzCheck {
    pub(crate) const LOGIN: Self = Self {
        check_input: check_login,
        build_seeds: || {
            to_seeds(&[
                &format!("GET /\nCookie: {}", issue_cookie(&LenientRequest::new(b"").as_head())),
                "GET /\nAuthorization: bAsic YW5uOmE6Yg==",
                &format!("# users\nann:{HASH}\nbob: {HASH}:comment\n"),
            ])
        },
    };
}

fn check_login(input: &[u8]) {
    let request = LenientRequest::new(input);
    check_cookie(&request.as_head());
    _ = BasicCredentials::from_request(&request.as_head());
    let encoded = BASE64_STANDARD.encode([b"ann:", input].concat());
    let text = format!("GET /\nAuthorization: Basic {encoded}");
    let parsed = BasicCredentials::from_request(&LenientRequest::new(text.as_bytes()).as_head());
    assert!(parsed.is_some_and(|parsed| parsed.user == "ann" && parsed.password == input));

    let parse_users = |text: &str| Htpasswd::parse(Path::new("users"), text);
    let text = String::from_utf8_lossy(input);
    assert!(parse_users(&text) == parse_users(&text.replace('\n', "\r\n")));
}

/// Only the issued cookie is valid, and only for its host. Both users have the same password.
fn check_cookie(head: &RequestHead) {
    let users = Htpasswd::parse(Path::new("users"), &format!("ann:{HASH}\nanm:{HASH}"));
    let (users, cookie) = (users.expect("the file is valid"), issue_cookie(head));
    let is_valid_for =
        |host| with_attempt(head, host, |key, attempt| has_valid_cookie(key, &users, attempt));
    assert!(!is_valid_for("b.example"));
    let mut values = head.iter_cookie_values("robotgate_login");
    let issued_value = cookie.split_once('=').unwrap_or_default().1;
    if is_valid_for("a.example") {
        // The expiry may have a sign or leading zeros, so the fields are compared separately.
        assert!(values.any(|value| issued_value.split('.').all(|it| contains_bytes(value, it))));
    } else {
        assert_ne!(values.next(), Some(issued_value.as_bytes()));
    }
}

/// Returns the `name=value` pair of a login as `ann` on `a.example`.
fn issue_cookie(head: &RequestHead) -> String {
    let header =
        with_attempt(head, "a.example", |key, attempt| build_set_cookie(key, "ann", HASH, attempt));
    header.split(';').next().unwrap_or_default().into()
}

fn with_attempt<T>(
    head: &RequestHead,
    host: &str,
    use_attempt: impl FnOnce(&hmac::Key, &LoginAttempt) -> T,
) -> T {
    static RATE_LIMITER: LazyLock<RateLimiter> = LazyLock::new(RateLimiter::default);
    let peer = PeerInfo { address: None, is_tls: false };
    let attempt = LoginAttempt {
        head,
        host,
        client_info: &ClientInfo::from_request(head, peer, X_FORWARDED_FOR, |_| false),
        is_allowed_address: false,
        rate_limiter: &RATE_LIMITER,
        now: Timestamp(0),
        monotonic_now: MonotonicTime(0),
    };
    use_attempt(&hmac::Key::new(hmac::HMAC_SHA256, b"fuzz"), &attempt)
}
