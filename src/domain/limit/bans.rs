//! The ban table. Active bans are never evicted: a full table rejects new bans.

use std::{
    cmp::Reverse,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use foldhash::{HashMap, HashSet};
use parking_lot::{RwLock, RwLockReadGuard};

use super::{
    expiry_filter::ExpiryFilter,
    key::{ClientKey, CrawlerKey, KeyDigest, NameHash},
};
use crate::support::time::Timestamp;

const MAX_BANS: usize = 100_000;

/// Removing expired bans scans the whole table, so it runs at most once per interval.
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// A ban of one crawler name at one client address from one site.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CrawlerBan {
    /// The site name.
    pub site: String,
    pub client: ClientKey,
    /// The crawler name.
    pub crawler: String,
    pub expires_at: Timestamp,
}

impl CrawlerBan {
    pub fn to_key(&self) -> CrawlerKey {
        CrawlerKey {
            site: NameHash::from_name(&self.site),
            client: self.client,
            crawler: NameHash::from_name(&self.crawler),
        }
    }
}

/// The result of [`BanTable::select_active`].
#[derive(Clone, Debug, Default)]
pub struct BanSelection {
    /// The matching bans that expire last, latest expiry first.
    pub latest: Vec<CrawlerBan>,
    pub total_count: usize,
}

/// The replicated ban state of one [`CrawlerKey`]. The higher `version` takes precedence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BanRecord {
    pub ban: CrawlerBan,
    /// Whether an operator added the ban. Such a ban also applies on a site without a ban rule.
    pub is_manual: bool,
    /// A lifted ban is kept as a tombstone until it expires, so that a stale copy cannot restore
    /// it.
    pub is_lifted: bool,
    pub version: u64,
}

#[derive(Default)]
pub struct BanTable {
    state: RwLock<BanState>,
    /// Lets a client that is not banned skip `state`, whose read lock writes shared memory.
    filter: ExpiryFilter,
    rejected_count: AtomicU64,
    /// The latest expiry of any manual ban, so that a site without a ban rule takes no lock after
    /// it.
    last_manual_expiry: AtomicU64,
}

#[derive(Default)]
struct BanState {
    /// Entries are boxed because a map with high churn leaves over half of its slots empty.
    entries: HashMap<KeyDigest, Box<BanEntry>>,
    /// The keys whose entries may be missing from the store. `None` if no store is configured.
    journal: Option<HashSet<KeyDigest>>,
    next_sweep: Timestamp,
    /// Incremented by each change to an entry.
    revision: u64,
}

#[derive(Clone)]
pub(crate) struct BanEntry {
    pub record: BanRecord,
    /// The time of a local change that has not been assigned a version yet.
    pub modified_at: Option<Timestamp>,
}

impl BanEntry {
    fn as_active_ban(&self, now: Timestamp) -> Option<&CrawlerBan> {
        Some(&self.record.ban).filter(|ban| !self.record.is_lifted && now < ban.expires_at)
    }
}

impl BanState {
    fn insert(&mut self, key: KeyDigest, entry: BanEntry, now: Timestamp) -> bool {
        if now >= self.next_sweep {
            self.remove_expired(now);
        }
        let has_capacity = self.entries.len() < MAX_BANS || self.entries.contains_key(&key);
        if has_capacity {
            self.entries.insert(key, Box::new(entry));
            self.revision += 1;
        }
        has_capacity
    }

    fn remove_expired(&mut self, now: Timestamp) {
        let is_full = self.entries.len() >= MAX_BANS;
        let Self { entries, journal, .. } = self;
        entries.retain(|key, entry| {
            let record = &entry.record;
            let is_pending = || journal.as_ref().is_some_and(|journal| journal.contains(key));
            now < record.ban.expires_at && !(is_full && record.is_lifted && !is_pending())
        });
        if let Some(journal) = journal {
            journal.retain(|key| entries.contains_key(key));
        }
        self.next_sweep = now + SWEEP_INTERVAL;
    }

    fn set_pending(&mut self, key: KeyDigest, is_pending: bool) {
        match &mut self.journal {
            Some(journal) if is_pending => journal.insert(key),
            Some(journal) => journal.remove(&key),
            None => false,
        };
    }
}

impl BanTable {
    pub fn is_banned(&self, crawler_key: &CrawlerKey, now: Timestamp) -> bool {
        self.find_expiry(crawler_key, now).is_some()
    }

