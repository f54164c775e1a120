//! The key with which replicas sign and verify each other's challenge passes.

use std::sync::{Arc, OnceLock};

use arc_swap::{ArcSwapOption, Guard};
use aws_lc_rs::hmac;

#[derive(Default)]
pub struct SharedPassKey {
    local_bytes: OnceLock<[u8; 32]>,
    shared: ArcSwapOption<PassKey>,
}

pub struct PassKey {
    bytes: [u8; 32],
    pub key: hmac::Key,
}

impl SharedPassKey {
    /// Requests sharing. `bytes` becomes the shared key if the store has none.
    pub fn propose_key(&self, bytes: [u8; 32]) {
        self.local_bytes.get_or_init(|| bytes);
    }

    /// Returns the key to write to a store that has none, or `None` if no site shares a key. After
    /// the store loses its data this is the previous shared key, so passes stay valid.
    pub fn get_proposal(&self) -> Option<[u8; 32]> {
        self.shared.load().as_ref().map(|shared| shared.bytes).or(self.local_bytes.get().copied())
    }

    pub fn set_shared_key(&self, bytes: [u8; 32]) {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &bytes);
        self.shared.store(Some(Arc::new(PassKey { bytes, key })));
    }

    pub fn load_shared_key(&self) -> Guard<Option<Arc<PassKey>>> {
        self.shared.load()
    }
}
