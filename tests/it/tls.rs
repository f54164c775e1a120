//! TLS termination and HTTP/2.

use std::io::Write;

use crate::{harness::*, proxying::timeouts::assert_timeout_applies};

/// Returns a directory with a certificate for `example.com`, and the issuing authority.
fn create_certificate_fixture() -> (TestDirectory, CertificateAuthority) {
    let directory = TestDirectory::with_files(&[("robots.txt", ROBOTS_TXT)]);
    let authority = CertificateAuthority::new(&directory);
    authority.issue_certificate(&directory, "site", &["example.com"]);
    (directory, authority)
}

/// Returns the certificate that is served for `name`. For an IP address, no SNI is sent.
fn fetch_server_certificate(
    server: &TestServer,
    authority: &CertificateAuthority,
    name: &str,
) -> Vec<u8> {
    let stream = authority
        .connect_tls(Http1Connection::connect_socket(server.get_listener_address("tls")), name)
        .unwrap();
    stream.conn.peer_certificates().unwrap()[0].to_vec()
}

#[test]
fn selects_certificate_by_sni_and_defaults_to_first() {
    let (directory, authority) = create_certificate_fixture();
    let default_certificate =
        authority.issue_certificate(&directory, "a", &["a.test", "127.0.0.1"]);
    let wildcard_certificate =
        authority.issue_certificate(&directory, "b", &["b.test", "*.b.test"]);
    let exact_certificate = authority.issue_certificate(&directory, "c", &["shop.b.test"]);
    let certificate_entries =
        ["a", "b", "c"].map(|stem| format!("{{ cert: {stem}.pem, key: {stem}.key }}"));
    let tls_config = format!(
        "tls: {{ listen: '127.0.0.1:0', certificates: [{}] }}",
        certificate_entries.join(", ")
    );
    let config = build_site_config(&MockUpstream::start(), "").replace("listen: 127.0.0.1:0\n", "")
        + &tls_config;
    let server = TestServer::start(&directory, &config);
    assert_eq!(server.get_listener_addresses("proxy"), []);
    for (name, expected) in [
        ("a.test", &default_certificate),
        ("127.0.0.1", &default_certificate),
        ("B.test", &wildcard_certificate),
        ("www.b.test", &wildcard_certificate),
        ("shop.b.test", &exact_certificate),
    ] {
        assert!(fetch_server_certificate(&server, &authority, name) == *expected, "{name}");
    }
}

#[test]
fn reloads_renewed_certificate_and_rejects_invalid_one() {
    let (upstream, (directory, authority)) = (MockUpstream::start(), create_certificate_fixture());
    let server = TestServer::start(&directory, &(build_site_config(&upstream, "") + TLS_CONFIG));
    let (original_certificate, mut existing_connection) = (
        fetch_server_certificate(&server, &authority, "example.com"),
        authority.connect_http1(server.get_listener_address("tls")),
    );

    authority.issue_certificate(&directory, "other", &["example.com"]);
    directory.replace("site.pem", directory.read("other.pem"));
    server.wait_for_log("keeping the last good");
    assert!(fetch_server_certificate(&server, &authority, "example.com") == original_certificate);

    let renewed_certificate = authority.issue_certificate(&directory, "site", &["example.com"]);
    wait_until("the renewed certificate", || {
        fetch_server_certificate(&server, &authority, "example.com") == renewed_certificate
    });
    assert_eq!(existing_connection.send(&get("/")).status, 200);
}

#[test]
fn prefers_post_quantum_then_cheapest_key_exchange() {
    use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768};
    let (directory, authority) = create_certificate_fixture();
    let server = TestServer::start(
        &directory,
        &(build_site_config(&MockUpstream::start(), "") + TLS_CONFIG),
    );
    let groups = [X25519MLKEM768, X25519, SECP256R1, SECP384R1];
    for first_index in 0..groups.len() {
        let offered = &groups[first_index..];
        let selected = authority.negotiate_group(server.get_listener_address("tls"), offered);
        assert_eq!(selected, offered[0].name());
    }
    let reversed = [SECP384R1, SECP256R1, X25519];
    assert_eq!(
        authority.negotiate_group(server.get_listener_address("tls"), &reversed),
        X25519.name()
    );
}