    /// Returns the expiry of the active ban for `crawler_key`.
    pub fn find_expiry(&self, crawler_key: &CrawlerKey, now: Timestamp) -> Option<Timestamp> {
        let key = KeyDigest::from_key(crawler_key);
        Some(self.read_unless_filtered(key, now)?.entries.get(&key)?.as_active_ban(now)?.expires_at)
    }

    /// Like [`Self::find_expiry`], but ignores automatic bans. Calls `build_key` only if the table
    /// may have an active manual ban.
    pub fn find_manual_expiry(
        &self,
        build_key: impl FnOnce() -> CrawlerKey,
        now: Timestamp,
    ) -> Option<Timestamp> {
        if now.0 >= self.last_manual_expiry.load(Relaxed) {
            return None;
        }
        let key = KeyDigest::from_key(build_key());
        let state = self.read_unless_filtered(key, now)?;
        let entry = state.entries.get(&key).filter(|entry| entry.record.is_manual)?;
        Some(entry.as_active_ban(now)?.expires_at)
    }

    /// Adds an automatic ban, unless a manual one is active. Returns `false` if the table is full.
    pub fn add_ban(&self, ban: CrawlerBan, now: Timestamp) -> bool {
        self.insert_local(ban, false, now)
    }

    /// Adds `ban`, or replaces the ban with the same key. Returns `false` if the table is full.
    pub fn add_manual_ban(&self, ban: CrawlerBan, now: Timestamp) -> bool {
        self.insert_local(ban, true, now)
    }

