//! Accepts TLS connections with the certificates of the current config.

use std::{fmt, io, sync::Arc};

use rustls::{
    NamedGroup, ServerConfig,
    crypto::aws_lc_rs::Ticketer,
    server::{Acceptor, ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::net::TcpStream;
use tokio_rustls::{LazyConfigAcceptor, server::TlsStream};

use crate::{
    runtime::filter::RequestFilter, services::acme::ACME_TLS_PROTOCOL,
    services::tls::create_crypto_provider,
};

/// The key exchange groups for a client without a post-quantum one, in order of preference. P-384
/// costs several times as much CPU as the others.
const CLASSICAL_GROUPS: [NamedGroup; 3] =
    [NamedGroup::X25519, NamedGroup::secp256r1, NamedGroup::secp384r1];

/// Holds one config for each of [`CLASSICAL_GROUPS`]. A single config cannot express the order:
/// rustls ranks P-384 above the other two, whatever the order of the provider's groups.
#[derive(Clone)]
pub struct TlsAcceptor([Arc<ServerConfig>; CLASSICAL_GROUPS.len()]);

impl TlsAcceptor {
    pub fn new(filter: Arc<RequestFilter>) -> Result<Self, rustls::Error> {
        let (resolver, ticketer) = (Arc::new(CertificateResolver(filter)), Ticketer::new()?);
        let [first, second, third] = CLASSICAL_GROUPS.map(|classical_group| {
            let mut provider = Arc::unwrap_or_clone(create_crypto_provider());
            provider.kx_groups.retain(|group| {
                [NamedGroup::X25519MLKEM768, classical_group].contains(&group.name())
            });
            let mut config = ServerConfig::builder_with_provider(provider.into())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_cert_resolver(resolver.clone());
            config.alpn_protocols = vec![
                b"h2".into(),
                b"http/1.1".into(),
                b"http/1.0".into(),
                ACME_TLS_PROTOCOL.into(),
            ];
            config.ticketer = ticketer.clone();
            Ok::<_, rustls::Error>(Arc::new(config))
        });
        Ok(Self([first?, second?, third?]))
    }

    /// Performs the handshake. The caller must apply a timeout.
    pub async fn accept(&self, socket: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let handshake = LazyConfigAcceptor::new(Acceptor::default(), socket).await?;
        let offered_groups = handshake.client_hello().named_groups().unwrap_or_default();
        let index = CLASSICAL_GROUPS.iter().position(|group| offered_groups.contains(group));
        handshake.into_stream(self.0[index.unwrap_or(0)].clone()).await
    }
}

struct CertificateResolver(Arc<RequestFilter>);

impl ResolvesServerCert for CertificateResolver {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        // rustls lowercases the name. The ACME registry omits hosts that a file covers.
        let host = hello.server_name().unwrap_or_default().trim_end_matches('.');
        if hello.alpn().is_some_and(|protocols| protocols.eq([ACME_TLS_PROTOCOL])) {
            return self.0.acme.find_tls_challenge(host);
        }
        if let Some(certificate) = self.0.acme.find_certificate(host) {
            return Some(certificate);
        }
        self.0.load_runtime_config().certificates.as_ref()?.select_certificate(hello.server_name())
    }
}

impl fmt::Debug for CertificateResolver {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("CertificateResolver")
    }
}
