//! The keys of one site. Doc comments on these types become the JSON Schema's descriptions.

use std::{
    num::{NonZeroU16, NonZeroU32},
    path::PathBuf,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::site_hosts::SiteHosts;
use super::{
    block::BlockSelector,
    challenge::{ChallengeSchema, ChallengeSettings, deserialize_challenge},
    exempt::ExemptSettings,
    path::{PathPattern, UrlPath},
    rate_limit::RateLimitRuleSettings,
    responses::{ErrorPageSettings, HeaderSettings},
    robots_source::RobotsSource,
};
use crate::{
    domain::{
        crawler::{CrawlerDeclaration, Kind, Purpose},
        limit::Rate,
        policy::{Enforcement, EnforcementMode, HostPattern, ImpostorMode},
    },
    services::{ip_list::IpListItem, upstream::UpstreamAddress},
    support::value::{ConfigDuration, Network, OneOrMany, Secret, StringOrMap, impl_string_value},
};

impl_string_value!(HostPattern, "a host, such as www.example.com or \"*.example.com\"");
impl_string_value!(Rate, "a count and a period, such as 10/m");

/// The settings of one site.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "keys such as `upstream` and `robots`")]
pub struct SiteSettings {
    /// The site's name in events, metrics, bans and `state`. Default: its first host.
    pub name: Option<String>,
    /// The hosts that the site serves. Default: any host.
    #[schemars(with = "Option<OneOrMany<HostPattern>>")]
    pub hosts: Option<SiteHosts>,
    /// Hosts that redirect to the first of `hosts`, keeping the path and query.
    pub redirect_hosts: OneOrMany<HostPattern>,
    /// The upstream servers to which requests are forwarded.
    pub upstream: OneOrMany<UpstreamAddress>,
    /// Path prefixes that have other upstreams. The longest match applies.
    pub routes: OneOrMany<RouteSettings>,
    /// Headers to set on every response.
    pub headers: HeaderSettings,
    /// HTML files for robotgate's own 403, 429, 502 and 504 responses, by status.
    pub error_pages: ErrorPageSettings,
    /// TLS, health check and timeout settings for the upstream servers.
    pub origin: UpstreamSettings,
    /// The robots.txt: a file path, or the URL at which the application generates it.
    pub robots: Option<RobotsSource>,
    /// The crawler purposes to disallow in robots.txt and answer with 403. `ai` means every AI
    /// purpose.
    pub block: OneOrMany<BlockSelector>,
    /// Files or URLs whose groups are appended to robots.txt.
    pub robots_append: OneOrMany<RobotsSource>,
    /// The polling interval for a `robots` or `robots_append` URL. Default: 30s.
    pub robots_refresh: Option<ConfigDuration>,
    /// Whether to start from the last good robots.txt in `state` if the current one is rejected.
    pub start_from_last_good: bool,
    /// The deployment environment. Default: production.
    pub environment: Option<EnvironmentKind>,
    /// The enforcement mode for violations. Default: log.
    pub enforce: EnforcementMode,
    /// Overrides of `enforce`. The first matching override applies.
    pub on_violation: OneOrMany<OverrideSettings>,
    /// The per-client rate limit on violations in `limit` mode. The limit per crawler name is ten
    /// times higher.
    pub limit: RateLimitSettings,
    /// Rate limits on any URL, including allowed ones. Every matching rule applies.
    pub rate_limits: OneOrMany<RateLimitRuleSettings>,
    /// The threshold and duration of bans. Default: no bans.
    pub ban: Option<BanSettings>,
    /// The client addresses that get 403: networks, and IP lists as URLs or `file:PATH`.
    pub deny: OneOrMany<IpListItem>,
    /// The action for a client that fails verification as the crawler it names. Default: log.
    pub impostors: ImpostorMode,
    /// Whether to enforce the Crawl-delay directive.
    pub crawl_delay: bool,
    /// The client kinds, in addition to crawlers, to which the `*` group applies: tool, fetcher.
    pub bind: OneOrMany<Kind>,
    /// Requests that are exempt from enforcement.
    pub exempt: ExemptSettings,
    /// Trap paths. They must have no content, and every robots.txt group must disallow them.
    pub traps: OneOrMany<UrlPath>,
    /// Stops floods of browser-like requests for disallowed URLs. Default: false.
    #[serde(deserialize_with = "deserialize_challenge")]
    #[schemars(with = "ChallengeSchema")]
    pub challenge: Option<ChallengeSettings>,
    /// Crawler catalogue entries to add or override for this site.
    pub crawlers: OneOrMany<CrawlerDeclaration>,
    /// Whether to send the client's kind, name and identity to the upstream as request headers.
    pub identity_headers: bool,
    /// The user-agent tokens for which robots.txt may disallow the entire site.
    pub allow_blocked: OneOrMany<String>,
    /// URLs that robots.txt must allow.
    pub must_allow: OneOrMany<StringOrMap<String, CrawlerUrl>>,
    /// URLs that robots.txt must disallow.
    pub must_block: OneOrMany<StringOrMap<String, CrawlerUrl>>,
    /// Access control for a staging site.
    pub access: Option<AccessSettings>,
}

/// Sends the requests under a path to other upstreams.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "the keys `path` and `upstream`")]
pub struct RouteSettings {
    /// The path prefix. It matches whole segments, and is not removed from the request.
    pub path: UrlPath,
    /// The upstream servers for this path.
    pub upstream: OneOrMany<UpstreamAddress>,
}

/// The deployment environment of a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum EnvironmentKind {
    /// Public, with robots.txt enforced on crawlers.
    Production,
    /// Excluded from search results.
    Staging,
}

