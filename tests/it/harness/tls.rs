//! A test certificate authority, and TLS clients that trust it.

use std::{
    io,
    net::{SocketAddr, TcpStream},
    sync::Arc,
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ClientConfig, ClientConnection, NamedGroup, RootCertStore, StreamOwned,
    crypto::{CryptoProvider, SupportedKxGroup, aws_lc_rs},
};

use super::{directory::TestDirectory, http1::Http1Connection, http2::Http2Connection};

/// The top-level key that serves `site.pem` and `site.key` on port 0.
pub const TLS_CONFIG: &str =
    "tls: { listen: \"127.0.0.1:0\", certificates: [{ cert: site.pem, key: site.key }] }\n";

pub struct CertificateAuthority(CertifiedIssuer<'static, KeyPair>);

impl CertificateAuthority {
    /// Creates a CA and writes its certificate to `ca.pem` in `directory`.
    pub fn new(directory: &TestDirectory) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "Test authority");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        directory.write("ca.pem", issuer.pem());
        Self(issuer)
    }

    /// Writes a certificate for `host_names` to `{file_stem}.pem` and its key to `{file_stem}.key`.
    /// Returns the DER-encoded certificate.
    pub fn issue_certificate(
        &self,
        directory: &TestDirectory,
        file_stem: &str,
        host_names: &[&str],
    ) -> Vec<u8> {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(Vec::from_iter(
            host_names.iter().map(|&server_name| server_name.into()),
        ));
        let certificate = params.unwrap().signed_by(&key, &self.0).unwrap();
        directory.replace(&format!("{file_stem}.key"), key.serialize_pem());
        directory.replace(&format!("{file_stem}.pem"), certificate.pem());
        certificate.der().to_vec()
    }

    /// Performs a TLS handshake on `socket`, verifying the certificate for `server_name`.
    pub fn connect_tls(
        &self,
        mut socket: TcpStream,
        server_name: &str,
    ) -> io::Result<StreamOwned<ClientConnection, TcpStream>> {
        let server_name = server_name.to_owned().try_into().unwrap();
        let mut session =
            ClientConnection::new(self.build_client_config("http/1.1"), server_name).unwrap();
        session.complete_io(&mut socket)?;
        Ok(StreamOwned::new(session, socket))
    }

    /// Opens an HTTP/1.1 connection over TLS with server name `example.com`.
    pub fn connect_http1(&self, address: SocketAddr) -> Http1Connection {
        Http1Connection::from_stream(
            self.connect_tls(Http1Connection::connect_socket(address), "example.com").unwrap(),
        )
    }

    /// Opens an HTTP/2 connection over TLS with server name `example.com`.
    pub fn connect_http2(&self, address: SocketAddr) -> Http2Connection {
        Http2Connection::connect(address, self.build_client_config("h2"))
    }

    /// Returns the group that the server selects from `groups`.
    pub fn negotiate_group(
        &self,
        address: SocketAddr,
        groups: &[&'static dyn SupportedKxGroup],
    ) -> NamedGroup {
        let provider =
            CryptoProvider { kx_groups: groups.to_vec(), ..aws_lc_rs::default_provider() };
        let config = self.build_config_with_provider("http/1.1", provider.into());
        let mut session = ClientConnection::new(config, "example.com".try_into().unwrap()).unwrap();
        session.complete_io(&mut Http1Connection::connect_socket(address)).unwrap();
        session.negotiated_key_exchange_group().unwrap().name()
    }

    fn build_client_config(&self, alpn_protocol: &str) -> Arc<ClientConfig> {
        self.build_config_with_provider(alpn_protocol, create_crypto_provider())
    }

    fn build_config_with_provider(
        &self,
        alpn_protocol: &str,
        provider: Arc<CryptoProvider>,
    ) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(provider);
        let mut config = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![alpn_protocol.into()];
        config.into()
    }
}

pub fn create_crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}
