//! Runs Ed25519 verification, with a cache of valid signatures and a budget for invalid ones.

use std::time::Duration;

use aws_lc_rs::{
    digest::{Context, SHA256},
    signature::{ED25519, UnparsedPublicKey},
};
use quick_cache::unsync::Cache;

use super::{base::SignedRequest, headers::MessageSignature, key_set::PublicKey};
use crate::{
    domain::limit::{ClientKey, Quota},
    support::time::MonotonicTime,
};

const MAX_CACHE_ENTRIES: usize = 4096;

/// 1 failure per second for one address, in bursts of 10.
const ADDRESS_QUOTA: Quota =
    Quota { interval: Duration::from_secs(1), tolerance: Duration::from_secs(9) };

/// 100 failures per second for all addresses, in bursts of 100.
const SHARED_QUOTA: Quota =
    Quota { interval: Duration::from_millis(10), tolerance: Duration::from_millis(990) };

type Sha256Digest = [u8; 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CheckResult {
    Valid,
    Invalid,
    /// The signature may be valid, but it could not be checked.
    Unchecked,
}

/// The state of one thread, so that a check takes no lock. Only failures consume a budget.
pub(super) struct SignatureChecker {
    /// Maps a valid signature with its key and parameters to the digest of its base.
    valid_signatures: Cache<Sha256Digest, Sha256Digest>,
    /// The addresses that have sent a valid signature.
    signer_addresses: Cache<ClientKey, ()>,
    address_budgets: Cache<ClientKey, FailureBudget>,
    /// Reserved for `signer_addresses`, so that a flood from other addresses does not affect them.
    signer_budget: FailureBudget,
    default_budget: FailureBudget,
}

#[derive(Clone, Copy, Default)]
struct FailureBudget {
    refill_time: MonotonicTime,
}

impl FailureBudget {
    fn is_exhausted(self, quota: Quota, now: MonotonicTime) -> bool {
        self.refill_time > now + quota.tolerance
    }

    fn record_failure(&mut self, quota: Quota, now: MonotonicTime) {
        self.refill_time = self.refill_time.max(now) + quota.interval;
    }
}

impl Default for SignatureChecker {
    fn default() -> Self {
        Self {
            valid_signatures: Cache::new(MAX_CACHE_ENTRIES),
            signer_addresses: Cache::new(MAX_CACHE_ENTRIES),
            address_budgets: Cache::new(MAX_CACHE_ENTRIES),
            signer_budget: FailureBudget::default(),
            default_budget: FailureBudget::default(),
        }
    }
}

impl SignatureChecker {
    pub fn check_signature(
        &mut self,
        request: &SignedRequest,
        signature: &MessageSignature,
        public_key: &PublicKey,
    ) -> CheckResult {
        let parameters = signature.serialized_parameters.as_bytes();
        let cache_key = compute_digest(&[public_key, &signature.bytes, parameters]);
        if let Some(expected_digest) = self.valid_signatures.get(&cache_key) {
            return match request.build_signature_base(signature) {
                Some(base) if compute_digest(&[&base]) == *expected_digest => CheckResult::Valid,
                _ => CheckResult::Invalid,
            };
        }

        let (client, now) =
            (request.client_address.map(ClientKey::from), request.received_at.monotonic);
        let is_signer = client.is_some_and(|client| self.signer_addresses.get(&client).is_some());
        let mut address_budget = client
            .and_then(|client| self.address_budgets.get(&client).copied())
            .unwrap_or_default();
        if address_budget.is_exhausted(ADDRESS_QUOTA, now) {
            // An impostor must not become unverified by exhausting its own budget, but a real
            // agent may share its address with the sender of the invalid signatures.
            return if is_signer { CheckResult::Unchecked } else { CheckResult::Invalid };
        }
        let shared_budget =
            if is_signer { &mut self.signer_budget } else { &mut self.default_budget };
        if shared_budget.is_exhausted(SHARED_QUOTA, now) {
            return CheckResult::Unchecked;
        }

        let key = UnparsedPublicKey::new(&ED25519, public_key);
        if let Some(base) = request.build_signature_base(signature)
            && key.verify(&base, &signature.bytes).is_ok()
        {
            self.valid_signatures.insert(cache_key, compute_digest(&[&base]));
            if let Some(client) = client {
                self.signer_addresses.insert(client, ());
            }
            return CheckResult::Valid;
        }
        shared_budget.record_failure(SHARED_QUOTA, now);
        if let Some(client) = client {
            address_budget.record_failure(ADDRESS_QUOTA, now);
            self.address_budgets.insert(client, address_budget);
        }
        CheckResult::Invalid
    }
}

fn compute_digest(parts: &[&[u8]]) -> Sha256Digest {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(part);
    }
    let mut digest = Sha256Digest::default();
    digest.copy_from_slice(context.finish().as_ref());
    digest
}
