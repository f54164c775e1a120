//! The pingora-proxy hooks, for the requests that `direct` does not serve.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Version, header};
use pingora_core::{
    Error, ErrorType, Result,
    modules::http::HttpModules,
    protocols::http::v1::common::is_expect_continue_req,
    upstreams::peer::{HttpPeer, HttpUpstreamRequestPolicy},
};
use pingora_http::{RequestHeader, ResponseHeader};
use pingora_proxy::{FailToProxy, ProxyHttp, Session};
use tokio::sync::watch;

use super::{
    attempts::{FailureStage, UpstreamAttempts, select_read_timeout},
    body_progress::{record_body_progress, update_body_state},
    failure::{Failure, validate_final_status},
    header_list::HeaderList,
    lease::UpstreamLease,
    request_headers::rewrite_request_headers,
    response::send_local_response,
    response_headers::rewrite_response_headers,
    visit::Visit,
};
use crate::{
    runtime::filter::RequestFilter,
    services::upstream::{ConnectionPool, is_interim},
};

pub struct ProxyHooks {
    pub(super) filter: Arc<RequestFilter>,
    pub(super) connection_pool: Arc<ConnectionPool>,
    pub(super) draining: watch::Receiver<bool>,
}

/// The state that the hooks share during one request.
#[derive(Default)]
pub struct ProxyContext {
    visit: Visit,
    attempts: UpstreamAttempts,
    lease: Option<Arc<UpstreamLease>>,
    /// Set if the request failed after its response had started.
    is_response_truncated: bool,
}

impl ProxyContext {
    fn set_retry(&mut self, mut error: Box<Error>, stage: FailureStage) -> Box<Error> {
        let should_retry = self.visit.context.as_ref().is_some_and(|context| {
            self.attempts.try_prepare_retry(context.get_upstream_pool(), &error, stage)
        });
        error.set_retry(should_retry);
        error
    }
}

#[async_trait]
impl ProxyHttp for ProxyHooks {
    type CTX = ProxyContext;

    fn new_ctx(&self) -> ProxyContext {
        ProxyContext::default()
    }

    /// Registers no modules. The default would initialize compression for every request.
    fn init_downstream_modules(&self, _: &mut HttpModules) {}

    async fn request_filter(&self, session: &mut Session, ctx: &mut ProxyContext) -> Result<bool> {
        tracing::trace!("pingora-proxy received a request");
        let is_http_10 = session.req_header().version == Version::HTTP_10;
        session.set_ignore_info_resp(is_http_10);
        ctx.visit.filter_request(&self.filter, session).await
    }

    async fn upstream_peer(
        &self,
        session: &mut Session,
        ctx: &mut ProxyContext,
    ) -> Result<Box<HttpPeer>> {
        let context =
            ctx.visit.context.as_ref().ok_or_else(|| Error::new_in(ErrorType::InternalError))?;
        let (is_idempotent, has_body) =
            (session.req_header().method.is_idempotent(), !session.is_body_empty());
        let (endpoint, policy) =
            ctx.attempts.start_attempt(context.get_upstream_pool(), is_idempotent, has_body)?;
        let lease = UpstreamLease::new(self.connection_pool.clone(), endpoint.clone(), policy);
        let mut peer = ctx.lease.insert(lease).build_peer();
        let accept_values = session.req_header().iter_values("accept");
        peer.options.read_timeout =
            Some(select_read_timeout(context, accept_values, session.is_upgrade_req()));
        peer.options.write_timeout = Some(context.get_upstream_pool().config().read_timeout);
        // `rewrite_request_headers` removes the hop-by-hop headers.
        peer.options.http_upstream_request_policy = HttpUpstreamRequestPolicy::preserve();
        let expects_continue = is_expect_continue_req(session.req_header());
        update_body_state(|state| {
            (state.is_upstream_blocked, state.is_awaiting_continue) = (true, expects_continue);
        });
        Ok(peer)
    }

    async fn upstream_request_filter(
        &self,
        session: &mut Session,
        request: &mut RequestHeader,
        ctx: &mut ProxyContext,
    ) -> Result<()> {
        let (Some(context), Some(endpoint)) = (&ctx.visit.context, ctx.attempts.endpoint()) else {
            return Ok(());
        };
        rewrite_request_headers(request, context, session.is_http2())?;
        if is_websocket_request(session) {
            request.insert_header("Connection", "Upgrade")?;
            request.insert_header("Upgrade", "websocket")?;
        }
        if !request.headers.contains_key(header::HOST) {
            request.insert_header("Host", &endpoint.authority)?;
        }
        ctx.visit.convert_challenge_form(request)
    }

