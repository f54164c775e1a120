//! Proxy transparency: an application behaves the same with and without robotgate.

mod bad_requests;
mod capacity;
mod cdn;
mod connection_limit;
mod differential;
mod fixtures;
mod forwarding;
mod interoperability;
mod responses;
pub mod timeouts;
mod uploads;
mod upstream_connections;
mod upstreams;

use std::{
    io::{self, Read},
    sync::mpsc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;

use self::fixtures::{close_connection, generate_bytes};
use crate::harness::*;

/// Longer than the 1 s timeouts that these tests configure.
const LONG_PAUSE: Duration = Duration::from_millis(1500);

fn start_echo_upstream() -> MockUpstream {
    MockUpstream::with_handler(|request| Response::new_chunked(200, request.body.clone()))
}

#[test]
fn forwards_method_target_and_headers_unchanged() {
    let upstream = MockUpstream::start();
    let server = TestServer::with_config(&build_site_config(&upstream, ""));
    let mut connection = server.connect();
    for (method, target) in [
        ("GET", "/a/../b//c/./%2e%2F%7e?x=%20+&x&=;"),
        ("GET", "/a?"),
        ("GET", "/é?q={a|[1]}^\\"),
        ("PROPFIND", "/dav/"),
        ("DELETE", "/a;v=1"),
        ("OPTIONS", "*"),
    ] {
        let sent = build_request(method, target).host("Example.com:8080").user_agent(CHROME);
        let sent = sent.header("X-Twice", "1").header("x-twice", "2").header("X-Empty", "");
        let sent = sent.header("Authorization", "Bearer a").header("Accept-Encoding", "br, gzip");
        assert_eq!(connection.send(&sent).status, 200, "{target}");
        let mut received = upstream.wait_for_last_request();
        received.headers.0.retain(|(name, _)| !name.to_lowercase().starts_with("x-forwarded-"));
        assert_eq!((received.method.as_str(), received.target.as_str()), (method, target));
        assert_eq!(
            received.headers.to_normalized(&["x-real-ip", "x-request-id"]),
            sent.headers.to_normalized(&[])
        );
    }
    assert!(upstream.get_connection_count() < 6, "upstream connections were not reused");
}

#[test]
fn percent_encodes_target_bytes_that_pingora_rejects() {
    let upstream = MockUpstream::start();
    let server = TestServer::with_config(&build_site_config(&upstream, ""));
    for (sent, expected) in [(&b"/`?\"<a>%20"[..], "/%60?%22%3Ca%3E%20"), (b"/caf\xe9", "/caf%E9")]
    {
        server.connect().send_raw([b"GET ", sent, b" HTTP/1.1\r\nHost: a\r\n\r\n"].concat());
        assert_eq!(upstream.wait_for_last_request().target, expected);
    }
}

#[test]
fn returns_upstream_status_and_headers_unchanged() {
    let build_response = |status| {
        let response = Response::new(status, if matches!(status, 204 | 304) { "" } else { "body" });
        let response = response.header("Set-Cookie", "a=1; Expires=Wed, 21 Oct 2099 07:28:00 GMT");
        response.header("Set-Cookie", "b=2").header("Location", "/b").header("Server", "app")
    };
    let upstream = MockUpstream::with_handler(move |request| {
        build_response(request.target[1..].parse().unwrap())
    });
    let server = TestServer::with_config(&build_site_config(&upstream, ""));
    let mut connection = server.connect();
    for status in [200, 204, 206, 302, 304, 404, 500, 503] {
        let (received, sent) =
            (connection.send(&get(&format!("/{status}"))), build_response(status));
        assert_eq!((received.status, &received.body), (status, &sent.body));
        assert_eq!(
            received.headers.to_normalized(&["date", "connection"]),
            sent.headers.to_normalized(&[])
        );
    }
    assert_eq!(upstream.get_requests().len(), 8, "an error status must not cause a retry");
}

#[test]
fn forwards_bodies_of_any_size_and_framing() {
    let upstream = start_echo_upstream();
    let server = TestServer::with_config(&build_site_config(&upstream, ""));
    let mut connection = server.connect();
    for body in [0, 1, 4096, 65_537, 3_000_000].map(generate_bytes) {
        let post = || build_request("POST", "/");
        assert!(
            connection.send(&post().body(body.clone())).body == body,
            "{} bytes with Content-Length",
            body.len()
        );
        assert!(
            connection.send(&post().chunked_body(body.clone())).body == body,
            "{} bytes chunked",
            body.len()
        );
    }
}

#[test]
fn truncated_upstream_body_is_not_reported_as_complete() {
    for truncated_response in
        ["Content-Length: 9\r\n\r\nhalf", "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"]
    {
        let upstream = MockUpstream::with_raw_handler(move |_, connection| {
            connection.write(format!("HTTP/1.1 200 OK\r\n{truncated_response}"))?;
            close_connection()
        });
        let response = TestServer::with_config(&build_site_config(&upstream, ""))
            .connect()
            .try_send(&get("/"));
        assert!(!response.is_ok_and(|response| response.status == 200), "{truncated_response}");
    }
}

#[test]
fn keeps_client_connection_open_when_upstream_closes() {
    for raw_response in [
        "HTTP/1.0 200 OK\r\n\r\nbody",
        "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nbody",
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\nbody",
        "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nbody",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4;a=b\r\nbody\r\n0\r\nA: b\r\n\r\n",
    ] {
        let upstream = MockUpstream::with_raw_handler(move |_, connection| {
            connection.write(raw_response).and(close_connection())
        });
        let server = TestServer::with_config(&build_site_config(&upstream, ""));
        let mut connection = server.connect();
        for _ in 0..3 {
            let body = connection.try_send(&get("/")).map(|response| response.to_text());
            assert_eq!(body.ok().as_deref(), Some("body"), "{raw_response}");
        }
    }
}

#[test]
fn upload_may_exceed_upstream_read_timeout() {
    let upstream = start_echo_upstream();
    let server =
        TestServer::with_config(&build_site_config(&upstream, "origin: { read_timeout: 1s }"));
    let mut connection = server.connect();
    connection.write(build_request("PUT", "/").header("Content-Length", "15").to_bytes()).unwrap();
    for _ in 0..15 {
        thread::sleep(LONG_PAUSE / 15);
        connection.write("a").ok();
    }
    assert_eq!(connection.read_response().unwrap().to_text(), "a".repeat(15));
}

#[test]
fn slow_upstream_does_not_trigger_client_timeouts() {
    let upstream = MockUpstream::with_handler(|_| {
        thread::sleep(LONG_PAUSE);
        Response::new(200, "slow")
    });
    let server = TestServer::with_config(
        &(build_site_config(&upstream, "") + "limits: { head: 1s, idle: 1s, body: 1s }"),
    );
    assert_eq!(server.send(&build_request("POST", "/").body("a")).to_text(), "slow");
}

#[test]
fn delivers_rejection_while_client_is_uploading() {
    let upstream = MockUpstream::with_raw_handler(|_, connection| {
        connection
            .write("HTTP/1.1 413 Too Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")?;
        io::copy(connection, &mut io::sink()).map(drop)
    });
    let server = TestServer::with_config(&build_site_config(&upstream, "enforce: block"));
    for (target, status) in [("/", 413), ("/private", 403)] {
        let upload = build_request("PUT", target).user_agent(GPTBOT).body(vec![0; 10_000_000]);
        let mut connection = server.connect();
        // Many clients abort after a write error without reading the response.
        connection.write(upload.to_bytes()).unwrap_or_else(|error| panic!("{target}: {error}"));
        assert_eq!(connection.read_response().unwrap().status, status);
    }
}

#[test]
fn never_sends_chunked_encoding_to_http_1_0_clients() {
    let upstream = MockUpstream::with_handler(|_| Response::new_chunked(200, "plain"));
    let server = TestServer::with_config(&build_site_config(&upstream, ""));
    for headers in ["", "Host: example.com\r\n", "Host: example.com\r\nConnection: keep-alive\r\n"]
    {
        let response = server.connect().send_raw(format!("GET / HTTP/1.0\r\n{headers}\r\n"));
        assert_eq!(response.headers.get("transfer-encoding"), None, "{headers}");
        assert_eq!(response.to_text(), "plain", "{headers}");
    }
}

#[test]
fn closes_connection_on_client_request() {
    let upstream = MockUpstream::start();
    let server = TestServer::with_config(&build_site_config(&upstream, "enforce: block"));
    for target in ["/", "/private", "/robots.txt"] {
        for version_and_headers in ["HTTP/1.0", "HTTP/1.1\r\nConnection: close"] {
            let mut connection = server.connect();
            connection.send_raw(format!(
                "GET {target} {version_and_headers}\r\nHost: a\r\nUser-Agent: GPTBot\r\n\r\n"
            ));
            assert_eq!(connection.read_until_closed(), "", "{target} {version_and_headers}");
        }
    }
}

#[test]
fn filters_pipelined_requests_and_responds_in_order() {
    let upstream = MockUpstream::with_handler(|request| Response::new(200, request.to_text()));
    let server = TestServer::with_config(&build_site_config(&upstream, "enforce: block"));
    let smuggled_request = String::from_utf8(get("/smuggled").to_bytes()).unwrap();
    let cases = [
        (get("/private"), 403, None),
        (build_request("POST", "/a").body("sized"), 200, Some("sized")),
        (get("/robots.txt"), 200, Some(ROBOTS_TXT)),
        (build_request("POST", "/private").body(&*smuggled_request), 403, None),
        (get("/b"), 200, Some("")),
        (build_request("POST", "/c").chunked_body("chunked"), 200, Some("chunked")),
        (get("/private"), 403, None),
        (get("/d"), 200, Some("")),
    ];
    let bytes = cases.iter().flat_map(|case| case.0.clone().user_agent(GPTBOT).to_bytes());
    let bytes = Vec::from_iter(bytes);
    for chunk_size in [bytes.len(), 100, 7] {
        let mut connection = server.connect();
        for chunk in bytes.chunks(chunk_size) {
            connection.write(chunk).unwrap();
        }
        for (request, status, body) in &cases {
            let response = connection
                .read_response()
                .unwrap_or_else(|error| panic!("{error}: {chunk_size} {request:?}"));
            assert_eq!(response.status, *status, "{request:?}");
            assert!(body.is_none_or(|body| response.to_text() == body), "{request:?}");
        }
    }
    assert_eq!(upstream.get_targets(), ["/a", "/b", "/c", "/d"].repeat(3));
}

#[test]
fn relays_upstream_response_to_expect_100_continue() {
    let upstream = MockUpstream::with_raw_handler(|request, connection| {
        if request.target == "/full" {
            return connection.write("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n");
        }
        connection.write("HTTP/1.1 100 Continue\r\n\r\n")?;
        let body = connection.read_body(&request.headers, 0)?;
        connection.write([b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n", &body[..]].concat())
    });
    let server = TestServer::with_config(&build_site_config(&upstream, "enforce: block"));
    for (target, status) in [("/", 100), ("/full", 413), ("/private", 403)] {
        let request = build_request("PUT", target).user_agent(GPTBOT).header("Content-Length", "4");
        let mut connection = server.connect();
        assert_eq!(connection.send(&request.header("Expect", "100-continue")).status, status);
        if status == 100 {
            assert_eq!(connection.send_raw("data").to_text(), "data");
        }
    }
}

/// Starts a server whose read, idle and body timeouts are shorter than [`LONG_PAUSE`].
fn start_server_with_short_timeouts(upstream: &MockUpstream) -> TestServer {
    TestServer::with_config(
        &(build_site_config(upstream, "origin: { read_timeout: 1s }")
            + "limits: { idle: 1s, body: 1s }"),
    )
}

#[test]
fn streams_server_sent_events_despite_long_pauses() {
    let (event_sender, event_receiver) = mpsc::channel();
    let event_receiver = Mutex::new(event_receiver);
    let upstream = MockUpstream::with_raw_handler(move |_, connection| {
        connection.write("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n")?;
        connection.write("Transfer-Encoding: chunked\r\n\r\n")?;
        event_receiver
            .lock()
            .iter()
            .try_for_each(|index: u8| connection.write(format!("9\r\ndata: {index}\n\n\r\n")))
    });
    let server = start_server_with_short_timeouts(&upstream);
    let mut connection = server.connect();
    connection.write(get("/").header("Accept", "text/event-stream").to_bytes()).unwrap();
    assert_eq!(connection.read_response_head().unwrap().status, 200);
    for (index, pause) in [(1, Duration::ZERO), (2, LONG_PAUSE)] {
        thread::sleep(pause);
        event_sender.send(index).unwrap();
        assert_eq!(
            connection.read_chunk().unwrap().unwrap(),
            format!("data: {index}\n\n").as_bytes()
        );
    }
}

#[test]
fn relays_websocket_frames_despite_long_pauses() {
    let upstream = MockUpstream::with_raw_handler(|_, connection| {
        connection.write("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n")?;
        connection.write("Upgrade: websocket\r\n\r\nhello")?;
        let mut frame = [0; 5];
        loop {
            connection.read_exact(&mut frame)?;
            connection.write(frame.to_ascii_uppercase())?;
        }
    });
    let server = start_server_with_short_timeouts(&upstream);
    let mut connection = server.connect();
    let upgrade = get("/chat").header("Connection", "keep-alive, Upgrade");
    assert_eq!(connection.send(&upgrade.header("Upgrade", "websocket")).status, 101);
    assert_eq!(upstream.wait_for_last_request().headers.get("upgrade"), Some("websocket"));
    let assert_next_frame = |connection: &mut Http1Connection, expected: &[u8; 5]| {
        let mut frame = [0; 5];
        connection.read_exact(&mut frame).unwrap();
        assert_eq!(&frame, expected);
    };
    assert_next_frame(&mut connection, b"hello");
    for pause in [Duration::ZERO, LONG_PAUSE] {
        thread::sleep(pause);
        connection.write(b"a\0\r\nb").unwrap();
        assert_next_frame(&mut connection, b"A\0\r\nB");
    }
}

#[test]
fn declined_upgrade_does_not_bypass_filtering() {
    let upstream = MockUpstream::start();
    let server = TestServer::with_config(&build_site_config(&upstream, "enforce: block"));
    let upgrade = get("/").header("Connection", "Upgrade").header("Upgrade", "websocket");
    let violation = get("/private").user_agent(GPTBOT);

    let mut sequential_client = server.connect();
    assert_eq!(sequential_client.send(&upgrade).status, 200);
    assert!(!sequential_client.try_send(&violation).is_ok_and(|response| response.status == 200));

    let final_request = violation.header("Connection", "close");
    let mut pipelining_client = server.connect();
    pipelining_client.write([upgrade.to_bytes(), final_request.to_bytes()].concat()).unwrap();
    pipelining_client.read_until_closed();
    assert!(upstream.get_targets().iter().all(|target| target == "/"));
}
