//! The state that the steps of a load share.

use std::{collections::HashMap, io, path::PathBuf, sync::Arc};

use super::robots_urls::RobotsUrlCache;
use crate::{
    domain::crawler::{Catalogue, CrawlerDeclaration},
    runtime::{
        config::Config,
        robots_pool::RobotsPool,
        runtime_config::RuntimeConfig,
        state::{LoginKey, StateDirectory},
    },
    services::{
        ip_list::IpListRegistry,
        source::{ChangeListener, FileWatcher, UrlPoller},
        upstream::{UpstreamConfig, UpstreamPool},
        verify::KeyDirectoryRegistry,
    },
    support::error::ConfigError,
};

/// The resources that outlive a single config.
pub(super) struct LoaderResources {
    pub state_directory: Option<StateDirectory>,
    /// Whether a restart loses the robots.txt history, with no store to record its versions.
    pub is_history_volatile: bool,
    pub robots_pool: RobotsPool,
    pub file_watcher: FileWatcher,
    pub url_poller: UrlPoller,
    /// Notified when a `robots` URL or the error of an IP list changes.
    pub change_listener: ChangeListener,
    pub ip_lists: IpListRegistry,
    pub key_directories: KeyDirectoryRegistry,
    pub robots_urls: RobotsUrlCache,
    /// Created when a staging site first needs it.
    login_key: Option<LoginKey>,
}

impl LoaderResources {
    pub fn new(state_directory: Option<StateDirectory>) -> Self {
        let (file_watcher, url_poller) = (FileWatcher::default(), UrlPoller::default());
        let change_listener = ChangeListener::default();
        let state_path: Option<PathBuf> =
            state_directory.as_ref().map(|directory| directory.as_path().into());
        Self {
            key_directories: KeyDirectoryRegistry::new(state_path.clone(), url_poller.clone()),
            ip_lists: IpListRegistry::new(
                state_path,
                file_watcher.clone(),
                url_poller.clone(),
                change_listener.clone(),
            ),
            robots_urls: RobotsUrlCache::new(url_poller.clone(), change_listener.clone()),
            url_poller,
            change_listener,
            state_directory,
            is_history_volatile: false,
            robots_pool: RobotsPool::default(),
            file_watcher,
            login_key: None,
        }
    }

    pub fn get_or_create_login_key(&mut self) -> io::Result<LoginKey> {
        if let Some(key) = self.login_key {
            return Ok(key);
        }
        let mut key = LoginKey::default();
        // The first use of aws-lc's generator takes 40 ms, which every `test` and `check` would pay.
        getrandom::fill(&mut key)
            .map_err(|error| io::Error::other(format!("cannot generate a key: {error}")))?;
        if let Some(state_directory) = &self.state_directory {
            key = state_directory.load_or_save_login_key(key);
        }
        Ok(*self.login_key.insert(key))
    }
}

/// The inputs and intermediate results of one load.
pub(super) struct LoadContext<'a> {
    pub config: &'a Config,
    pub running: Option<&'a RuntimeConfig>,
    pub resources: &'a mut LoaderResources,
    pub fallback_errors: &'a mut Vec<ConfigError>,
    pub cache: LoadCache<'a>,
}

/// Values that sites with identical settings or files share.
#[derive(Default)]
pub(super) struct LoadCache<'a> {
    pub catalogues: Vec<(&'a [CrawlerDeclaration], Arc<Catalogue>)>,
    pub upstream_pools: HashMap<UpstreamConfig, Arc<UpstreamPool>>,
}

impl LoadContext<'_> {
    /// Returns `result`, unless it is an error and `last_good` is set. In that case, records the
    /// error in `fallback_errors` and returns `last_good`.
    pub fn apply_fallback<T>(
        &mut self,
        result: Result<T, ConfigError>,
        last_good: Option<T>,
    ) -> Result<T, ConfigError> {
        match (result, last_good) {
            (Err(error), Some(last_good)) => {
                if !self.fallback_errors.contains(&error) {
                    self.fallback_errors.push(error);
                }
                Ok(last_good)
            }
            (result, _) => result,
        }
    }
}
