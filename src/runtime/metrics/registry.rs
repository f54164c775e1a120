//! The metrics that are updated as requests, connections and reloads occur.

use std::sync::OnceLock;

use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};

use super::{
    labels::{Labels, build_label},
    sharded::{CounterFamily, LatencyHistogram, SeriesIndex},
};
use crate::{
    domain::{
        crawler::Kind,
        engine::{Basis, ChallengeStatus, Decision, Outcome},
    },
    support::time::Timestamp,
};

/// The values of the `action` label: three for other requests, then four for violations.
const ACTION_COUNT: usize = 7;
const FIRST_VIOLATION_INDEX: usize = 3;

/// Handles to the process-wide metrics. Clones share their values.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    /// When false, requests are not recorded, because nothing can read the result.
    is_exported: bool,
    pub(super) requests: CounterFamily<3>,
    pub(super) challenges: CounterFamily<2>,
    pub(super) challenge_clicks: CounterFamily<2>,
    pub(super) response_latency: LatencyHistogram,
    pub(super) successful_reloads: Counter,
    pub(super) failed_reloads: Counter,
    pub(super) strikes_suspended: Family<Labels<1>, Gauge>,
    pub(super) noindex: Family<Labels<1>, Gauge>,
    /// The number of open client connections.
    pub connections: Gauge,
}

/// The series of one site's counters, cached to avoid a label lookup per request.
#[derive(Default)]
pub struct RequestCounters {
    /// Indexed by client kind and action.
    requests: [[OnceLock<SeriesIndex>; ACTION_COUNT]; Kind::ALL.len()],
    /// Indexed by whether the challenge is in log mode.
    challenges: [OnceLock<SeriesIndex>; 2],
    /// Indexed by whether the form token is valid.
    challenge_clicks: [OnceLock<SeriesIndex>; 2],
}

impl Metrics {
    /// `is_exported` is whether an admin listener serves the metrics.
    pub fn new(is_exported: bool) -> Self {
        Self { is_exported, ..Self::default() }
    }

    /// Increments `requests_total`, and `challenges_total` if the request is challenged. `counters`
    /// must belong to the site named `site_name`.
    pub fn count_request(
        &self,
        counters: &RequestCounters,
        site_name: &str,
        kind: Kind,
        decision: &Decision,
    ) {
        if !self.is_exported {
            return;
        }
        let action_index = match (decision.basis, decision.outcome) {
            (Basis::Violation(violation), _) => FIRST_VIOLATION_INDEX + violation.action as usize,
            (_, Outcome::Pass) => 0,
            (_, Outcome::RobotsTxt) => 1,
            _ => 2,
        };
        let series = counters.requests[kind as usize][action_index].get_or_init(|| {
            self.requests.register_series([
                build_label("site", site_name),
                build_label("kind", kind.as_str()),
                build_label("action", decision.get_action()),
            ])
        });
        self.requests.increment_series(*series);
        if let Basis::Challenge(challenge) = decision.basis
            && challenge.status == ChallengeStatus::Challenged
        {
            let is_logged = decision.outcome == Outcome::Pass;
            let series = counters.challenges[usize::from(is_logged)].get_or_init(|| {
                self.challenges.register_series([
                    build_label("site", site_name),
                    build_label("mode", if is_logged { "log" } else { "enforce" }),
                ])
            });
            self.challenges.increment_series(*series);
        }
    }

    /// Counts a submission of the challenge form.
    pub fn count_click(&self, counters: &RequestCounters, site_name: &str, is_token_valid: bool) {
        let series = counters.challenge_clicks[usize::from(is_token_valid)].get_or_init(|| {
            self.challenge_clicks.register_series([
                build_label("site", site_name),
                build_label("result", if is_token_valid { "accepted" } else { "invalid" }),
            ])
        });
        self.challenge_clicks.increment_series(*series);
    }

    /// Records the time since `decided_at`. Call it when the upstream's response headers arrive.
    pub fn record_response_latency(&self, decided_at: Timestamp) {
        if self.is_exported {
            self.response_latency.record_latency(Timestamp::now().duration_since(decided_at));
        }
    }

    pub fn set_noindex(&self, site_name: &str, has_noindex: bool) {
        self.noindex.get_or_create(&[build_label("site", site_name)]).set(i64::from(has_noindex));
    }

    /// Removes the series of a site that is no longer watched.
    pub fn remove_noindex(&self, site_name: &str) {
        self.noindex.remove(&[build_label("site", site_name)]);
    }

    pub fn set_strikes_suspended(&self, site_name: &str, is_suspended: bool) {
        let labels = [build_label("site", site_name)];
        self.strikes_suspended.get_or_create(&labels).set(i64::from(is_suspended));
    }

    /// Removes the series of a site that is no longer served.
    pub fn remove_strikes_suspended(&self, site_name: &str) {
        self.strikes_suspended.remove(&[build_label("site", site_name)]);
    }

    /// Counts an applied reload, or a rejected file if `is_success` is false.
    pub fn count_reload(&self, is_success: bool) {
        let counter = if is_success { &self.successful_reloads } else { &self.failed_reloads };
        counter.inc();
    }
}
