//! Replaces the `RuntimeConfig` when the config, a referenced file or a `robots` URL changes. An
//! invalid file is rejected, and its last good version remains in effect.

use std::{
    collections::HashSet,
    io,
    path::PathBuf,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver},
    },
    thread,
    time::Duration,
};

use tracing::{error, info, warn};

use crate::{
    domain::{event::EventPayload, policy::ListHistory},
    runtime::{
        config::Config, filter::RequestFilter, loader::Loader, runtime_config::RuntimeConfig,
        site_monitor::spawn_site_monitor,
    },
    services::{
        ip_list::{DenyList, IpRanges},
        source::{Debounce, FileNotification, FileSubscription, FileVersions},
        store,
    },
    support::{error::ConfigError, time::Timestamp},
};

/// The timeout prevents one continuously modified file from blocking the reload of all others.
const RELOAD_DEBOUNCE: Debounce =
    Debounce { interval: Duration::from_millis(75), timeout: Some(Duration::from_secs(15)) };

/// Runs on the reload thread before a new `RuntimeConfig` becomes visible to requests.
pub type PrepareHook = Box<dyn Fn(&RuntimeConfig) + Send>;

/// Dropping the handle stops the reload thread.
pub struct ReloadHandle {
    /// The only strong reference. Its callback owns the sender of the reload thread's channel.
    subscription: Arc<FileSubscription>,
    is_reload_requested: Arc<AtomicBool>,
}

impl ReloadHandle {
    /// Reads every file and fetches every `robots` URL again.
    pub fn request_reload(&self) {
        self.is_reload_requested.store(true, Ordering::SeqCst);
        self.subscription.request_notification();
    }
}

/// Activates the initial config of `filter`, and spawns the thread that reloads it.
pub fn spawn_reloader(
    filter: &Arc<RequestFilter>,
    mut loader: Loader,
    prepare_hook: PrepareHook,
) -> io::Result<ReloadHandle> {
    let (sender, receiver) = mpsc::channel();
    let on_change = move |notification| _ = sender.send(notification);
    let subscription =
        loader.get_file_watcher().subscribe(FileVersions::default(), RELOAD_DEBOUNCE, on_change);
    // Other changes also go through the file watcher, so that no reload reads a partial write.
    let weak_subscription = Arc::downgrade(&subscription);
    loader.get_change_listener().set_callback(move || {
        if let Some(subscription) = weak_subscription.upgrade() {
            subscription.request_notification();
        }
    });

    let initial = filter.get_runtime_config();
    let fallback_errors = loader.take_fallback_errors();
    let is_reload_requested = Arc::<AtomicBool>::default();
    let mut reloader = Reloader {
        filter: Arc::downgrade(filter),
        subscription: Arc::downgrade(&subscription),
        is_reload_requested: is_reload_requested.clone(),
        startup_config: initial.config.clone(),
        candidate_config: None,
        loader,
        prepare_hook,
        last_errors: Vec::new(),
    };
    reloader.report_errors(filter, fallback_errors, false);
    reloader.sync_robots_versions(filter, &initial);
    reloader.activate_config(filter, &initial, None);
    spawn_site_monitor(filter)?;
    // This counts as a change, so the first reload detects any write made during startup.
    subscription.set_paths(reloader.list_watched_files(filter));
    // A fetch may have completed before the listener had a callback.
    subscription.request_notification();
    thread::Builder::new().name("reload".into()).spawn(move || reloader.run_loop(&receiver))?;
    Ok(ReloadHandle { subscription, is_reload_requested })
}

struct Reloader {
    filter: Weak<RequestFilter>,
    subscription: Weak<FileSubscription>,
    is_reload_requested: Arc<AtomicBool>,
    /// Holds the effective values of the settings that require a restart.
    startup_config: Arc<Config>,
    /// The config on disk. If it was rejected, a change to one of its files may make it valid.
    candidate_config: Option<Arc<Config>>,
    loader: Loader,
    prepare_hook: PrepareHook,
    /// The errors of the previous attempt, so that each is logged once.
    last_errors: Vec<ConfigError>,
}

