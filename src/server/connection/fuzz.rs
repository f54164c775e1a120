//! Fuzz checks for HTTP/1 request framing and the PROXY header.

use bytes::{Buf, BytesMut};
use futures_util::FutureExt;
use percent_encoding::percent_decode;
use pingora_http::RequestHeader;
use tokio::io::AsyncReadExt;

use super::{
    http1_codec::{ParsedRequest, RemainingBody, RequestHeadDecoder, escape_for_pingora},
    proxy_protocol::read_header,
};
use crate::fuzz::{FuzzCheck, derive_read_size, to_seeds};

const CHUNKED_HEAD: &str = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";
const NEXT_HEAD: &str = "GET /next HTTP/1.1\r\nHost: a\r\n\r\n";

impl FuzzCheck {
    pub(crate) const REQUEST_FRAMING: Self = Self {
        check_input: check_framing,
        build_seeds: || {
            let mut seeds = to_seeds(&[
                &format!("{CHUNKED_HEAD}3;a=b\r\nabc\r\n0\r\nTrailer: 1\r\n\r\n{NEXT_HEAD}"),
                &format!("\r\nPUT /`é?q={{\"a\"}} HTTP/1.0\nContent-Length: 2\n\nab{NEXT_HEAD}"),
                "GET http://a/ HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\n\r\nframe",
            ]);
            seeds.push(b"GET /caf\xe9 HTTP/1.0\r\n\r\n".into());
            seeds
        },
    };
    pub(crate) const PROXY_HEADER: Self = Self {
        check_input: check_proxy_header,
        build_seeds: || {
            let mut seeds = to_seeds(&[
                "PROXY TCP4 192.0.2.1 192.0.2.2 1000 80\r\nGET",
                "PROXY TCP6 2001:db8::1 ::1 1000 80\r\nGET",
                "PROXY UNKNOWN\r\nGET",
            ]);
            seeds.push(
                b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\x02\x01\xc0\0\x02\x02abcdGET".into(),
            );
            seeds
        },
    };
}

/// The requests of one connection, each with the length of its encoded body.
#[derive(Debug, Default)]
struct FramedRequests {
    requests: Vec<(BytesMut, u64)>,
    /// Whether the rest of the connection was passed on without framing.
    is_unbounded: bool,
}

fn check_framing(input: &[u8]) {
    let read_size = derive_read_size(input);
    let (whole, split) = (frame_requests(input, usize::MAX), frame_requests(input, read_size));
    // Small reads may reach the limit on an incomplete chunk line.
    assert!(whole.requests.starts_with(&split.requests), "{whole:?} {split:?}");
    assert!(whole.requests == split.requests || split.is_unbounded, "{whole:?} {split:?}");
    for (raw_head, _) in whole.requests {
        check_escaping(raw_head);
    }

    // No chunk data can end the body early.
    let mut body = Vec::new();
    for chunk in input.chunks(read_size * 4).chain([&[][..]]) {
        body.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    let stream = [CHUNKED_HEAD.as_bytes(), &body, NEXT_HEAD.as_bytes()].concat();
    let expected = [(CHUNKED_HEAD.into(), body.len() as u64), (NEXT_HEAD.into(), 0)];
    assert_eq!(frame_requests(&stream, read_size).requests, expected);
}

/// Frames `input` as a connection does, up to the first invalid or incomplete request.
fn frame_requests(input: &[u8], read_size: usize) -> FramedRequests {
    let (mut framed, mut buffer) = (FramedRequests::default(), BytesMut::new());
    let mut reads = input.chunks(read_size);
    let mut fill_buffer =
        |buffer: &mut BytesMut| reads.next().map(|bytes| buffer.extend_from_slice(bytes)).is_some();
    loop {
        let mut decoder = RequestHeadDecoder::default();
        let raw_head = loop {
            match decoder.decode(&mut buffer) {
                Ok(Some(raw_head)) => break raw_head,
                Ok(None) if fill_buffer(&mut buffer) => {}
                _ => return framed,
            }
        };
        let Ok(mut body) = ParsedRequest::parse(&raw_head).map(|request| request.remaining_body)
        else {
            return framed;
        };
        let mut body_length = 0;
        while !body.is_empty() {
            let needs_input = body.needs_more_input(&buffer) || buffer.is_empty();
            framed.is_unbounded = body == RemainingBody::UNBOUNDED;
            if framed.is_unbounded || needs_input && !fill_buffer(&mut buffer) {
                return framed;
            }
            let length = body.byte_count.min(buffer.len() as u64);
            buffer.advance(length as usize);
            body.byte_count -= length;
            body_length += length;
        }
        framed.requests.push((raw_head, body_length));
    }
}

/// Escaping changes only the encoding of the target, and Pingora accepts the result.
fn check_escaping(raw_head: BytesMut) {
    let escaped_head = escape_for_pingora(raw_head.clone());
    let [original, escaped] = [&raw_head, &escaped_head]
        .map(|bytes| ParsedRequest::parse(bytes).expect("the head is valid"));
    assert_eq!(original.remaining_body, escaped.remaining_body);
    let (original, escaped) = (original.as_request_head(), escaped.as_request_head());
    assert_eq!((original.method, original.headers), (escaped.method, escaped.headers));
    assert!(percent_decode(original.target).eq(percent_decode(escaped.target)));
    if escaped.target.starts_with(b"/") {
        RequestHeader::build(escaped.method, escaped.target, None).expect("the target is valid");
    }
}

/// Exactly the header is consumed, wherever a read ends.
fn check_proxy_header(input: &[u8]) {
    let parse_header = |bytes: &[u8], first_read_size: usize| {
        let (first, second) = bytes.split_at(first_read_size.min(bytes.len()));
        let mut socket = AsyncReadExt::chain(first, second);
        let address = read_header(&mut socket).now_or_never().expect("no read is pending").ok()?;
        let (first, second) = socket.into_inner();
        Some((address, bytes.len() - first.len() - second.len()))
    };
    let result = parse_header(input, usize::MAX);
    assert_eq!(parse_header(input, derive_read_size(input)), result);
    if let Some((_, length)) = result {
        let header = &input[..length];
        assert_eq!(parse_header(header, usize::MAX), result);
        assert_eq!(parse_header(&header[..length - 1], usize::MAX), None);
        if header.starts_with(b"PROXY") {
            assert_eq!(memchr::memmem::find(header, b"\r\n"), Some(length - 2));
        }
    }
}
