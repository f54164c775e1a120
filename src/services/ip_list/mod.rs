//! Sets of IP addresses defined by literal networks, local files and URLs.
//!
//! Lookups read only memory. Files and URLs are refreshed in the background, and each retains its
//! last good version if a refresh fails.

mod address_source;
mod cache_file;
mod cloud_ranges;
mod deny_list;
mod file_list;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod ip_set;
mod list_item;
mod list_status;
mod parser;
mod ranges;
mod registry;
mod trusted_proxies;
mod url_list;
mod verification_result;

pub use address_source::AddressSource;
pub use deny_list::DenyList;
pub use file_list::ListFileError;
pub use list_item::IpListItem;
pub use parser::ListKind;
pub use ranges::IpRanges;
pub use registry::{DEFAULT_REFRESH_INTERVAL, IpListRegistry};
pub use trusted_proxies::TrustedProxies;
pub use verification_result::VerificationResult;
