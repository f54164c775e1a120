//! The direct path and pingora-proxy give the upstream the same request and the client the same
//! response, also when the upstream fails.
//!
//! An absolute-form target sends an HTTP/1.1 request through pingora-proxy, and a body sends an
//! HTTP/2 request through it.

mod cases;

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};

use self::cases::{Case, Fault, generate_cases};
use super::fixtures::close_connection;
use crate::harness::*;

const CASE_COUNT: usize = 400;

/// The trace log has one such line for each request that does not take the direct path.
const PINGORA_LOG_LINE: &str = "pingora-proxy received a request";

/// The case that both upstreams are serving, and the requests that they have received for it.
type UpstreamState = Arc<Mutex<Option<(Case, Vec<Request>)>>>;

type Fields = Vec<(String, String)>;

#[derive(Debug, PartialEq)]
struct Outcome {
    /// The method, target and headers of the first attempt.
    upstream_request: Option<(String, String, Fields)>,
    attempt_count: usize,
    /// The interim and final responses, or `None` if the final one was truncated.
    responses: Option<Vec<ResponseSummary>>,
}

#[derive(Debug, PartialEq)]
struct ResponseSummary {
    status: u16,
    headers: Fields,
    body: String,
}

struct Fixture {
    server: TestServer,
    authority: CertificateAuthority,
    state: UpstreamState,
    _upstreams: [MockUpstream; 2],
}

impl Fixture {
    fn start() -> Self {
        let state = UpstreamState::default();
        let upstreams = [start_upstream(state.clone()), start_upstream(state.clone())];
        let [first_url, second_url] = upstreams.each_ref().map(MockUpstream::get_url);
        let common_keys = format!("upstream: ['{first_url}', '{second_url}'], robots: robots.txt");
        let config = format!(
            "{TLS_CONFIG}listen: 127.0.0.1:0\nthreads: 1\ntrusted_proxies: [127.0.0.1]\nsites:
  - {{ hosts: example.com, {common_keys} }}
  - {{ hosts: full.test, {common_keys}, challenge: true, identity_headers: true,
       headers: {{ X-Frame-Options: DENY, Set-Cookie: site=1 }} }}
  - {{ hosts: staging.test, {common_keys}, environment: staging, access: public }}
  - {{ hosts: timeout.test, {common_keys}, origin: {{ read_timeout: 100ms }} }}\n"
        );
        let directory = TestDirectory::with_files(&[("robots.txt", ROBOTS_TXT)]);
        let authority = CertificateAuthority::new(&directory);
        authority.issue_certificate(&directory, "site", &["example.com"]);
        let command = TestServer::build_command(&directory, &config);
        let server = TestServer::launch(command.env("ROBOTGATE_LOG", "robotgate=trace"));
        Self { server, authority, state, _upstreams: upstreams }
    }

    fn run_case(&self, case: &Case, request: &Request, is_http2: bool) -> Outcome {
        // The number of retries depends on whether a connection is reused, so both upstreams start
        // with a pooled one. These requests also fail if the previous case has corrupted it.
        for _ in 0..2 {
            let response = self.server.send(&get("/warm-up"));
            assert_eq!((response.status, &*response.to_text()), (200, "warm-up"));
        }
        *self.state.lock() = Some((case.clone(), Vec::new()));
        let responses = if is_http2 { self.send_http2(request) } else { self.send_http1(request) };
        let (_, attempts) = self.state.lock().take().unwrap();
        // The test adds the body that selects pingora-proxy on HTTP/2.
        let ignored_name = if is_http2 { "content-length" } else { "" };
        let summarize_request = |request: &Request| {
            let path = request
                .target
                .strip_prefix("http://")
                .map_or(&*request.target, |rest| &rest[rest.find('/').unwrap()..]);
            let headers = sort_headers(&request.headers, ignored_name);
            (request.method.clone(), path.to_owned(), headers)
        };
        let summarize_response = |response: Response| ResponseSummary {
            status: response.status,
            headers: sort_headers(&response.headers, "date"),
            body: response.to_text(),
        };
        Outcome {
            upstream_request: attempts.first().map(summarize_request),
            // A request with a body is rarely sent on a pooled connection, so it has fewer retries.
            attempt_count: attempts.len().min(if is_http2 { 2 } else { usize::MAX }),
            responses: responses.map(|list| list.into_iter().map(summarize_response).collect()),
        }
    }

