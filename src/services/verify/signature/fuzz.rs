//! Fuzz checks for Web Bot Auth signatures and key sets.

use std::sync::{Arc, LazyLock};

use super::{
    KeySet, KeySource, SignatureResult, SignedAgent, SignedAgents, SignedRequest,
    agents::reset_checker,
    fields::join_field_lines,
    resolve_key_url,
    signer::{TestSigner, VALID_PARAMETERS},
};
use crate::{
    domain::request::RequestHead,
    fuzz::{FuzzCheck, LenientRequest, contains_bytes, to_seeds},
    support::time::Timestamp,
};

const NOW: Timestamp = Timestamp(2_000_000_000_000_000_000);

static AGENTS: LazyLock<SignedAgents> = LazyLock::new(|| {
    let keys = KeySet::from_json(TestSigner::from_seed(1).to_key_set().as_bytes());
    let keys = Arc::new(keys.expect("the key set is valid"));
    let key_url = resolve_key_url(&"https://agent.example".parse().expect("the URL is valid"));
    let keys = KeySource::File { path: "keys".into(), keys };
    SignedAgents(vec![SignedAgent { name: "Acme".into(), key_url, keys }])
});

/// The only request that the agent has signed.
static SIGNED_REQUEST: LazyLock<String> = LazyLock::new(|| {
    let components = [
        (r#""@method""#, "GET"),
        (r#""@authority""#, "a.example"),
        (r#""@request-target""#, "/a?q=x+y"),
        (r#""@query-param";name="q""#, "x%20y"),
        (r#""signature-agent";key="s""#, r#""https://agent.example""#),
        (r#""accept""#, "a, b"),
        (r#""accept";bs"#, ":YQ==:, :Yg==:"),
        (r#""priority";sf"#, "u=1, i"),
    ];
    let mut request = "GET /a?q=x+y\nHost: a.example\nAccept: a\nAccept: b\nPriority: u=1,i\n\
        Signature-Agent: s=\"https://agent.example\"\n"
        .to_owned();
    for (name, value) in
        TestSigner::from_seed(1).sign_components("s", &components, VALID_PARAMETERS)
    {
        request.extend([name, ": ", &value, "\n"]);
    }
    request
});

impl FuzzCheck {
    pub(crate) const SIGNATURE: Self = Self {
        check_input: check_signature,
        build_seeds: || {
            let modified = SIGNED_REQUEST
                .replace("@method", "@target-uri\" \"@scheme\" \"@path\" \"@query")
                .replace(";key=\"s\"", "")
                .replace("Agent: s=", "Agent: ");
            to_seeds(&[&SIGNED_REQUEST, &modified])
        },
    };
    pub(crate) const KEY_SET: Self = Self {
        check_input: check_key_set,
        build_seeds: || {
            let key_set = TestSigner::from_seed(2).to_key_set();
            to_seeds(&[&key_set.replace("\"kty", r#""use":"sig","nbf":1.5,"exp":4e12,"kty"#)])
        },
    };
}

/// A request verifies only if it has the signed content, whether or not the signature is cached.
fn check_signature(input: &[u8]) {
    let request = LenientRequest::new(input);
    let head = request.as_head();
    reset_checker();
    let is_accepted = is_valid(&head);
    assert!(is_valid(&LenientRequest::new(SIGNED_REQUEST.as_bytes()).as_head()));
    assert_eq!(is_valid(&head), is_accepted);
    if is_accepted {
        assert_eq!((head.method, head.target), ("GET", &b"/a?q=x+y"[..]));
        assert!(matches!(&*head.authority.to_ascii_lowercase(), b"a.example" | b"a.example:443"));
        assert_eq!(join_field_lines(&head, "accept"), Some(b"a, b".into()));
        assert!(contains_bytes(input, "4000000000") && contains_bytes(input, "//agent.example"));
    }
}

fn is_valid(head: &RequestHead) -> bool {
    let request =
        SignedRequest { head, is_https: true, client_address: None, received_at: NOW.into() };
    AGENTS.verify_request(&request, None) == SignatureResult::Valid("Acme")
}

fn check_key_set(input: &[u8]) {
    let Ok(key_set) = KeySet::from_json(input) else { return };
    let stored = serde_json::to_vec(&key_set).and_then(|bytes| serde_json::from_slice(&bytes));
    assert_eq!(stored.ok(), Some(key_set));
}
