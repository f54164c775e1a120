//! Per-client state: rate limits, strikes, bans and robots.txt fetches.
//!
//! Clients control the keys, so every table is bounded and eviction never penalizes a client.
//! If a store is configured, each table also keeps a journal of updates not yet sent to it.

mod bans;
mod capacity;
mod demand;
mod expiry_filter;
mod key;
mod pass_key;
mod rates;
mod strikes;
mod tables;
mod versions;
mod window_rate;

pub use bans::{BanSelection, CrawlerBan};
pub use demand::{ChallengeActivity, ChallengeTransition, CounterLabels, CounterLimits};
pub use key::{ClientKey, CrawlerKey, NameHash, PassId};
pub use pass_key::SharedPassKey;
pub use rates::{Quota, Rate, RateLimitKey, RateLimiter};
pub use strikes::BanRule;
pub use tables::LimitTables;
pub use versions::Fingerprint;
pub use window_rate::WindowRate;
pub(crate) use {
    bans::{BanEntry, BanRecord},
    rates::RateUsage,
    strikes::PendingStrike,
    versions::MAX_TRACKED_VERSIONS,
};
