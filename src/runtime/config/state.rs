//! The value of the `state` key, and the location of the default directory.

use std::{
    env,
    path::{self, Component, Path, PathBuf},
};

use aws_lc_rs::digest::{SHA256, digest};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected the path of a directory, or `false`")]
pub enum StateSetting {
    Directory(PathBuf),
    /// `true` selects the default directory.
    Enabled(bool),
}

/// Returns the default `state` directory of the config that `config_id` identifies, or `None` if
/// the user has no home directory.
pub(super) fn find_default_directory(config_id: &str) -> Option<PathBuf> {
    // systemd separates multiple `StateDirectory=` entries with colons.
    let service_directory = env::var_os("STATE_DIRECTORY")
        .and_then(|paths| env::split_paths(&paths).find(|path| !path.as_os_str().is_empty()));
    service_directory.or_else(|| {
        // The XDG specification requires that a relative path is ignored.
        let state_home = env::var_os("XDG_STATE_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
            .or_else(|| Some(env::home_dir()?.join(".local/state")))?;
        let hash =
            u64::from_be_bytes(*digest(&SHA256, config_id.as_bytes()).as_ref().first_chunk()?);
        Some(state_home.join(format!("robotgate/{hash:016x}")))
    })
}

/// Formats `path` as an absolute path without `..`. Symlinks are not resolved, because a deployment
/// changes their targets.
pub(super) fn format_absolute_path(path: &Path) -> String {
    let mut normalized = PathBuf::new();
    for component in path::absolute(path).as_deref().unwrap_or(path).components() {
        match component {
            Component::ParentDir => _ = normalized.pop(),
            _ => normalized.push(component),
        }
    }
    normalized.display().to_string()
}
