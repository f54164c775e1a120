//! robotgate serves a site's robots.txt and enforces it on crawlers.
//!
//! The public API embeds it in a Pingora proxy: keep one [`Robotgate`] in the proxy and a
//! [`Visit`] in each request's context. `examples/embed.rs` is a complete program.
//!
//! The default `cli` feature adds the `robotgate` program. Disable it when embedding.

#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "the lower layers also serve the program")
)]

#[cfg(feature = "cli")]
mod cli;
mod domain;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod runtime;
mod server;
mod services;
mod support;
#[cfg(test)]
mod test_support;

#[cfg(feature = "cli")]
pub use cli::run_cli;
pub use server::{Robotgate, Visit};
pub use support::error::ConfigError;

/// Internal items for `benches/`. They may change in any release.
#[doc(hidden)]
pub mod benchmark {
    pub use crate::{
        domain::{
            crawler::{Agent, Catalogue, Kind, UserAgentCache},
            engine::{DecisionRequest, GroupSelector, RequestAttributes, decide},
            limit::{BanRule, CrawlerBan, CrawlerKey, LimitTables, NameHash, Quota, RateLimitKey},
            policy::{Enforcement, EnforcementMode, SitePolicy},
            robots::{MAX_PARSED_BYTES, Permission, RobotsTxt, Rule, Target},
        },
        services::store::Store,
        support::time::{ClockReading, MonotonicTime, Timestamp},
    };
}
