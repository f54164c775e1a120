//! The top-level keys. Doc comments on these types become the JSON Schema's descriptions.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    num::{NonZeroU16, NonZeroU32},
    str::FromStr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::{path::UrlPath, site::SiteSettings, state::StateSetting};
use crate::{
    domain::{crawler::CrawlerDeclaration, policy::HostPattern},
    services::acme::{AcmeConfig, AcmeSettings},
    services::{
        access_log::AccessLogSettings, ip_list::IpListItem, sink::SinkConfig, store::StoreConfig,
        tls::CertificateFiles, verify::VerifySettings,
    },
    support::value::{ConfigDuration, OneOrMany, ParseValueError, Secret, impl_string_value},
};

const DEFAULT_HTTP_ADDRESS: ListenAddress =
    ListenAddress(SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8080));

/// How robotgate is run, which determines the required keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunMode {
    /// As the `robotgate` program: a reverse proxy or a forward-auth service.
    Server,
    /// As a library, which requires no listener and no `upstream`.
    Embedded,
}

/// A robotgate config.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "keys such as `listen` and `sites`")]
#[schemars(title = "robotgate")]
pub struct GlobalSettings {
    /// The plain HTTP listen addresses. Default: 127.0.0.1:8080, unless `tls` or `forward_auth` is
    /// set.
    pub listen: Option<OneOrMany<ListenAddress>>,
    /// The HTTPS listen addresses and certificates.
    pub tls: Option<TlsSettings>,
    /// The number of worker threads. Default: one per core.
    pub threads: Option<NonZeroU16>,
    /// The proxies that are trusted to report the client address.
    pub trusted_proxies: Option<OneOrMany<IpListItem>>,
    /// The header in which trusted proxies report the client address. Default: X-Forwarded-For.
    pub client_ip_header: Option<ConfigHeaderName>,
    /// Whether trusted proxies start each connection with a PROXY protocol header.
    #[serde(default)]
    pub proxy_protocol: bool,
    /// A path that returns 200 on the public listeners for any Host, for load balancer health checks.
    pub health_path: Option<UrlPath>,
    /// Timeouts and limits for client connections.
    #[serde(default)]
    pub limits: ConnectionLimits,
    /// The listener for metrics, health, bans and the report.
    pub admin: Option<AdminSettings>,
    /// The listener for a frontend proxy's authorization subrequests.
    pub forward_auth: Option<ForwardAuthSettings>,
    /// The Redis or Valkey server through which replicas share rate limits, strikes and bans.
    pub store: Option<StoreConfig>,
    /// The directory for recent robots.txt versions, downloaded IP lists and the cookie signing key.
    /// Default: $STATE_DIRECTORY, else a directory per config under $XDG_STATE_HOME/robotgate.
    /// `false` disables it.
    pub state: Option<StateSetting>,
    /// The hosts that must belong to production sites. All other hosts must belong to staging sites.
    pub production_hosts: Option<OneOrMany<HostPattern>>,
    /// Enables crawler verification.
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub verify: Option<VerifySettings>,
    /// The event sinks. Default: ECS lines on stdout.
    pub events: Option<OneOrMany<SinkConfig>>,
    /// The log with one line per request. Default: off.
    pub access_log: Option<AccessLogSettings>,
    /// Crawler catalogue entries to add or override for every site.
    #[serde(default)]
    pub crawlers: OneOrMany<CrawlerDeclaration>,
    /// The sites to serve.
    pub sites: OneOrMany<SiteSettings>,
}

/// Deserializes a key without a value as `Some(T::default())`, which enables its feature.
fn deserialize_null_as_default<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}

impl GlobalSettings {
    /// Returns `listen`, or its default.
    pub fn get_http_addresses(&self) -> &[ListenAddress] {
        match &self.listen {
            Some(addresses) => addresses,
            None if self.tls.is_some() || self.forward_auth.is_some() => &[],
            None => &[DEFAULT_HTTP_ADDRESS],
        }
    }

