//! Builds the services and site policies from a config, reloads them, and filters requests.

pub mod bans;
pub mod config;
pub mod filter;
#[cfg(any(test, fuzzing))]
mod fuzz;
pub mod loader;
pub mod metrics;
pub mod noindex;
mod noindex_monitor;
pub mod reload;
pub mod reload_status;
#[cfg(feature = "cli")]
pub mod report;
mod robots_pool;
pub mod runtime_config;
mod site_monitor;
pub mod state;
pub mod stats;
mod strike_suspension;
