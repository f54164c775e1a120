//! Persists each site's recent robots.txt versions, and the login key, across restarts.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{
    domain::{
        limit::NameHash,
        policy::{ListHistory, ReplacedVersion, RobotsHistory, SitePolicy},
        robots::{RobotsTxt, composition::RobotsList},
    },
    runtime::robots_pool::RobotsPool,
    services::state_writer::write_with_retry,
    support::{
        fs::{Durability, read_file, stream_atomically, write_atomically},
        time::Timestamp,
    },
};

/// The format of a record without `parts`, which earlier releases can read.
const PLAIN_FORMAT_VERSION: u32 = 1;
const FORMAT_VERSION: u32 = 2;
const ROBOTS_DIRECTORY: &str = "robots";

/// The key that signs login cookies.
pub type LoginKey = [u8; 32];

/// The directory that the `state` key specifies, or its default. Failed writes are retried.
pub struct StateDirectory(PathBuf);

/// A site's last good robots.txt and its previous versions.
pub struct SavedRobots {
    /// The site's own file and the group for `block`.
    pub robots: Arc<RobotsTxt>,
    pub own: Arc<RobotsTxt>,
    pub lists: Vec<RobotsList>,
    pub history: RobotsHistory,
}

impl SavedRobots {
    pub fn from_policy(policy: &SitePolicy) -> Self {
        let composition = policy.composition();
        Self {
            robots: composition.base.clone(),
            own: composition.inputs.own.clone(),
            lists: composition.inputs.lists.clone(),
            history: policy.history().clone(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SiteRecordError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    InvalidJson(#[from] serde_json::Error),
    #[error("unsupported format version {0}")]
    UnsupportedFormat(u32),
}

/// The stored format of [`SavedRobots`].
#[derive(Serialize, Deserialize)]
struct SiteRecord<Text> {
    format: u32,
    site: Text,
    robots: Text,
    /// The text and replacement time of each previous version.
    replaced: Vec<(Text, Timestamp)>,
    incomplete_until: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    parts: Option<PartsRecord<Text>>,
}

/// The fields for `block` and `robots_append`.
#[derive(Default, Serialize, Deserialize)]
struct PartsRecord<Text> {
    own: Text,
    /// The id, name and text of each list.
    lists: Vec<(u64, Text, Text)>,
    list_history: ListHistory,
}

impl<'a> SiteRecord<&'a str> {
    fn new(site_name: &'a str, saved: &'a SavedRobots) -> Self {
        let SavedRobots { robots, own, lists, history } = saved;
        let has_parts = own.version() != robots.version()
            || !lists.is_empty()
            || !history.lists.list_versions().is_empty();
        let replaced = history.replaced.iter();
        Self {
            format: if has_parts { FORMAT_VERSION } else { PLAIN_FORMAT_VERSION },
            site: site_name,
            robots: robots.text(),
            replaced: replaced
                .map(|version| (version.robots.text(), version.replaced_at))
                .collect(),
            incomplete_until: history.incomplete_until,
            parts: has_parts.then(|| PartsRecord {
                own: own.text(),
                lists: lists.iter().map(|list| (list.id, &*list.name, &*list.text)).collect(),
                list_history: history.lists.clone(),
            }),
        }
    }
}

impl StateDirectory {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    /// Creates the directory if necessary, and checks that it can store a site's record.
    pub fn verify_writable(&self) -> io::Result<()> {
        let directory = self.0.join(ROBOTS_DIRECTORY);
        fs::create_dir_all(&directory)?;
        // A full file system can still create an empty file.
        tempfile::tempfile_in(directory)?.write_all(b"\n")
    }

    pub fn as_path(&self) -> &Path {
        &self.0
    }

    pub fn get_site_path(&self, site_name: &str) -> PathBuf {
        self.0.join(format!("{ROBOTS_DIRECTORY}/{:016x}.json", NameHash::from_name(site_name).0))
    }

    /// Returns `None` if no record exists for `site_name`.
    pub fn load_site(
        &self,
        site_name: &str,
        robots_pool: &mut RobotsPool,
    ) -> Result<Option<SavedRobots>, SiteRecordError> {
        let record: SiteRecord<String> = match fs::read(self.get_site_path(site_name)) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            bytes => serde_json::from_slice(&bytes?)?,
        };
        if !matches!(record.format, PLAIN_FORMAT_VERSION | FORMAT_VERSION) {
            return Err(SiteRecordError::UnsupportedFormat(record.format));
        }
        let mut compile_robots = |text| robots_pool.get_or_compile(text);
        let replaced = record
            .replaced
            .into_iter()
            .map(|(text, replaced_at)| ReplacedVersion {
                robots: compile_robots(text),
                replaced_at,
            })
            .collect();
        let parts = record.parts.unwrap_or_else(|| PartsRecord {
            own: record.robots.clone(),
            ..PartsRecord::default()
        });
        let lists = parts.lists.into_iter().map(|(id, name, text)| RobotsList {
            id,
            name: name.into(),
            text: text.into(),
        });
        Ok(Some(SavedRobots {
            robots: compile_robots(record.robots),
            own: compile_robots(parts.own),
            lists: lists.collect(),
            history: RobotsHistory {
                replaced,
                incomplete_until: record.incomplete_until,
                lists: parts.list_history,
            },
        }))
    }

    /// Writes the site's record, unless the stored one is identical.
    pub fn save_site(&self, policy: &SitePolicy) {
        let site_name = policy.name().clone();
        // A queued write holds the shared files instead of a serialized copy for each site.
        let saved = SavedRobots::from_policy(policy);
        write_with_retry(self.get_site_path(&site_name), move |path| {
            let bytes = serde_json::to_vec(&SiteRecord::new(&site_name, &saved))?;
            let Some(durability) = select_durability(path, &bytes) else { return Ok(()) };
            stream_atomically(path, durability, |file| file.write_all(&bytes))
        });
    }

    /// Returns the stored login key. If there is no valid one, stores and returns `new_key`.
    pub fn load_or_save_login_key(&self, new_key: LoginKey) -> LoginKey {
        let path = self.0.join("login-key.v1");
        let stored_key = read_file(&path).ok().and_then(|bytes| bytes.try_into().ok());
        stored_key.unwrap_or_else(|| {
            write_with_retry(path, move |path| write_atomically(path, &new_key));
            new_key
        })
    }
}

/// Selects how to write the record `bytes` to `path`. Returns `None` if it is already stored.
///
/// A site's first record is not synced, because a first start would wait for the disk once per
/// site. It replaces no good copy, and an incomplete record only suspends strikes.
fn select_durability(path: &Path, bytes: &[u8]) -> Option<Durability> {
    match fs::read(path) {
        Ok(stored_bytes) if stored_bytes == bytes => None,
        Err(error) if error.kind() == ErrorKind::NotFound => Some(Durability::Deferred),
        _ => Some(Durability::Synced),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loads_all_fields_of_format_1_record() {
        let directory = tempfile::tempdir().unwrap();
        let record =
            r#"{"format":1,"site":"a","robots":"new","replaced":[["old",7]],"incomplete_until":9}"#;
        write_atomically(&directory.path().join("robots/af63dc4c8601ec8c.json"), record.as_bytes())
            .unwrap();
        let SavedRobots { robots, own, history, .. } = StateDirectory::new(directory.path().into())
            .load_site("a", &mut RobotsPool::default())
            .unwrap()
            .unwrap();
        let [version] = &history.replaced[..] else { panic!("expected one replaced version") };
        assert_eq!([robots.text(), own.text()], ["new"; 2]);
        assert_eq!((version.robots.text(), version.replaced_at), ("old", Timestamp(7)));
        assert_eq!(history.incomplete_until, Timestamp(9));
    }

    #[test]
    fn sites_share_compiled_versions() {
        let directory = tempfile::tempdir().unwrap();
        let (state, mut pool) =
            (StateDirectory::new(directory.path().into()), RobotsPool::default());
        let record =
            r#"{"format":1,"site":"a","robots":"new","replaced":[["old",7]],"incomplete_until":0}"#;
        let [first, second] = ["a", "b"].map(|site_name| {
            write_atomically(&state.get_site_path(site_name), record.as_bytes()).unwrap();
            state.load_site(site_name, &mut pool).unwrap().unwrap()
        });
        assert!(Arc::ptr_eq(&first.robots, &second.robots));
        assert!(Arc::ptr_eq(&first.history.replaced[0].robots, &second.history.replaced[0].robots));
    }

    #[test]
    fn only_a_record_that_replaces_another_is_synced() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("robots/a.json");
        assert_eq!(select_durability(&path, b"old"), Some(Durability::Deferred));
        write_atomically(&path, b"old").unwrap();
        assert_eq!(select_durability(&path, b"old"), None);
        assert_eq!(select_durability(&path, b"new"), Some(Durability::Synced));
    }
}
