//! Parses an upstream's response head.
//!
//! Pingora receives only the headers that frame the body. It accepts at most 256 headers, and copies
//! each one into two hash maps.

use core::fmt::NumBuffer;
use std::{mem::MaybeUninit, ops::Range};

use bytes::{Bytes, BytesMut};
use http::StatusCode;
use httparse::{ParserConfig, Status};
use pingora_http::{ResponseHeader, header_value_from_raw};

/// A head with more headers is parsed again, with space for [`MAX_HEADER_COUNT`].
const COMMON_HEADER_COUNT: usize = 96;
const MAX_HEADER_COUNT: usize = 4096;
const MAX_HEAD_BYTES: usize = 1024 * 1024;

pub struct ResponseHead {
    pub status: StatusCode,
    is_http_11: bool,
    /// The head as received, except that the line breaks of a folded value are spaces.
    bytes: Bytes,
    reason: Range<usize>,
    /// The name and the value of each header.
    fields: Vec<[Range<usize>; 2]>,
}

#[derive(Debug, thiserror::Error)]
#[error("the response head is malformed or too large")]
pub struct InvalidHeadError;

/// Whether a final response follows a response with `status`.
pub fn is_interim(status: StatusCode) -> bool {
    status.is_informational() && status != StatusCode::SWITCHING_PROTOCOLS
}

impl ResponseHead {
    /// Parses the head at the start of `input`. Returns `None` if it is incomplete.
    pub fn parse(input: &[u8]) -> Result<Option<Self>, InvalidHeadError> {
        let result =
            match Self::parse_into(input, &mut [MaybeUninit::uninit(); COMMON_HEADER_COUNT]) {
                Err(httparse::Error::TooManyHeaders) => {
                    Self::parse_into(input, &mut Box::new_uninit_slice(MAX_HEADER_COUNT))
                }
                result => result,
            };
        let head = result.map_err(|_| InvalidHeadError)?;
        let length = head.as_ref().map_or(input.len(), |head| head.bytes.len());
        if length > MAX_HEAD_BYTES { Err(InvalidHeadError) } else { Ok(head) }
    }

