//! The cryptography provider for every TLS connection.

use std::sync::Arc;

use rustls::crypto::{
    CryptoProvider,
    aws_lc_rs::{self, kx_group},
};

/// Returns the aws-lc-rs provider. As a client, it offers the key exchange groups in this order.
pub fn create_crypto_provider() -> Arc<CryptoProvider> {
    let kx_groups =
        vec![kx_group::X25519MLKEM768, kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..aws_lc_rs::default_provider() })
}

/// Sets the provider for libraries that use the process-wide default, unless one is already set.
pub fn install_crypto_provider() {
    _ = Arc::unwrap_or_clone(create_crypto_provider()).install_default();
}
