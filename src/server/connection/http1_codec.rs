//! HTTP/1 framing: decodes and validates request heads, and encodes response heads.

use core::fmt::NumBuffer;
use std::{borrow::Cow, mem::MaybeUninit, sync::LazyLock};

use bytes::{Buf, BytesMut};
use http::StatusCode;
use memchr::memmem::Finder;
use percent_encoding::percent_encode_byte;
use pingora_core::protocols::http::date::get_cached_date;

use crate::{
    domain::request::{Header, RequestHead},
    runtime::filter::LocalResponse,
};

/// Maximum size of the request line and headers together.
const MAX_REQUEST_HEAD_BYTES: usize = 64 * 1024;

/// Equal to Pingora's limit.
const MAX_HEADER_COUNT: usize = 256;

/// Incomplete input is reparsed after each read only up to this size, which bounds the cost.
const MAX_REPARSE_BYTES: usize = 1024;

/// Finds the end of a request head incrementally, without rescanning earlier input.
#[derive(Default)]
pub struct RequestHeadDecoder {
    scanned_bytes: usize,
}

impl RequestHeadDecoder {
    /// Removes and returns the request head if `buffer` contains all of it.
    pub fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<BytesMut>, StatusCode> {
        buffer.advance(buffer.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count());
        let window = &buffer[..buffer.len().min(MAX_REQUEST_HEAD_BYTES)];
        // The previous scan may have ended within the line breaks.
        let start = self.scanned_bytes.saturating_sub(2);
        if let Some(length) = find_end_of_empty_line(&window[start..]) {
            return Ok(Some(escape_non_utf8_target(buffer.split_to(start + length))));
        }
        self.scanned_bytes = window.len();
        if window.len() == MAX_REQUEST_HEAD_BYTES {
            let has_request_line = window.contains(&b'\n');
            return Err(if has_request_line {
                StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE
            } else {
                StatusCode::URI_TOO_LONG
            });
        }
        if window.len() <= MAX_REPARSE_BYTES {
            parse_syntax(String::from_utf8_lossy(window).as_bytes())?;
        }
        Ok(None)
    }
}

/// Returns the index after the first empty line that follows a line break.
fn find_end_of_empty_line(input: &[u8]) -> Option<usize> {
    static FINDERS: LazyLock<[Finder; 2]> =
        LazyLock::new(|| [Finder::new(b"\n\r\n"), Finder::new(b"\n\n")]);
    FINDERS.iter().fold(None, |end, finder| {
        let index = finder.find(&input[..end.unwrap_or(input.len())]);
        index.map(|index| index + finder.needle().len()).or(end)
    })
}

/// Percent-encodes the non-ASCII bytes of a target that is not UTF-8. Legacy clients send raw
/// Latin-1, which upstreams accept but httparse rejects.
fn escape_non_utf8_target(raw_head: BytesMut) -> BytesMut {
    let line = get_request_line(&raw_head);
    if line.is_ascii() || str::from_utf8(line).is_ok() {
        return raw_head;
    }
    escape_target(&raw_head, |byte| !byte.is_ascii())
}

/// Percent-encodes the characters that Pingora rejects in a target, as in `?filter={"a":1}`.
pub fn escape_for_pingora(raw_head: BytesMut) -> BytesMut {
    if !has_reserved_character(get_request_line(&raw_head)) {
        return raw_head;
    }
    escape_target(&raw_head, is_reserved_character)
}

/// Percent-encodes `target` as [`escape_for_pingora`] does, so that the upstream receives the same
/// target on both forwarding paths.
pub fn escape_direct_target(target: &[u8]) -> Cow<'_, [u8]> {
    if !has_reserved_character(target) {
        return target.into();
    }
    percent_encode_matching(target, is_reserved_character).flatten().copied().collect()
}

fn has_reserved_character(target: &[u8]) -> bool {
    let (path, query) = target.split_at(memchr::memchr(b'?', target).unwrap_or(target.len()));
    memchr::memchr3(b'<', b'>', b'`', path).or(memchr::memchr3(b'<', b'>', b'"', query)).is_some()
}

fn is_reserved_character(byte: u8) -> bool {
    b"<>`\"".contains(&byte)
}

fn percent_encode_matching(
    text: &[u8],
    should_escape: fn(u8) -> bool,
) -> impl Iterator<Item = &[u8]> {
    text.chunks(1).map(move |byte| match *byte {
        [byte] if should_escape(byte) => percent_encode_byte(byte).as_bytes(),
        _ => byte,
    })
}

fn get_request_line(raw_head: &[u8]) -> &[u8] {
    &raw_head[..memchr::memchr(b'\n', raw_head).unwrap_or(0)]
}