    /// Whether there is at least one HTTP or HTTPS listen address.
    pub(super) fn has_proxy_listener(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| !tls.listen.is_empty())
            || !self.get_http_addresses().is_empty()
    }

    pub fn get_acme(&self) -> Option<&AcmeSettings> {
        self.tls.as_ref()?.acme.as_ref()
    }

    /// Whether production sites redirect plain HTTP to HTTPS.
    pub fn redirects_http(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.redirect_http.unwrap_or(tls.acme.is_some()))
    }

    /// Yields each host that ACME can obtain a certificate for.
    pub fn iter_acme_hosts(&self) -> impl Iterator<Item = &str> {
        self.sites.iter().flat_map(SiteSettings::iter_all_hosts).filter_map(|host| match host {
            HostPattern::Exact(name) if AcmeConfig::is_eligible_host(name) => Some(name.as_str()),
            _ => None,
        })
    }

    pub fn is_state_enabled(&self) -> bool {
        self.state != Some(StateSetting::Enabled(false))
    }

    pub(super) fn has_trusted_proxies(&self) -> bool {
        self.trusted_proxies.as_ref().is_some_and(|proxies| !proxies.is_empty())
    }

    /// Returns `events`, or its default.
    pub fn list_sinks(&self) -> Vec<SinkConfig> {
        self.events.as_ref().map_or_else(|| vec![SinkConfig::default()], |sinks| sinks.to_vec())
    }

    /// Returns the keys that differ from `running` and take effect only at startup.
    pub fn list_keys_requiring_restart(&self, running: &Self) -> Vec<&'static str> {
        let get_tls_addresses =
            |settings: &Self| settings.tls.as_ref().map(|tls| tls.listen.clone());
        let get_admin_address = |settings: &Self| settings.admin.as_ref().map(|admin| admin.listen);
        [
            ("listen", self.get_http_addresses() != running.get_http_addresses()),
            ("tls.listen", get_tls_addresses(self) != get_tls_addresses(running)),
            ("threads", self.threads != running.threads),
            ("limits", self.limits != running.limits),
            ("admin.listen", get_admin_address(self) != get_admin_address(running)),
            ("forward_auth", self.forward_auth != running.forward_auth),
            ("access_log", self.access_log != running.access_log),
            ("store", self.store != running.store),
            ("state", self.state != running.state),
        ]
        .into_iter()
        .filter_map(|(key, has_changed)| has_changed.then_some(key))
        .collect()
    }
}

/// The HTTPS listeners, which also support HTTP/2.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "the key `listen`, with `certificates` or `acme`")]
pub struct TlsSettings {
    /// The listen addresses.
    pub listen: OneOrMany<ListenAddress>,
    /// The certificates, selected by server name. The first is the fallback for other names.
    #[serde(default)]
    pub certificates: OneOrMany<CertificateFiles>,
    /// Obtains a certificate for each exact host that `certificates` does not cover.
    pub acme: Option<AcmeSettings>,
    /// Whether to redirect plain HTTP to HTTPS. Default: true with `acme`. A staging site always
    /// redirects.
    pub redirect_http: Option<bool>,
}

/// Timeouts and limits for client connections.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "keys such as `head` and `idle`")]
pub struct ConnectionLimits {
    /// The timeout for the TLS handshake and the request headers. Default: 10s.
    pub head: ConfigDuration,
    /// The idle timeout between requests. Default: 75s.
    pub idle: ConfigDuration,
    /// The timeout for each read of a request body. Default: 60s.
    pub body: ConfigDuration,
    /// The timeout for each write of a response. Default: 60s.
    pub write: ConfigDuration,
    /// The timeout for in-flight requests at shutdown. Default: 30s.
    pub drain: ConfigDuration,
    /// The maximum number of open connections. Default: derived from the file descriptor limit, up
    /// to 100,000.
    pub connections: Option<NonZeroU32>,
}

impl Default for ConnectionLimits {
    fn default() -> Self {
        Self {
            head: ConfigDuration::from_secs(10),
            idle: ConfigDuration::from_secs(75),
            body: ConfigDuration::from_secs(60),
            write: ConfigDuration::from_secs(60),
            drain: ConfigDuration::from_secs(30),
            connections: None,
        }
    }
}

/// The admin listener.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "the key `listen`")]
pub struct AdminSettings {
    /// The listen address. Do not expose it to the internet.
    pub listen: ListenAddress,
    /// The host names under which the report and bans are served, in addition to IP addresses and
    /// `localhost`.
    #[serde(default)]
    pub hosts: OneOrMany<HostPattern>,
    /// The bearer token required to add or lift a ban. Without it, the listener is read-only.
    pub token: Option<Secret>,
}

/// The forward-auth listener.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "the keys `listen` and `front`")]
pub struct ForwardAuthSettings {
    /// The listen address. It must be reachable only by the frontend proxy.
    pub listen: ListenAddress,
    /// The frontend proxy that sends the subrequests.
    pub front: FrontendProxy,
}

/// A frontend proxy that supports authorization subrequests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FrontendProxy {
    /// nginx, with `auth_request`.
    Nginx,
    /// Caddy, with `forward_auth`.
    Caddy,
    /// Traefik, with the `ForwardAuth` middleware.
    Traefik,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListenAddress(pub SocketAddr);

impl_string_value!(ListenAddress, "an address and a port, such as 127.0.0.1:8080 or \"[::]:80\"");

impl FromStr for ListenAddress {
    type Err = ParseValueError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.replacen("localhost:", "127.0.0.1:", 1).parse().map(Self).map_err(|_| {
            ParseValueError::new(format!(
                "`{text}` is not an address and a port; use 127.0.0.1:8080 for loopback only, or \
                 0.0.0.0:8080 for all interfaces"
            ))
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConfigHeaderName(pub http::HeaderName);

impl_string_value!(ConfigHeaderName, "a header name, such as CF-Connecting-IP");

impl FromStr for ConfigHeaderName {
    type Err = ParseValueError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.parse().map(Self);
        name.map_err(|_| ParseValueError::new(format!("`{text}` is not a valid header name")))
    }
}