#[test]
fn invalid_certificate_exits_1_with_file_name() {
    let (directory, authority) = create_certificate_fixture();
    authority.issue_certificate(&directory, "other", &["example.com"]);
    directory.write("junk.txt", "not PEM");
    for (valid_file, invalid_file) in [
        ("site.pem", "absent.pem"),
        ("site.pem", "junk.txt"),
        ("site.key", "junk.txt"),
        ("site.key", "other.key"),
    ] {
        let config = build_site_config(&MockUpstream::start(), "")
            + &TLS_CONFIG.replace(valid_file, invalid_file);
        TestServer::build_command(&directory, &config)
            .output()
            .assert_exit_code(1)
            .assert_output_contains(&[invalid_file]);
    }
}

#[test]
fn translates_http2_request_to_http1_for_upstream() {
    let upstream =
        MockUpstream::with_handler(|request| Response::new_chunked(200, request.body.clone()));
    let (directory, authority) = create_certificate_fixture();
    let server = TestServer::start(&directory, &(build_site_config(&upstream, "") + TLS_CONFIG));
    let mut http2 = authority.connect_http2(server.get_listener_address("tls"));

    http2.send(&get("/a?b").header("Cookie", "a=1").header("Cookie", "b=2"));
    let received = upstream.wait_for_last_request();
    assert_eq!(received.target, "/a?b");
    assert_eq!(received.headers.get_all("host"), ["example.com"]);
    assert_eq!(received.headers.get_all("cookie"), ["a=1; b=2"]);
    assert_eq!(received.headers.get_all("x-forwarded-proto"), ["https"]);
    assert_eq!(received.headers.get("transfer-encoding"), None);

    let (post, body) = (build_request("POST", "/"), vec![7; 300_000]);
    for request in [post.clone().body(body.clone()), post.chunked_body(body.clone())] {
        assert!(http2.send(&request).body == body);
    }
}

#[test]
fn http2_head_and_304_responses_have_no_body() {
    let (upstream, (directory, authority)) = (MockUpstream::start(), create_certificate_fixture());
    let server = TestServer::start(
        &directory,
        &(build_site_config(&upstream, "enforce: block") + TLS_CONFIG),
    );
    drop(upstream);
    let mut http2 = authority.connect_http2(server.get_listener_address("tls"));
    for (request, status) in [
        (build_request("HEAD", "/robots.txt"), 200),
        (build_request("HEAD", "/private").user_agent(GPTBOT), 403),
        (build_request("HEAD", "/"), 502),
        (get("/robots.txt").header("If-None-Match", "*"), 304),
    ] {
        let response = http2.send(&request);
        assert_eq!((response.status, response.to_text().as_str()), (status, ""));
    }
}

#[test]
fn http2_limits_stream_count_header_size_and_idle_time() {
    let (upstream, (directory, authority)) = (MockUpstream::start(), create_certificate_fixture());
    let server = TestServer::start(
        &directory,
        &(build_site_config(&upstream, "") + TLS_CONFIG + "limits: { idle: 1s, head: 1s }"),
    );
    let connect = || authority.connect_http2(server.get_listener_address("tls"));
    let oversized_result = connect().try_send(&get("/large").header("Cookie", &"a".repeat(70_000)));
    assert!(!oversized_result.is_ok_and(|response| response.status != 431));

    let (unused_connection, mut used_connection) = (connect(), connect());
    used_connection.send(&get("/"));
    assert!(used_connection.get_max_streams() <= 256);
    assert_timeout_applies("limits.head", || unused_connection.wait_until_closed());
    assert_timeout_applies("limits.idle", || used_connection.wait_until_closed());
    assert_eq!(upstream.get_targets(), ["/"]);
}

