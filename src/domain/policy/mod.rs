//! Immutable per-site policy: the robots.txt to serve and all settings that affect a decision.

mod challenge;
mod client_filter;
mod enforcement;
mod exemption;
mod history;
mod hosts;
mod list_history;
mod path;
mod rate_limit;
mod routes;
mod site;
mod staging;

pub use challenge::{ChallengeMode, ChallengePolicy, ChallengeScope, SubresourceMode};
pub use client_filter::ClientFilter;
pub use enforcement::{Enforcement, EnforcementMode, EnforcementOverride, ImpostorMode};
pub use exemption::{ExemptRule, Exemptions};
pub use history::{ReplacedVersion, RobotsHistory};
pub use hosts::{HostMap, HostPattern, parse_host_name};
pub use list_history::ListHistory;
pub use rate_limit::{RateLimitRule, RateLimitScope};
pub use routes::{RouteIndex, RouteTable};
pub use site::{EnvironmentPolicy, SitePolicy};
pub use staging::{AccessRules, StagingAccess, is_acme_challenge};
