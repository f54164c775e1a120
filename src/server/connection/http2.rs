//! Serves the streams of an HTTP/2 connection.

use std::{future, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use pingora_core::protocols::{
    Digest, GetSocketDigest, Ssl,
    http::v2::server::{H2Accept, HttpSession, default_h2_options, handshake},
};
use tokio::task::JoinSet;

use super::{
    context::ListenerContext, error::ConnectionError, http2_stream::serve_stream,
    limiter::ConnectionPermit, transport::Transport,
};
use crate::server::proxy::Proxy;

/// The default flow-control window would limit uploads to 64 KiB per round trip.
const INITIAL_WINDOW_BYTES: u32 = 1024 * 1024;

/// The connection is closed after this many malformed requests.
const MAX_MALFORMED_REQUESTS: usize = 32;

/// Timeout for the client to acknowledge a GOAWAY frame once no stream is open.
const GOAWAY_TIMEOUT: Duration = Duration::from_millis(300);

/// The HTTP/2 error code for a graceful shutdown.
const NO_ERROR: u32 = 0;

pub async fn serve_connection(
    listener: &Arc<ListenerContext>,
    proxy: &Arc<Proxy>,
    mut transport: Box<Transport>,
    mut permit: ConnectionPermit,
) -> Result<(), ConnectionError> {
    transport.defer_flushes();
    let (limiter, peer) = (&listener.limiter, transport.peer);
    let (ssl_digest, socket_digest) = (transport.get_ssl_digest(), transport.get_socket_digest());
    let digest = Arc::new(Digest { ssl_digest, socket_digest, ..Digest::default() });
    let mut options = default_h2_options();
    options
        .initial_window_size(INITIAL_WINDOW_BYTES)
        .initial_connection_window_size(INITIAL_WINDOW_BYTES);
    let limits = limiter.limits;
    let handshake_future = Box::pin(handshake(transport, Some(options)));
    let mut connection =
        permit.wait_for_client(limits.head.0, handshake_future).await?.map_err(convert_error)?;

    let mut streams = JoinSet::new();
    // The set polls the future only when it is woken. Each poll takes a process-wide lock.
    let mut drain_started = FuturesUnordered::from_iter([limiter.wait_for_drain()]);
    let (mut idle_timeout, mut malformed_count, mut is_closing) = (limits.head.0, 0, false);
    let mut result = Ok(());
    loop {
        if malformed_count >= MAX_MALFORMED_REQUESTS {
            result = Err(ConnectionError::TooManyMalformedRequests(malformed_count));
            break;
        }
        let timeout = if is_closing { GOAWAY_TIMEOUT } else { idle_timeout };
        tokio::select! {
            // Accepting also drives the connection, so it continues until the last stream ends.
            accept_result = HttpSession::from_h2_conn(&mut connection, digest.clone()) => {
                match accept_result.map_err(convert_error)? {
                    None => return result,
                    Some(H2Accept::Session(session)) => {
                        streams.spawn(serve_stream(listener.clone(), proxy.clone(), session, peer));
                        idle_timeout = limits.idle.0;
                        if !is_closing && limiter.has_queued_connections() {
                            connection.graceful_shutdown();
                            is_closing = true;
                        }
                    }
                    Some(_) => malformed_count += 1,
                }
                continue;
            }
            Some(_) = streams.join_next() => {
                while streams.try_join_next().is_some() {}
                continue;
            }
            _ = drain_started.next(), if !is_closing => {}
            idle_result = permit.wait_for_client(timeout, future::pending()), if streams.is_empty() => {
                if !is_closing {
                    result = idle_result;
                } else if !connection.has_streams() {
                    // A stream stays open while the end of its response is queued for a slow reader.
                    break;
                }
            }
        }
        connection.graceful_shutdown();
        is_closing = true;
    }
    // Dropping the connection would skip the lingering close, and so lose the end of a response
    // that is still in the kernel's send buffer.
    if !(limiter.is_at_capacity() && limiter.has_queued_connections()) {
        connection.abrupt_shutdown(NO_ERROR.into());
        tokio::select! {
            _ = future::poll_fn(|cx| connection.poll_closed(cx)) => {}
            () = limiter.wait_for_eviction() => {}
        }
    }
    result
}

#[expect(clippy::boxed_local, reason = "Pingora returns boxed errors")]
fn convert_error(error: Box<pingora_core::Error>) -> ConnectionError {
    ConnectionError::Http2(error.root_etype().clone())
}
