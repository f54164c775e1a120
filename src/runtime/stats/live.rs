//! A server's statistics. Each thread records into its own shard, and a background thread or a
//! reader moves the shards' content into the history.

use std::{
    io, mem,
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use tracing::warn;

use super::{
    history::{Period, SlotId, StatsHistory},
    record::RequestRecord,
    refusal::{Refusal, RefusalLog, RequestIdLabel},
    storage::StatsStorage,
    summary::TrafficSummary,
    traffic::TrafficStats,
};
use crate::{
    domain::{limit::NameHash, policy::SitePolicy},
    support::{thread_shards::ThreadShards, time::Timestamp},
};

const DRAIN_INTERVAL: Duration = Duration::from_secs(1);
const SAVE_INTERVAL: Duration = Duration::from_secs(60);
const MAX_LISTED_REFUSALS: usize = 100;
const REFUSALS_FILE_NAME: &str = "refusals.json";

pub struct LiveStats {
    shards: ThreadShards<PendingStats>,
    /// No request takes this lock.
    collected: Mutex<CollectedStats>,
    /// Locked during a save, so that an older copy cannot overwrite a newer one.
    saver: Option<Mutex<Saver>>,
}

/// What one thread has recorded since the last drain.
#[derive(Default)]
struct PendingStats {
    sites: HashMap<NameHash, (Arc<str>, TrafficStats)>,
    refusals: RefusalLog,
}

#[derive(Default)]
struct CollectedStats {
    history: StatsHistory,
    refusals: RefusalLog,
    has_unsaved_refusals: bool,
}

struct Saver {
    storage: StatsStorage,
    /// Whether the previous save failed, in which case another failure is not logged.
    has_failed: bool,
}

/// Selects the content of a [`LiveSnapshot`].
#[derive(Clone, Debug, Default)]
pub struct StatsQuery {
    /// `None` selects all sites.
    pub site: Option<String>,
    pub period: Period,
    /// Selects the refusals with this id, in any site and period.
    pub request_id: Option<String>,
}

impl StatsQuery {
    pub fn includes_site(&self, site_name: &str) -> bool {
        self.site.as_ref().is_none_or(|site| site == site_name)
    }
}

pub struct LiveSnapshot {
    pub summary: TrafficSummary,
    /// False if the selected site's requests were partly counted together with other sites.
    pub is_complete: bool,
    /// Newest first.
    pub refusals: Vec<Refusal>,
}

impl LiveStats {
    /// Loads the saved statistics, if there is a `state_directory`.
    pub fn new(state_directory: Option<&Path>) -> Self {
        let storage = state_directory.map(StatsStorage::new);
        let mut collected = CollectedStats::default();
        if let Some(storage) = &storage {
            for slot_id in SlotId::iter_all() {
                if let Some(window) = storage.load_file(&slot_id.to_file_name()) {
                    collected.history.restore_window(slot_id, window);
                }
            }
            collected.refusals.merge_log(storage.load_file(REFUSALS_FILE_NAME).unwrap_or_default());
        }
        Self {
            shards: ThreadShards::default(),
            collected: Mutex::new(collected),
            saver: storage.map(|storage| Mutex::new(Saver { storage, has_failed: false })),
        }
    }

    /// Like [`Self::new`], and spawns the thread that drains and saves until the value is dropped.
    pub fn start(state_directory: Option<&Path>) -> io::Result<Arc<Self>> {
        let stats = Arc::new(Self::new(state_directory));
        let weak_stats = Arc::downgrade(&stats);
        thread::Builder::new().name("report".into()).spawn(move || {
            let mut next_save = Instant::now();
            loop {
                thread::sleep(DRAIN_INTERVAL);
                let Some(stats) = weak_stats.upgrade() else { return };
                drop(stats.drain_shards(Timestamp::now()));
                if next_save <= Instant::now() && stats.save_changes(Timestamp::now()) {
                    next_save = Instant::now() + SAVE_INTERVAL;
                }
            }
        })?;
        Ok(stats)
    }

    pub fn record_request(&self, record: &RequestRecord) {
        self.shards.lock_local().get_site_stats(record.site).record_request(record);
    }

    /// Counts a submission of the challenge form with a valid token.
    pub fn record_click(&self, site: &SitePolicy) {
        self.shards.lock_local().get_site_stats(site).click_count += 1;
    }

    pub fn record_refusal(&self, refusal: Refusal) {
        self.shards.lock_local().refusals.push(refusal);
    }

    /// Includes every request that has been recorded so far.
    pub fn build_snapshot(&self, query: &StatsQuery, now: Timestamp) -> LiveSnapshot {
        let collected = self.drain_shards(now);
        let (stats, is_complete) =
            collected.history.merge_windows(query.site.as_deref(), query.period, now);
        let start_time = query.period.compute_start(now).to_utc();
        let request_id = query.request_id.as_ref().map(RequestIdLabel::new);
        let refusals = collected.refusals.iter_newest_first().filter(|refusal| match request_id {
            Some(request_id) => refusal.request_id == request_id,
            None => refusal.time >= start_time && query.includes_site(&refusal.target.site),
        });
        LiveSnapshot {
            summary: TrafficSummary::with_timeline_end(&stats, now),
            is_complete,
            refusals: refusals.take(MAX_LISTED_REFUSALS).cloned().collect(),
        }
    }

    /// Writes the changed files to `state`, and returns whether there were any. The next call
    /// retries a failed write.
    pub fn save_changes(&self, now: Timestamp) -> bool {
        let Some(mut saver) = self.saver.as_ref().map(Mutex::lock) else { return false };
        let mut collected = self.drain_shards(now);
        let windows = collected.history.take_unsaved_windows();
        let refusals =
            mem::take(&mut collected.has_unsaved_refusals).then(|| collected.refusals.clone());
        drop(collected);

        let mut last_error = None;
        for (slot_id, window) in &windows {
            if let Err(error) = saver.storage.save_file(&slot_id.to_file_name(), window) {
                self.collected.lock().history.mark_unsaved(*slot_id);
                last_error = Some(error);
            }
        }
        if let Some(refusals) = &refusals
            && let Err(error) = saver.storage.save_file(REFUSALS_FILE_NAME, refusals)
        {
            self.collected.lock().has_unsaved_refusals = true;
            last_error = Some(error);
        }
        if let Some(error) = last_error.as_ref().filter(|_| !saver.has_failed) {
            let directory = saver.storage.as_path().display();
            warn!("cannot save the report in {directory}: {error}; retrying every minute");
        }
        saver.has_failed = last_error.is_some();
        !windows.is_empty() || refusals.is_some()
    }

    fn drain_shards(&self, now: Timestamp) -> MutexGuard<'_, CollectedStats> {
        let mut collected = self.collected.lock();
        // A shard is locked only for this swap, so a request never waits for a merge.
        let pending_stats = self.shards.iter_locked().map(|mut shard| mem::take(&mut *shard));
        for PendingStats { sites, refusals } in pending_stats {
            for (name, stats) in sites.values() {
                collected.history.add_stats(name, stats, now);
            }
            if !refusals.is_empty() {
                collected.refusals.merge_log(refusals);
                collected.has_unsaved_refusals = true;
            }
        }
        collected.history.compact_windows(now);
        collected
    }
}

impl PendingStats {
    fn get_site_stats(&mut self, site: &SitePolicy) -> &mut TrafficStats {
        let create_entry = || (site.name().clone(), TrafficStats::default());
        &mut self.sites.entry(site.key()).or_insert_with(create_entry).1
    }
}
