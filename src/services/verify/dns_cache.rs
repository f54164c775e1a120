//! Caches reverse DNS results, and resolves misses on a background thread at a limited rate.

use std::{
    hash::BuildHasher,
    io,
    net::IpAddr,
    sync::{Arc, OnceLock},
    thread,
    time::Duration,
};

use foldhash::{HashMap, fast::RandomState};
use futures_util::{StreamExt, stream};
use hickory_resolver::net::NetError;
use quick_cache::sync::Cache;
use tokio::{sync::mpsc, time::sleep};

use super::{dns_client::DnsClient, settings::Resolver};
use crate::{
    services::ip_list::VerificationResult,
    support::{thread_shards::ThreadShards, time::Timestamp},
};

const MAX_CACHE_ENTRIES: usize = 65_536;
const MAX_LOCAL_CONFIRMATIONS: usize = 448;
const MAX_QUEUED_LOOKUPS: usize = 256;
const MAX_CONCURRENT_LOOKUPS: usize = 64;

/// The minimum time between the starts of two lookups.
const LOOKUP_INTERVAL: Duration = Duration::from_millis(10);
const RETRY_INTERVAL: Duration = Duration::from_mins(1);
const WARNING_INTERVAL: Duration = Duration::from_mins(10);

const CONFIRMATION_REFRESH_INTERVAL: Duration = Duration::from_hours(1);
const CONFIRMATION_TTL: Duration = Duration::from_hours(24);
const DENIAL_REFRESH_INTERVAL: Duration = Duration::from_mins(5);
const DENIAL_TTL: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LookupKey {
    address: IpAddr,
    patterns_hash: u64,
}

/// Refreshed long before it expires, so that a regular client always has a valid result.
#[derive(Clone, Copy)]
struct CachedLookup {
    result: VerificationResult,
    refresh_at: Timestamp,
    expires_at: Timestamp,
}

impl CachedLookup {
    const MISSING: Self = Self {
        result: VerificationResult::Unknown,
        refresh_at: Timestamp(0),
        expires_at: Timestamp(0),
    };

    fn new(is_confirmed: bool, now: Timestamp) -> Self {
        let (result, refresh_interval, ttl) = if is_confirmed {
            (VerificationResult::Confirmed, CONFIRMATION_REFRESH_INTERVAL, CONFIRMATION_TTL)
        } else {
            (VerificationResult::Denied, DENIAL_REFRESH_INTERVAL, DENIAL_TTL)
        };
        Self { result, refresh_at: now + refresh_interval, expires_at: now + ttl }
    }
}

struct LookupRequest {
    key: LookupKey,
    patterns: Vec<String>,
    requested_at: Timestamp,
}

