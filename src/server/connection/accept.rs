//! Accepts connections, reads the PROXY protocol header, performs the TLS handshake, and
//! dispatches to HTTP/1 or HTTP/2.

use std::{
    io,
    net::{SocketAddr, TcpListener, TcpStream},
    sync::Arc,
    time::Duration,
};

use tokio::{runtime::Handle, sync::OwnedSemaphorePermit};
use tracing::{debug, error, warn};

use super::{
    context::{ListenerContext, Service},
    error::ConnectionError,
    http1, http2,
    limiter::ConnectionPermit,
    proxy_protocol,
    transport::Transport,
};

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(200);

enum HttpVersion {
    Http1,
    Http2,
}

/// Distributes connections round-robin over the runtimes in `contexts` until draining starts.
/// Connections that are still in the backlog are left for the next process.
pub async fn accept_connections(
    listener: TcpListener,
    contexts: Vec<(Handle, Arc<ListenerContext>)>,
) {
    let Some(limiter) = contexts.first().map(|(_, context)| &context.limiter) else { return };
    let listener = match tokio::net::TcpListener::from_std(listener) {
        Ok(listener) => listener,
        Err(error) => return error!("cannot register the listener with the runtime: {error}"),
    };
    let mut drain_started = std::pin::pin!(limiter.wait_for_drain());
    for (runtime, context) in contexts.iter().cycle() {
        let accept_result = tokio::select! {
            biased;
            () = &mut drain_started => break,
            result = listener.accept() => result,
        };
        match accept_result.and_then(|(socket, peer)| Ok((socket.into_std()?, peer))) {
            Ok((socket, peer)) => {
                let Ok(permit) = limiter.acquire_permit().await else { break };
                runtime.spawn(serve_connection(context.clone(), socket, peer, permit));
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

async fn serve_connection(
    context: Arc<ListenerContext>,
    socket: TcpStream,
    peer: SocketAddr,
    permit: OwnedSemaphorePermit,
) {
    let result: Result<(), ConnectionError> = async {
        let limiter = &context.limiter;
        let mut permit = ConnectionPermit::new(limiter.clone(), permit);
        // The handshake and HTTP/2 futures are large. Boxing them keeps the task of an idle HTTP/1
        // connection small.
        let handshake = Box::pin(perform_handshake(&context, socket, peer));
        let (transport, protocol) =
            permit.wait_for_client(limiter.limits.head.0, handshake).await??;
        match (protocol, &context.service) {
            (HttpVersion::Http2, Service::Proxy(proxy)) => {
                Box::pin(http2::serve_connection(&context, proxy, transport, permit)).await
            }
            _ => http1::serve_connection(&context, transport, permit).await,
        }
    }
    .await;
    // Debug level, because any client can cause these errors.
    if let Err(error) = result {
        debug!("connection from {peer} closed: {error}");
    }
}

async fn perform_handshake(
    context: &ListenerContext,
    socket: TcpStream,
    mut peer: SocketAddr,
) -> io::Result<(Box<Transport>, HttpVersion)> {
    socket.set_nodelay(true)?;
    let mut socket = tokio::net::TcpStream::from_std(socket)?;
    let is_proxy_header_required = matches!(context.service, Service::Proxy(_)) && {
        let runtime_config = context.filter.load_runtime_config();
        runtime_config.config.settings.proxy_protocol
            && runtime_config.trusted_proxies.contains(peer.ip().to_canonical())
    };
    if is_proxy_header_required {
        peer = proxy_protocol::read_header(&mut socket).await?.unwrap_or(peer);
    }
    let write_timeout = context.limiter.limits.write.0;
    let Some(tls_acceptor) = &context.tls_acceptor else {
        return Ok((Transport::new(socket, peer, false, write_timeout), HttpVersion::Http1));
    };
    let socket = tls_acceptor.accept(socket).await?;
    let is_http2 = socket.get_ref().1.alpn_protocol() == Some(b"h2");
    let protocol = if is_http2 { HttpVersion::Http2 } else { HttpVersion::Http1 };
    Ok((Transport::new(socket, peer, true, write_timeout), protocol))
}
