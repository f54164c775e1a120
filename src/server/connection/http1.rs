//! Serves the requests of an HTTP/1 connection.
//!
//! Every request head is read and validated here. A simple request is also filtered and forwarded
//! from here. Any other request is passed to pingora-proxy.

use std::{io, sync::LazyLock};

use bytes::BytesMut;
use http::{StatusCode, Version};
use pingora_core::{apps::HttpServerApp, protocols::http::ServerSession};
use tokio::{io::AsyncWriteExt, sync::watch};

use super::{
    context::{ListenerContext, Service},
    error::ConnectionError,
    http1_codec::{self, ParsedRequest, RemainingBody, RequestHeadDecoder},
    http1_writer::Http1Writer,
    limiter::{ConnectionLimiter, ConnectionPermit},
    transport::Transport,
    upload::enforce_body_limits,
};
use crate::{
    domain::request::{PeerInfo, RequestHead},
    runtime::filter::{FilterResult, LocalResponse, RequestContext},
    server::{
        forward_auth,
        proxy::{Proxy, UpstreamRequest, forward_request},
        yield_once::yield_once,
    },
};

/// A shutdown signal that is always set. It makes Pingora respond with `Connection: close`.
static CLOSE_SIGNAL: LazyLock<watch::Receiver<bool>> = LazyLock::new(|| watch::channel(true).1);

enum RequestAction<'a> {
    Respond {
        response: LocalResponse,
        should_send_body: bool,
        keep_alive: bool,
    },
    /// Send the buffered end of a forwarded response. Dropping `context` writes its access log line.
    Flush {
        context: Box<RequestContext>,
        keep_alive: bool,
    },
    PassToPingora(&'a Proxy),
}

pub async fn serve_connection(
    listener: &ListenerContext,
    mut transport: Box<Transport>,
    mut permit: ConnectionPermit,
) -> Result<(), ConnectionError> {
    let limiter = &listener.limiter;
    let limits = &limiter.limits;
    loop {
        let raw_head =
            permit.wait_for_client(limits.head.0, read_request_head(&mut transport)).await??;
        yield_once().await;
        transport.remaining_body = RemainingBody::UNBOUNDED;
        let action = match &raw_head {
            Ok(raw_head) => route_request(listener, raw_head, &mut transport).await,
            Err(status) => Err(*status),
        };
        let peer = transport.peer;
        match action.unwrap_or_else(|status| reject_malformed_request(listener, peer, status)) {
            RequestAction::Respond { mut response, should_send_body, keep_alive } => {
                let keep_alive = keep_alive
                    && !response.should_close_connection()
                    && limiter.allows_keep_alive();
                http1_codec::encode_response_head(
                    &mut transport.write_buffer,
                    &response,
                    keep_alive,
                );
                let body: &[u8] = if should_send_body { &response.body } else { &[] };
                transport.write_all(body).await?;
                if let Some(entry) = &mut response.log_entry {
                    entry.body_bytes = body.len();
                }
                if !keep_alive {
                    // The duration excludes the lingering close.
                    drop(response);
                    return Ok(transport.shutdown().await?);
                }
                transport.flush().await?;
            }
            RequestAction::Flush { context, keep_alive } => {
                transport.flush().await?;
                drop(context);
                if !keep_alive {
                    return Ok(transport.shutdown().await?);
                }
            }
            RequestAction::PassToPingora(proxy) => {
                // `raw_head` is `Ok` here, because only `route_request` returns this action.
                let raw_head = raw_head.unwrap_or_default();
                match Box::pin(pass_to_pingora(proxy, transport, raw_head, limiter)).await? {
                    Some(reusable_transport) => transport = reusable_transport,
                    None => return Ok(()),
                }
            }
        }
        // After the first request, `limits.head` starts at the first byte of the next request.
        if transport.read_buffer.is_empty() {
            match permit.wait_for_client(limits.idle.0, transport.fill_read_buffer()).await? {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
                result => result?,
            }
        }
    }
}

/// Returns the next request head, or the status with which to reject it.
async fn read_request_head(transport: &mut Transport) -> io::Result<Result<BytesMut, StatusCode>> {
    let mut decoder = RequestHeadDecoder::default();
    loop {
        match decoder.decode(&mut transport.read_buffer).transpose() {
            Some(result) => return Ok(result),
            None => transport.fill_read_buffer().await?,
        }
    }
}

