//! Presents a request that Pingora has parsed to the request filter.

use std::borrow::Cow;

use http::{Method, StatusCode, header};
use pingora_core::protocols::http::authority::{
    RawTargetAuthority, is_http_family_scheme, raw_target_authority,
};
use pingora_http::RequestHeader;

use crate::{
    domain::request::{Header, PeerInfo, RequestHead},
    runtime::filter::{FilterResult, LocalResponse, RequestFilter},
};

pub struct PingoraRequest<'a> {
    request: &'a RequestHeader,
    authority: &'a [u8],
    /// The target in origin form, or `None` if it has none.
    target: Option<Cow<'a, [u8]>>,
    headers: Vec<Header<'a>>,
}

impl<'a> PingoraRequest<'a> {
    pub fn new(request: &'a RequestHeader) -> Self {
        let host = request.headers.get(header::HOST).map(|host| host.as_bytes());
        let uri_authority = request.uri.authority().map(|authority| authority.as_str().as_bytes());
        let mut authority = host.or(uri_authority).unwrap_or_default();
        let target = match request.raw_path() {
            target @ [b'/', ..] => Some(target.into()),
            target @ b"*" if request.method == Method::OPTIONS => Some(target.into()),
            target => match raw_target_authority(target) {
                RawTargetAuthority::Absolute {
                    scheme,
                    authority: target_authority,
                    path_and_query,
                } if is_http_family_scheme(scheme) => {
                    authority = target_authority;
                    let path = path_and_query.strip_prefix(b"/").unwrap_or(path_and_query);
                    Some([b"/", path].concat().into())
                }
                // Pingora would report this target as `/`, but forward the raw target upstream.
                _ => None,
            },
        };
        let mut headers = Vec::with_capacity(request.headers.len());
        for (name, value) in &request.headers {
            headers.push(Header { name: name.as_str(), value: value.as_bytes() });
        }
        Self { request, authority, target, headers }
    }

    pub fn as_request_head(&self) -> RequestHead<'_> {
        RequestHead {
            method: self.request.method.as_str(),
            target: self.target.as_deref().unwrap_or(self.request.raw_path()),
            authority: self.authority,
            headers: &self.headers,
        }
    }

    /// `body` is the part of the body that has been read, or `None` if reading it failed.
    pub async fn filter(
        &self,
        filter: &RequestFilter,
        peer: PeerInfo,
        body: Option<&[u8]>,
    ) -> FilterResult {
        let head = self.as_request_head();
        let Some(body) = body.filter(|_| self.target.is_some()) else {
            let response = LocalResponse::from_status(StatusCode::BAD_REQUEST);
            return FilterResult::Respond(filter.track_response(&head, peer, response));
        };
        let mut result = filter.filter_request_with_body(&head, peer, body).await;
        if let FilterResult::Forward(context) = &mut result
            && let Some(entry) = &mut context.log_entry
        {
            entry.version = self.request.version;
        }
        result
    }
}
