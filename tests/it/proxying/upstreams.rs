//! Upstream connections, load balancing and failover.

use std::{
    os::unix::net::UnixListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use super::{fixtures::close_connection, timeouts::assert_timeout_applies};
use crate::harness::*;

fn build_config(upstream_urls: &str, settings: &str) -> String {
    format!(
        "listen: 127.0.0.1:0\n\
         sites: [{{ upstream: [{upstream_urls}], origin: {{ {settings} }}, robots: robots.txt }}]\n"
    )
}

fn start_upstream_with_body(body: &'static str) -> MockUpstream {
    MockUpstream::with_handler(move |_| Response::new(200, body))
}

#[test]
fn connects_to_upstream_by_host_name_or_unix_socket() {
    let upstream = MockUpstream::start();
    let server = TestServer::with_config(&build_config(
        &format!("http://localhost:{}", upstream.address.port()),
        "",
    ));
    for _ in 0..4 {
        assert_eq!(server.send(&build_request("POST", "/").body("a")).to_text(), "origin");
    }
    assert_eq!(upstream.wait_for_last_request().headers.get("host"), Some("example.com"));

    let directory = TestDirectory::with_files(&[("robots.txt", ROBOTS_TXT)]);
    let listener = UnixListener::bind(directory.join("app.sock")).unwrap();
    let server = TestServer::start(&directory, &build_config("'unix:app.sock'", ""));
    thread::spawn(move || {
        let mut connections = listener.incoming().flatten().map(Http1Connection::from_stream);
        let mut connection = connections
            .find_map(|mut connection| connection.read_request_head().map(|_| connection).ok())
            .unwrap();
        connection.write("HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nunix")
    });
    assert_eq!(server.send(&get("/")).to_text(), "unix");
}

#[test]
fn verifies_https_upstream_certificate() {
    let (upstream, directory) =
        (MockUpstream::start(), TestDirectory::with_files(&[("robots.txt", ROBOTS_TXT)]));
    let authority = CertificateAuthority::new(&directory);
    let ca_setting = format!("ca: {:?}", directory.join("ca.pem"));
    for (certificate_name, url_host, ca_setting, status) in [
        ("localhost", "localhost", &*ca_setting, 200),
        ("127.0.0.1", "127.0.0.1", &ca_setting, 200),
        ("localhost", "localhost", "", 502),
        ("example.com", "localhost", &ca_setting, 502),
        ("localhost", "127.0.0.1", &ca_setting, 502),
    ] {
        authority.issue_certificate(&directory, "site", &[certificate_name]);
        let tls_server =
            TestServer::start(&directory, &(build_site_config(&upstream, "") + TLS_CONFIG));
        let url = format!("https://{url_host}:{}", tls_server.get_listener_address("tls").port());
        let server = TestServer::with_config(&build_config(&url, ca_setting));
        assert_eq!(
            server.send(&get("/")).status,
            status,
            "{url} as {certificate_name}, {ca_setting}"
        );
    }
}

#[test]
fn upstream_failure_returns_502_or_504_without_logging_query() {
    let unresponsive_upstream = MockUpstream::with_raw_handler(|_, _| Ok(()));
    let non_http_upstream =
        MockUpstream::with_raw_handler(|_, connection| connection.write("SSH-2.0\r\n\r\n"));
    let closing_upstream = MockUpstream::with_raw_handler(|_, _| close_connection());
    for (upstream_urls, settings, status) in [
        (format!("http://{}", find_free_address()), "", 502),
        ("'unix:absent.sock'".into(), "", 502),
        // No resolver sends a query for a label this long.
        (format!("http://{}.invalid", "a".repeat(64)), "", 502),
        (non_http_upstream.get_url(), "", 502),
        (closing_upstream.get_url(), "", 502),
        (unresponsive_upstream.get_url(), "read_timeout: 200ms", 504),
    ] {
        let server = TestServer::with_config(&build_config(&upstream_urls, settings));
        let request = get("/reset?token=hunter2");
        let response = assert_timeout_applies("origin.read_timeout", || server.send(&request));
        assert_eq!(response.status, status, "{upstream_urls}");
        assert_eq!(response.headers.get("cache-control"), Some("no-store"));
        assert_eq!(server.send(&get("/robots.txt")).status, 200);
        assert!(!server.stop().assert_exit_code(0).stderr.contains("hunter2"));
    }
}

#[test]
fn balances_upstreams_round_robin() {
    let (upstream_a, upstream_b) = (start_upstream_with_body("a"), start_upstream_with_body("b"));
    let server = TestServer::with_config(&build_config(
        &format!("{}, {}", upstream_a.get_url(), upstream_b.get_url()),
        "",
    ));
    // Each worker thread has its own rotation, and a connection stays on one thread.
    let mut connection = server.connect();
    let bodies = String::from_iter((0..10).map(|_| connection.send(&get("/")).to_text()));
    assert!(["ababababab", "bababababa"].contains(&&*bodies), "{bodies}");
}

#[test]
fn excludes_upstream_while_health_check_fails() {
    let health_flag = Arc::new(AtomicBool::new(false));
    let is_healthy = health_flag.clone();
    let recovering_upstream = MockUpstream::with_handler(move |request| {
        let is_down = request.target == "/up" && !is_healthy.load(Ordering::Relaxed);
        Response::new(if is_down { 503 } else { 200 }, "b")
    });
    let healthy_upstream = start_upstream_with_body("a");
    let server = TestServer::with_config(&build_config(
        &format!("{}, {}", healthy_upstream.get_url(), recovering_upstream.get_url()),
        "health: /up",
    ));
    let collect_bodies = || String::from_iter((0..4).map(|_| server.send(&get("/")).to_text()));
    wait_until("the unhealthy upstream to be excluded", || collect_bodies() == "aaaa");
    health_flag.store(true, Ordering::Relaxed);
    wait_until("the recovered upstream to be included", || collect_bodies().contains('b'));
}

#[test]
fn retries_post_only_after_connect_failure() {
    let (healthy_upstream, closing_upstream) =
        (MockUpstream::start(), MockUpstream::with_raw_handler(|_, _| close_connection()));
    let post = build_request("POST", "/pay").body("1");
    let server = TestServer::with_config(&build_config(
        &format!("http://{}, {}", find_free_address(), healthy_upstream.get_url()),
        "",
    ));
    assert_eq!([(); 4].map(|()| server.send(&post).status), [200; 4]);

    let server = TestServer::with_config(&build_config(
        &format!("{}, {}", closing_upstream.get_url(), healthy_upstream.get_url()),
        "",
    ));
    assert!([(); 4].map(|()| server.send(&post).status).contains(&502));
    assert_eq!(closing_upstream.get_requests().len() + healthy_upstream.get_requests().len(), 8);
}

#[test]
fn get_requests_fail_over_when_one_upstream_is_killed() {
    let (killed_upstream, remaining_upstream) = (MockUpstream::start(), MockUpstream::start());
    let server = TestServer::with_config(&build_config(
        &format!("{}, {}", killed_upstream.get_url(), remaining_upstream.get_url()),
        "",
    ));
    let load = LoadGenerator::start(server.get_proxy_address(), &get("/"));
    load.wait_for_requests(300);
    assert!(!killed_upstream.get_requests().is_empty());
    drop(killed_upstream);
    let killed_at = Instant::now();
    load.wait_for_requests(1000);
    let later_attempts =
        Vec::from_iter(load.finish().into_iter().filter(|attempt| attempt.started_at > killed_at));
    assert_eq!(
        later_attempts.iter().map(|attempt| &attempt.result).find(|&result| *result != Ok(200)),
        None
    );
    println!(
        "{} GET requests started after an upstream was killed; none failed",
        later_attempts.len()
    );
}

#[test]
#[ignore = "needs 5 s; .ci/run runs it"]
fn pooled_connection_expires_before_node_keep_alive_timeout() {
    let upstream = MockUpstream::start();
    let server = TestServer::with_config(&build_site_config(&upstream, ""));
    let post = build_request("POST", "/").body("a");
    server.send(&post);
    thread::sleep(Duration::from_secs(5));
    server.send(&post);
    assert_eq!((upstream.get_requests().len(), upstream.get_connection_count()), (2, 2));
}

#[test]
fn limits_retries_of_request_that_closes_upstream_connections() {
    let barrier = std::sync::Barrier::new(8);
    let upstream = MockUpstream::with_raw_handler(move |request, connection| {
        if request.target == "/crash" {
            return close_connection();
        }
        barrier.wait();
        connection.write("HTTP/1.1 204 No Content\r\n\r\n")
    });
    let server = TestServer::with_config(&(build_site_config(&upstream, "") + "threads: 1"));
    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| server.send(&get("/")))));
    assert_eq!(server.send(&build_request("DELETE", "/crash")).status, 502);
    assert!(upstream.get_targets().iter().filter(|target| *target == "/crash").count() <= 2);
}
