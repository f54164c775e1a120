//! The YAML config: its keys, its parser, and the validation that needs no other file.

mod block;
mod challenge;
mod conversion;
mod document;
mod exempt;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod global;
mod key_location;
mod path;
mod rate_limit;
mod redaction;
mod responses;
mod robots_source;
mod robots_url;
mod serde_message;
mod site;
mod site_hosts;
mod state;
mod validated;
mod validation;
mod variables;

pub use block::BlockSelector;
pub use global::{ConnectionLimits, FrontendProxy, GlobalSettings, ListenAddress, RunMode};
pub use robots_source::RobotsSource;
pub use site::{EnvironmentKind, SiteSettings};
pub use state::StateSetting;
pub use validated::Config;
pub use validation::CONFIG_LINT_CODES;
pub use validation::suggest_crawler_name;
