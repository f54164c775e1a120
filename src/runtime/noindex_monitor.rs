//! Logs, emits and exports the changes of each production site's noindex status.

use std::{collections::HashMap, mem, sync::Arc};

use tracing::{error, info};

use crate::{
    domain::event::EventPayload, runtime::filter::RequestFilter, support::time::Timestamp,
};

/// Whether each site's last reported status was noindex.
#[derive(Default)]
pub struct NoindexMonitor(HashMap<Arc<str>, bool>);

impl NoindexMonitor {
    /// Also starts the background check of each new site.
    pub fn report_changes(&mut self, filter: &RequestFilter) {
        let mut previous_statuses = mem::take(&mut self.0);
        for site in &filter.get_runtime_config().sites {
            let Some(watch) = &site.noindex_watch else { continue };
            watch.start_polling();
            let (name, finding) = (site.policy.name(), watch.get_finding());
            self.0.insert(name.clone(), finding.is_some());
            let previous = previous_statuses.remove(name);
            if previous == Some(finding.is_some()) {
                continue;
            }
            filter.metrics.set_noindex(name, finding.is_some());
            if let Some(finding) = finding {
                let (source, crawler) = (finding.source.get_description(), finding.crawler);
                error!("site {name}: the home page has {source} with noindex for {crawler}");
                let payload = EventPayload::NoindexDetected { site: name.clone(), finding };
                filter.sinks.emit_event(Timestamp::now(), payload);
            } else if previous.is_some() {
                info!("site {name}: the home page no longer has noindex");
            }
        }
        for removed_name in previous_statuses.keys() {
            filter.metrics.remove_noindex(removed_name);
        }
    }
}
