//! The fuzz check for User-Agents.

use std::{cell::RefCell, ptr, sync::LazyLock};

use super::{Agent, Catalogue, Kind, RobotsTokens, UserAgentCache};
use crate::{
    domain::{
        engine::GroupSelector,
        robots::{RobotsTxt, Target},
    },
    fuzz::{FuzzCheck, to_seeds},
};

impl FuzzCheck {
    pub(crate) const USER_AGENT: Self = Self {
        check_input: check_user_agent,
        build_seeds: || {
            to_seeds(&[
                "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
                "Mozilla/5.0 (Linux; Android 10; CUBOT X30) AppleWebKit/537.36 (KHTML, like Gecko) \
                 HeadlessChrome/140.0 Mobile Safari/537.36",
                "Mozilla/5.0 (compatible; Googlebot-Extra/2.1; +http://www.google.com/bot.html)",
                "The Other Crawler/1.0 (like Googlebot; é; owner@a.example) python-requests/2.32",
                "AcmeFeedFetcher/3 [preview] curl/8.5",
            ])
        },
    };
}

fn check_user_agent(user_agent: &[u8]) {
    static ROBOTS: LazyLock<RobotsTxt> = LazyLock::new(|| {
        RobotsTxt::new("User-agent: *\nUser-agent: Mozilla\nUser-agent: The Other\nDisallow: /")
    });
    thread_local! {
        static CACHE: RefCell<UserAgentCache> = RefCell::default();
    }
    let catalogue = Catalogue::builtin();
    let agent = catalogue.identify_agent(user_agent);
    let name = agent.name().unwrap_or_default();
    assert!(name.len() <= 64 && name.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{name:?}");
    let match_root = |agent| GroupSelector::new(agent).match_target(&ROBOTS, &Target::new(b"/"));
    assert!(match_root(agent).is_allowed() || agent.kind() != Kind::Browser);
    // The second lookup is a cache hit.
    for _ in 0..2 {
        let cached = CACHE.with_borrow_mut(|cache| cache.identify_agent(catalogue, user_agent));
        assert_eq!(describe_agent(cached), describe_agent(agent));
        assert_eq!(match_root(cached), match_root(agent));
    }
}

/// Formats every observable property of `agent`.
pub(super) fn describe_agent(agent: Agent) -> String {
    let tokens = match agent.tokens() {
        RobotsTokens::Chains(chains) => format!("{chains:?}"),
        RobotsTokens::Products(products) => products.collect::<Vec<_>>().join(" "),
    };
    let entries = [agent.entry(), agent.verifiable_entry()].map(|entry| entry.map(ptr::from_ref));
    let names = [agent.name(), agent.extended_token()];
    let kinds = [agent.kind(), agent.refine_by_request(b"POST", || false).kind()];
    format!("{:?}", (kinds, agent.is_browser_like(), agent.purpose(), names, entries, tokens))
}
