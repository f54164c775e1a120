//! Shows, without a lock, that a key has no unexpired entry in a table.

use std::sync::{
    OnceLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use super::key::KeyDigest;
use crate::support::time::Timestamp;

/// With 1,000 unexpired entries, 3% of the other keys are false positives.
const SLOT_COUNT: usize = 32_768;

/// The latest expiry among the keys of each slot. The slots are allocated with the first key.
#[derive(Default)]
pub(super) struct ExpiryFilter(OnceLock<Box<[AtomicU64]>>);

impl ExpiryFilter {
    pub fn insert(&self, key: KeyDigest, expires_at: Timestamp) {
        let slots = self.0.get_or_init(|| (0..SLOT_COUNT).map(|_| AtomicU64::new(0)).collect());
        slots[key.select_shard(SLOT_COUNT)].fetch_max(expires_at.0, Relaxed);
    }

    /// Has no false negatives, and writes no memory.
    pub fn may_contain(&self, key: KeyDigest, now: Timestamp) -> bool {
        (self.0.get())
            .is_some_and(|slots| now.0 < slots[key.select_shard(SLOT_COUNT)].load(Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_every_unexpired_key_and_few_others() {
        let filter = ExpiryFilter::default();
        let count_matches = |keys: std::ops::Range<u32>, now| {
            keys.filter(|key| filter.may_contain(KeyDigest::from_key(key), Timestamp(now))).count()
        };
        assert_eq!(count_matches(0..1000, 0), 0);
        for key in 0..1000_u32 {
            filter.insert(KeyDigest::from_key(key), Timestamp(10));
            filter.insert(KeyDigest::from_key(key), Timestamp(5));
        }
        assert_eq!([count_matches(0..1000, 9), count_matches(0..1000, 10)], [1000, 0]);
        assert!(count_matches(1000..11_000, 0) < 1000);
    }
}
