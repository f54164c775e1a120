//! The content of the live report, in any format.

use std::{collections::BTreeSet, sync::Arc};

use super::query::ReportQuery;
use crate::{
    domain::limit::{BanSelection, ChallengeActivity, CrawlerBan},
    domain::robots::noindex::NoindexFinding,
    runtime::{
        filter::RequestFilter,
        reload_status::ReloadStatus,
        stats::{LiveSnapshot, LiveStats},
    },
    support::time::ClockReading,
};

const MAX_LISTED_BANS: usize = 100;

pub struct LiveReport {
    pub(super) query: ReportQuery,
    pub(super) snapshot: LiveSnapshot,
    pub(super) status: ServerStatus,
}

/// Server state that the report shows in addition to the traffic statistics.
#[derive(Clone, Debug, Default)]
pub(super) struct ServerStatus {
    pub site_names: BTreeSet<Arc<str>>,
    /// Whether a selected site sets `challenge`.
    pub has_challenge: bool,
    pub active_challenges: Vec<ChallengeActivity>,
    /// The active bans.
    pub bans: BanSelection,
    /// The sites whose home page has noindex.
    pub noindex_findings: Vec<(Arc<str>, NoindexFinding)>,
    /// The most recent load attempt.
    pub reload: ReloadStatus,
    /// The time at which the report is built.
    pub now: ClockReading,
}

impl LiveReport {
    pub fn new(filter: &RequestFilter, stats: &LiveStats, query: ReportQuery) -> Self {
        let (now, sites) = (ClockReading::now(), &filter.get_runtime_config().sites);
        let selection = &query.stats;
        let is_selected = |ban: &CrawlerBan| selection.includes_site(&ban.site);
        let mut status = ServerStatus {
            site_names: sites.iter().map(|site| site.policy.name().clone()).collect(),
            has_challenge: (sites.iter()).any(|site| {
                site.challenge.is_some() && selection.includes_site(site.policy.name())
            }),
            active_challenges: filter.tables.demand.list_active(now.monotonic),
            bans: filter.tables.bans.select_active(is_selected, MAX_LISTED_BANS, now.wall),
            noindex_findings: filter.get_runtime_config().list_noindex_findings(),
            reload: filter.last_reload.lock().clone(),
            now,
        };
        status.active_challenges.retain(|activity| selection.includes_site(&activity.labels.site));
        Self { snapshot: stats.build_snapshot(selection, now.wall), query, status }
    }

    /// Lists the conditions that affect the accuracy of the report.
    pub(super) fn list_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(site) = &self.query.stats.site
            && !self.status.site_names.contains(site.as_str())
        {
            warnings.push(format!("The current config has no site named {site:?}."));
        }
        if !self.snapshot.is_complete {
            warnings.push(
                "Too many sites had traffic in this period, so some requests to this site are \
                 counted only in the report for all sites."
                    .into(),
            );
        }
        warnings
    }
}
