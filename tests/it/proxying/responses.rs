//! Responses that need special handling: many headers, invalid lengths and event streams.

use std::{thread, time::Duration};

use super::fixtures::start_tls_server;
use crate::harness::*;

#[test]
fn relays_more_than_256_response_headers() {
    let cookies = Vec::from_iter((0..300).map(|index| format!("c{index}=1")));
    let cookie_lines = String::from_iter(cookies.iter().map(|c| format!("Set-Cookie: {c}\r\n")));
    let upstream = MockUpstream::with_raw_handler(move |request, connection| {
        connection.read_body(&request.headers, 0)?;
        let hints = "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n";
        let (interim_head, framed_body) = match &*request.target {
            "/hints" => (hints, "Transfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n"),
            _ => ("", "Content-Length: 4\r\n\r\nbody"),
        };
        connection.write(format!("{interim_head}HTTP/1.1 200 OK\r\n{cookie_lines}{framed_body}"))
    });
    let (server, authority, _directory) =
        start_tls_server(&(build_site_config(&upstream, "") + "threads: 1"));
    let assert_complete = |response: Response| {
        assert_eq!((response.status, &*response.to_text()), (200, "body"));
        assert_eq!(response.headers.get_all("set-cookie"), cookies);
    };
    let mut http1 = server.connect();
    let mut http2 = authority.connect_http2(server.get_listener_address("tls"));
    let post = build_request("POST", "/post");
    for request in [post.clone(), post.body(vec![0; 100_000]), get("/first"), get("/later")] {
        assert_complete(http1.send(&request));
        assert_complete(http2.send(&request));
    }
    let hints = http1.send(&get("/hints"));
    assert_eq!((hints.status, hints.headers.get("set-cookie")), (103, None));
    assert_complete(http1.read_response().unwrap());
    let targets = upstream.get_targets();
    let count_requests = |target| targets.iter().filter(|&other| other == target).count();
    assert_eq!(["/post", "/first", "/later"].map(count_requests), [4, 2, 2]);
}

#[test]
fn rejects_more_than_4096_response_headers() {
    let upstream = MockUpstream::with_handler(|_| {
        (0..4096).fold(Response::new(200, ""), |response, _| response.header("A", "b"))
    });
    let server = TestServer::with_config(&build_site_config(&upstream, ""));
    for method in ["POST", "GET"] {
        assert_eq!(server.send(&build_request(method, "/")).status, 502, "{method}");
    }
}

#[test]
fn removes_nonzero_content_length_from_204() {
    let upstream = MockUpstream::with_raw_handler(|_, connection| {
        connection.write("HTTP/1.1 204 No Content\r\nContent-Length: 5\r\n\r\n")
    });
    let (server, authority, _directory) = start_tls_server(&build_site_config(&upstream, ""));
    let mut http2 = authority.connect_http2(server.get_listener_address("tls"));
    for response in [http2.send(&get("/")), server.send(&get("/"))] {
        assert_eq!((response.status, response.headers.get("content-length")), (204, None));
    }
}

#[test]
fn applies_stream_timeout_to_any_accept_header_that_lists_event_streams() {
    let upstream = MockUpstream::with_raw_handler(|request, connection| {
        // The other requests get no response, so they end only by a timeout.
        if request.target == "/200" {
            thread::sleep(Duration::from_millis(800));
            connection.write(Response::new(200, "").to_bytes())?;
        }
        Ok(())
    });
    let config = build_site_config(&upstream, "origin: { read_timeout: 200ms }");
    let server = TestServer::with_config(&config);
    let cases: [(&[&str], u16); 7] = [
        (&["application/json, text/event-stream;q=0.9"], 200),
        (&["a/b,text/event-stream , c/d"], 200),
        (&["Text/Event-Stream"], 200),
        (&["application/json", "text/event-stream"], 200),
        (&["text/event-stream; q=0.0"], 504),
        (&["text/event-streams"], 504),
        (&["*/*"], 504),
    ];
    let connections = cases.map(|(values, status)| {
        let request = get(&format!("/{status}"));
        let request = values.iter().fold(request, |request, value| request.header("Accept", value));
        let mut connection = server.connect();
        connection.write(request.to_bytes()).unwrap();
        connection
    });
    for (mut connection, (values, status)) in connections.into_iter().zip(cases) {
        assert_eq!(connection.read_response().unwrap().status, status, "{values:?}");
    }
}