/// TLS, health check and timeout settings for a site's upstream servers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "keys such as `health` and `read_timeout`")]
pub struct UpstreamSettings {
    /// A PEM file of the CA certificates to trust for HTTPS. Default: the system's CAs.
    pub ca: Option<PathBuf>,
    /// The health check path, which must return 2xx or 3xx. Default: a connection check.
    pub health: Option<UrlPath>,
    /// The timeout for establishing a connection. Default: 5s.
    pub connect_timeout: ConfigDuration,
    /// The idle timeout during a regular request. Default: 60s.
    pub read_timeout: ConfigDuration,
    /// The idle timeout on a WebSocket or an event stream. Default: 1h.
    pub stream_timeout: ConfigDuration,
}

impl Default for UpstreamSettings {
    fn default() -> Self {
        Self {
            ca: None,
            health: None,
            connect_timeout: ConfigDuration::from_secs(5),
            read_timeout: ConfigDuration::from_secs(60),
            stream_timeout: ConfigDuration::from_secs(3600),
        }
    }
}

/// An enforcement mode for the violations that match every specified condition.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "conditions and the key `enforce`")]
pub struct OverrideSettings {
    /// The crawler names to match.
    #[serde(default)]
    pub crawlers: OneOrMany<String>,
    /// The crawler purposes to match.
    #[serde(default)]
    pub purposes: OneOrMany<Purpose>,
    /// The client kinds to match.
    #[serde(default)]
    pub kinds: OneOrMany<Kind>,
    /// The path patterns to match.
    #[serde(default)]
    pub paths: OneOrMany<PathPattern>,
    /// The enforcement mode for matching violations.
    pub enforce: EnforcementMode,
}

/// A rate limit on violations.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "the keys `rate` and `burst`")]
pub struct RateLimitSettings {
    /// The sustained rate. Default: 10/m.
    pub rate: Rate,
    /// The burst size. Default: 5.
    pub burst: NonZeroU32,
}

impl Default for RateLimitSettings {
    fn default() -> Self {
        Self { rate: Enforcement::DEFAULT_RATE, burst: Enforcement::DEFAULT_BURST }
    }
}

/// The threshold and duration of bans.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "the keys `after`, `within` and `for`")]
pub struct BanSettings {
    /// The number of strikes that triggers a ban.
    #[serde(rename = "after")]
    pub strike_threshold: NonZeroU16,
    /// The time window in which strikes are counted.
    #[serde(rename = "within")]
    pub window: ConfigDuration,
    /// The duration of the ban.
    #[serde(rename = "for")]
    pub duration: ConfigDuration,
}

/// A `must_allow` or `must_block` URL for a specific crawler.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CrawlerUrl {
    /// A path or an absolute URL.
    pub url: String,
    /// A crawler name or a user-agent token. Default: each of `*`, Googlebot and bingbot.
    pub crawler: Option<String>,
}

/// The value of `access`: `public`, or a map of access methods.
pub type AccessSettings = StringOrMap<PublicAccess, AccessMethods>;

/// Allows all clients except crawlers.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PublicAccess {
    /// Allows all clients except crawlers.
    Public,
}

/// The access methods of a staging site. Any one is sufficient.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AccessMethods {
    /// An htpasswd file with bcrypt hashes.
    pub users: Option<PathBuf>,
    /// The client addresses or networks to match.
    pub from: OneOrMany<Network>,
    /// The expected value of the X-Robotgate-Token header.
    pub token: Option<Secret>,
    /// Paths that require no authentication, including their subpaths.
    pub open: OneOrMany<UrlPath>,
    /// The signing key for login cookies, which replicas must share. Default: a random key.
    pub cookie_secret: Option<Secret>,
}

impl SiteSettings {
    /// Yields `hosts`, then `redirect_hosts`.
    pub fn iter_all_hosts(&self) -> impl Iterator<Item = &HostPattern> {
        self.hosts().iter().chain(&*self.redirect_hosts)
    }

    /// Returns `None` for a staging site, which has no challenge.
    pub fn get_challenge(&self) -> Option<&ChallengeSettings> {
        self.challenge.as_ref().filter(|_| !self.is_staging())
    }

    /// Returns `hosts`, which defaults to any host.
    pub fn hosts(&self) -> &[HostPattern] {
        self.hosts.as_ref().map_or(&[HostPattern::Any], |hosts| &hosts.patterns)
    }

    /// Returns `name`, which defaults to the first host.
    pub fn name(&self) -> String {
        self.name.clone().or(self.hosts().first().map(ToString::to_string)).unwrap_or_default()
    }

    pub fn is_staging(&self) -> bool {
        self.environment == Some(EnvironmentKind::Staging)
    }

    /// Returns the first host that is not a wildcard.
    pub fn find_exact_host(&self) -> Option<&str> {
        self.hosts().iter().find_map(|host| match host {
            HostPattern::Exact(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Formats the first host that is not a wildcard, with its port if `hosts` specifies one.
    pub fn format_public_authority(&self) -> Option<String> {
        let port = self.hosts.as_ref()?.public_port;
        let host = self.find_exact_host()?;
        Some(port.map_or_else(|| host.into(), |port| format!("{host}:{port}")))
    }

    /// Returns `None` for a production site or a public staging site.
    pub fn get_access_methods(&self) -> Option<&AccessMethods> {
        match &self.access {
            Some(StringOrMap::Map(methods)) if self.is_staging() => Some(methods),
            _ => None,
        }
    }
}
