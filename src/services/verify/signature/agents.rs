//! Attributes a request's signature to one of a site's signing agents.

use std::{cell::RefCell, path::PathBuf, sync::Arc};

use url::Url;

use super::{
    base::SignedRequest,
    checker::{CheckResult, SignatureChecker},
    directory::{KeyDirectory, KeyLookup},
    headers::{SIGNATURE_AGENT, parse_signatures},
    key_set::KeySet,
};
use crate::support::time::Timestamp;

thread_local! {
    static CHECKER: RefCell<SignatureChecker> = RefCell::default();
}

/// The catalogue entries of one site whose signatures can be verified, in catalogue order.
#[derive(Default, PartialEq)]
pub struct SignedAgents(pub Vec<SignedAgent>);

#[derive(PartialEq)]
pub struct SignedAgent {
    /// The name of the catalogue entry.
    pub name: String,
    /// The URL that identifies the agent, even if `keys` is a file.
    pub key_url: Url,
    pub keys: KeySource,
}

pub enum KeySource {
    File { path: PathBuf, keys: Arc<KeySet> },
    Directory(Arc<KeyDirectory>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignatureResult<'a> {
    /// The agent with this name signed the request.
    Valid(&'a str),
    /// The request has a signature in the name of the claimed agent, but the keys are unavailable
    /// or the budget is exhausted.
    Unchecked,
    /// The request has no valid signature by a known agent.
    Unsigned,
}

impl SignedAgents {
    /// Verifies the signatures of `request`, from memory only. `claimed_name` is the catalogue
    /// entry that its User-Agent names.
    pub fn verify_request(
        &self,
        request: &SignedRequest,
        claimed_name: Option<&str>,
    ) -> SignatureResult<'_> {
        let mut result = SignatureResult::Unsigned;
        if self.0.is_empty() || request.head.get(SIGNATURE_AGENT).is_none() {
            return result;
        }
        let now = request.received_at.wall;
        let is_claimed = |agent: &SignedAgent| Some(agent.name.as_str()) == claimed_name;
        for signature in parse_signatures(request.head, now.to_utc().timestamp()) {
            // Of the entries that share a URL, the claimed one is selected, or else the last.
            let candidates = self.0.iter().filter(|agent| agent.key_url == signature.key_url);
            let Some(agent) = candidates.max_by_key(|agent| is_claimed(agent)) else { continue };
            let check_result = match agent.keys.find_key(&signature.key_id, now) {
                KeyLookup::Found(key) => CHECKER
                    .with_borrow_mut(|checker| checker.check_signature(request, &signature, &key)),
                KeyLookup::Absent => CheckResult::Invalid,
                KeyLookup::Unknown => CheckResult::Unchecked,
            };
            match check_result {
                CheckResult::Valid => return SignatureResult::Valid(&agent.name),
                CheckResult::Unchecked if is_claimed(agent) => result = SignatureResult::Unchecked,
                CheckResult::Unchecked | CheckResult::Invalid => {}
            }
        }
        result
    }
}

impl KeySource {
    fn find_key(&self, key_id: &str, now: Timestamp) -> KeyLookup {
        match self {
            Self::File { keys, .. } => keys
                .find_key(key_id, now.to_utc().timestamp())
                .map_or(KeyLookup::Absent, KeyLookup::Found),
            Self::Directory(directory) => directory.find_key(key_id, now),
        }
    }
}

impl PartialEq for KeySource {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { path, keys }, Self::File { path: other_path, keys: other_keys }) => {
                path == other_path && keys == other_keys
            }
            (Self::Directory(directory), Self::Directory(other)) => Arc::ptr_eq(directory, other),
            _ => false,
        }
    }
}

/// Clears the cache and the budgets of the calling thread.
#[cfg(any(test, fuzzing))]
pub(super) fn reset_checker() {
    CHECKER.take();
}
