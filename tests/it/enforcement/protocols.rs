//! A request without a body is filtered without pingora-proxy. Its responses and events must equal
//! those of the other code paths.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{select, subsequence},
    strategy::ValueTree,
    test_runner::TestRunner,
};

use crate::harness::*;

fn generate_requests() -> impl Strategy<Value = Request> {
    let segments = &[
        "private",
        "private",
        "robots.txt",
        "slow",
        "logged",
        "trap",
        "up",
        "a",
        "..",
        ".",
        "",
        "%70rivate",
        "a%2Fb",
        "é",
    ];
    let headers = vec![
        ("Range", "bytes=0-3"),
        ("Accept-Encoding", "gzip"),
        ("Cookie", "a=1"),
        ("Sec-Fetch-Site", "cross-site"),
        ("Sec-Purpose", "prefetch"),
        ("User-Agent", GOOGLEBOT),
        ("X-Forwarded-For", "198.51.100.7"),
        ("X-Robotgate-Token", "let-the-tests-in-please"),
    ];
    (
        select(&["GET", "GET", "HEAD", "POST", "OPTIONS"]),
        vec(select(segments), 1..3),
        select(&["", "", "?", "?a=1&b"]),
        select(&["example.com", "example.com", "EXAMPLE.com.:80", "staging.test", "unknown.test"]),
        select(&[GPTBOT, GPTBOT, GOOGLEBOT, CHROME, CURL, FEEDLY, "a\"b\\ébot/1", ""]),
        prop_oneof![(1..40).prop_map(|octet| format!("192.0.2.{octet}")), Just("junk".into())],
        subsequence(headers, 0..3),
        select(&["*", "\"older\""]),
    )
        .prop_map(|(method, path, query, host, user_agent, client, headers, if_none_match)| {
            let target = format!("/{}{query}", path.join("/"));
            let request = build_request(method, &target)
                .host(host)
                .user_agent(user_agent)
                .forwarded_for(&client);
            let request = request.header("If-None-Match", if_none_match);
            headers.iter().fold(request, |request, (name, value)| request.header(name, value))
        })
}

/// Returns the parts of `response` that do not depend on the clock or the protocol.
fn normalize_response(response: Response) -> impl PartialEq + std::fmt::Debug {
    let variable_headers = ["date", "connection", "retry-after", "set-cookie", "x-request-id"];
    let header_presence = ["date", "retry-after", "set-cookie", "x-request-id"]
        .map(|name| response.headers.get(name).is_some());
    (
        response.status,
        response.headers.to_normalized(&variable_headers),
        header_presence,
        response.to_masked_text(),
    )
}

#[test]
fn direct_path_matches_http1_with_body_and_http2() {
    let upstream = MockUpstream::start();
    let robots = format!("{ROBOTS_TXT}Disallow: /slow\nDisallow: /logged\nDisallow: /trap\n");
    let directory = TestDirectory::with_files(&[("robots.txt", &robots)]);
    let authority = CertificateAuthority::new(&directory);
    authority.issue_certificate(&directory, "site", &["example.com"]);
    let settings = "hosts: example.com, enforce: block, traps: [/trap], \
                    limit: { rate: 1/h, burst: 1 }, ban: { after: 5, within: 1h, for: 1h }, \
                    on_violation: [{ paths: /slow, enforce: limit }, { paths: /logged, enforce: log }]";
    let config = format!(
        "{}  - {{ hosts: staging.test, upstream: {}, environment: staging, \
         access: {{ token: let-the-tests-in-please }} }}\nhealth_path: /up\n{TLS_CONFIG}",
        build_site_config(&upstream, settings),
        upstream.get_url()
    );
    // Each code path uses a separate process, so that all three have the same rate limit and ban
    // state.
    directory.write("robotgate.yaml", config);
    let build_serve_command =
        || build_robotgate_command(["serve", "--config", "robotgate.yaml"]).current_dir(&directory);
    let servers = [(); 3].map(|()| TestServer::launch(build_serve_command()));
    let (mut without_body, mut with_body) = (servers[0].connect(), servers[1].connect());
    let mut http2 = authority.connect_http2(servers[2].get_listener_address("tls"));

    let (strategy, mut runner) = (generate_requests(), TestRunner::deterministic());
    let mut statuses = std::collections::BTreeSet::new();
    for _ in 0..1000 {
        let request = strategy.new_tree(&mut runner).unwrap().current();
        let response = without_body.send(&request);
        statuses.insert(response.status);
        let expected = normalize_response(response);
        assert_eq!(
            normalize_response(with_body.send(&request.clone().body("x"))),
            expected,
            "{request:?}"
        );
        assert_eq!(normalize_response(http2.send(&request)), expected, "{request:?}");
    }
    assert!(statuses.is_superset(&[200, 304, 403, 421, 429].into()), "{statuses:?}");

    drop((without_body, with_body, http2));
    let [direct_path_events, other_event_lists @ ..] = servers.map(|server| {
        let mut events =
            Vec::from_iter(server.stop_and_get_violations().into_iter().map(|mut event| {
                (event["@timestamp"], event["event"]["id"]) = Default::default();
                event["http"]["request"]["id"].take();
                event.to_string()
            }));
        events.sort();
        events
    });
    assert!(direct_path_events.len() > 50);
    for events in other_event_lists {
        assert_eq!(
            events.iter().zip(&direct_path_events).find(|(actual, expected)| actual != expected),
            None
        );
        assert_eq!(events.len(), direct_path_events.len());
    }
}
