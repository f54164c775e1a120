//! An item of `deny` or `trusted_proxies`.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use super::{
    address_source::AddressSource,
    parser::ListKind,
    ranges::{AddressSourceError, IpRanges},
    registry::{DEFAULT_REFRESH_INTERVAL, IpListRegistry},
};
use crate::support::value::{ParseValueError, impl_string_value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IpListItem(AddressSource);

impl_string_value!(IpListItem, "an IP address, a network, or an IP list as a URL or file:PATH");

impl IpListItem {
    /// Returns the path of a `file:` item.
    pub fn as_path(&self) -> Option<&PathBuf> {
        self.0.as_path()
    }
}

impl FromStr for IpListItem {
    type Err = ParseValueError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self).map_err(|error| {
            ParseValueError::new(format!("{error} (a list is a URL or file:PATH)"))
        })
    }
}

/// Reads the files in `items`, relative to `base_directory`, and the cached copies of the URLs.
/// Starts no background work.
pub(super) fn open_items(
    items: &[IpListItem],
    kind: ListKind,
    base_directory: &Path,
    registry: &IpListRegistry,
) -> Result<IpRanges, AddressSourceError> {
    let sources = items.iter().map(|item| &item.0);
    let ranges = IpRanges::open(sources, kind, base_directory, registry, DEFAULT_REFRESH_INTERVAL)?;
    ranges.restore_from_cache();
    Ok(ranges)
}
