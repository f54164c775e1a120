//! One address of an upstream, and how to connect to it.

use std::{hash::BuildHasher, net, path::PathBuf, sync::LazyLock, time::Duration};

use foldhash::fast::FixedState;
use pingora_core::{
    ErrorType, OrErr,
    connectors::TransportConnector,
    protocols::l4::socket::SocketAddr,
    upstreams::peer::{HttpPeer, Peer},
};
use tokio::{net::TcpStream, time::timeout};

use super::{UpstreamAddress, UpstreamConfig, connection::UpstreamConnection};
use crate::services::tls::{TlsClient, TlsClientError, install_crypto_provider};

/// Shared, because each connector loads the system's CA certificates.
static CONNECTOR: LazyLock<TransportConnector> = LazyLock::new(|| {
    install_crypto_provider();
    TransportConnector::new(None)
});

#[derive(Debug, thiserror::Error)]
#[error("{variable} is set to {}, which does not exist; correct or unset it", path.display())]
pub struct MissingCaPathError {
    variable: &'static str,
    path: PathBuf,
}

/// Loads the system's CA certificates, so that no request waits for them.
pub fn initialize_connector() -> Result<(), MissingCaPathError> {
    // Pingora panics if it cannot read these paths.
    for variable in ["SSL_CERT_FILE", "SSL_CERT_DIR"] {
        if let Some(path) = std::env::var_os(variable).map(PathBuf::from)
            && !path.exists()
        {
            return Err(MissingCaPathError { variable, path });
        }
    }
    LazyLock::force(&CONNECTOR);
    Ok(())
}

/// One socket address of one upstream.
#[derive(Clone)]
pub struct UpstreamEndpoint {
    pub peer: HttpPeer,
    /// The Host header for a request that has none.
    pub authority: String,
    pub address: SocketAddr,
    /// Equal for endpoints whose connections are interchangeable.
    pub(super) pool_key: u64,
    pub(super) read_timeout: Duration,
    /// Set for an HTTPS upstream with `ca`, where it replaces Pingora's TLS.
    custom_tls: Option<TlsClient>,
}

#[derive(Debug, thiserror::Error)]
pub enum EndpointError {
    #[error("the Unix socket path {} is too long", .0.display())]
    SocketPathTooLong(PathBuf),
    #[error(transparent)]
    Tls(#[from] TlsClientError),
}

impl UpstreamEndpoint {
    /// Creates an endpoint whose TCP address is a placeholder until discovery resolves it.
    pub(super) fn new(
        address: &UpstreamAddress,
        config: &UpstreamConfig,
    ) -> Result<Self, EndpointError> {
        let (mut peer, authority) = match address {
            UpstreamAddress::Unix(path) => {
                let peer = HttpPeer::new_uds(&path.to_string_lossy(), false, String::new());
                (
                    peer.map_err(|_| EndpointError::SocketPathTooLong(path.clone()))?,
                    "localhost".into(),
                )
            }
            UpstreamAddress::Tcp { host, port, is_tls } => {
                // With TLS the SNI must not be empty, which would disable certificate verification.
                let sni =
                    if *is_tls { host.to_string().replace(['[', ']'], "") } else { String::new() };
                let placeholder = net::SocketAddr::from(([0, 0, 0, 0], *port));
                (HttpPeer::new(placeholder, *is_tls, sni), format!("{host}:{port}"))
            }
        };
        let mut custom_tls = None;
        if let Some(ca) = config.ca.as_ref().filter(|_| peer.is_tls()) {
            custom_tls = Some(TlsClient::new(&peer.sni, Some(ca))?.with_alpn("http/1.1"));
            // A connection verified against one CA bundle must not be reused under another.
            peer.group_key = FixedState::default().hash_one(ca);
        }
        peer.options.total_connection_timeout = Some(config.connect_timeout);
        let (address, pool_key) = (peer._address.clone(), peer.reuse_hash());
        Ok(Self {
            peer,
            authority,
            address,
            pool_key,
            read_timeout: config.read_timeout,
            custom_tls,
        })
    }

    /// Returns a copy of this template that connects to `address`.
    pub(super) fn with_address(&self, address: SocketAddr) -> Self {
        let mut peer = self.peer.clone();
        peer._address = address.clone();
        Self { pool_key: peer.reuse_hash(), peer, address, ..self.clone() }
    }

    /// Opens a new connection within `connect_timeout`.
    pub(super) async fn open_connection(&self) -> pingora_core::Result<Box<UpstreamConnection>> {
        let (Some(tls), Some(&address)) = (&self.custom_tls, self.address.as_inet()) else {
            return CONNECTOR.new_stream(&self.peer).await.map(UpstreamConnection::new);
        };
        let connect_timeout = self.peer.options.total_connection_timeout.unwrap_or(Duration::MAX);
        let connection = timeout(connect_timeout, open_tls_connection(address, tls)).await;
        connection.or_err(ErrorType::ConnectTimedout, "`connect_timeout` expired")?
    }
}

/// Pingora's TLS connector accepts no custom verifier, so it cannot pin a certificate. Whether `ca`
/// pins one is unknown until the handshake: `openssl req -x509` generates identical extensions for
/// a CA and for a server.
async fn open_tls_connection(
    address: net::SocketAddr,
    tls: &TlsClient,
) -> pingora_core::Result<Box<UpstreamConnection>> {
    let format_context = || format!("cannot connect to {address}");
    let socket = TcpStream::connect(address).await;
    let socket = socket.or_err_with(ErrorType::ConnectError, format_context)?;
    socket.set_nodelay(true).or_err_with(ErrorType::ConnectError, format_context)?;
    let stream = tls.connect_async(socket).await;
    stream.map(UpstreamConnection::new).or_err_with(ErrorType::TLSHandshakeFailure, format_context)
}
