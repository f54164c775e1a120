//! Reuse and cancellation of upstream connections.

use std::{io::Read, sync::mpsc};

use super::fixtures::{close_connection, start_tls_server};
use crate::harness::*;

#[test]
fn reuses_one_connection_for_every_protocol_and_both_paths() {
    let upstream = MockUpstream::start();
    let (server, authority, _directory) =
        start_tls_server(&(build_site_config(&upstream, "") + "threads: 1"));
    let mut http1 = server.connect();
    let mut http2 = authority.connect_http2(server.get_listener_address("tls"));
    for request in [get("/"), build_request("HEAD", "/")] {
        assert_eq!((http1.send(&request).status, http2.send(&request).status), (200, 200));
    }
    assert_eq!(http1.send_raw("GET / HTTP/1.0\r\n\r\n").status, 200);
    assert_eq!(http2.send(&get("/")).status, 200);
    assert_eq!(upstream.get_connection_count(), 1);
}

#[test]
fn reuses_connection_after_head_response_without_length() {
    let upstream =
        MockUpstream::with_raw_handler(|_, connection| connection.write("HTTP/1.1 200 OK\r\n\r\n"));
    let server = TestServer::with_config(&build_site_config(&upstream, ""));
    let mut connection = server.connect();
    for target in ["/", "http://example.com/", "/"] {
        let response = connection.send(&build_request("HEAD", target));
        assert_eq!((response.status, response.headers.get("content-length")), (200, None));
    }
    assert_eq!(upstream.get_connection_count(), 1);
}

#[test]
fn post_after_get_succeeds_if_upstream_closes_without_notice() {
    // The upstream closes only when the next request arrives, so the pool cannot notice it earlier.
    let upstream = MockUpstream::with_raw_handler(|request, connection| {
        connection.read_body(&request.headers, 0)?;
        let response = Response::new(200, "");
        if request.method == "POST" {
            connection.write(response.header("Connection", "close").to_bytes())?;
        } else {
            connection.write(response.to_bytes())?;
            connection.read_request_head()?;
        }
        close_connection()
    });
    let server = TestServer::with_config(&build_site_config(&upstream, ""));
    let (mut connection, post) = (server.connect(), build_request("POST", "/"));
    for request in [&get("/"), &post, &get("/"), &post.clone().body("a")].repeat(5) {
        assert_eq!(connection.send(request).status, 200, "{}", request.method);
    }
}

#[test]
fn excess_upstream_data_never_reaches_another_request() {
    let upstream = MockUpstream::with_raw_handler(|request, connection| {
        let mut bytes = Response::new(200, request.target.clone()).to_bytes();
        if request.target == "/excess" {
            bytes.extend(Response::new(200, "stray").to_bytes());
        }
        connection.write(bytes)
    });
    let server = TestServer::with_config(&(build_site_config(&upstream, "") + "threads: 1"));
    for (method, target) in [("GET", "/excess"), ("HEAD", "/excess"), ("HEAD", "/with-body")] {
        for prefix in ["", "http://example.com"] {
            let connection_count = upstream.get_connection_count();
            server.send(&build_request(method, &format!("{prefix}{target}")));
            assert_eq!(server.send(&get("/next")).to_text(), "/next", "{method} {prefix}{target}");
            if target == "/excess" && prefix.is_empty() {
                assert!(upstream.get_connection_count() > connection_count);
            }
        }
    }
}

#[test]
fn disconnect_cancels_request_that_waits_for_upstream() {
    let (sender, closed_targets) = mpsc::channel();
    let upstream = MockUpstream::with_raw_handler(move |request, connection| {
        if request.target.ends_with("/body") {
            connection.write("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc")?;
        }
        connection.read_to_end(&mut Vec::new()).ok();
        sender.send(request.target.clone()).ok();
        close_connection()
    });
    let (server, authority, _directory) = start_tls_server(&build_site_config(&upstream, ""));
    for target in ["/head", "/body", "http://example.com/head", "http://example.com/body"] {
        let mut connection = server.connect();
        connection.write(get(target).to_bytes()).unwrap();
        wait_until("the request", || upstream.get_targets().iter().any(|other| other == target));
        drop(connection);
        assert_eq!(closed_targets.recv_timeout(TEST_TIMEOUT).unwrap(), target);
    }
    // The connection stays open, and only the stream is reset.
    let mut http2 = authority.connect_http2(server.get_listener_address("tls"));
    drop(http2.start_request(&get("/http2/body")).unwrap());
    assert_eq!(http2.send(&get("/robots.txt")).status, 200);
    assert_eq!(closed_targets.recv_timeout(TEST_TIMEOUT).unwrap(), "/http2/body");
}

#[test]
fn delivers_partial_body_before_read_timeout_closes_the_connection() {
    let upstream = MockUpstream::with_raw_handler(|_, connection| {
        connection.write("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc")
    });
    let server =
        TestServer::with_config(&build_site_config(&upstream, "origin: { read_timeout: 2s }"));
    let connections = ["/", "http://example.com/"].map(|target| {
        let mut connection = server.connect();
        connection.write(get(target).to_bytes()).unwrap();
        connection
    });
    for mut connection in connections {
        assert_eq!(connection.read_response_head().unwrap().status, 200);
        assert_eq!(connection.read_until_closed(), "abc");
    }
}