    /// Returns `None`, without locking, if `key` cannot have an active ban.
    fn read_unless_filtered(
        &self,
        key: KeyDigest,
        now: Timestamp,
    ) -> Option<RwLockReadGuard<'_, BanState>> {
        self.filter.may_contain(key, now).then(|| self.state.read())
    }

    /// Must precede each insertion into `state`.
    fn track_expiry(&self, key: KeyDigest, record: &BanRecord) {
        if record.is_lifted {
            return;
        }
        self.filter.insert(key, record.ban.expires_at);
        if record.is_manual {
            self.last_manual_expiry.fetch_max(record.ban.expires_at.0, Relaxed);
        }
    }

    fn insert_local(&self, ban: CrawlerBan, is_manual: bool, now: Timestamp) -> bool {
        let mut state = self.state.write();
        let key = KeyDigest::from_key(ban.to_key());
        let existing = state.entries.get(&key);
        if !is_manual
            && existing
                .is_some_and(|entry| entry.record.is_manual && entry.as_active_ban(now).is_some())
        {
            return true;
        }
        let version = existing.map_or(0, |entry| entry.record.version);
        let record = BanRecord { ban, is_manual, is_lifted: false, version };
        self.track_expiry(key, &record);
        let entry = BanEntry { record, modified_at: Some(now) };
        let has_capacity = state.insert(key, entry, now);
        if has_capacity {
            state.set_pending(key, true);
        } else {
            self.rejected_count.fetch_add(1, Relaxed);
        }
        has_capacity
    }

    /// Lifts and returns the active bans that match `predicate`.
    pub fn lift_bans(
        &self,
        predicate: impl Fn(&CrawlerBan) -> bool,
        now: Timestamp,
    ) -> Vec<CrawlerBan> {
        let BanState { entries, journal, revision, .. } = &mut *self.state.write();
        *revision += 1;
        let is_selected = |entry: &BanEntry| entry.as_active_ban(now).is_some_and(&predicate);
        let Some(journal) = journal else {
            let removed = entries.extract_if(|_, entry| is_selected(entry));
            return removed.map(|(_, entry)| entry.record.ban).collect();
        };
        let mut lifted_bans = Vec::new();
        for (key, entry) in entries.iter_mut().filter(|(_, entry)| is_selected(entry)) {
            entry.record.is_lifted = true;
            entry.modified_at = Some(now);
            journal.insert(*key);
            lifted_bans.push(entry.record.ban.clone());
        }
        lifted_bans
    }

    /// Returns the active bans, latest expiry first.
    pub fn list_active(&self, now: Timestamp) -> Vec<CrawlerBan> {
        self.select_active(|_| true, usize::MAX, now).latest
    }

    /// Counts the active bans that match `predicate`, and copies at most `max_count` of them.
    pub fn select_active(
        &self,
        predicate: impl Fn(&CrawlerBan) -> bool,
        max_count: usize,
        now: Timestamp,
    ) -> BanSelection {
        let state = self.state.read();
        let active_bans = state.entries.values().filter_map(|entry| entry.as_active_ban(now));
        let mut matches = Vec::from_iter(active_bans.filter(|ban| predicate(ban)));
        let total_count = matches.len();
        if total_count > max_count {
            matches.select_nth_unstable_by_key(max_count, |ban| Reverse(ban.expires_at));
        }
        let mut latest = Vec::from_iter(matches.into_iter().take(max_count).cloned());
        drop(state);
        latest.sort_unstable_by_key(|ban| Reverse(ban.expires_at));
        BanSelection { latest, total_count }
    }

    /// Returns a number that changes whenever [`Self::export_entries`] does, except by expiry.
    pub(crate) fn get_revision(&self) -> u64 {
        self.state.read().revision
    }

    /// Yields the unexpired bans and tombstones, without copying the table or holding its lock
    /// between items. A change during the iteration may be missing.
    pub(crate) fn export_entries(&self, now: Timestamp) -> impl Iterator<Item = BanEntry> {
        let keys = Vec::from_iter(self.state.read().entries.keys().copied());
        (keys.into_iter())
            .filter_map(|key| {
                self.state.read().entries.get(&key).map(|entry| BanEntry::clone(entry))
            })
            .filter(move |entry| now < entry.record.ban.expires_at)
    }

    /// Inserts the unexpired results of [`Self::export_entries`]. Must precede the store's start.
    pub(crate) fn restore_entries(&self, entries: impl Iterator<Item = BanEntry>, now: Timestamp) {
        let mut state = self.state.write();
        for entry in entries.filter(|entry| now < entry.record.ban.expires_at) {
            let key = KeyDigest::from_key(entry.record.ban.to_key());
            self.track_expiry(key, &entry.record);
            state.insert(key, entry, now);
        }
    }

    /// Returns the number of bans rejected because the table was full.
    pub fn rejected_count(&self) -> u64 {
        self.rejected_count.load(Relaxed)
    }

    pub(super) fn entry_count(&self) -> usize {
        self.state.read().entries.values().filter(|entry| !entry.record.is_lifted).count()
    }

    /// Marks every entry as pending until the store confirms it.
    pub(crate) fn mark_all_pending(&self) {
        let mut state = self.state.write();
        state.journal = Some(state.entries.keys().copied().collect());
    }

    pub(super) fn has_pending(&self) -> bool {
        self.state.read().journal.as_ref().is_some_and(|journal| !journal.is_empty())
    }

    /// Returns up to `max_count` pending records. They stay in the journal until
    /// [`mark_sent`](Self::mark_sent).
    ///
    /// A local change gets the version `to_version(modified_at)`, raised if necessary to exceed the
    /// version that it replaces.
    pub(crate) fn collect_pending(
        &self,
        max_count: usize,
        to_version: impl Fn(Timestamp) -> u64,
    ) -> Vec<BanRecord> {
        let BanState { entries, journal, revision, .. } = &mut *self.state.write();
        let versioned = journal.iter().flatten().filter_map(|key| {
            let BanEntry { record, modified_at } = &mut **entries.get_mut(key)?;
            if let Some(modified_at) = modified_at.take() {
                record.version = to_version(modified_at).max(record.version.saturating_add(1));
                *revision += 1;
            }
            Some(record.clone())
        });
        versioned.take(max_count).collect()
    }

    /// Records that the store received the [`collect_pending`](Self::collect_pending) record for
    /// `crawler_key`.
    pub(crate) fn mark_sent(&self, crawler_key: CrawlerKey) {
        let key = KeyDigest::from_key(crawler_key);
        let mut state = self.state.write();
        let was_modified = state.entries.get(&key).is_some_and(|entry| entry.modified_at.is_some());
        state.set_pending(key, was_modified);
    }

    /// Merges `record` from the store unless the local entry is newer. Returns whether `record` is
    /// newer than the local state.
    pub(super) fn merge_remote(&self, record: BanRecord, now: Timestamp) -> bool {
        let mut state = self.state.write();
        let key = KeyDigest::from_key(record.ban.to_key());
        let existing = state.entries.get(&key);
        if existing.is_some_and(|local| {
            local.modified_at.is_some() || local.record.version > record.version
        }) {
            state.set_pending(key, true);
            return false;
        }
        let is_newer = existing.is_none_or(|local| local.record.version < record.version);
        let is_relevant = existing.is_some() || now < record.ban.expires_at;
        let is_lifted = record.is_lifted;
        self.track_expiry(key, &record);
        if is_relevant
            && !state.insert(key, BanEntry { record, modified_at: None }, now)
            && !is_lifted
        {
            self.rejected_count.fetch_add(1, Relaxed);
        }
        state.set_pending(key, false);
        is_newer
    }
}

#[cfg(test)]
mod tests;