impl Reloader {
    fn run_loop(&mut self, receiver: &Receiver<FileNotification>) {
        while let (Ok(notification), Some(filter)) = (receiver.recv(), self.filter.upgrade()) {
            let latest_notification = receiver.try_iter().last().unwrap_or(notification);
            self.reload_config(&filter, &latest_notification);
            let Some(subscription) = self.subscription.upgrade() else { return };
            subscription.set_paths(self.list_watched_files(&filter));
        }
    }

    fn list_watched_files(&self, filter: &RequestFilter) -> Vec<PathBuf> {
        let running = &filter.get_runtime_config().config;
        let mut paths = running.list_watched_files();
        if let Some(config) = &self.candidate_config {
            paths.extend(config.list_watched_files());
            // The IP lists of the running config watch their own files.
            let running_lists = list_ip_list_files(running);
            paths.extend(list_ip_list_files(config).difference(&running_lists).cloned());
        }
        paths
    }

    fn reload_config(&mut self, filter: &RequestFilter, notification: &FileNotification) {
        let is_requested = self.is_reload_requested.swap(false, Ordering::SeqCst);
        let running = filter.get_runtime_config();
        if is_requested {
            self.loader.get_robots_urls().expire_entries();
            for ranges in iter_ip_ranges(&running) {
                ranges.refresh_files();
            }
        }
        let mut errors = Vec::new();
        let loaded = self.load_config(&running, &mut errors);
        if notification.is_superseded() {
            // A file changed during the load. The next notification repeats this attempt.
            self.is_reload_requested.fetch_or(is_requested, Ordering::SeqCst);
            return;
        }
        // The sinks change first, so that the new ones receive the events of this reload.
        let config = &loaded.as_ref().unwrap_or(&running).config;
        if let Err(error) =
            filter.sinks.apply_configs(&config.settings.list_sinks(), config.get_base_directory())
        {
            let error = config.create_error(&format!("events[{}]", error.index), error);
            if !errors.contains(&error) {
                errors.push(error);
            }
        }
        let restart_keys =
            config.settings.list_keys_requiring_restart(&self.startup_config.settings);
        filter.last_reload.lock().keys_requiring_restart = restart_keys.clone();
        let had_errors = !self.last_errors.is_empty();
        self.report_errors(filter, errors, is_requested);
        let Some(loaded) = loaded.map(Arc::new) else { return };
        if loaded.is_different_from(&running) {
            (self.prepare_hook)(&loaded);
            self.sync_robots_versions(filter, &loaded);
            filter.set_runtime_config(loaded.clone());
            self.activate_config(filter, &loaded, Some(&running));
        } else if !(self.last_errors.is_empty() && (is_requested || had_errors)) {
            return;
        }
        for key in restart_keys {
            let message = "the changed value requires a restart to take effect";
            warn!("{}", loaded.config.create_error(key, message));
        }
        filter.metrics.count_reload(true);
        info!("reloaded");
    }

    /// Loads the config on disk. If that fails, loads the running config again, so that an invalid
    /// config does not block a valid edit to robots.txt. The same applies while the config on disk
    /// awaits the first fetch of a `robots` URL. Appends every error to `errors`.
    fn load_config(
        &mut self,
        running: &RuntimeConfig,
        errors: &mut Vec<ConfigError>,
    ) -> Option<RuntimeConfig> {
        let mut record_error = |error| errors.push(error);
        self.candidate_config = running
            .config
            .reload_file()
            .and_then(|result| result.map_err(&mut record_error).ok())
            .map(Arc::new);
        self.loader
            .get_robots_urls()
            .retain_sources([&running.config].into_iter().chain(&self.candidate_config));
        let candidate = self.candidate_config.as_ref().filter(|config| {
            let robots_urls = self.loader.get_robots_urls();
            robots_urls.start_polling(config);
            !robots_urls.is_awaiting_new_url(config, running)
        });
        let loaded = candidate.into_iter().chain([&running.config]).find_map(|config| {
            config
                .validate_reload(&running.config)
                .and_then(|()| self.loader.load(config, Some(running)))
                .map_err(&mut record_error)
                .ok()
        });
        errors.extend(self.loader.take_fallback_errors());
        for error in
            iter_ip_ranges(loaded.as_ref().unwrap_or(running)).flat_map(IpRanges::iter_errors)
        {
            if !errors.contains(&error) {
                errors.push(error);
            }
        }
        loaded
    }

