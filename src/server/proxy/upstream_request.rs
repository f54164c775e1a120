//! Builds the request that the direct path sends.

use std::time::Duration;

use bytes::BytesMut;
use http::Method;
use pingora_core::Result;

use super::{
    attempts::select_read_timeout, header_list::BorrowedHeaders,
    request_headers::rewrite_request_headers,
};
use crate::{domain::request::RequestHead, runtime::filter::RequestContext};

/// A request with no body, serialized as HTTP/1.1.
pub struct UpstreamRequest {
    pub(super) bytes: BytesMut,
    pub(super) is_head: bool,
    pub(super) is_idempotent: bool,
    pub(super) read_timeout: Duration,
}

impl UpstreamRequest {
    pub fn new(head: &RequestHead, context: &RequestContext, is_http2: bool) -> Result<Self> {
        let missing_host =
            (is_http2 && head.get("host").is_none()).then_some((&b"Host"[..], head.authority));
        let received = head.headers.iter().map(|header| (header.name.as_bytes(), header.value));
        let mut headers = BorrowedHeaders::new(missing_host.into_iter().chain(received));
        let read_timeout = select_read_timeout(context, head.get_all("accept"), false);
        rewrite_request_headers(&mut headers, context, is_http2)?;
        let fragment_index = memchr::memchr(b'#', head.target).unwrap_or(head.target.len());
        let (method, target) = (head.method.as_bytes(), &head.target[..fragment_index]);
        let mut bytes = BytesMut::new();
        headers.encode(&[method, b" ", target, b" HTTP/1.1"], &mut bytes);
        bytes.extend_from_slice(b"\r\n\r\n");
        Ok(Self {
            bytes,
            is_head: head.method == "HEAD",
            is_idempotent: Method::from_bytes(method).is_ok_and(|method| method.is_idempotent()),
            read_timeout,
        })
    }
}
