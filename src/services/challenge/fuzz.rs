//! The fuzz check for the pass cookie, the challenge form and its redirect.

use aws_lc_rs::hmac;
use http::HeaderValue;
use url::Url;

use super::{
    FormMethod, FormSubmission, PASS_COOKIE_NAME, PassSigner, TokenKind,
    form::TOKEN_FIELD,
    format_location, is_form_post, split_pass_parameter,
    translations::{TRANSLATIONS, negotiate_language},
};
use crate::{
    domain::limit::{NameHash, PassId},
    fuzz::{FuzzCheck, LenientRequest, to_seeds},
    support::time::Timestamp,
};

impl FuzzCheck {
    pub(crate) const CHALLENGE: Self = Self {
        check_input: check_challenge,
        build_seeds: || {
            let key = create_key();
            let [token, pass] = sign_tokens(create_signer(&key));
            to_seeds(&[
                &format!("GET /a?{TOKEN_FIELD}={token}.YT0x\nAccept-Language: xx, de-CH;q=0.8"),
                &format!("GET //a?b&robotgate-pass={pass}\nCookie: a; {PASS_COOKIE_NAME}={pass}"),
                "POST /\\a\nContent-Length: 60\nContent-Type: application/x-www-form-urlencoded",
            ])
        },
    };
}

fn create_key() -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, b"fuzz")
}

fn create_signer(local_key: &hmac::Key) -> PassSigner<'_> {
    PassSigner { site: NameHash(1), local_key, shared_key: None }
}

fn sign_tokens(signer: PassSigner) -> [String; 2] {
    [TokenKind::Form, TokenKind::Pass].map(|kind| signer.sign_token(kind, PassId(7), Timestamp(9)))
}

fn check_challenge(input: &[u8]) {
    let (request, key) = (LenientRequest::new(input), create_key());
    let (head, signer) = (request.as_head(), create_signer(&key));
    let ([token, pass], (path, query)) = (sign_tokens(signer), head.split_target());
    let candidates = (head.iter_cookie_values(PASS_COOKIE_NAME))
        .chain(query.and_then(FormSubmission::parse).map(|form| form.token))
        .chain(split_pass_parameter(head.target).map(|(_, pass)| pass));
    for candidate in candidates {
        for (kind, issued) in [(TokenKind::Form, &token), (TokenKind::Pass, &pass)] {
            let expected = (candidate == issued.as_bytes()).then_some(PassId(7));
            assert_eq!(signer.verify_token(kind, candidate, Timestamp(0)), expected);
        }
    }

    let mut form_data = format!("{TOKEN_FIELD}=");
    FormMethod::Get.write_field_value(&token, query, &mut form_data);
    let expected = FormSubmission { token: token.as_bytes(), original_query: query.map(Vec::from) };
    assert_eq!(FormSubmission::parse(form_data.as_bytes()), Some(expected));

    if path.starts_with(b"/") {
        let (location, original) =
            (format_location(path, query, Some(&pass)), format_location(path, query, None));
        assert!(HeaderValue::from_str(&location).is_ok(), "{location:?}");
        let url = Url::parse("https://a.example/").and_then(|base| base.join(&location));
        assert_eq!(url.as_ref().map(Url::host_str), Ok(Some("a.example")), "{location:?}");
        let expected = (original.as_bytes(), pass.as_bytes());
        assert_eq!(split_pass_parameter(location.as_bytes()), Some(expected));
    }
    assert!(negotiate_language(head.iter_list_items("accept-language")) < TRANSLATIONS.len());
    is_form_post(head.method, |name| {
        head.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value)
    });
}