    /// Logs and emits each error that is new, or every error if the reload `is_requested`.
    fn report_errors(
        &mut self,
        filter: &RequestFilter,
        errors: Vec<ConfigError>,
        is_requested: bool,
    ) {
        let timestamp = Timestamp::now();
        for error in errors.iter().filter(|error| is_requested || !self.last_errors.contains(error))
        {
            error!("file rejected, keeping the last good version: {error}");
            filter.metrics.count_reload(false);
            let (file, message) = (error.file.clone(), error.to_summary());
            filter.sinks.emit_event(timestamp, EventPayload::PolicyRejected { file, message });
        }
        let summaries = errors.iter().map(ConfigError::to_summary).collect();
        let mut status = filter.last_reload.lock();
        (status.timestamp, status.errors) = (timestamp, summaries);
        self.last_errors = errors;
    }

    /// Synchronizes robots.txt histories with the other replicas. Must complete before
    /// `runtime_config` can record a strike.
    fn sync_robots_versions(&self, filter: &RequestFilter, runtime_config: &RuntimeConfig) {
        if self.startup_config.settings.store.is_none() {
            return;
        }
        let policies = runtime_config.sites.iter().map(|site| &site.policy);
        let mut versions = Vec::new();
        for policy in policies.filter(|policy| !policy.is_staging()) {
            let history = policy.history();
            versions.push((policy.key(), history.list_versions(&policy.composition().base)));
            let list_versions = history.lists.list_versions();
            if !list_versions.is_empty() {
                versions.push((ListHistory::derive_version_key(policy.key()), list_versions));
            }
        }
        filter.tables.versions.set_local_versions(versions);
        store::wait_for_version_sync(&filter.tables);
    }

    /// Starts refreshing the IP lists of `current`. Saves, logs and emits an event for each site
    /// that is not in `previous`.
    fn activate_config(
        &self,
        filter: &RequestFilter,
        current: &RuntimeConfig,
        previous: Option<&RuntimeConfig>,
    ) {
        current.trusted_proxies.start_refresh();
        if let Some(verifier) = &current.verifier {
            verifier.watch_files();
        }
        for site in &current.sites {
            if previous.is_some_and(|previous| previous.contains_site(site)) {
                continue;
            }
            if let Some(deny_list) = &site.deny_list {
                deny_list.as_ranges().start_refresh();
            }
            self.loader.save_site(&site.policy);
            let (site_name, version) = (site.policy.name(), site.policy.robots().version());
            info!("site {site_name}: serving robots.txt version {version}");
            let payload =
                EventPayload::PolicyLoaded { site: site_name.clone(), version: version.clone() };
            filter.sinks.emit_event(Timestamp::now(), payload);
        }
    }
}

/// Iterates over `trusted_proxies`, each `deny` and the values of `verify.ranges`.
fn iter_ip_ranges(runtime_config: &RuntimeConfig) -> impl Iterator<Item = &IpRanges> {
    let overrides =
        runtime_config.verifier.iter().flat_map(|verifier| verifier.iter_range_overrides());
    let deny_lists = runtime_config.sites.iter().filter_map(|site| site.deny_list.as_ref());
    overrides
        .chain([runtime_config.trusted_proxies.as_ranges()])
        .chain(deny_lists.map(DenyList::as_ranges))
}

/// Returns the files in `trusted_proxies`, `deny` and `verify.ranges`.
fn list_ip_list_files(config: &Config) -> HashSet<PathBuf> {
    let proxy_sources = config.settings.trusted_proxies.as_deref().unwrap_or(&[]);
    let proxy_files = proxy_sources.iter().filter_map(|source| source.as_path());
    let crawler_files = config.settings.verify.iter().flat_map(|verify| verify.iter_files());
    let deny_sources = config.settings.sites.iter().flat_map(|site| site.deny.iter());
    let deny_files = deny_sources.filter_map(|source| source.as_path());
    proxy_files
        .chain(crawler_files)
        .chain(deny_files)
        .map(|path| config.get_base_directory().join(path))
        .collect()
}
