//! The replaced robots.txt versions that a crawler may still have cached.

use std::{sync::Arc, time::Duration};

use aws_lc_rs::digest::{Context, SHA256};

use super::list_history::ListHistory;
use crate::{
    domain::{
        limit::Fingerprint,
        robots::{RobotsTxt, composition::TokenFingerprints},
    },
    support::time::Timestamp,
};

/// How long after its replacement a crawler may follow a version without receiving strikes.
const GRACE_PERIOD: Duration = Duration::from_hours(72);
const MAX_VERSIONS: usize = 8;

/// The recently replaced robots.txt versions of a site.
#[derive(Clone, Debug, Default)]
pub struct RobotsHistory {
    /// Ordered oldest first.
    pub replaced: Vec<ReplacedVersion>,
    /// Until this time a crawler may have cached a version that is missing from `replaced`, so
    /// every violation has grace.
    pub incomplete_until: Timestamp,
    /// The changes to `robots_append`, whose groups the versions in `replaced` exclude.
    pub lists: ListHistory,
}

/// A version that is no longer served.
#[derive(Clone, Debug)]
pub struct ReplacedVersion {
    pub robots: Arc<RobotsTxt>,
    pub replaced_at: Timestamp,
}

impl RobotsHistory {
    /// Builds the history of a site whose saved state was lost.
    pub fn new_incomplete(now: Timestamp) -> Self {
        Self { incomplete_until: now + GRACE_PERIOD, ..Self::default() }
    }

    /// Records that a version which was served before `now` may be missing.
    pub fn mark_incomplete(&mut self, now: Timestamp) {
        self.incomplete_until = self.incomplete_until.max(now + GRACE_PERIOD);
    }

    /// Records that the site's lists have the groups in `fingerprints` from `now`.
    pub fn record_lists(&mut self, fingerprints: &TokenFingerprints, now: Timestamp) {
        self.lists.record_version(fingerprints, now, now + GRACE_PERIOD);
    }

    /// Returns the history after `new` replaces `old` at `now`.
    pub fn with_replacement(&self, old: &Arc<RobotsTxt>, new: &RobotsTxt, now: Timestamp) -> Self {
        let mut history = self.clone();
        if !old.is_equivalent_to(new) {
            history.replaced.retain(|version| {
                now < version.replaced_at + GRACE_PERIOD
                    && version.robots.version() != new.version()
            });
            history.replaced.push(ReplacedVersion { robots: old.clone(), replaced_at: now });
        }
        let excess_count = history.replaced.len().saturating_sub(MAX_VERSIONS);
        for evicted in history.replaced.drain(..excess_count) {
            history.incomplete_until =
                history.incomplete_until.max(evicted.replaced_at + GRACE_PERIOD);
        }
        history
    }

    /// Returns whether any version that a crawler may still have cached satisfies `predicate`.
    /// Always true while the history is incomplete.
    pub fn any_cacheable_version(
        &self,
        now: Timestamp,
        predicate: impl Fn(&RobotsTxt) -> bool,
    ) -> bool {
        now < self.incomplete_until
            || self.replaced.iter().any(|version| {
                now < version.replaced_at + GRACE_PERIOD && predicate(&version.robots)
            })
    }

    /// Lists `current` and each replaced version with the end of its grace period.
    pub fn list_versions(&self, current: &RobotsTxt) -> Vec<(Fingerprint, Timestamp)> {
        let replaced = self.replaced.iter().map(|version| {
            (compute_fingerprint(&version.robots), version.replaced_at + GRACE_PERIOD)
        });
        replaced.chain([(compute_fingerprint(current), Timestamp(u64::MAX))]).collect()
    }
}

/// Two files have the same fingerprint exactly when [`RobotsTxt::is_equivalent_to`] is true.
/// Fingerprints are persisted in the store, so this algorithm is part of the stored format.
fn compute_fingerprint(robots: &RobotsTxt) -> Fingerprint {
    let mut hash = Context::new(&SHA256);
    let parts = robots
        .iter_effective_directives()
        .flat_map(|directive| [directive.name, ":", directive.value, "\n"]);
    for part in parts {
        hash.update(part.as_bytes());
    }
    Fingerprint(hash.finish().as_ref().first_chunk().copied().map_or(0, u64::from_be_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hours_to_timestamp(count: u64) -> Timestamp {
        Timestamp(0) + Duration::from_hours(count)
    }

    /// Builds a history in which version `n` replaces version `n - 1` at hour `n`.
    fn build_history(edit_count: u64) -> RobotsHistory {
        let build_version = |index: u64| Arc::new(RobotsTxt::new(format!("Allow: {index}")));
        (1..=edit_count).fold(RobotsHistory::default(), |history, index| {
            history.with_replacement(
                &build_version(index - 1),
                &build_version(index),
                hours_to_timestamp(index),
            )
        })
    }

    #[test]
    fn replaced_version_expires_after_grace_period() {
        let history = build_history(8);
        assert!(
            history.any_cacheable_version(hours_to_timestamp(72), |robots| robots.text()
                == "Allow: 0")
        );
        assert!(
            !history.any_cacheable_version(hours_to_timestamp(73), |robots| robots.text()
                == "Allow: 0")
        );
        assert!(!history.any_cacheable_version(hours_to_timestamp(9), |_| false));
    }

    #[test]
    fn comment_change_adds_no_version() {
        let build_with_comment =
            |time| Arc::new(RobotsTxt::new(format!("# {time}\nUser-agent: *\nAllow: /")));
        assert!(
            RobotsHistory::default()
                .with_replacement(
                    &build_with_comment(1),
                    &build_with_comment(2),
                    hours_to_timestamp(1)
                )
                .replaced
                .is_empty()
        );
    }

    #[test]
    fn fingerprint_depends_only_on_effective_directives() {
        let first = RobotsTxt::new("User-agent: *\nDisallow: /a\n");
        assert_eq!(compute_fingerprint(&first), Fingerprint(0xe027_e202_c356_6f46));
        for (text, expected_equal) in [
            ("# 12:00\r\nUser-agent:*\r\n\r\nDisallow: /a # b\r\nSitemap: /s", true),
            ("User-agent: *\nDisallow: /A\n", false),
            ("User-agent: *\nDisallow: /a\nCrawl-delay: 1", false),
        ] {
            let other = RobotsTxt::new(text);
            assert_eq!(
                compute_fingerprint(&other) == compute_fingerprint(&first),
                expected_equal,
                "{text}"
            );
            assert_eq!(other.is_equivalent_to(&first), expected_equal, "{text}");
        }
    }

    #[test]
    fn eviction_does_not_shorten_incomplete_period() {
        let mut history = build_history(8);
        history.mark_incomplete(hours_to_timestamp(10));
        let (old, new) = (Arc::new(RobotsTxt::new("Allow: 8")), RobotsTxt::new("Allow: 9"));
        let history = history.with_replacement(&old, &new, hours_to_timestamp(11));
        assert_eq!(history.incomplete_until, hours_to_timestamp(82));
    }

    #[test]
    fn evicting_a_version_grants_grace_until_it_expires() {
        let history = build_history(9);
        assert_eq!(history.replaced.len(), 8);
        assert!(history.any_cacheable_version(hours_to_timestamp(72), |_| false));
        assert!(!history.any_cacheable_version(hours_to_timestamp(73), |_| false));
    }
}
