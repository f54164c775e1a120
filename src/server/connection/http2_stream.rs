//! Serves one request of an HTTP/2 connection.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Method, Response, Version};
use pingora_core::{
    Error, ErrorType, OrErr, Result,
    apps::HttpServerApp,
    protocols::http::{ServerSession, v2::server::HttpSession},
};

use super::{context::ListenerContext, upload::enforce_body_limits};
use crate::{
    domain::request::PeerInfo,
    runtime::filter::{FilterResult, LocalResponse},
    server::proxy::{
        BorrowedHeaders, HeaderList, PingoraRequest, Proxy, ResponseWriter, UpstreamRequest,
        build_response_header, forward_request,
    },
    services::upstream::ResponseHead,
};

pub async fn serve_stream(
    listener: Arc<ListenerContext>,
    proxy: Arc<Proxy>,
    mut session: HttpSession,
    peer: PeerInfo,
) {
    session.set_write_timeout(Some(listener.limiter.limits.write.0));
    if !session.is_body_empty() {
        return Box::pin(pass_to_pingora(&listener, &proxy, session)).await;
    }
    let request = PingoraRequest::new(session.req_header());
    let response = match request.filter(&listener.filter, peer, Some(&[])).await {
        FilterResult::Respond(response) => Some(response),
        FilterResult::Forward(mut context) => {
            let upstream_request = UpstreamRequest::new(&request.as_request_head(), &context, true);
            let mut writer = Http2Writer { session: &mut session, remaining_bytes: None };
            let result = forward_request(&proxy, upstream_request, &mut context, &mut writer).await;
            let Err(failure) = result else { return };
            failure.build_response(&mut context, session.req_header().iter_values("accept"))
        }
    };
    if let Some(response) = response
        && let Err(error) = send_local_response(&mut session, response).await
    {
        tracing::debug!("HTTP/2 stream aborted: {}", error.root_etype().as_str());
    }
}

async fn pass_to_pingora(listener: &ListenerContext, proxy: &Proxy, mut session: HttpSession) {
    let (limiter, draining) = (&listener.limiter, listener.limiter.subscribe_to_drain());
    session.set_total_drain_timeout(Some(limiter.limits.head.0));
    let proxy_future =
        proxy.pingora_proxy.process_new_http(ServerSession::new_http2(session), &draining);
    if let Err(error) = enforce_body_limits(limiter, proxy_future).await {
        tracing::debug!("HTTP/2 stream aborted: {error}");
    }
}

async fn send_local_response(session: &mut HttpSession, mut response: LocalResponse) -> Result<()> {
    if let Some(entry) = &mut response.log_entry {
        entry.version = Version::HTTP_2;
    }
    let has_body = !response.body.is_empty() && session.req_header().method != Method::HEAD;
    session.write_response_header(build_response_header(&response)?, !has_body)?;
    if has_body {
        session.write_body(response.body, true).await?;
    }
    if let Some(entry) = &mut response.log_entry {
        entry.body_bytes = session.body_bytes_sent();
    }
    Ok(())
}

struct Http2Writer<'a> {
    session: &'a mut HttpSession,
    /// The unsent part of Content-Length. It lets the last data frame end the stream.
    remaining_bytes: Option<usize>,
}

impl ResponseWriter for Http2Writer<'_> {
    async fn write_interim_head(&mut self, _: &ResponseHead) -> Result<bool> {
        Ok(false)
    }

    fn write_head(
        &mut self,
        head: &ResponseHead,
        headers: BorrowedHeaders,
        has_body: bool,
    ) -> Result<()> {
        let length = headers.iter_values("content-length").next();
        self.remaining_bytes = length.and_then(|length| str::from_utf8(length).ok()?.parse().ok());
        let (mut parts, ()) = Response::new(()).into_parts();
        let header_map = headers.into_header_map(head.bytes());
        parts.headers =
            header_map.or_err(ErrorType::InvalidHTTPHeader, "invalid response header")?;
        parts.status = head.status;
        let write_result = self.session.write_response_header(Box::new(parts.into()), !has_body);
        write_result.map_err(|error| error.into_down())
    }

    async fn write_body(&mut self, data: &[u8]) -> Result<()> {
        self.remaining_bytes = self.remaining_bytes.map(|count| count.saturating_sub(data.len()));
        let write_result = self
            .session
            .write_body(Bytes::copy_from_slice(data), self.remaining_bytes == Some(0))
            .await;
        write_result.map_err(|error| error.into_down())
    }

    fn finish_body(&mut self) -> Result<()> {
        self.session.finish().map_err(|error| error.into_down())
    }

    fn poll_disconnect(&mut self, cx: &mut Context) -> Poll<Box<Error>> {
        self.session.idle().poll_unpin(cx).map(|_| Error::new_down(ErrorType::H2Error))
    }
}
