//! Generates requests, and the upstream behaviour for each.

use proptest::{
    prelude::*,
    sample::{select, subsequence},
};

use crate::harness::*;

const REQUEST_HEADERS: [(&str, &str); 16] = [
    ("User-Agent", CHROME),
    ("Accept", "text/html"),
    ("cookie", "a=1; robotgate_pass=x"),
    ("cookie", "b=2"),
    ("X-Forwarded-For", "192.0.2.1, 198.51.100.7"),
    ("X_Forwarded_Host", "forged.test"),
    ("X-FORWARDED-PROTO", "https"),
    ("Forwarded", "for=192.0.2.2"),
    ("True-Client-IP", "192.0.2.3"),
    ("X-Robotgate-Kind", "browser"),
    ("Proxy-Authorization", "Basic eDp5"),
    ("Authorization", "Bearer token"),
    ("TE", "trailers"),
    ("X-Listed", "1"),
    ("X-Empty", ""),
    ("X-Unicode", "é"),
];

const CONNECTION_VALUES: [&str; 7] = [
    "keep-alive",
    "close",
    "Close, X-Listed",
    "x-listed,cookie",
    "Host",
    "a b",
    "a,b,c,d,e,f,g,h,i,j",
];

const RESPONSE_HEADERS: [&str; 13] = [
    "Content-Type: text/html",
    "set-cookie: a=1",
    "set-cookie: b=2",
    "Cache-Control: public, max-age=60",
    "CDN-Cache-Control: max-age=600",
    "X-Frame-Options: SAMEORIGIN",
    "X-Robots-Tag: all",
    "Date: Mon, 01 Jan 2024 00:00:00 GMT",
    "Keep-Alive: timeout=5",
    "Connection: X-Private",
    "X-Private: 1",
    "Upgrade: h2c",
    "X-Folded: a\r\n b",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    Length,
    Chunked,
    LengthAndChunked,
    UntilClose,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    CloseAtOnce,
    CloseInHead,
    CloseAfterInterimHead,
    CloseInBody,
    MalformedHead,
    MalformedChunk,
    ConflictingLengths,
    UnrequestedUpgrade,
    NoResponse,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub request: Request,
    status: u16,
    response_headers: Vec<&'static str>,
    filler_header_count: usize,
    has_early_hints: bool,
    framing: Framing,
    body_bytes: usize,
    /// The size of each of the upstream's writes.
    pub write_bytes: usize,
    pub fault: Option<Fault>,
    /// Whether the fault also affects retries.
    is_fault_permanent: bool,
}

pub fn generate_cases(is_http2: bool) -> impl Strategy<Value = Case> {
    use Fault::*;
    use Framing::*;
    let response = (
        select(&[200, 200, 200, 204, 304, 404, 426, 503]),
        subsequence(&RESPONSE_HEADERS[..], 0..RESPONSE_HEADERS.len()),
        select(&[0, 0, 0, 250, 300]),
        prop::bool::weighted(0.15),
        select(&[Length, Length, Chunked, LengthAndChunked, UntilClose]),
        select(&[0, 1, 1000, 4096, 70_000]),
        select(&[97, 5000, usize::MAX]),
    );
    let faults = select(&[
        CloseAtOnce,
        CloseInHead,
        CloseAfterInterimHead,
        CloseInBody,
        MalformedHead,
        MalformedChunk,
        ConflictingLengths,
        UnrequestedUpgrade,
        NoResponse,
    ]);
    (generate_requests(is_http2), response, prop::option::weighted(0.35, faults), any::<bool>())
        .prop_map(|(request, response, fault, is_fault_permanent)| Case {
            request: if fault == Some(NoResponse) { request.host("timeout.test") } else { request },
            status: response.0,
            response_headers: response.1,
            filler_header_count: response.2,
            has_early_hints: response.3,
            framing: response.4,
            body_bytes: response.5,
            write_bytes: response.6,
            fault,
            is_fault_permanent,
        })
}

