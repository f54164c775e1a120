//! The immutable value that a reload replaces atomically.

use std::{net::IpAddr, ops::Deref, sync::Arc};

use foldhash::HashMap;

use crate::{
    domain::policy::{HostMap, RouteTable, SitePolicy},
    domain::request::{ClientInfo, PeerInfo, RequestHead, X_FORWARDED_FOR},
    domain::robots::noindex::NoindexFinding,
    runtime::{
        config::{Config, SiteSettings},
        metrics::RequestCounters,
        noindex::NoindexWatch,
    },
    services::error_pages::ErrorPages,
    services::{
        acme::{AcmeConfig, AcmeRegistry},
        auth::Authenticator,
        challenge::ChallengeService,
        ip_list::{DenyList, TrustedProxies},
        tls::{CertificateStore, ValidityPeriod},
        upstream::UpstreamPool,
        verify::{SignedAgents, Verifier},
    },
    support::{thread_shards::ThreadShards, time::Timestamp},
};

/// A config with all referenced files loaded and validated.
pub struct RuntimeConfig {
    pub config: Arc<Config>,
    /// In config order.
    pub sites: Vec<Arc<RuntimeSite>>,
    /// Maps a host to its index in `sites`.
    pub(super) site_indexes: HostMap<usize>,
    /// Keyed by the address of an item of `sites`.
    pub(super) site_handles: ThreadShards<HashMap<usize, SiteHandle>>,
    pub trusted_proxies: TrustedProxies,
    /// Present when `verify` is set.
    pub verifier: Option<Arc<Verifier>>,
    /// Present when `tls` is set.
    pub certificates: Option<CertificateStore>,
    pub acme: Option<AcmeConfig>,
}

/// A site's policy and the services that handle its requests.
pub struct RuntimeSite {
    pub policy: SitePolicy,
    pub settings: SiteSettings,
    /// Present on a staging site that is not public.
    pub credentials: Option<Arc<Authenticator>>,
    /// Present when `deny` is set.
    pub deny_list: Option<DenyList>,
    /// Present on a production site that expects search engines to index it.
    pub noindex_watch: Option<Arc<NoindexWatch>>,
    pub challenge: Option<ChallengeService>,
    /// Empty unless `verify` is set.
    pub signed_agents: SignedAgents,
    /// The target host, for each host in `redirect_hosts`.
    pub host_redirects: HostMap<Option<String>>,
    /// The names and values of `headers`.
    pub headers: Arc<[(String, String)]>,
    pub error_pages: ErrorPages,
    /// The pool for requests that match none of `routes`.
    pub upstreams: Arc<UpstreamPool>,
    pub routes: RouteTable<Arc<UpstreamPool>>,
    pub counters: RequestCounters,
}

/// Keeps a [`RuntimeSite`] alive across a reload, and dereferences to it. Each thread has its own
/// handle, so cloning one writes no reference count that other threads use.
#[derive(Clone)]
pub struct SiteHandle(Arc<SiteHandleState>);

struct SiteHandleState {
    site: Arc<RuntimeSite>,
    client_ip_header: Option<Box<str>>,
}

impl SiteHandle {
    /// Returns the `client_ip_header` of the config that created the handle.
    pub fn client_ip_header(&self) -> Option<&str> {
        self.0.client_ip_header.as_deref()
    }
}

impl Deref for SiteHandle {
    type Target = RuntimeSite;

    fn deref(&self) -> &RuntimeSite {
        &self.0.site
    }
}

impl RuntimeSite {
    /// Returns whether `address` is in `deny`.
    pub fn is_denied(&self, address: IpAddr) -> bool {
        self.deny_list.as_ref().is_some_and(|list| list.contains(address))
    }

    pub fn iter_upstream_pools(&self) -> impl Iterator<Item = &Arc<UpstreamPool>> {
        std::iter::once(&self.upstreams).chain(self.routes.iter_values())
    }

    /// Whether requests can contain robotgate's cookies, which must not reach the upstream.
    pub fn sets_cookies(&self) -> bool {
        self.credentials.is_some() || self.challenge.is_some()
    }
}

