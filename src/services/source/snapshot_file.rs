//! Persists the last good download of a URL in the `state` directory.

use std::{
    io,
    marker::PhantomData,
    path::{Path, PathBuf},
};

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use url::Url;

use crate::{
    services::state_writer::write_with_retry,
    support::{
        fs::{read_file, write_atomically},
        time::Timestamp,
    },
};

/// The result of one successful download.
pub trait Snapshot: Serialize + DeserializeOwned {
    /// Relative to the `state` directory.
    const SUBDIRECTORY: &str;
    const FORMAT_VERSION: u32;

    fn fetched_at(&self) -> Timestamp;
}

#[derive(Serialize, Deserialize)]
struct StoredSnapshot<S> {
    #[serde(rename = "format")]
    format_version: u32,
    #[serde(flatten)]
    snapshot: S,
}

pub struct SnapshotFile<S>(PathBuf, PhantomData<S>);

impl<S: Snapshot> SnapshotFile<S> {
    pub fn new(state_directory: &Path, url: &Url) -> Self {
        let url_hash = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, url.as_str().as_bytes()));
        Self(state_directory.join(S::SUBDIRECTORY).join(url_hash + ".json"), PhantomData)
    }

    /// Returns the file for another variant of the same URL's content.
    pub fn with_extension(&self, extension: &str) -> Self {
        Self(self.0.with_extension(extension), PhantomData)
    }

    #[cfg(test)]
    pub fn as_path(&self) -> &Path {
        &self.0
    }

    /// Returns `None` if the file is missing or unusable, which only costs one download.
    pub fn load_snapshot(&self) -> Option<S> {
        let StoredSnapshot::<S> { format_version, snapshot } =
            serde_json::from_slice(&read_file(&self.0).ok()?).ok()?;
        // A future timestamp comes from an incorrect clock, and would never become stale.
        (format_version == S::FORMAT_VERSION && snapshot.fetched_at() <= Timestamp::now())
            .then_some(snapshot)
    }

    /// Fails only if `snapshot` cannot be serialized. A failed write is retried.
    pub fn save_snapshot(&self, snapshot: &S) -> io::Result<()> {
        let stored_snapshot = StoredSnapshot { format_version: S::FORMAT_VERSION, snapshot };
        let bytes = serde_json::to_vec(&stored_snapshot)?;
        write_with_retry(self.0.clone(), move |path| write_atomically(path, &bytes));
        Ok(())
    }
}
