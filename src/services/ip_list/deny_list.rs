//! The client addresses that a site refuses.

use std::{net::IpAddr, path::Path};

use super::{
    list_item::{IpListItem, open_items},
    parser::ListKind,
    ranges::{AddressSourceError, IpRanges},
    registry::IpListRegistry,
};

/// The addresses in `deny`. A URL that has never loaded contributes none.
pub struct DenyList(IpRanges);

impl DenyList {
    /// Reads the files in `sources`, relative to `base_directory`, and the cached copies of the
    /// URLs. Starts no background work. Returns `None` if `sources` is empty.
    pub fn open(
        sources: &[IpListItem],
        base_directory: &Path,
        registry: &IpListRegistry,
    ) -> Result<Option<Self>, AddressSourceError> {
        if sources.is_empty() {
            return Ok(None);
        }
        open_items(sources, ListKind::Deny, base_directory, registry)
            .map(|ranges| Some(Self(ranges)))
    }

    pub fn as_ranges(&self) -> &IpRanges {
        &self.0
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(address)
    }
}
