//! Logs and exports the periods in which a site records no strikes, because a crawler may have
//! cached a robots.txt version that this process cannot evaluate.

use std::{collections::HashMap, sync::Arc};

use tracing::{info, warn};

use crate::{
    domain::{limit::LimitTables, policy::SitePolicy},
    runtime::filter::RequestFilter,
    support::time::Timestamp,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum Suspension {
    #[error(
        "until {}, because its robots.txt history is incomplete",
        .0.to_utc().format("%Y-%m-%dT%H:%M:%SZ")
    )]
    IncompleteHistory(Timestamp),
    #[error(
        "because another replica served a robots.txt version in the last 72 hours that this one \
         lacks"
    )]
    MissingVersion,
}

/// The last reported status of each production site.
#[derive(Default)]
pub struct SuspensionMonitor(HashMap<Arc<str>, Option<Suspension>>);

impl SuspensionMonitor {
    pub fn report_changes(&mut self, filter: &RequestFilter) {
        let (runtime_config, now) = (filter.get_runtime_config(), Timestamp::now());
        let mut previous_statuses = std::mem::take(&mut self.0);
        for site in runtime_config.sites.iter().filter(|site| !site.policy.is_staging()) {
            let (name, suspension) =
                (site.policy.name(), find_suspension(&site.policy, &filter.tables, now));
            self.0.insert(name.clone(), suspension);
            let previous = previous_statuses.remove(name);
            if previous == Some(suspension) {
                continue;
            }
            filter.metrics.set_strikes_suspended(name, suspension.is_some());
            match suspension {
                Some(suspension) => warn!("site {name}: strikes are suspended {suspension}"),
                None if previous.is_some() => info!("site {name}: strikes are recorded again"),
                None => {}
            }
        }
        for removed_name in previous_statuses.keys() {
            filter.metrics.remove_strikes_suspended(removed_name);
        }
    }
}

fn find_suspension(
    policy: &SitePolicy,
    tables: &LimitTables,
    now: Timestamp,
) -> Option<Suspension> {
    let incomplete_until = policy.history().incomplete_until;
    if now < incomplete_until {
        return Some(Suspension::IncompleteHistory(incomplete_until));
    }
    tables.versions.has_missing_version(policy.key(), now).then_some(Suspension::MissingVersion)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{limit::Fingerprint, robots::RobotsTxt};

    #[test]
    fn missing_replica_version_suspends_strikes_until_it_expires() {
        let policy = SitePolicy::new_dry_run(RobotsTxt::new("").into(), Default::default());
        let tables = LimitTables::default();
        tables.versions.set_local_versions(vec![(policy.key(), Vec::new())]);
        tables.versions.merge_remote(policy.key(), vec![(Fingerprint(1), Timestamp(10))]);
        assert_eq!(
            [9, 10].map(|now| find_suspension(&policy, &tables, Timestamp(now))),
            [Some(Suspension::MissingVersion), None]
        );
    }
}