fn escape_target(raw_head: &[u8], should_escape: fn(u8) -> bool) -> BytesMut {
    let (line, header_lines) = raw_head.split_at(get_request_line(raw_head).len());
    let (method, line) = line.split_at(memchr::memchr(b' ', line).unwrap_or(line.len()));
    let encoded_bytes = percent_encode_matching(line, should_escape);
    [method].into_iter().chain(encoded_bytes).chain([header_lines]).flatten().collect()
}

/// The unread bytes that belong to the current request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RemainingBody {
    /// Number of bytes that are known to remain.
    pub byte_count: u64,
    /// Whether another chunk follows those bytes.
    has_more_chunks: bool,
}

impl RemainingBody {
    /// All further input, for example after a protocol upgrade.
    pub const UNBOUNDED: Self = Self::with_length(u64::MAX);
    const CHUNK_BOUNDARY: Self = Self { byte_count: 0, has_more_chunks: true };

    const fn with_length(byte_count: u64) -> Self {
        Self { byte_count, has_more_chunks: false }
    }

    pub fn is_empty(self) -> bool {
        self == Self::with_length(0)
    }

    pub fn is_message_body(self) -> bool {
        !self.is_empty() && self != Self::UNBOUNDED
    }

    /// Whether a chunk is expected and `input` starts with an invalid chunk-size line.
    pub fn is_next_chunk_malformed(self, input: &[u8]) -> bool {
        self == Self::CHUNK_BOUNDARY && httparse::parse_chunk_size(input).is_err()
    }

    /// At a chunk boundary, updates `self` with the length of the chunk at the start of `input`,
    /// or returns `true` if `input` is too short to determine it. A malformed chunk is left for
    /// Pingora to reject.
    pub fn needs_more_input(&mut self, input: &[u8]) -> bool {
        if *self != Self::CHUNK_BOUNDARY {
            return false;
        }
        let next_chunk = match httparse::parse_chunk_size(input) {
            Ok(httparse::Status::Partial) => None,
            // The last chunk extends through any trailers to an empty line.
            Ok(httparse::Status::Complete((_, 0))) => memchr::memmem::find(input, b"\r\n\r\n")
                .map(|end| Self::with_length(end as u64 + 4)),
            Ok(httparse::Status::Complete((line_length, size))) => Some(Self {
                byte_count: size.saturating_add(line_length as u64 + 2),
                has_more_chunks: true,
            }),
            Err(_) => Some(Self::UNBOUNDED),
        };
        *self = next_chunk
            .or((input.len() > MAX_REPARSE_BYTES).then_some(Self::UNBOUNDED))
            .unwrap_or(*self);
        *self == Self::CHUNK_BOUNDARY
    }
}

/// A syntactically valid request head.
pub struct ParsedRequest<'a> {
    method: &'a str,
    target: &'a [u8],
    authority: &'a [u8],
    headers: Vec<Header<'a>>,
    pub is_http_11: bool,
    pub remaining_body: RemainingBody,
}

impl<'a> ParsedRequest<'a> {
    /// Parses a complete request head, and rejects one that an upstream might parse differently.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, StatusCode> {
        let mut request = parse_syntax(bytes)?.ok_or(StatusCode::BAD_REQUEST)?;
        (request.authority, request.remaining_body) =
            request.parse_host_and_framing().ok_or(StatusCode::BAD_REQUEST)?;
        Ok(request)
    }

    /// Returns `None` if the host or the body framing is missing, repeated or ambiguous.
    fn parse_host_and_framing(&self) -> Option<(&'a [u8], RemainingBody)> {
        let (mut host, mut length, mut transfer_encoding, mut upgrade) = (None, None, None, None);
        for &Header { name, value } in &self.headers {
            let stored_value = match name.len() {
                4 if name.eq_ignore_ascii_case("host") => &mut host,
                7 if name.eq_ignore_ascii_case("upgrade") => &mut upgrade,
                14 if name.eq_ignore_ascii_case("content-length") => &mut length,
                17 if name.eq_ignore_ascii_case("transfer-encoding") => &mut transfer_encoding,
                _ => continue,
            };
            if stored_value.replace(value).is_some() {
                return None;
            }
        }
        let body = match (length, transfer_encoding) {
            (None, None) => RemainingBody::with_length(0),
            (Some(digits @ [b'0'..=b'9', ..]), None) => RemainingBody::with_length(
                str::from_utf8(digits).ok()?.parse::<i64>().ok()?.unsigned_abs(),
            ),
            (None, Some(transfer_encoding))
                if self.is_http_11 && transfer_encoding.eq_ignore_ascii_case(b"chunked") =>
            {
                RemainingBody::CHUNK_BOUNDARY
            }
            _ => return None,
        };
        let host = if self.is_http_11 { host? } else { host.unwrap_or_default() };
        Some((
            host,
            if upgrade.is_some() && body.is_empty() { RemainingBody::UNBOUNDED } else { body },
        ))
    }

    pub fn as_request_head(&self) -> RequestHead<'_> {
        RequestHead {
            method: self.method,
            target: self.target,
            authority: self.authority,
            headers: &self.headers,
        }
    }

    /// Whether the connection can serve another request without draining a body first.
    pub fn can_keep_alive(&self) -> bool {
        let has_close_option = self
            .as_request_head()
            .iter_list_items("connection")
            .any(|item| item.eq_ignore_ascii_case(b"close"));
        self.is_http_11 && self.remaining_body.is_empty() && !has_close_option
    }

    /// Whether this is an HTTP/1.1 request with an origin-form target and no body or tunnel.
    pub fn is_simple(&self) -> bool {
        self.is_http_11
            && self.remaining_body.is_empty()
            && self.target.starts_with(b"/")
            && self.method != "CONNECT"
    }
}