#[derive(Debug, thiserror::Error)]
enum WorkerStartError {
    #[error(transparent)]
    Runtime(#[from] io::Error),
    #[error(transparent)]
    DnsClient(#[from] NetError),
}

pub(super) struct ReverseDnsCache {
    resolvers: Vec<Resolver>,
    hasher: RandomState,
    entries: Arc<Cache<LookupKey, CachedLookup>>,
    /// Until when each thread may use a confirmation without reading `entries`, whose read lock
    /// writes shared memory.
    local_confirmations: ThreadShards<HashMap<LookupKey, Timestamp>>,
    /// The worker starts on the first lookup, and stops when this sender is dropped.
    request_sender: OnceLock<mpsc::Sender<LookupRequest>>,
}

impl ReverseDnsCache {
    pub fn new(resolvers: &[Resolver]) -> Self {
        Self {
            resolvers: resolvers.to_vec(),
            hasher: RandomState::default(),
            entries: Arc::new(Cache::new(MAX_CACHE_ENTRIES)),
            local_confirmations: ThreadShards::default(),
            request_sender: OnceLock::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Returns the cached result for `address` and `patterns`, and queues a lookup if one is due.
    pub fn check_address(
        &self,
        address: IpAddr,
        patterns: &[String],
        now: Timestamp,
    ) -> VerificationResult {
        let key = LookupKey { address, patterns_hash: self.hasher.hash_one(patterns) };
        let mut confirmations = self.local_confirmations.lock_local();
        if confirmations.get(&key).is_some_and(|&valid_until| now < valid_until) {
            return VerificationResult::Confirmed;
        }
        let cached = self.entries.get(&key).unwrap_or(CachedLookup::MISSING);
        // An entry with a pending lookup is due within `RETRY_INTERVAL`. Any other cannot change.
        let valid_until = now + RETRY_INTERVAL;
        if cached.result == VerificationResult::Confirmed && valid_until < cached.refresh_at {
            if confirmations.len() == MAX_LOCAL_CONFIRMATIONS {
                confirmations.clear();
            }
            confirmations.insert(key, valid_until);
        }
        // Nothing is inserted while the queue is full, so a flood of new addresses cannot evict
        // entries faster than the lookup rate.
        if now >= cached.refresh_at
            && let Ok(permit) =
                self.request_sender.get_or_init(|| self.spawn_worker()).try_reserve()
        {
            // If the lookup fails, this entry remains and schedules the retry.
            self.entries.insert(key, CachedLookup { refresh_at: now + RETRY_INTERVAL, ..cached });
            permit.send(LookupRequest { key, patterns: patterns.to_vec(), requested_at: now });
        }
        if now < cached.expires_at { cached.result } else { VerificationResult::Unknown }
    }

    fn spawn_worker(&self) -> mpsc::Sender<LookupRequest> {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_LOOKUPS);
        let (resolvers, entries) = (self.resolvers.clone(), self.entries.clone());
        let spawn_result = thread::Builder::new().name("reverse-dns".into()).spawn(move || {
            if let Err(error) = run_worker(&resolvers, receiver, &entries) {
                log_start_error(&error);
            }
        });
        if let Err(error) = spawn_result {
            log_start_error(&error.into());
        }
        sender
    }
}

fn log_start_error(error: &WorkerStartError) {
    tracing::error!("cannot start reverse DNS: {error}; set `verify.resolver` or restart");
}

/// Resolves requests until the channel closes.
fn run_worker(
    resolvers: &[Resolver],
    mut receiver: mpsc::Receiver<LookupRequest>,
    entries: &Cache<LookupKey, CachedLookup>,
) -> Result<(), WorkerStartError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let client = &DnsClient::new(resolvers)?;
        let mut next_warning_at = Timestamp(0);
        stream::poll_fn(|context| receiver.poll_recv(context))
            .then(|request| async {
                sleep(LOOKUP_INTERVAL).await;
                request
            })
            .map(|LookupRequest { key, patterns, requested_at }| async move {
                (key, requested_at, client.confirm_address(key.address, &patterns).await)
            })
            .buffer_unordered(MAX_CONCURRENT_LOOKUPS)
            .for_each(|(key, requested_at, result)| {
                match result {
                    Ok(is_confirmed) => {
                        entries.insert(key, CachedLookup::new(is_confirmed, requested_at));
                    }
                    Err(error) if requested_at >= next_warning_at => {
                        next_warning_at = requested_at + WARNING_INTERVAL;
                        tracing::warn!("reverse DNS lookup failed for {}: {error}", key.address);
                    }
                    Err(_) => {}
                }
                std::future::ready(())
            })
            .await;
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_confirmations_are_bounded_and_exclude_pending_lookups() {
        let (cache, now) = (ReverseDnsCache::new(&[]), Timestamp(0));
        let patterns = [".foo.test".to_owned()];
        let patterns_hash = cache.hasher.hash_one(&patterns[..]);
        let store_and_check = |index: usize, lookup| {
            let address = IpAddr::from((index as u32).to_be_bytes());
            cache.entries.insert(LookupKey { address, patterns_hash }, lookup);
            cache.check_address(address, &patterns, now)
        };
        let [confirmed, denied] = [true, false].map(|result| CachedLookup::new(result, now));
        let pending = CachedLookup { refresh_at: now + RETRY_INTERVAL, ..confirmed };
        assert_eq!(store_and_check(0, pending), VerificationResult::Confirmed);
        assert_eq!(store_and_check(0, denied), VerificationResult::Denied);

        for index in 0..=MAX_LOCAL_CONFIRMATIONS {
            store_and_check(index, confirmed);
        }
        assert_eq!(cache.local_confirmations.lock_local().len(), 1);
        // The result no longer depends on `entries`.
        assert_eq!(store_and_check(MAX_LOCAL_CONFIRMATIONS, denied), VerificationResult::Confirmed);
    }
}