    fn parse_into<'a>(
        input: &'a [u8],
        headers: &mut [MaybeUninit<httparse::Header<'a>>],
    ) -> Result<Option<Self>, httparse::Error> {
        let mut response = httparse::Response::new(&mut []);
        let parse_result = ParserConfig::default()
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .parse_response_with_uninit_headers(&mut response, input, headers);
        let Status::Complete(length) = parse_result? else { return Ok(None) };
        let status = StatusCode::from_u16(response.code.unwrap_or_default());
        let locate = |part: &[u8]| input.subslice_range(part).map_or(0..0, Range::from);
        let fields = response
            .headers
            .iter()
            .map(|header| [locate(header.name.as_bytes()), locate(header.value)]);
        let (fields, mut bytes) = (fields.collect::<Vec<_>>(), input[..length].to_vec());
        // Besides the headers, there are a status line and an empty line.
        if memchr::memchr_iter(b'\n', &bytes).count() > fields.len() + 2 {
            for [_, value] in &fields {
                for byte in
                    bytes[value.clone()].iter_mut().filter(|byte| matches!(byte, b'\r' | b'\n'))
                {
                    *byte = b' ';
                }
            }
        }
        Ok(Some(Self {
            status: status.map_err(|_| httparse::Error::Status)?,
            is_http_11: response.version == Some(1),
            bytes: bytes.into(),
            reason: locate(response.reason.unwrap_or_default().as_bytes()),
            fields,
        }))
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn reason(&self) -> &[u8] {
        &self.bytes[self.reason.clone()]
    }

    /// Yields the name and the value of each header.
    pub fn iter_headers(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.fields
            .iter()
            .map(|[name, value]| (&self.bytes[name.clone()], &self.bytes[value.clone()]))
    }

    /// Whether the body has exactly `byte_count` bytes by its Content-Length, and no other header
    /// affects framing or connection reuse.
    pub(super) fn has_plain_length(&self, byte_count: usize) -> bool {
        let mut headers = self.iter_headers().filter(|(name, value)| {
            let is_keep_alive = || {
                name.eq_ignore_ascii_case(b"connection")
                    && value.eq_ignore_ascii_case(b"keep-alive")
            };
            is_framing_header(name) && !is_keep_alive()
        });
        let (Some((name, value)), None) = (headers.next(), headers.next()) else { return false };
        self.is_http_11
            && !matches!(self.status.as_u16(), ..200 | 204 | 304)
            && name.eq_ignore_ascii_case(b"content-length")
            && value == byte_count.format_into(&mut NumBuffer::new()).as_bytes()
    }

    /// Appends a head that has only the framing headers.
    pub(super) fn encode_framing(&self, is_head_request: bool, output: &mut BytesMut) {
        let version: &[u8] = if self.is_http_11 { b"HTTP/1.1 " } else { b"HTTP/1.0 " };
        let mut append_parts = |parts: [&[u8]; 4]| {
            for part in parts {
                output.extend_from_slice(part);
            }
        };
        append_parts([version, self.status.as_str().as_bytes(), b" ", self.reason()]);
        for (name, value) in self.iter_headers().filter(|(name, _)| is_framing_header(name)) {
            append_parts([b"\r\n", name, b": ", value]);
        }
        // Otherwise Pingora would expect a body that ends with the connection.
        if is_head_request
            && !self.iter_headers().any(|(name, _)| name.eq_ignore_ascii_case(b"content-length"))
        {
            output.extend_from_slice(b"\r\nContent-Length: 0");
        }
        output.extend_from_slice(b"\r\n\r\n");
    }

    /// Appends the headers that [`Self::encode_framing`] omits to `response`.
    pub(super) fn restore_headers(
        &self,
        response: &mut ResponseHeader,
    ) -> pingora_core::Result<()> {
        for (name, value) in self.iter_headers().filter(|(name, _)| !is_framing_header(name)) {
            let value = header_value_from_raw(self.bytes.slice_ref(value));
            response.append_header(self.bytes.slice_ref(name), value)?;
        }
        Ok(())
    }
}

/// Whether Pingora determines framing or connection reuse from the header `name`.
fn is_framing_header(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"content-length")
        || name.eq_ignore_ascii_case(b"transfer-encoding")
        || name.eq_ignore_ascii_case(b"connection")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn replaces_line_breaks_of_folded_value() {
        let head =
            ResponseHead::parse(b"HTTP/1.1 200\r\nA : b\r\n c\nD:\r\n\r\n").unwrap().unwrap();
        assert_eq!(Vec::from_iter(head.iter_headers()), [(&b"A"[..], &b"b   c"[..]), (b"D", b"")]);
        assert_eq!(head.reason(), b"");
    }

    #[test]
    fn length_is_plain_only_if_nothing_else_affects_framing() {
        for (text, expected) in [
            ("1 200 OK\r\nA: b\r\ncontent-length: 4\r\nConnection: Keep-Alive", true),
            ("1 200 OK\r\nContent-Length: 5", false),
            ("1 200 OK\r\nContent-Length: 4\r\nContent-Length: 4", false),
            ("1 200 OK\r\nContent-Length: 4\r\nConnection: close", false),
            ("1 200 OK\r\nContent-Length: 4\r\nTransfer-Encoding: chunked", false),
            ("1 200 OK\r\nTransfer-Encoding: 4", false),
            ("1 304 Not Modified\r\nContent-Length: 4", false),
            ("0 200 OK\r\nContent-Length: 4", false),
        ] {
            let head = ResponseHead::parse(format!("HTTP/1.{text}\r\n\r\n").as_bytes());
            assert_eq!(head.unwrap().unwrap().has_plain_length(4), expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::test_support::create_seeded_config(40))]

        #[test]
        fn parses_head_only_once_it_is_complete(cookie_count in 0..300usize, cut in any::<prop::sample::Index>()) {
            let cookies = "Set-Cookie: a\r\n".repeat(cookie_count);
            let text = format!("HTTP/1.0 200 Fine\r\n{cookies}Content-Length: 4\r\n\r\n");
            prop_assert!(ResponseHead::parse(&text.as_bytes()[..cut.index(text.len())]).unwrap().is_none());
            let head = ResponseHead::parse(format!("{text}body").as_bytes()).unwrap().unwrap();
            prop_assert_eq!(head.bytes(), &text);
            prop_assert_eq!(head.iter_headers().len(), cookie_count + 1);
            let mut framing = BytesMut::new();
            head.encode_framing(false, &mut framing);
            prop_assert_eq!(framing, "HTTP/1.0 200 Fine\r\nContent-Length: 4\r\n\r\n");
        }
    }
}
