use std::{fs, net::IpAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{
    SignatureResult::{Unchecked, Unsigned, Valid},
    directory::KeyLookup,
    signer::{TestSigner, VALID_PARAMETERS},
    *,
};
use crate::{
    domain::request::{Header, RequestHead},
    services::source::UrlPoller,
    support::time::{ClockReading, MonotonicTime, Timestamp},
    test_support::{
        MockUpstream, Response, TestDirectory, create_seeded_config, encode_text_variants,
        get_shared_data_path, wait_until,
    },
};

const AGENT_URL: &str = "https://signature-agent.test";
const QUOTED_URL: &str = "\"https://signature-agent.test\"";
const AGENT_NAME: &str = "AcmeAgent";
const AUTHORITY: (&str, &str) = ("\"@authority\"", "example.com");
const NOW_SECONDS: u64 = 2_000_000_000;

#[derive(Clone)]
struct TestRequest {
    authority: &'static str,
    target: &'static str,
    headers: Vec<(&'static str, String)>,
    client_address: IpAddr,
    now_seconds: u64,
    claimed_name: Option<&'static str>,
}

impl TestRequest {
    fn new(headers: Vec<(&'static str, String)>) -> Self {
        Self {
            authority: "example.com",
            target: "/a%20b?q=x+y&r=%7e",
            headers,
            client_address: [192, 0, 2, 1].into(),
            now_seconds: NOW_SECONDS,
            claimed_name: Some(AGENT_NAME),
        }
    }

    /// Builds a request whose signature is unique to `nonce`, and valid only for `authority`.
    fn with_nonce(nonce: u32, authority: &str, client_address: [u8; 4]) -> Self {
        let parameters = format!("{VALID_PARAMETERS};nonce=\"{nonce}\"");
        let headers = TestSigner::from_seed(1).sign_authority(AGENT_URL, authority, &parameters);
        Self { client_address: client_address.into(), ..Self::new(headers) }
    }

    fn verify_with<'a>(&self, agents: &'a SignedAgents) -> SignatureResult<'a> {
        let headers = self.headers.iter();
        let headers: Vec<_> =
            headers.map(|(name, value)| Header { name, value: value.as_bytes() }).collect();
        let (target, authority) = (self.target.as_bytes(), self.authority.as_bytes());
        let nanoseconds = self.now_seconds * 1_000_000_000;
        let request = SignedRequest {
            head: &RequestHead { method: "GET", target, authority, headers: &headers },
            is_https: true,
            client_address: Some(self.client_address),
            received_at: ClockReading {
                wall: Timestamp(nanoseconds),
                monotonic: MonotonicTime(nanoseconds),
            },
        };
        agents.verify_request(&request, self.claimed_name)
    }
}

fn build_agent(name: &str, url: &str, key_set: &str) -> SignedAgent {
    let keys = Arc::new(KeySet::from_json(key_set.as_bytes()).unwrap());
    let key_url = resolve_key_url(&url.parse().unwrap());
    SignedAgent { name: name.into(), key_url, keys: KeySource::File { path: "keys".into(), keys } }
}

fn build_default_agents() -> SignedAgents {
    SignedAgents(vec![
        build_agent(AGENT_NAME, AGENT_URL, &TestSigner::from_seed(1).to_key_set()),
        build_agent(
            "Other",
            "https://other.test/jwks.json",
            &TestSigner::from_seed(2).to_key_set(),
        ),
    ])
}

#[test]
#[ignore = "needs ../shared/data; .ci/run runs it"]
fn shared_data_vectors_verify_until_authority_time_or_key_changes() {
    let text = fs::read_to_string(get_shared_data_path("agents/web-bot-auth.jsonl")).unwrap();
    let mut verified_count = 0;
    for line in text.lines() {
        let vector: Value = serde_json::from_str(line).unwrap();
        let names = [
            ("Signature", "signature"),
            ("Signature-Input", "signature_input"),
            ("Signature-Agent", "signature_agent"),
        ];
        let headers = names.map(|(name, key)| Some((name, vector[key].as_str()?.to_owned())));
        let get_seconds = |key: &str| vector[key].as_u64().unwrap() / 1000;
        let mut request = TestRequest::new(headers.into_iter().flatten().collect());
        request.now_seconds = get_seconds("created_ms");
        let key_set = json!({ "keys": [vector["key"]] }).to_string();
        let agents = SignedAgents(vec![build_agent(AGENT_NAME, AGENT_URL, &key_set)]);
        if vector["signature_agent"].is_null() {
            // The signature does not cover an added header.
            request.headers.push(("Signature-Agent", QUOTED_URL.into()));
            assert_eq!(request.verify_with(&agents), Unsigned);
            continue;
        }
        let replace_text = |old_text: &str, new_text: &str| {
            let mut changed = request.clone();
            changed.headers[1].1 = changed.headers[1].1.replace(old_text, new_text);
            changed
        };
        let other_signer = TestSigner::from_seed(2);
        let other_agents =
            SignedAgents(vec![build_agent(AGENT_NAME, AGENT_URL, &other_signer.to_key_set())]);
        let key_id = request.headers[1].1.split("keyid=\"").nth(1).unwrap()[..43].to_owned();
        // The second iteration runs with the valid signature in the cache.
        for _ in 0..2 {
            for changed in [
                TestRequest { authority: "example.org", ..request.clone() },
                TestRequest { now_seconds: get_seconds("expires_ms") + 1, ..request.clone() },
                TestRequest { now_seconds: get_seconds("created_ms") - 61, ..request.clone() },
                replace_text("expires=", "expires=1"),
            ] {
                assert_eq!(changed.verify_with(&agents), Unsigned, "{line}");
            }
            for changed in [request.clone(), replace_text(&key_id, &other_signer.compute_key_id())]
            {
                assert_eq!(changed.verify_with(&other_agents), Unsigned, "{line}");
            }
            assert_eq!(request.verify_with(&agents), Valid(AGENT_NAME), "{line}");
        }
        verified_count += 1;
        // Each vector starts with an empty cache and a full budget.
        agents::reset_checker();
    }
    assert_eq!(verified_count, 2);
}

#[test]
fn resolves_request_components() {
    let agents = build_default_agents();
    for (identifier, value, is_valid) in [
        ("\"@method\"", "GET", true),
        ("\"@method\"", "POST", false),
        ("\"@scheme\"", "https", true),
        ("\"@target-uri\"", "https://example.com/a%20b?q=x+y&r=%7e", true),
        ("\"@request-target\"", "/a%20b?q=x+y&r=%7e", true),
        ("\"@path\"", "/a%20b", true),
        ("\"@query\"", "?q=x+y&r=%7e", true),
        ("\"@query-param\";name=\"q\"", "x%20y", true),
        ("\"@query-param\";name=\"r\"", "%7E", true),
        ("\"@query-param\";name=\"s\"", "", false),
        ("\"x-intent\"", "a=1,  b, c=2", true),
        ("\"x-intent\";sf", "a=1, b, c=2", true),
        ("\"x-intent\";key=\"b\"", "?1", true),
        ("\"x-intent\";bs", ":YT0xLCAgYg==:, :Yz0y:", true),
        ("\"x-intent\";tr", "a=1,  b, c=2", false),
        ("\"x-absent\"", "", false),
        ("\"@status\"", "200", false),
        (AUTHORITY.0, AUTHORITY.1, false),
    ] {
        let components = [AUTHORITY, ("\"signature-agent\"", QUOTED_URL), (identifier, value)];
        let mut headers =
            TestSigner::from_seed(1).sign_components("sig", &components, VALID_PARAMETERS);
        let other_headers =
            [("Signature-Agent", QUOTED_URL), ("X-Intent", " a=1,  b"), ("x-intent", "c=2")];
        headers.extend(other_headers.map(|(name, value)| (name, value.to_owned())));
        let request = TestRequest { authority: "Example.COM:443", ..TestRequest::new(headers) };
        assert_eq!(request.verify_with(&agents) == Valid(AGENT_NAME), is_valid, "{identifier}");
    }
}

#[test]
fn attributes_signature_to_covered_member_and_its_keys() {
    let agents = build_default_agents();
    let jwks_member = "\"https://other.test/jwks.json?v=2\";type=jwks_uri";
    let field = format!(
        "a={QUOTED_URL}, b={jwks_member}, c=\"{AGENT_URL}/x\", d={QUOTED_URL};type=cimd, \
         e=\"http://signature-agent.test\""
    );
    for (seed, key, value, expected) in [
        (1, "a", QUOTED_URL, Valid(AGENT_NAME)),
        (2, "b", jwks_member, Valid("Other")),
        (2, "a", QUOTED_URL, Unsigned),
        (1, "b", jwks_member, Unsigned),
        (1, "c", &format!("\"{AGENT_URL}/x\""), Unsigned),
        (1, "d", &format!("{QUOTED_URL};type=cimd"), Unsigned),
        (1, "e", "\"http://signature-agent.test\"", Unsigned),
    ] {
        let components = [AUTHORITY, (&format!("\"signature-agent\";key=\"{key}\""), value)];
        // An invalid signature precedes the one under test.
        let mut headers = TestRequest::with_nonce(0, "example.org", [0; 4]).headers[..2].to_vec();
        headers.extend(TestSigner::from_seed(seed).sign_components(
            "a",
            &components,
            VALID_PARAMETERS,
        ));
        headers.push(("Signature-Agent", field.clone()));
        assert_eq!(TestRequest::new(headers).verify_with(&agents), expected, "{seed} {key}");
    }
}

#[test]
fn rejects_signature_outside_profile() {
    let (agents, signer) = (build_default_agents(), TestSigner::from_seed(1));
    for parameters in [
        r#"created=1;expires=4000000000"#,
        r#"created=1;expires=4000000000;tag="other""#,
        r#"created=1;tag="web-bot-auth""#,
        r#"expires=4000000000;tag="web-bot-auth""#,
        r#"created=1;expires=4000000000;tag="web-bot-auth";alg="hmac-sha256""#,
    ] {
        let headers = signer.sign_authority(AGENT_URL, "example.com", parameters);
        assert_eq!(TestRequest::new(headers).verify_with(&agents), Unsigned, "{parameters}");
    }
    let mut headers =
        signer.sign_components("sig", &[("\"signature-agent\"", QUOTED_URL)], VALID_PARAMETERS);
    headers.push(("Signature-Agent", QUOTED_URL.into()));
    assert_eq!(TestRequest::new(headers).verify_with(&agents), Unsigned);
}

#[test]
fn address_budget_affects_only_that_address_and_refills() {
    let agents = build_default_agents();
    for nonce in 0..200 {
        let request = TestRequest::with_nonce(nonce, "example.org", [192, 0, 2, 1]);
        assert_eq!(request.verify_with(&agents), Unsigned);
    }
    let request = TestRequest::with_nonce(0, "example.com", [192, 0, 2, 1]);
    assert_eq!(request.verify_with(&agents), Unsigned);
    let other_request = TestRequest::with_nonce(1, "example.com", [192, 0, 2, 2]);
    assert_eq!(other_request.verify_with(&agents), Valid(AGENT_NAME));
    let later_request = TestRequest { now_seconds: NOW_SECONDS + 1, ..request };
    assert_eq!(later_request.verify_with(&agents), Valid(AGENT_NAME));
}

#[test]
fn flood_is_bounded_and_never_invalidates_real_signature() {
    let agents = build_default_agents();
    let verify_request = |nonce, authority, address| {
        TestRequest::with_nonce(nonce, authority, address).verify_with(&agents)
    };
    let (known_address, new_address) = ([192, 0, 2, 1], [192, 0, 2, 2]);
    for nonce in 0..150 {
        assert_eq!(verify_request(nonce, "example.com", known_address), Valid(AGENT_NAME));
    }
    let results = (0..=255).map(|index| verify_request(0, "example.org", [198, 51, 100, index]));
    assert_eq!(results.filter(|&result| result == Unsigned).count(), 100);

    assert_eq!(verify_request(200, "example.com", known_address), Valid(AGENT_NAME));
    assert_eq!(verify_request(0, "example.com", new_address), Valid(AGENT_NAME), "cached");
    let request = TestRequest::with_nonce(201, "example.com", new_address);
    assert_eq!(request.verify_with(&agents), Unchecked);
    for claimed_name in [None, Some("Googlebot")] {
        assert_eq!(TestRequest { claimed_name, ..request.clone() }.verify_with(&agents), Unsigned);
    }
    for nonce in 0..10 {
        assert_eq!(verify_request(nonce, "example.org", known_address), Unsigned);
    }
    assert_eq!(verify_request(202, "example.com", known_address), Unchecked);
}

#[test]
fn key_applies_only_within_its_validity_period() {
    let signer = TestSigner::from_seed(1);
    for period in [r#""nbf":1700000000,"exp":1800000000"#, r#""nbf":17e11,"exp":1800000000000"#] {
        let jwk = signer.to_jwk().replace('}', &format!(",\"kid\":\"a\",{period}}}"));
        let key_set = format!(r#"{{"keys": [7, {{"kty": "RSA"}}, {jwk}]}}"#);
        let keys = KeySet::from_json(key_set.as_bytes()).unwrap();
        let results = [1_699_999_999, 1_700_000_000, 1_800_000_000]
            .map(|time| keys.find_key(&signer.compute_key_id(), time).is_some());
        assert_eq!(results, [false, true, false]);
        assert_eq!(keys.find_key("a", 1_700_000_000), None);
    }
}

#[test]
fn reads_key_file_in_any_encoding() {
    let (directory, signer) = (TestDirectory::new(), TestSigner::from_seed(1));
    for (encoding, bytes) in encode_text_variants(&signer.to_key_set()) {
        let keys = KeySet::from_file(&directory.write("keys.json", bytes)).unwrap();
        assert!(keys.find_key(&signer.compute_key_id(), 0).is_some(), "{encoding}");
    }
    let path = directory.write("keys.json", r#"{"keys": [{"kty": "RSA"}]}"#);
    assert!(KeySet::from_file(&path).unwrap_err().to_string().contains("Ed25519"));
}

#[test]
fn directory_keeps_last_good_copy_and_follows_no_redirect() {
    let signer = TestSigner::from_seed(1);
    let response = Arc::new(Mutex::new(Response::new(200, signer.to_key_set())));
    let shared_response = response.clone();
    let server = MockUpstream::with_handler(move |_| shared_response.lock().clone());
    let url = format!("{}/keys", server.get_url()).parse().unwrap();
    let directory = KeyDirectoryRegistry::new(None, UrlPoller::default())
        .open_directory(&url, Duration::from_millis(1));
    let find_key = |now| directory.find_key(&signer.compute_key_id(), now);
    assert_eq!(find_key(Timestamp::now()), KeyLookup::Unknown);
    wait_until("the key to load", || matches!(find_key(Timestamp::now()), KeyLookup::Found(_)));
    assert_eq!(find_key(Timestamp::now() + Duration::from_hours(31 * 24)), KeyLookup::Unknown);

    *response.lock() = Response::new(302, r#"{"keys": []}"#).header("Location", "/other");
    let initial_count = server.get_requests().len();
    wait_until("two more downloads", || server.get_requests().len() >= initial_count + 2);
    assert!(matches!(find_key(Timestamp::now()), KeyLookup::Found(_)));
    assert!(server.get_targets().iter().all(|target| target == "/keys"));

    *response.lock() = Response::new(200, r#"{"keys": []}"#);
    wait_until("the key to be removed", || find_key(Timestamp(0)) == KeyLookup::Absent);
}

proptest! {
    #![proptest_config(create_seeded_config(200))]

    #[test]
    fn corrupted_header_never_verifies_for_other_authority(
        header_index in 0..3usize,
        position in any::<prop::sample::Index>(),
        replacement in "[ -~]{0,3}",
    ) {
        agents::reset_checker();
        let mut request = TestRequest::with_nonce(0, "example.org", [192, 0, 2, 1]);
        let value = &mut request.headers[header_index].1;
        let index = position.index(value.len());
        value.replace_range(index..=index, &replacement);
        let agents = build_default_agents();
        prop_assert_eq!(request.verify_with(&agents), Unsigned);
    }
}
