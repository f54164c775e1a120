//! The per-request filters that both the built-in proxy and embedders call.

use std::sync::Arc;

use http::{HeaderValue, Method, header};
use pingora_core::{Result, protocols::http::v1::common::is_expect_continue_req};
use pingora_http::{RequestHeader, ResponseHeader};
use pingora_proxy::Session;

use super::{
    pingora_request::PingoraRequest, request_headers::set_internal_headers,
    response::send_local_response, response_headers::set_site_headers,
};
use crate::{
    domain::request::PeerInfo,
    runtime::filter::{FilterResult, RequestContext, RequestFilter},
    services::{challenge::is_form_post, upstream::is_interim},
};

/// robotgate's state for one request. Store it in your `CTX`. Dropping this value writes the
/// access log line, and emits the event of a request that got no response.
#[derive(Default)]
pub struct Visit {
    /// Set once the request has passed the filter.
    pub(super) context: Option<Box<RequestContext>>,
}

impl Visit {
    /// Returns `true` after sending a local response. Otherwise stores the request context.
    pub(in crate::server) async fn filter_request(
        &mut self,
        filter: &Arc<RequestFilter>,
        session: &mut Session,
    ) -> Result<bool> {
        let peer = PeerInfo {
            address: session.client_addr().and_then(|peer| peer.as_inet()).map(|peer| peer.ip()),
            is_tls: session.digest().is_some_and(|digest| digest.ssl_digest.is_some()),
        };
        let body = read_challenge_form(filter, session).await.ok();
        let request = PingoraRequest::new(session.req_header());
        let response = match request.filter(filter, peer, body.as_deref()).await {
            FilterResult::Respond(response) => response,
            FilterResult::Forward(context) => {
                self.context = Some(context);
                return Ok(false);
            }
        };
        // A body that the client is already sending is drained, so the connection stays reusable.
        let is_awaiting_continue = is_expect_continue_req(session.req_header());
        session.set_close_on_response_before_downstream_finish(is_awaiting_continue);
        send_local_response(session, response).await.map(|()| true)
    }

    /// Removes robotgate's credentials from `request` and adds the request id and the identity
    /// headers.
    pub fn upstream_request_filter(&self, request: &mut RequestHeader) -> Result<()> {
        let Some(context) = &self.context else { return Ok(()) };
        set_internal_headers(request, context)?;
        self.convert_challenge_form(request)
    }

    /// Turns a submission of the challenge form into the GET request that was challenged.
    pub(super) fn convert_challenge_form(&self, request: &mut RequestHeader) -> Result<()> {
        if self.context.as_ref().is_some_and(|context| context.pass_cookie.is_some()) {
            // A zero length makes Pingora discard the buffered form.
            request.set_method(Method::GET);
            request.insert_header("Content-Length", "0")?;
            request.remove_header(&header::CONTENT_TYPE);
            request.remove_header(&header::ORIGIN);
        }
        Ok(())
    }

    /// Emits the request's event with the status of `response`. For a staging site, also sets
    /// noindex and disables shared caching.
    pub fn response_filter(&mut self, response: &mut ResponseHeader) -> Result<()> {
        let Some(context) = self.context.as_mut().filter(|_| !is_interim(response.status)) else {
            return Ok(());
        };
        set_site_headers(response, response.status, context)
    }

    /// Stores the status and the number of body bytes sent so far, for the access log. Call it
    /// from the `logging` hook.
    pub fn logging(&mut self, session: &Session) {
        if let Some(entry) = self.context.as_mut().and_then(|context| context.log_entry.as_mut())
            && let Some(response) = session.response_written()
            && !is_interim(response.status)
        {
            (entry.status, entry.body_bytes) =
                (response.status.as_u16(), session.body_bytes_sent());
        }
    }
}

/// Reads the body of a request that may be a challenge submission, and otherwise returns nothing.
/// If it is the application's own form, Pingora forwards it from the retry buffer.
async fn read_challenge_form(filter: &RequestFilter, session: &mut Session) -> Result<Vec<u8>> {
    let request = session.req_header();
    let get_header = |name: &str| request.headers.get(name).map(HeaderValue::as_bytes);
    let mut body = Vec::new();
    if is_form_post(request.method.as_str(), get_header)
        && filter.load_runtime_config().iter_challenges().next().is_some()
    {
        session.enable_retry_buffering();
        while let Some(chunk) =
            session.read_request_body().await.map_err(|error| error.into_down())?
        {
            body.extend_from_slice(&chunk);
        }
    }
    Ok(body)
}