    async fn request_body_filter(
        &self,
        _: &mut Session,
        body: &mut Option<Bytes>,
        is_end_of_stream: bool,
        _: &mut ProxyContext,
    ) -> Result<()> {
        record_body_progress(body.as_ref().map_or(0, Bytes::len), is_end_of_stream);
        Ok(())
    }

    async fn response_filter(
        &self,
        session: &mut Session,
        response: &mut ResponseHeader,
        ctx: &mut ProxyContext,
    ) -> Result<()> {
        update_body_state(|state| state.is_awaiting_continue = false);
        // Pingora would treat `100 Continue` as an early response, and close after the upload.
        let status = response.status;
        session.set_close_on_response_before_downstream_finish(!is_interim(status));
        let (Some(context), Some(lease), false) =
            (&mut ctx.visit.context, &ctx.lease, is_interim(status))
        else {
            return Ok(());
        };
        validate_final_status(status, is_websocket_request(session))?;
        lease.restore_headers(response)?;
        if *self.draining.borrow() {
            session.set_keepalive(None);
        }
        response.set_version(Version::HTTP_11);
        if session.req_header().version == Version::HTTP_10 {
            response.remove_header(&header::TRANSFER_ENCODING);
        }
        self.filter.metrics.record_response_latency(context.decided_at);
        rewrite_response_headers(response, status, context)
    }

    /// Keeps the access log entry current, because an aborted request skips `logging`.
    fn response_body_filter(
        &self,
        session: &mut Session,
        _: &mut Option<Bytes>,
        _: bool,
        ctx: &mut ProxyContext,
    ) -> Result<Option<Duration>> {
        ctx.visit.logging(session);
        Ok(None)
    }

    fn fail_to_connect(
        &self,
        _: &mut Session,
        _: &HttpPeer,
        ctx: &mut ProxyContext,
        error: Box<Error>,
    ) -> Box<Error> {
        ctx.set_retry(error, FailureStage::Connecting)
    }

    fn error_while_proxy(
        &self,
        _: &HttpPeer,
        session: &mut Session,
        error: Box<Error>,
        ctx: &mut ProxyContext,
        _: bool,
    ) -> Box<Error> {
        let stage = FailureStage::Connected {
            is_reused: ctx.lease.as_ref().is_some_and(|lease| lease.is_reused()),
            has_response_started: session.response_written().is_some(),
            is_body_lost: session.as_ref().retry_buffer_truncated(),
        };
        ctx.set_retry(error, stage)
    }

    async fn fail_to_proxy(
        &self,
        session: &mut Session,
        error: &Error,
        ctx: &mut ProxyContext,
    ) -> FailToProxy {
        ctx.is_response_truncated =
            session.response_written().is_some_and(|response| !is_interim(response.status));
        let context = ctx.visit.context.as_deref_mut();
        let failure =
            Failure::report(error, context.as_deref(), &ctx.attempts, ctx.is_response_truncated);
        let accept_values = session.req_header().iter_values("accept");
        if let Some(response) =
            context.and_then(|context| failure.build_response(context, accept_values))
        {
            session.set_keepalive(None);
            if send_local_response(session, response).await.is_ok() && !session.is_http2() {
                session.shutdown().await;
            }
        }
        FailToProxy { error_code: failure.status.map_or(0, u16::from), can_reuse_downstream: false }
    }

    /// Runs at the end of every request, before Pingora drops the session.
    async fn logging(&self, session: &mut Session, _: Option<&Error>, ctx: &mut ProxyContext) {
        ctx.visit.logging(session);
        if let Some(lease) = ctx.lease.take() {
            lease.release();
        }
        if session.is_http2()
            && !session.is_body_done()
            && session.response_written().is_some()
            && !ctx.is_response_truncated
        {
            Box::pin(discard_request_body(session)).await;
        }
    }

    /// Pingora's log line contains the query string, and any client can trigger it.
    fn suppress_error_log(&self, _: &Session, _: &ProxyContext, _: &Error) -> bool {
        true
    }
}

/// WebSocket over HTTP/1.1 is the only upgrade that is forwarded.
fn is_websocket_request(session: &Session) -> bool {
    let protocol = session.req_header().iter_values("upgrade").next();
    session.is_upgrade_req() && protocol.is_some_and(|name| name.eq_ignore_ascii_case(b"websocket"))
}

/// Reads the rest of an HTTP/2 upload after an early response, for at most the drain timeout.
/// Dropping the stream would reset it, and curl then discards the response.
async fn discard_request_body(session: &mut Session) {
    update_body_state(|state| state.is_upstream_blocked = false);
    let drain_timeout = session.get_total_drain_timeout().unwrap_or_default();
    let read_to_end = async {
        while let Ok(Some(data)) = session.read_request_body().await {
            record_body_progress(data.len(), false);
        }
    };
    let _ = tokio::time::timeout(drain_timeout, read_to_end).await;
}
