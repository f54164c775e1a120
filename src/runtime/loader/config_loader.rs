//! Loads a complete config: its sites, verifier, certificates and trusted proxies.

use std::{mem, sync::Arc};

use tracing::warn;

use super::{
    certificates::{load_acme_config, load_certificates},
    context::{LoadCache, LoadContext, LoaderResources},
    robots_urls::RobotsUrlCache,
    site::load_site,
};
use crate::{
    domain::policy::SitePolicy,
    runtime::{
        config::Config,
        runtime_config::{RuntimeConfig, RuntimeSite},
        state::StateDirectory,
    },
    services::{
        ip_list::{IpListRegistry, TrustedProxies},
        source::{ChangeListener, FileWatcher},
        verify::Verifier,
    },
    support::error::ConfigError,
};

/// Loads successive configs, and owns the resources that outlive each of them.
pub struct Loader {
    resources: LoaderResources,
    /// The errors of the files that the last load replaced with their last good versions.
    fallback_errors: Vec<ConfigError>,
}

/// Loads and validates `config` once, without watching a file or writing to `state`.
pub fn load_stateless(config: &Config) -> Result<RuntimeConfig, ConfigError> {
    load_once(Loader::with_state_directory(None), config)
}

/// Like [`load_stateless`], but reads IP lists from their copies in `state`. The result never
/// downloads an IP list or queries reverse DNS.
pub fn load_with_saved_lists(config: &Config) -> Result<RuntimeConfig, ConfigError> {
    let mut loader = Loader::with_state_directory(None);
    loader.resources.ip_lists = IpListRegistry::new_offline(config.resolve_state_directory());
    load_once(loader, config)
}

fn load_once(mut loader: Loader, config: &Config) -> Result<RuntimeConfig, ConfigError> {
    let runtime_config = loader.load(&Arc::new(config.clone()), None)?;
    // A server would start without an unreachable list and fetch it later.
    loader.take_fallback_errors().into_iter().next().map_or(Ok(runtime_config), Err)
}

impl Loader {
    /// Opens the config's `state` directory. One that is not writable is still read.
    pub fn new(config: &Config) -> Self {
        let state_directory = config.resolve_state_directory().map(StateDirectory::new);
        let warn_unusable = |message: String| {
            let help = "set `state` to a directory that robotgate's user can write to";
            warn!("{}", config.create_error("state", message).with_help(help));
        };
        let is_writable = match &state_directory {
            Some(directory) => {
                let path = directory.as_path().display();
                let result = directory.verify_writable();
                result
                    .inspect_err(|error| warn_unusable(format!("cannot use {path}: {error}")))
                    .is_ok()
            }
            None if config.settings.is_state_enabled() => {
                warn_unusable("there is no default directory, because $HOME is not set".into());
                false
            }
            None => false,
        };
        let mut loader = Self::with_state_directory(state_directory);
        loader.resources.is_history_volatile = !is_writable && config.settings.store.is_none();
        loader
    }

    fn with_state_directory(state_directory: Option<StateDirectory>) -> Self {
        Self { resources: LoaderResources::new(state_directory), fallback_errors: Vec::new() }
    }

    /// Loads `config`. An invalid file that has a last good version does not fail the load; its
    /// error is returned by [`Self::take_fallback_errors`].
    pub fn load(
        &mut self,
        config: &Arc<Config>,
        running: Option<&RuntimeConfig>,
    ) -> Result<RuntimeConfig, ConfigError> {
        self.fallback_errors.clear();
        if running.is_none_or(|running| running.config.settings != config.settings) {
            for warning in config.list_warnings() {
                warn!("{warning}");
            }
        }
        self.resources.robots_urls.start_polling(config);
        let mut context = LoadContext {
            config,
            running,
            resources: &mut self.resources,
            fallback_errors: &mut self.fallback_errors,
            cache: LoadCache::default(),
        };
        let site_settings = &config.settings.sites;
        let mut sites = Vec::with_capacity(site_settings.len());
        for (site_index, settings) in site_settings.iter().enumerate() {
            sites.push(load_site(&mut context, site_index, settings)?);
        }
        let certificates = load_certificates(&mut context)?;
        Ok(RuntimeConfig {
            verifier: load_verifier(&context, &sites)?,
            acme: load_acme_config(&mut context, certificates.as_ref())?,
            certificates,
            trusted_proxies: load_trusted_proxies(&context)?,
            site_indexes: config.build_host_map()?,
            site_handles: Default::default(),
            config: config.clone(),
            sites,
        })
    }

    pub(in crate::runtime) fn take_fallback_errors(&mut self) -> Vec<ConfigError> {
        mem::take(&mut self.fallback_errors)
    }

    pub(in crate::runtime) fn get_file_watcher(&self) -> &FileWatcher {
        &self.resources.file_watcher
    }

    pub(in crate::runtime) fn get_change_listener(&self) -> &ChangeListener {
        &self.resources.change_listener
    }

    pub(in crate::runtime) fn get_robots_urls(&mut self) -> &mut RobotsUrlCache {
        &mut self.resources.robots_urls
    }

    /// Saves a production site's robots.txt versions in the `state` directory, if there is one.
    pub(in crate::runtime) fn save_site(&self, policy: &SitePolicy) {
        if let Some(state_directory) = &self.resources.state_directory
            && !policy.is_staging()
        {
            state_directory.save_site(policy);
        }
    }
}

fn load_verifier(
    context: &LoadContext,
    sites: &[Arc<RuntimeSite>],
) -> Result<Option<Arc<Verifier>>, ConfigError> {
    let config = context.config;
    let Some(settings) = &config.settings.verify else { return Ok(None) };
    let is_known = |name| sites.iter().any(|site| site.policy.catalogue().get(name).is_some());
    if let Some(name) = settings.iter_crawler_names().find(|name| !is_known(name)) {
        return Err(config
            .create_error(&format!("verify.ranges.{name}"), "unknown crawler name")
            .with_help("correct the name, or declare the crawler under `crawlers`"));
    }
    if let Some(running) = context.running
        && running.config.settings.verify.as_ref() == Some(settings)
    {
        return Ok(running.verifier.clone());
    }
    Verifier::new(settings, config.get_base_directory(), &context.resources.ip_lists)
        .map(|verifier| Some(verifier.into()))
        .map_err(|error| config.create_error("verify", error))
}

fn load_trusted_proxies(context: &LoadContext) -> Result<TrustedProxies, ConfigError> {
    let config = context.config;
    let sources = config.settings.trusted_proxies.as_deref().unwrap_or(&[]);
    TrustedProxies::new(sources, config.get_base_directory(), &context.resources.ip_lists).map_err(
        |error| config.create_error(&format!("trusted_proxies[{}]", error.source_index), error),
    )
}