fn generate_requests(is_http2: bool) -> impl Strategy<Value = Request> {
    // HTTP/2 has no Connection header, and rejects the characters in the last targets.
    let targets = ["/", "/a/../b%2f?c=d&e", "/{a}|?b^", "/a#fragment", "/<a>?\"b\""];
    let target_count = if is_http2 { 3 } else { targets.len() };
    (
        select(&["GET", "GET", "GET", "HEAD", "POST", "DELETE", "OPTIONS"]),
        select(targets[..target_count].to_vec()),
        select(&["example.com", "example.com:8080", "full.test", "staging.test"]),
        subsequence(&REQUEST_HEADERS[..], 0..REQUEST_HEADERS.len()),
        prop::option::weighted(0.4, select(&CONNECTION_VALUES)),
    )
        .prop_map(move |(method, target, host, headers, connection)| {
            let connection = connection.filter(|_| !is_http2).map(|value| ("Connection", value));
            let request = build_request(method, target).host(host).header("X-Request-Id", "case");
            (headers.into_iter().chain(connection))
                .fold(request, |request, (name, value)| request.header(name, value))
        })
}

impl Case {
    /// Returns what the upstream writes, and whether it then closes the connection.
    pub fn build_upstream_output(&self, attempt_index: usize) -> (Vec<u8>, bool) {
        const EARLY_HINTS: &str = "HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n";
        const OK: &str = "HTTP/1.1 200 OK\r\n";
        let Some(fault) = self.fault.filter(|_| attempt_index == 0 || self.is_fault_permanent)
        else {
            let hints = if self.has_early_hints { EARLY_HINTS } else { "" };
            return (
                (hints.to_owned() + &self.format_response()).into(),
                self.framing == Framing::UntilClose,
            );
        };
        let output = match fault {
            Fault::CloseAtOnce | Fault::NoResponse => String::new(),
            Fault::CloseInHead => format!("{OK}Content-Le"),
            Fault::CloseAfterInterimHead => EARLY_HINTS.to_owned(),
            Fault::CloseInBody => format!("{OK}Content-Length: 9\r\nConnection: close\r\n\r\nabc"),
            Fault::MalformedHead => "SSH-2.0\r\n\r\n".to_owned(),
            Fault::MalformedChunk => {
                format!(
                    "{OK}Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n1\r\na\r\nzz\r\n"
                )
            }
            Fault::ConflictingLengths => {
                format!("{OK}Content-Length: 1\r\nContent-Length: 2\r\n\r\nab")
            }
            Fault::UnrequestedUpgrade => "HTTP/1.1 101 Switching\r\nUpgrade: a\r\n\r\n".to_owned(),
        };
        (output.into(), fault != Fault::NoResponse)
    }

    fn format_response(&self) -> String {
        let body = String::from_iter((b'a'..=b'w').map(char::from).cycle().take(self.body_bytes));
        let length = format!("Content-Length: {}\r\n", body.len());
        let format_chunks = || {
            let chunks = body.as_bytes().chunks(3000).chain([&[][..]]);
            let format_chunk =
                |chunk: &[u8]| format!("{:x}\r\n{}\r\n", chunk.len(), chunk.escape_ascii());
            chunks.map(format_chunk).collect()
        };
        let (framing_headers, mut framed_body) = match self.framing {
            Framing::Length => (length, body.clone()),
            Framing::Chunked => ("Transfer-Encoding: chunked\r\n".to_owned(), format_chunks()),
            Framing::LengthAndChunked => {
                (length + "Transfer-Encoding: chunked\r\n", format_chunks())
            }
            Framing::UntilClose => ("Connection: close\r\n".to_owned(), body.clone()),
        };
        if self.request.method == "HEAD" || matches!(self.status, 204 | 304) {
            framed_body.clear();
        }
        let headers =
            String::from_iter(self.response_headers.iter().flat_map(|line| [line, "\r\n"]));
        let filler = "X-Filler: 1\r\n".repeat(self.filler_header_count);
        format!(
            "HTTP/1.1 {} Any Reason\r\n{framing_headers}{headers}{filler}\r\n{framed_body}",
            self.status
        )
    }
}