async fn route_request<'a>(
    listener: &'a ListenerContext,
    raw_head: &[u8],
    transport: &mut Transport,
) -> Result<RequestAction<'a>, StatusCode> {
    let request = ParsedRequest::parse(raw_head)?;
    if request.remaining_body.is_next_chunk_malformed(&transport.read_buffer) {
        return Err(StatusCode::BAD_REQUEST);
    }
    transport.remaining_body = request.remaining_body;
    let (request_head, peer) = (request.as_request_head(), transport.peer);
    let mut response = match &listener.service {
        Service::Proxy(proxy) if !request.is_simple() => {
            return Ok(RequestAction::PassToPingora(proxy));
        }
        Service::Proxy(proxy) => match listener.filter.filter_request(&request_head, peer).await {
            FilterResult::Forward(context) => {
                let forwarding =
                    forward_directly(proxy, &listener.limiter, &request, context, transport);
                return Ok(Box::pin(forwarding).await);
            }
            FilterResult::Respond(response) => response,
        },
        Service::ForwardAuth(frontend) => {
            Box::pin(forward_auth::handle_request(&listener.filter, *frontend, &request_head, peer))
                .await
        }
        Service::Local(handler) => handler(&request_head),
    };
    if let Some(entry) = response.log_entry.as_mut().filter(|_| !request.is_http_11) {
        entry.version = Version::HTTP_10;
    }
    Ok(RequestAction::Respond {
        response,
        should_send_body: request_head.method != "HEAD",
        keep_alive: request.can_keep_alive(),
    })
}

async fn forward_directly<'a>(
    proxy: &Proxy,
    limiter: &ConnectionLimiter,
    request: &ParsedRequest<'_>,
    mut context: Box<RequestContext>,
    transport: &mut Transport,
) -> RequestAction<'a> {
    let head = request.as_request_head();
    let target = http1_codec::escape_direct_target(head.target);
    let upstream_request =
        UpstreamRequest::new(&RequestHead { target: &target, ..head }, &context, false);
    let mut writer = Http1Writer::new(transport, limiter, request.can_keep_alive());
    let Err(failure) = forward_request(proxy, upstream_request, &mut context, &mut writer).await
    else {
        return RequestAction::Flush { context, keep_alive: writer.keep_alive };
    };
    match failure.build_response(&mut context, head.get_all("accept")) {
        Some(response) => RequestAction::Respond {
            response,
            should_send_body: head.method != "HEAD",
            keep_alive: false,
        },
        None => RequestAction::Flush { context, keep_alive: false },
    }
}

fn reject_malformed_request<'a>(
    listener: &ListenerContext,
    peer: PeerInfo,
    status: StatusCode,
) -> RequestAction<'a> {
    let mut response = LocalResponse::from_status(status);
    if !matches!(listener.service, Service::Local(_)) {
        let empty_head = RequestHead { method: "", target: b"", authority: b"", headers: &[] };
        response = listener.filter.track_response(&empty_head, peer, response);
    }
    if let Service::ForwardAuth(frontend) = listener.service {
        response = forward_auth::adapt_response(frontend, response);
    }
    RequestAction::Respond { response, should_send_body: true, keep_alive: false }
}

/// Passes `transport` to Pingora for one request, and returns it if it is reusable.
async fn pass_to_pingora(
    proxy: &Proxy,
    transport: Box<Transport>,
    raw_head: BytesMut,
    limiter: &ConnectionLimiter,
) -> Result<Option<Box<Transport>>, ConnectionError> {
    let draining = limiter.subscribe_to_drain();
    let has_body = transport.remaining_body.is_message_body();
    let proxy_future = {
        let mut session = ServerSession::new_http1(transport);
        session.set_pipelined_prefix(http1_codec::escape_for_pingora(raw_head));
        // Pingora's read timeout would also close an idle WebSocket.
        session.set_read_timeout(None);
        session.set_total_drain_timeout(Some(limiter.limits.head.0));
        let shutdown = if limiter.has_queued_connections() { &CLOSE_SIGNAL } else { &draining };
        proxy.pingora_proxy.process_new_http(session, shutdown)
    };
    let reusable_stream = if has_body {
        enforce_body_limits(limiter, proxy_future).await?
    } else {
        proxy_future.await
    };
    Ok(reusable_stream.and_then(|stream| stream.consume().0.into_any().downcast().ok()))
}
