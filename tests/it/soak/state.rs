//! The state that the clients, the origins and the test's main thread share.

use std::{
    collections::{BTreeMap, HashSet},
    sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst},
};

use parking_lot::Mutex;

const MAX_FAILURES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Plaintext,
    Tls,
    Http2,
}

pub const PROTOCOLS: [Protocol; 3] = [Protocol::Plaintext, Protocol::Tls, Protocol::Http2];

/// A counter that is incremented before a server stops and after it restarts, so it is odd during
/// an outage.
#[derive(Default)]
pub struct OutageTracker(AtomicU32);

impl OutageTracker {
    pub fn set_down(&self, is_down: bool) {
        self.0.fetch_add(u32::from(self.get_generation() % 2 != u32::from(is_down)), SeqCst);
    }

    pub fn get_generation(&self) -> u32 {
        self.0.load(SeqCst)
    }

    /// Whether the server was down at any time since `get_generation` returned `generation`.
    pub fn has_outage_since(&self, generation: u32) -> bool {
        generation % 2 == 1 || generation != self.get_generation()
    }
}

#[derive(Default)]
pub struct SoakState {
    pub upstream_outages: OutageTracker,
    pub restarts: OutageTracker,
    /// The requests that the origins are currently handling.
    pub active_origin_request_count: AtomicUsize,
    pub statistics: Mutex<Statistics>,
    /// Descriptions of the first `MAX_FAILURES` failed checks.
    failures: Mutex<Vec<String>>,
}

impl SoakState {
    pub fn record_failure(&self, description: String) {
        let mut failures = self.failures.lock();
        if failures.len() < MAX_FAILURES {
            failures.push(description);
        }
    }

    #[track_caller]
    pub fn assert_no_failures(&self) {
        let failures = self.failures.lock().join("\n");
        assert!(failures.is_empty(), "failed checks:\n{failures}");
    }
}

#[derive(Default)]
pub struct Statistics {
    /// The number of verified responses of each kind of traffic, indexed by `Protocol`.
    pub verified_counts: BTreeMap<&'static str, [usize; 3]>,
    pub request_count: usize,
    pub body_bytes: usize,
    pub outage_failure_count: usize,
    pub restart_failure_count: usize,
    pub within_rate_limit_count: usize,
    pub origin_request_count: usize,
    /// The tokens of the violations that received a response. Each must have one event.
    pub answered_violations: HashSet<u32>,
    /// The tokens of the violations whose connection closed first. Each may have one event.
    pub unanswered_violations: HashSet<u32>,
}

impl Statistics {
    pub fn record_verified(&mut self, kind: &'static str, protocol: Protocol) {
        self.verified_counts.entry(kind).or_default()[protocol as usize] += 1;
    }

    pub fn has_verified(&self, kind: &str, protocol: Protocol) -> bool {
        self.verified_counts.get(kind).is_some_and(|counts| counts[protocol as usize] > 0)
    }

    pub fn print_summary(&self) {
        println!("{:<32}{:>10}{:>10}{:>10}", "verified", "HTTP/1.1", "with TLS", "HTTP/2");
        for (kind, [plaintext_count, tls_count, http2_count]) in &self.verified_counts {
            println!("{kind:<32}{plaintext_count:>10}{tls_count:>10}{http2_count:>10}");
        }
        println!(
            "{} requests, {} at the origins, {} MB of bodies; {} failed during an origin outage \
             and {} during a restart",
            self.request_count,
            self.origin_request_count,
            self.body_bytes / 1_000_000,
            self.outage_failure_count,
            self.restart_failure_count
        );
    }
}
