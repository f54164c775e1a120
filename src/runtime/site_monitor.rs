//! Reports the changes of each site's status that no request or reload triggers.

use std::{io, sync::Arc, thread, time::Duration};

use super::{
    filter::RequestFilter, noindex_monitor::NoindexMonitor, strike_suspension::SuspensionMonitor,
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Reports the current statuses, then spawns a thread that reports changes until `filter` is
/// dropped.
pub fn spawn_site_monitor(filter: &Arc<RequestFilter>) -> io::Result<()> {
    let (mut suspensions, mut noindex) = (SuspensionMonitor::default(), NoindexMonitor::default());
    let mut report_changes = move |filter: &RequestFilter| {
        suspensions.report_changes(filter);
        noindex.report_changes(filter);
    };
    report_changes(filter);
    let filter = Arc::downgrade(filter);
    thread::Builder::new().name("site-monitor".into()).spawn(move || {
        loop {
            thread::sleep(POLL_INTERVAL);
            let Some(filter) = filter.upgrade() else { return };
            report_changes(&filter);
        }
    })?;
    Ok(())
}
