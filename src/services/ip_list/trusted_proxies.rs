//! The frontend proxies whose forwarded client addresses are trusted.

use std::{net::IpAddr, path::Path};

use super::{
    list_item::{IpListItem, open_items},
    parser::ListKind,
    ranges::{AddressSourceError, IpRanges},
    registry::IpListRegistry,
};

/// The addresses in `trusted_proxies`. The default is empty.
#[derive(Default)]
pub struct TrustedProxies(IpRanges);

impl TrustedProxies {
    /// Reads the files in `sources`, relative to `base_directory`, and the cached copies of the
    /// URLs. Starts no background work.
    pub fn new(
        sources: &[IpListItem],
        base_directory: &Path,
        registry: &IpListRegistry,
    ) -> Result<Self, AddressSourceError> {
        open_items(sources, ListKind::Proxy, base_directory, registry).map(Self)
    }

    /// Polls URLs and watches files in the background, until `self` is dropped.
    pub fn start_refresh(&self) {
        self.0.start_refresh();
    }

    pub fn as_ranges(&self) -> &IpRanges {
        &self.0
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(address)
    }

    /// Returns `true` if every list has loaded. Until then, a client address may be a proxy's.
    pub fn is_loaded(&self) -> bool {
        self.0.is_loaded()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;

    use super::*;
    use crate::test_support::{MockUpstream, Response, TestDirectory, wait_until};

    fn open_proxies(
        sources_yaml: &str,
        directory: &TestDirectory,
    ) -> Result<TrustedProxies, AddressSourceError> {
        let sources: Vec<IpListItem> = serde_yaml::from_str(sources_yaml).unwrap();
        TrustedProxies::new(&sources, directory.path(), &IpListRegistry::default())
    }

    #[test]
    fn is_not_loaded_until_every_list_is_valid() {
        let body = Arc::new(Mutex::new("0.0.0.0/0"));
        let shared_body = body.clone();
        let server = MockUpstream::with_handler(move |_| Response::new(200, *shared_body.lock()));
        let directory = TestDirectory::with_files(&[("cdn.txt", "192.0.2.1")]);
        let sources = format!("[10.0.0.0/8, 'file:cdn.txt', '{}/list']", server.get_url());
        let proxies = open_proxies(&sources, &directory).unwrap();
        let is_trusted = |address: &str| proxies.contains(address.parse().unwrap());
        assert!(is_trusted("::ffff:10.1.2.3") && is_trusted("192.0.2.1"));
        assert_eq!(server.get_requests().len(), 0);

        proxies.start_refresh();
        wait_until("a retry of the download", || server.get_requests().len() >= 2);
        assert!(!proxies.is_loaded() && !is_trusted("203.0.113.9"));

        *body.lock() = "198.51.100.0/24";
        directory.replace("cdn.txt", "192.0.2.2");
        wait_until("both lists to load", || proxies.is_loaded() && is_trusted("192.0.2.2"));
        assert!(is_trusted("198.51.100.9") && !is_trusted("192.0.2.1"));
    }

    #[test]
    fn rejects_file_that_covers_all_addresses() {
        let directory = TestDirectory::with_files(&[("cdn.txt", "0.0.0.0/1\n128.0.0.0/1\n")]);
        let error = open_proxies("[10.0.0.1, 'file:cdn.txt']", &directory).err().unwrap();
        assert_eq!(error.source_index, 1);
        let expected = "cdn.txt: the list exceeds the maximum coverage";
        assert!(error.to_string().contains(expected), "{error}");
    }
}