impl RuntimeConfig {
    /// Determines the client address from `peer` and the headers of trusted proxies.
    pub fn resolve_client(&self, head: &RequestHead, peer: PeerInfo) -> ClientInfo {
        let header_name = self.get_client_ip_header().unwrap_or(X_FORWARDED_FOR);
        let is_trusted = |address| self.trusted_proxies.contains(address);
        ClientInfo::from_request(head, peer, header_name, is_trusted)
    }

    fn get_client_ip_header(&self) -> Option<&str> {
        self.config.settings.client_ip_header.as_ref().map(|name| name.0.as_str())
    }

    /// Returns the calling thread's handle to `site`, which must be an item of `sites`.
    pub(super) fn get_site_handle(&self, site: &Arc<RuntimeSite>) -> SiteHandle {
        let create_handle = || {
            let client_ip_header = self.get_client_ip_header().map(Box::from);
            SiteHandle(Arc::new(SiteHandleState { site: site.clone(), client_ip_header }))
        };
        let mut handles = self.site_handles.lock_local();
        handles.entry(Arc::as_ptr(site).addr()).or_insert_with(create_handle).clone()
    }

    /// Resolves the upstreams that are new in this config, and starts their background refresh.
    pub async fn start_upstreams(&self) {
        futures_util::future::join_all(
            self.sites
                .iter()
                .flat_map(|site| site.iter_upstream_pools())
                .map(UpstreamPool::start_discovery),
        )
        .await;
    }

    /// Finds the site that serves `host`, which must be a normalized host name.
    pub fn find_site(&self, host: &str) -> Option<&Arc<RuntimeSite>> {
        self.sites.get(*self.site_indexes.get(host)?)
    }

    /// Finds the site that `settings` replaces: the one that serves any of its hosts.
    pub(super) fn find_previous_site(&self, settings: &SiteSettings) -> Option<&Arc<RuntimeSite>> {
        settings
            .hosts()
            .iter()
            .find_map(|host| self.sites.get(*self.site_indexes.find_covering(host)?))
    }

    /// Returns the name of each site whose home page has noindex, with the directive.
    pub fn list_noindex_findings(&self) -> Vec<(Arc<str>, NoindexFinding)> {
        let get_finding = |site: &Arc<RuntimeSite>| {
            Some((site.policy.name().clone(), site.noindex_watch.as_ref()?.get_finding()?))
        };
        self.sites.iter().filter_map(get_finding).collect()
    }

    /// Returns the expiry of each certificate, by file path or ACME host. It is the epoch for a host
    /// that has no certificate yet.
    pub fn list_certificate_expiries(&self, acme: &AcmeRegistry) -> Vec<(String, Timestamp)> {
        let get_expiry = |key: Option<&Arc<_>>| {
            let validity = key.and_then(|key| ValidityPeriod::from_certificate(key));
            validity.map(|validity| validity.not_after).unwrap_or_default()
        };
        let files = self.certificates.iter().flat_map(CertificateStore::iter);
        let acme_entries = acme.list_entries();
        (files.map(|(files, key)| (files.cert.display().to_string(), get_expiry(Some(key)))))
            .chain(
                acme_entries
                    .iter()
                    .map(|(host, entry)| (host.clone(), get_expiry(entry.certificate.as_ref()))),
            )
            .collect()
    }

    pub fn iter_challenges(&self) -> impl Iterator<Item = &ChallengeService> {
        self.sites.iter().filter_map(|site| site.challenge.as_ref())
    }

    pub(super) fn contains_site(&self, site: &Arc<RuntimeSite>) -> bool {
        self.find_previous_site(&site.settings).is_some_and(|current| Arc::ptr_eq(current, site))
    }

    pub(super) fn is_different_from(&self, other: &Self) -> bool {
        self.config.settings != other.config.settings
            || self.certificates != other.certificates
            || self.acme != other.acme
            || !self.sites.iter().all(|site| other.contains_site(site))
    }
}
