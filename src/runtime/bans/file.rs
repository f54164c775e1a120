//! Persists the ban table in the `state` directory.

use std::{
    fs,
    io::{self, ErrorKind},
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, Serializer};

use crate::{
    domain::limit::{BanEntry, BanRecord, CrawlerBan, LimitTables},
    services::state_writer::write_with_retry,
    support::{
        fs::{Durability, stream_atomically},
        time::Timestamp,
    },
};

const FILE_NAME: &str = "bans.json";
const FORMAT_VERSION: u32 = 1;
const MIN_SAVE_INTERVAL: Duration = Duration::from_millis(250);
/// The interval is at least this multiple of the last save's duration, which bounds the cost of a
/// large table that changes continuously.
const SAVE_INTERVAL_FACTOR: u32 = 50;
const MAX_SAVE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct FormatHeader {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct SavedTable<Bans> {
    format: u32,
    bans: Bans,
}

/// Serializes a table's bans one at a time, because a copy of a full table takes over 30 MB.
struct StreamedBans<'a>(&'a LimitTables);

impl Serialize for StreamedBans<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.bans.export_entries(Timestamp::now()).map(SavedBan::from))
    }
}

/// Includes the replication state, so that the store can order it against later changes.
#[derive(Serialize, Deserialize)]
struct SavedBan {
    site: String,
    client: IpAddr,
    crawler: String,
    expires_at: Timestamp,
    is_manual: bool,
    is_lifted: bool,
    version: u64,
    modified_at: Option<Timestamp>,
}

impl From<BanEntry> for SavedBan {
    fn from(BanEntry { record, modified_at }: BanEntry) -> Self {
        let BanRecord { ban, is_manual, is_lifted, version } = record;
        let CrawlerBan { site, client, crawler, expires_at } = ban;
        let client = client.address();
        Self { site, client, crawler, expires_at, is_manual, is_lifted, version, modified_at }
    }
}

impl From<SavedBan> for BanEntry {
    fn from(saved: SavedBan) -> Self {
        let SavedBan { site, client, crawler, expires_at, is_manual, is_lifted, version, .. } =
            saved;
        let ban = CrawlerBan { site, client: client.into(), crawler, expires_at };
        let record = BanRecord { ban, is_manual, is_lifted, version };
        Self { record, modified_at: saved.modified_at }
    }
}

pub struct BanFile {
    path: PathBuf,
    tables: Arc<LimitTables>,
    /// The table's revision at the last save. Locked during a save.
    saved_revision: Mutex<u64>,
}

impl BanFile {
    /// Loads the saved bans into `tables`, and spawns a thread that saves each change until the
    /// result is dropped.
    pub fn open(state_directory: &Path, tables: Arc<LimitTables>) -> io::Result<Arc<Self>> {
        let path = state_directory.join(FILE_NAME);
        restore_saved_bans(state_directory, &tables);
        let saved_revision = Mutex::new(tables.bans.get_revision());
        let file = Arc::new(Self { path, tables, saved_revision });
        let weak_file = Arc::downgrade(&file);
        thread::Builder::new().name("ban-writer".into()).spawn(move || {
            let mut interval = MIN_SAVE_INTERVAL;
            loop {
                thread::sleep(interval);
                let Some(file) = weak_file.upgrade() else { return };
                let started_at = Instant::now();
                file.save_changes();
                interval = (started_at.elapsed() * SAVE_INTERVAL_FACTOR)
                    .clamp(MIN_SAVE_INTERVAL, MAX_SAVE_INTERVAL);
            }
        })?;
        Ok(file)
    }

    /// Writes the table if it has changed since the last save. Blocks.
    pub fn save_changes(&self) {
        let mut saved_revision = self.saved_revision.lock();
        let revision = self.tables.bans.get_revision();
        if revision == *saved_revision {
            return;
        }
        *saved_revision = revision;
        let tables = self.tables.clone();
        write_with_retry(self.path.clone(), move |path| write_bans(path, &tables));
    }
}

fn write_bans(path: &Path, tables: &LimitTables) -> io::Result<()> {
    let table = SavedTable { format: FORMAT_VERSION, bans: StreamedBans(tables) };
    stream_atomically(path, Durability::Synced, |file| Ok(serde_json::to_writer(file, &table)?))
}

/// Loads the saved bans into `tables`, and writes nothing. An unreadable file is logged and ignored.
pub fn restore_saved_bans(state_directory: &Path, tables: &LimitTables) {
    let path = state_directory.join(FILE_NAME);
    match read_bans(&path) {
        Ok(bans) => tables.bans.restore_entries(bans.into_iter().map(Into::into), Timestamp::now()),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
        Err(error) => tracing::warn!("cannot restore the bans in {}: {error}", path.display()),
    }
}

fn read_bans(path: &Path) -> io::Result<Vec<SavedBan>> {
    let bytes = fs::read(path)?;
    let FormatHeader { format } = serde_json::from_slice(&bytes)?;
    if format != FORMAT_VERSION {
        return Err(io::Error::other(format!("unsupported format version {format}")));
    }
    Ok(serde_json::from_slice::<SavedTable<_>>(&bytes)?.bans)
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn saves_every_ban_without_copying_the_table() {
        const BAN_COUNT: u32 = 10_000;
        let (tables, now) = (LimitTables::default(), Timestamp::now());
        for index in 0..BAN_COUNT {
            let client = IpAddr::from(Ipv4Addr::from_bits(index)).into();
            let expires_at = now + Duration::from_secs(3600 + u64::from(index));
            let ban = CrawlerBan { site: "a".into(), client, crawler: "b".into(), expires_at };
            tables.bans.add_ban(ban, now);
        }
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join(FILE_NAME);
        let usage = allocation_counter::measure(|| write_bans(&path, &tables).unwrap());
        assert!(usage.bytes_max < 20 * u64::from(BAN_COUNT), "{usage:?}");

        let restored = LimitTables::default();
        restore_saved_bans(directory.path(), &restored);
        assert_eq!(restored.bans.list_active(now), tables.bans.list_active(now));
    }
}
