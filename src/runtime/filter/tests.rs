//! Checks the references that a forwarded request holds.

use std::sync::Arc;

use futures_util::FutureExt;

use super::{FilterResult, RequestContext, RequestFilter};
use crate::{
    domain::request::{PeerInfo, RequestHead},
    runtime::{config::Config, loader::load_stateless, runtime_config::RuntimeConfig},
    test_support::TestDirectory,
};

fn load_config(top_level_keys: &str) -> RuntimeConfig {
    let site_keys = "robots: robots.txt, upstream: 'http://127.0.0.1:1', \
                     routes: [{ path: /api/, upstream: 'http://127.0.0.1:2' }]";
    let text = format!(
        "state: false\nevents: []\n{top_level_keys}\n\
         sites: [{{ hosts: [a.test], {site_keys} }}, {{ hosts: [b.test], {site_keys} }}]"
    );
    let directory = TestDirectory::with_files(&[
        ("robotgate.yaml", &text),
        ("robots.txt", "User-agent: *\nDisallow: /private/\n"),
    ]);
    load_stateless(&Config::from_file(&directory.path().join("robotgate.yaml")).unwrap()).unwrap()
}

fn forward_request(filter: &RequestFilter, host: &str) -> Box<RequestContext> {
    let head =
        RequestHead { method: "GET", target: b"/api/a", authority: host.as_bytes(), headers: &[] };
    let peer = PeerInfo { address: Some([192, 0, 2, 1].into()), is_tls: false };
    match filter.filter_request(&head, peer).now_or_never() {
        Some(FilterResult::Forward(context)) => context,
        _ => panic!("the request for {host} was not forwarded"),
    }
}

#[test]
fn forwarded_request_changes_no_shared_reference_count() {
    let filter = RequestFilter::new(load_config(""), None).unwrap();
    let runtime_config = filter.get_runtime_config();
    let list_counts = || {
        let pools = runtime_config.sites.iter().flat_map(|site| site.iter_upstream_pools());
        let site_counts = runtime_config.sites.iter().map(Arc::strong_count);
        Vec::from_iter(site_counts.chain(pools.map(Arc::strong_count)))
    };
    let forward_requests = || ["a.test", "b.test"].map(|host| forward_request(&filter, host));
    forward_requests();
    let idle_counts = list_counts();
    let contexts = forward_requests();
    assert_eq!(list_counts(), idle_counts);
    assert_eq!(
        contexts.map(|context| context.site.policy.name().to_string()),
        ["a.test", "b.test"]
    );
}

#[test]
fn replaced_site_lives_only_as_long_as_its_own_requests() {
    let filter = RequestFilter::new(load_config(""), None).unwrap();
    let old_sites = Vec::from_iter(filter.get_runtime_config().sites.iter().map(Arc::downgrade));
    let list_liveness = || Vec::from_iter(old_sites.iter().map(|site| site.strong_count() > 0));
    let old_context = forward_request(&filter, "a.test");
    forward_request(&filter, "b.test");

    let keys = "trusted_proxies: [10.0.0.1]\nclient_ip_header: x-real-ip";
    filter.set_runtime_config(load_config(keys).into());
    assert_eq!(old_context.client_ip_header(), None);
    assert_eq!(forward_request(&filter, "a.test").client_ip_header(), Some("x-real-ip"));
    assert_eq!(list_liveness(), [true, false]);
    drop(old_context);
    assert_eq!(list_liveness(), [false, false]);
}