/// Returns `None` if `bytes` holds an incomplete request head.
fn parse_syntax(bytes: &[u8]) -> Result<Option<ParsedRequest<'_>>, StatusCode> {
    let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADER_COUNT];
    let mut parsed = httparse::Request::new(&mut []);
    match parsed.parse_with_uninit_headers(bytes, &mut headers) {
        Ok(httparse::Status::Partial) => Ok(None),
        Ok(httparse::Status::Complete(_)) => Ok(Some(ParsedRequest {
            method: parsed.method.unwrap_or_default(),
            target: parsed.path.unwrap_or_default().as_bytes(),
            authority: b"",
            headers: parsed.headers.to_vec(),
            is_http_11: parsed.version == Some(1),
            remaining_body: RemainingBody::UNBOUNDED,
        })),
        Err(httparse::Error::TooManyHeaders) => Err(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE),
        Err(_) => Err(StatusCode::BAD_REQUEST),
    }
}

/// Appends the status line and headers of `response` to `output`.
pub fn encode_response_head(output: &mut BytesMut, response: &LocalResponse, keep_alive: bool) {
    output.reserve(512);
    let mut append_parts = |parts: &[&[u8]]| {
        for part in parts {
            output.extend_from_slice(part);
        }
    };
    let reason = response.status.canonical_reason().unwrap_or_default();
    append_parts(&[b"HTTP/1.1 ", response.status.as_str().as_bytes(), b" ", reason.as_bytes()]);
    for (name, value) in response.iter_headers() {
        append_parts(&[b"\r\n", name.as_bytes(), b": ", value.as_bytes()]);
    }
    if let Some(length) = response.get_content_length() {
        append_parts(&[
            b"\r\nContent-Length: ",
            length.format_into(&mut NumBuffer::new()).as_bytes(),
        ]);
    }
    finish_response_head(output, keep_alive);
}

/// Appends Date, Connection and the empty line to a head whose last line has no line break.
pub fn finish_response_head(output: &mut BytesMut, keep_alive: bool) {
    let connection: &[u8] = if keep_alive { b"keep-alive" } else { b"close" };
    for part in
        [b"\r\nDate: ", get_cached_date().as_bytes(), b"\r\nConnection: ", connection, b"\r\n\r\n"]
    {
        output.extend_from_slice(part);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn escapes_target_without_changing_method() {
        assert_eq!(escape_for_pingora("GE`T /` HTTP/1.0\n\n".into()), "GE`T /%60 HTTP/1.0\n\n");
        let raw_head = escape_non_utf8_target(b"\xf9GET / HTTP/1.0\n\n"[..].into());
        assert_eq!(ParsedRequest::parse(&raw_head).err(), Some(StatusCode::BAD_REQUEST));
    }

    proptest! {
        #![proptest_config(crate::test_support::create_seeded_config(300))]

        #[test]
        fn decodes_request_head_at_any_read_size(
            raw_head in "GET /[a-z]{0,9} HTTP/1\\.1\r?\n([a-z]{1,5}: [a-z]{0,5}\r?\n){0,3}\r?\n",
            blank_lines in "(\r\n){0,2}",
            read_size in 1..40usize,
        ) {
            let (mut decoder, mut buffer) = (RequestHeadDecoder::default(), BytesMut::new());
            let input = format!("{blank_lines}{raw_head}GET /next HTTP/1.1\r\n\r\n");
            let decoded = input.as_bytes().chunks(read_size).find_map(|chunk| {
                buffer.extend_from_slice(chunk);
                decoder.decode(&mut buffer).unwrap()
            });
            prop_assert_eq!(decoded.unwrap(), raw_head.as_bytes());
        }
    }
}
