//! Server certificates, trusted CAs, TLS clients and the cryptography provider.

mod ca_bundle;
mod certificate_store;
mod client;
mod http_transport;
mod provider;
mod validity;
mod verifier;

pub use ca_bundle::{CaBundle, CaError};
pub use certificate_store::{CertificateFiles, CertificateStore};
pub use client::{TlsClient, TlsClientError};
pub use http_transport::create_https_agent;
pub use provider::{create_crypto_provider, install_crypto_provider};
pub use validity::ValidityPeriod;
