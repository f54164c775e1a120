//! Derives a site's status from the `X-Robots-Tag` of the responses that clients get for `/`.
//!
//! An application may send noindex for a search, a session or a host alias, so only a request that
//! a search engine could have sent for the home page counts.

use std::{
    collections::VecDeque,
    hash::BuildHasher,
    net::IpAddr,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use foldhash::quality::RandomState;
use parking_lot::Mutex;

use crate::{
    domain::{
        limit::ClientKey, policy::parse_host_name, request::RequestHead,
        robots::noindex::NoindexFinding,
    },
    support::time::MonotonicTime,
};

/// Request headers that select a personalized response or another resource.
const VARIANT_HEADERS: [&str; 7] = [
    "cookie",
    "authorization",
    "x-original-url",
    "x-rewrite-url",
    "x-forwarded-prefix",
    "x-requested-with",
    "x-http-method-override",
];

/// After a finding is cleared, the next one is delayed by this much, which bounds the event rate.
const REDETECTION_DELAY: Duration = Duration::from_mins(10);
const MAX_INDEXABLE_AUTHORITIES: usize = 64;
/// The number of client addresses that must get noindex if no authority is known to be indexable.
const CLIENT_QUORUM: usize = 3;

/// The sender of an anonymous request for `/`.
pub struct HomePageClient {
    /// The lowercase Host header.
    authority: String,
    client: ClientKey,
    /// Whether `authority` is the site's first host.
    is_canonical: bool,
}

impl HomePageClient {
    /// Returns `None` if the response to `head` may differ from the one that a search engine gets.
    /// `canonical_authority` is `None` if the site has no exact host.
    pub(super) fn from_head(
        head: &RequestHead,
        address: IpAddr,
        canonical_authority: Option<&str>,
    ) -> Option<Self> {
        let accepts_html = |item: &[u8]| item.starts_with(b"text/html") || item.starts_with(b"*/*");
        let is_other_host = |host: &[u8]| parse_host_name(host) != parse_host_name(head.authority);
        if !matches!(head.method, "GET" | "HEAD")
            || VARIANT_HEADERS.into_iter().any(|name| head.get(name).is_some())
            || head.get_all("x-forwarded-host").any(is_other_host)
            || head.iter_list_items("accept").next().is_some_and(|item| !accepts_html(item))
        {
            return None;
        }
        let authority = str::from_utf8(head.authority).ok()?.to_ascii_lowercase();
        canonical_authority.is_none_or(|canonical| canonical == authority).then(|| Self {
            authority,
            client: address.into(),
            is_canonical: canonical_authority.is_some(),
        })
    }
}

#[derive(Default)]
pub(super) struct HeaderTracker {
    state: Mutex<TrackerState>,
    /// The hash of an authority whose next indexable response cannot change `state`, or 0. Such a
    /// response, which is the usual one, writes no shared memory.
    settled_authority_hash: AtomicU64,
    hasher: RandomState,
}

#[derive(Default)]
struct TrackerState {
    detection: Option<Detection>,
    /// Until this time, `detection` is not reported.
    suppressed_until: MonotonicTime,
    /// The authorities that have had a response without noindex, least recent first.
    indexable_authorities: VecDeque<String>,
    /// The clients that got noindex while `indexable_authorities` was empty.
    noindex_clients: Vec<ClientKey>,
}

struct Detection {
    finding: NoindexFinding,
    /// The authority whose response clears the detection. If `None`, any does.
    authority: Option<String>,
}

impl HeaderTracker {
    /// Skips the response instead of waiting for another thread.
    pub fn record_response(
        &self,
        client: HomePageClient,
        finding: Option<NoindexFinding>,
        now: MonotonicTime,
    ) {
        let authority_hash = self.hasher.hash_one(&client.authority);
        if finding.is_none() && self.settled_authority_hash.load(Relaxed) == authority_hash {
            return;
        }
        let Some(mut state) = self.state.try_lock() else { return };
        match finding {
            Some(finding) => state.record_noindex(client, finding),
            None => state.record_indexable(client.authority, now),
        }
        self.settled_authority_hash.store(finding.map_or(authority_hash, |_| 0), Relaxed);
    }

    pub fn get_finding(&self, now: MonotonicTime) -> Option<NoindexFinding> {
        let state = self.state.lock();
        (now >= state.suppressed_until).then_some(state.detection.as_ref()?.finding)
    }
}

impl TrackerState {
    fn record_noindex(&mut self, sender: HomePageClient, finding: NoindexFinding) {
        if self.detection.is_some() {
            return;
        }
        if sender.is_canonical || self.indexable_authorities.contains(&sender.authority) {
            self.detection = Some(Detection { finding, authority: Some(sender.authority) });
        } else if self.indexable_authorities.is_empty()
            && !self.noindex_clients.contains(&sender.client)
        {
            self.noindex_clients.push(sender.client);
            if self.noindex_clients.len() >= CLIENT_QUORUM {
                self.detection = Some(Detection { finding, authority: None });
            }
        }
    }

    fn record_indexable(&mut self, authority: String, now: MonotonicTime) {
        let is_cleared = |detection: &mut Detection| {
            detection.authority.as_ref().is_none_or(|detected| *detected == authority)
        };
        if self.detection.take_if(is_cleared).is_some() && now >= self.suppressed_until {
            self.suppressed_until = now + REDETECTION_DELAY;
        }
        self.indexable_authorities.retain(|known| *known != authority);
        if self.indexable_authorities.len() == MAX_INDEXABLE_AUTHORITIES {
            self.indexable_authorities.pop_front();
        }
        self.indexable_authorities.push_back(authority);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::robots::noindex::NoindexSource;

    const FINDING: NoindexFinding =
        NoindexFinding { crawler: "Googlebot", source: NoindexSource::Header };

    /// Each row has the authority, the last byte of the address, whether the response has noindex,
    /// the time in minutes, and whether a finding is expected afterwards.
    fn assert_findings(rows: &[(&str, u8, bool, u64, bool)]) {
        let tracker = HeaderTracker::default();
        for (index, &(authority, byte, has_noindex, minutes, expected)) in rows.iter().enumerate() {
            let client = IpAddr::from([192, 0, 2, byte]).into();
            let sender =
                HomePageClient { authority: authority.into(), client, is_canonical: false };
            let now = MonotonicTime(0) + Duration::from_mins(minutes);
            tracker.record_response(sender, has_noindex.then_some(FINDING), now);
            assert_eq!(tracker.get_finding(now).is_some(), expected, "row {index}");
        }
    }

    #[test]
    fn site_without_hosts_requires_quorum_until_one_host_is_indexable() {
        assert_findings(&[
            ("a", 1, true, 0, false),
            ("b", 1, true, 0, false),
            ("a", 2, true, 0, false),
            ("a", 3, true, 0, true),
            ("www", 4, false, 0, false),
            ("a", 5, true, 60, false),
            ("www", 4, true, 60, true),
            ("other", 6, false, 60, true),
        ]);
    }

    #[test]
    fn alternating_responses_are_reported_once_per_delay() {
        assert_findings(&[
            ("www", 1, false, 0, false),
            ("www", 1, true, 0, true),
            ("www", 1, false, 1, false),
            ("www", 1, true, 2, false),
            ("www", 1, false, 9, false),
            ("www", 1, true, 10, false),
            ("www", 1, true, 11, true),
        ]);
    }
}