    fn send_http1(&self, request: &Request) -> Option<Vec<Response>> {
        let mut connection = self.server.connect();
        let mut responses = vec![connection.try_send(request).ok()?];
        while responses.last()?.status < 200 {
            let response = match &*request.method {
                "HEAD" => connection.read_response_head(),
                _ => connection.read_response(),
            };
            responses.push(response.ok()?);
        }
        Some(responses)
    }

    fn send_http2(&self, request: &Request) -> Option<Vec<Response>> {
        let mut connection = self.authority.connect_http2(self.server.get_listener_address("tls"));
        Some(vec![connection.try_send(request).ok()?])
    }
}

fn start_upstream(state: UpstreamState) -> MockUpstream {
    MockUpstream::with_raw_handler(move |request, connection| {
        connection.read_body(&request.headers, 0)?;
        if request.target == "/warm-up" {
            return connection.write(Response::new(200, "warm-up").to_bytes());
        }
        let Some((case, attempt_index)) = state.lock().as_mut().map(|(case, attempts)| {
            attempts.push(request.clone());
            (case.clone(), attempts.len() - 1)
        }) else {
            return close_connection();
        };
        let (bytes, should_close) = case.build_upstream_output(attempt_index);
        for part in bytes.chunks(case.write_bytes) {
            connection.write(part)?;
        }
        if should_close { close_connection() } else { Ok(()) }
    })
}

/// Keeps the case of each name, and the order of the values that share a name.
fn sort_headers(headers: &Headers, ignored_name: &str) -> Fields {
    let mut fields = headers.0.clone();
    fields.retain(|(name, _)| !name.eq_ignore_ascii_case(ignored_name));
    fields.sort_by_key(|(name, _)| name.to_lowercase());
    fields
}

fn lowercase_request_headers(mut outcome: Outcome) -> Outcome {
    for (name, _) in outcome.upstream_request.iter_mut().flat_map(|(.., headers)| headers) {
        name.make_ascii_lowercase();
    }
    outcome
}

fn assert_paths_agree(is_http2: bool) {
    let fixture = Fixture::start();
    let (strategy, mut runner) = (generate_cases(is_http2), TestRunner::deterministic());
    let (mut statuses, mut attempt_counts) = (BTreeSet::new(), BTreeSet::new());
    for _ in 0..CASE_COUNT {
        let case = strategy.new_tree(&mut runner).unwrap().current();
        let mut pingora_request = case.request.clone();
        if is_http2 {
            pingora_request = pingora_request.body("x");
        } else {
            let host = case.request.headers.get("host").unwrap();
            pingora_request.target.insert_str(0, &format!("http://{host}"));
        }
        let mut outcomes = [&case.request, &pingora_request]
            .map(|request| fixture.run_case(&case, request, is_http2));
        if is_http2 {
            outcomes = outcomes.map(lowercase_request_headers);
        }
        if case.fault == Some(Fault::NoResponse) {
            // The timeout can expire before a busy upstream has read the request.
            for outcome in &mut outcomes {
                (outcome.upstream_request, outcome.attempt_count) = (None, 0);
            }
        }
        let [direct, expected] = outcomes;
        assert_eq!(direct, expected, "{case:?}");
        statuses.insert(direct.responses.and_then(|list| Some(list.last()?.status)));
        attempt_counts.insert(direct.attempt_count);
    }
    for status in [None, Some(200), Some(204), Some(304), Some(502), Some(504)] {
        assert!(statuses.contains(&status), "no case ended with {status:?}");
    }
    assert!(attempt_counts.contains(&2), "no case was retried");
    assert_eq!(fixture.server.stop().stderr.matches(PINGORA_LOG_LINE).count(), CASE_COUNT);
}

#[test]
fn both_paths_agree_on_http1() {
    assert_paths_agree(false);
}

#[test]
fn both_paths_agree_on_http2() {
    assert_paths_agree(true);
}
