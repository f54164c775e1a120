//! The fuzz check for IP lists and their stored form.

use ipnet::IpNet;

use super::{
    ip_set::IpSet,
    parser::{ListKind, parse_ip_list},
};
use crate::fuzz::{FuzzCheck, to_seeds};

impl FuzzCheck {
    pub(crate) const IP_LIST: Self = Self {
        check_input: check_ip_list,
        build_seeds: || {
            to_seeds(&[
                "\u{feff}192.0.2.7/24, 192.0.2.9 # a\r2001:db8::/32 ; b\r\n::ffff:10.0.0.0/104",
                r#"["192.0.2.0/25", "192.0.2.0/24", "::ffff:0:0/95", "2001:db8::1/64"]"#,
                r#"{"errors":[],"syncToken":"1","prefixes":[{"ipv4Prefix":"192.0.2.0/24"}]}"#,
                r#"{"prefixes":[{"ip_prefix":"192.0.2.0/24","service":"CLOUDFRONT"}]}"#,
                r#"{"values":[{"name":"AzureFrontDoor.Backend","properties":{"addressPrefixes":["::1"]}}]}"#,
                r#"{"a":{"ip":"192.0.2.1"},"b":{"ip":"192.0.2.2"}}"#,
                r#"<pre>&quot;prefixes&quot;: [<b>{"cidr":"192.0.2.0/24"}</b>]</pre>"#,
            ])
        },
    };
}

fn check_ip_list(input: &[u8]) {
    let [crawlers, proxies, denied] = [ListKind::Crawler, ListKind::Proxy, ListKind::Deny]
        .map(|kind| parse_ip_list(input, kind).ok());
    assert!(crawlers.is_none() || crawlers == denied);
    for addresses in [proxies, denied].into_iter().flatten() {
        let stored = serde_json::to_vec(&addresses).expect("a set can be serialized");
        assert_eq!(parse_ip_list(&stored, ListKind::Deny).ok(), Some(addresses));
        check_lookup(&stored);
    }
    check_lookup(input);
}

/// Compares the binary search with a linear scan, at the bounds of each network in `json`.
fn check_lookup(json: &[u8]) {
    let Ok(networks) = serde_json::from_slice::<Vec<IpNet>>(json) else { return };
    let sets = Vec::from_iter(networks.iter().map(|&network| IpSet::from(vec![network])));
    let union = IpSet::from(networks.clone());
    for address in networks.iter().flat_map(|network| [network.network(), network.broadcast()]) {
        let expected = sets.iter().any(|set| set.contains(address));
        assert_eq!(union.contains(address), expected, "{address}");
        assert!(expected || address != address.to_canonical(), "{address}");
    }
}
