//! Web Bot Auth: HTTP Message Signatures (RFC 9421), as profiled by
//! draft-ietf-webbotauth-httpsig-protocol.
//!
//! Checks run in order of cost. `headers` parses the signatures and checks their parameters,
//! `agents` finds the key, `base` builds the signed bytes, and `checker` runs Ed25519 within a
//! budget. A client can only select among the key directories that the catalogue and config name.

mod agents;
mod base;
mod checker;
mod directory;
mod fields;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod headers;
mod key_set;
#[cfg(any(test, fuzzing))]
#[path = "../../../../tests/it/verify/signer.rs"]
mod signer;
#[cfg(test)]
mod tests;

pub use agents::{KeySource, SignatureResult, SignedAgent, SignedAgents};
pub use base::SignedRequest;
pub use directory::KeyDirectoryRegistry;
pub use headers::resolve_key_url;
pub use key_set::KeySet;
