//! The fuzz check for upstream response heads.

use bytes::BytesMut;
use pingora_http::ResponseHeader;

use super::response_head::ResponseHead;
use crate::fuzz::{FuzzCheck, derive_read_size, to_seeds};

impl FuzzCheck {
    pub(crate) const RESPONSE_HEAD: Self = Self {
        check_input: check_response_head,
        build_seeds: || {
            let headers = "a:\n".repeat(96);
            to_seeds(&[
                "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 204\r\n\r\n",
                &format!("HTTP/1.0 200 Fine\r\nB : c\r\n d\r\n{headers}Content-Length: 1\r\n\r\ne"),
            ])
        },
    };
}

fn check_response_head(input: &[u8]) {
    let parse_head = |bytes: &[u8]| ResponseHead::parse(bytes).ok().flatten();
    let Some(head) = parse_head(input) else { return };
    // The result does not depend on where a read ends.
    let length = head.bytes().len();
    assert_eq!(parse_head(&input[..length]).as_ref().map(ResponseHead::bytes), Some(head.bytes()));
    for read_size in [length - 1, derive_read_size(input) % length] {
        assert!(matches!(ResponseHead::parse(&input[..read_size]), Ok(None)), "{read_size}");
    }
    for part in head.iter_headers().flat_map(|(name, value)| [name, value]).chain([head.reason()]) {
        assert!(!part.iter().any(|byte| b"\r\n\0".contains(byte)), "{part:?}");
    }

    // Pingora receives exactly one head, and each other header is restored afterwards.
    let mut framing = BytesMut::new();
    head.encode_framing(false, &mut framing);
    let framing_head = parse_head(&framing).expect("the encoded head is valid");
    assert_eq!((framing_head.status, framing_head.bytes().len()), (head.status, framing.len()));
    let mut response = ResponseHeader::build(head.status, None).expect("the status is valid");
    head.restore_headers(&mut response).expect("the headers are valid");
    let header_count = framing_head.iter_headers().len() + response.headers.len();
    assert_eq!(header_count, head.iter_headers().len());
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::test_support::create_seeded_config(2000))]

        #[test]
        fn properties_hold_for_irregular_whitespace_and_line_breaks(
            head in "\n?HTTP/1\\.[01] (200|099|304)( [a\té]{0,2})?\r?\n\
                ((a|Connection) ?:([ \tbé]|\r?\n[ \t]){0,4}\r?\n){0,3}\r?\n",
        ) {
            super::check_response_head(head.as_bytes());
        }
    }
}