#[test]
fn closes_upstream_when_http2_client_stalls_or_disconnects() {
    let (upstream, abort_receiver) = MockUpstream::with_large_response();
    let (directory, authority) = create_certificate_fixture();
    for (write_timeout, should_stay_connected) in [("300ms", true), ("1h", false)] {
        let limits = format!("limits: {{ write: {write_timeout}, idle: 1h }}");
        let server = TestServer::start(
            &directory,
            &(build_site_config(&upstream, "") + TLS_CONFIG + &limits),
        );
        let mut http2 = authority.connect_http2(server.get_listener_address("tls"));
        let _open_stream =
            should_stay_connected.then_some((http2.start_request(&get("/")).unwrap(), http2));
        let is_aborted =
            assert_timeout_applies("limits.write", || abort_receiver.recv_timeout(TEST_TIMEOUT));
        assert_eq!(is_aborted, Ok(true), "{write_timeout}");
    }
}

#[test]
fn body_timeout_aborts_stalled_http2_upload() {
    let (upstream, (directory, authority)) = (MockUpstream::start(), create_certificate_fixture());
    let config = build_site_config(&upstream, "origin: { read_timeout: 1h }")
        + TLS_CONFIG
        + "limits: { body: 300ms }";
    let server = TestServer::start(&directory, &config);
    let stalled_request = build_request("POST", "/").header("Content-Length", "9");
    let mut http2 = authority.connect_http2(server.get_listener_address("tls"));
    let response = assert_timeout_applies("limits.body", || http2.try_send(&stalled_request));
    assert!(!response.is_ok_and(|response| response.status != 408));
}

#[test]
fn http2_host_header_cannot_override_authority() {
    let (upstream, (directory, authority)) = (MockUpstream::start(), create_certificate_fixture());
    let server = TestServer::start(
        &directory,
        &(build_site_config(&upstream, "hosts: example.com") + TLS_CONFIG),
    );
    let mut http2 = authority.connect_http2(server.get_listener_address("tls"));
    assert_eq!(http2.send(&get("/").header("Host", "example.com")).status, 200);
    http2.try_send(&get("/").header("Host", "other.test")).ok();
    for request in upstream.get_requests() {
        assert_eq!(request.headers.get_all("host"), ["example.com"]);
    }
}

#[test]
fn closes_connection_on_stalled_or_invalid_handshake() {
    let (upstream, (directory, _)) = (MockUpstream::start(), create_certificate_fixture());
    let server = TestServer::start(
        &directory,
        &(build_site_config(&upstream, "") + TLS_CONFIG + "limits: { head: 300ms }"),
    );

    for bytes in [vec![], b"\x16\x03\x01\x02\0".to_vec(), get("/").to_bytes()] {
        let mut connection = Http1Connection::connect(server.get_listener_address("tls"));
        connection.write(bytes).unwrap();
        assert_timeout_applies("limits.head", || connection.read_until_closed());
    }
    assert!(upstream.get_requests().is_empty());
}

#[test]
fn reads_proxy_protocol_header_before_tls_handshake() {
    let (upstream, (directory, authority)) = (MockUpstream::start(), create_certificate_fixture());
    let server = TestServer::start(
        &directory,
        &(build_site_config(&upstream, "") + TLS_CONFIG + "proxy_protocol: true"),
    );
    let mut socket = Http1Connection::connect_socket(server.get_listener_address("tls"));
    socket.write_all(b"PROXY TCP4 192.0.2.1 198.51.100.1 4711 443\r\n").unwrap();
    Http1Connection::from_stream(authority.connect_tls(socket, "example.com").unwrap())
        .send(&get("/"));
    assert_eq!(upstream.wait_for_last_request().headers.get("x-real-ip"), Some("192.0.2.1"));
}
