//! The traffic scenarios.

use std::{collections::BTreeSet, fmt::Write, sync::LazyLock};

use robotgate::benchmark::{Agent, Catalogue, GroupSelector, Kind, RobotsTxt, Target};
use serde::Deserialize;

use crate::inputs::{self, SeededRng};

/// Enough that a URL has left HAProxy's pattern cache before it is requested again.
const URL_COUNT: usize = 50_000;

const CHROME_AGENT: &str = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 \
    (KHTML, like Gecko) Chrome/143.0.0.0 Safari/537.36";

/// The headers of a same-site navigation in Chrome, except for `Host` and `User-Agent`.
const BROWSER_HEADERS: &str = "\
    sec-ch-ua: \"Google Chrome\";v=\"143\", \"Chromium\";v=\"143\", \"Not A(Brand\";v=\"24\"\r\n\
    sec-ch-ua-mobile: ?0\r\n\
    sec-ch-ua-platform: \"Windows\"\r\n\
    Upgrade-Insecure-Requests: 1\r\n\
    Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,image/apng,\
    */*;q=0.8,application/signed-exchange;v=b3;q=0.7\r\n\
    Sec-Fetch-Site: same-origin\r\n\
    Sec-Fetch-Mode: navigate\r\n\
    Sec-Fetch-User: ?1\r\n\
    Sec-Fetch-Dest: document\r\n\
    Referer: https://example.com/category/blue-wool-scarf\r\n\
    Accept-Encoding: gzip, deflate, br, zstd\r\n\
    Accept-Language: en-US,en;q=0.9\r\n\
    Cookie: session=7f3c9a1e5b2d4086a9c7e1f04b6d8235; _ga=GA1.1.1482903571.1767225600; \
    consent=necessary%2Canalytics; theme=dark\r\n\
    Priority: u=0, i\r\n";

const CRAWLER_HEADERS: &str = "Accept: */*\r\nAccept-Encoding: gzip, deflate, br\r\n";

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    /// HTTP/1.1 with keep-alive, without TLS.
    Plain,
    /// HTTP/1.1 with keep-alive, over TLS.
    Tls,
    /// HTTP/2 over TLS.
    Http2,
    /// HTTP/1.1 with a full TLS handshake for each request.
    NewConnection,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Response {
    Page { length: usize },
    Refusal,
}

impl Response {
    pub fn get_status(self) -> u16 {
        if self == Self::Refusal { 403 } else { 200 }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Clients {
    Chrome,
    /// This many real User-Agents.
    Browsers(usize),
    /// A new User-Agent for each request.
    UniqueBrowsers,
    Crawlers,
}

pub struct ScenarioSpec {
    pub name: &'static str,
    pub transport: Transport,
    clients: Clients,
    response: Response,
}

pub const SCENARIOS: [ScenarioSpec; 10] = {
    use {Clients::*, Response::*, Transport::*};
    const SMALL_PAGE: Response = Page { length: 1000 };
    const LARGE_PAGE: Response = Page { length: 50_000 };
    const fn build_spec(
        name: &'static str,
        transport: Transport,
        clients: Clients,
        response: Response,
    ) -> ScenarioSpec {
        ScenarioSpec { name, transport, clients, response }
    }
    [
        build_spec("952 browsers", Plain, Browsers(952), SMALL_PAGE),
        build_spec("30,000 browsers", Plain, Browsers(30_000), SMALL_PAGE),
        build_spec("unique browsers", Plain, UniqueBrowsers, SMALL_PAGE),
        build_spec("allowed crawlers", Plain, Crawlers, SMALL_PAGE),
        build_spec("violations", Plain, Crawlers, Refusal),
        build_spec("HTTPS, HTTP/2, 1 kB", Http2, Chrome, SMALL_PAGE),
        build_spec("HTTPS, HTTP/2, 50 kB", Http2, Chrome, LARGE_PAGE),
        build_spec("HTTPS, HTTP/1.1, 50 kB", Tls, Chrome, LARGE_PAGE),
        build_spec("HTTPS, new connection, 50 kB", NewConnection, Chrome, LARGE_PAGE),
        build_spec("HTTPS, new connection, refusal", NewConnection, Crawlers, Refusal),
    ]
};

/// A sequence of requests that must all get the same response.
pub struct Scenario<'a> {
    pub transport: Transport,
    pub clients: Clients,
    pub response: Response,
    pub agents: Vec<&'static str>,
    pub headers: &'static str,
    urls: &'a [String],
}

impl<'a> Scenario<'a> {
    pub fn new(spec: &ScenarioSpec, robots: &RobotsTxt, urls: &'a Urls) -> Self {
        let ScenarioSpec { transport, clients, response, .. } = *spec;
        let iter_browsers = || BROWSER_AGENTS.iter().map(String::as_str);
        let mut agents: Vec<_> = match clients {
            Clients::Chrome => vec![CHROME_AGENT],
            Clients::Browsers(count) => {
                iter_browsers().step_by(BROWSER_AGENTS.len() / count).take(count).collect()
            }
            Clients::UniqueBrowsers => {
                let has_version = |agent: &&str| agent.ends_with(|c: char| c.is_ascii_digit());
                iter_browsers().filter(has_version).collect()
            }
            Clients::Crawlers => select_crawler_agents(robots),
        };
        let mut rng = SeededRng(1);
        for index in 1..agents.len() {
            agents.swap(index, rng.next_index(index + 1));
        }
        let headers = if clients == Clients::Crawlers { CRAWLER_HEADERS } else { BROWSER_HEADERS };
        let urls = if response == Response::Refusal { &urls.disallowed } else { &urls.allowed };
        Self { transport, clients, response, agents, headers, urls }
    }

    /// Returns a scenario on the same transport, in which Chrome requests `urls`.
    pub fn with_browser_requests<'b>(&self, urls: &'b [String]) -> Scenario<'b> {
        Scenario {
            transport: self.transport,
            clients: Clients::Chrome,
            response: Response::Page { length: self.get_page_length() },
            agents: vec![CHROME_AGENT],
            headers: BROWSER_HEADERS,
            urls,
        }
    }

    /// The length of the pages that the origin serves.
    pub fn get_page_length(&self) -> usize {
        if let Response::Page { length } = self.response { length } else { 1000 }
    }

    pub fn get_url(&self, index: usize) -> &str {
        &self.urls[index % self.urls.len()]
    }

    pub fn write_request(&self, index: usize, request: &mut String) {
        let (url, agent) = (self.get_url(index), self.agents[index % self.agents.len()]);
        write!(request, "GET {url} HTTP/1.1\r\nHost: example.com\r\nUser-Agent: {agent}").unwrap();
        if matches!(self.clients, Clients::UniqueBrowsers) {
            write!(request, ".{index}").unwrap();
        }
        write!(request, "\r\n{}\r\n", self.headers).unwrap();
    }
}

/// URLs partitioned by the verdict of the `*` group.
pub struct Urls {
    allowed: Vec<String>,
    pub disallowed: Vec<String>,
}

impl Urls {
    pub fn from_robots(robots: &RobotsTxt) -> Self {
        let (allowed, disallowed) = inputs::generate_urls(robots, URL_COUNT)
            .into_iter()
            .filter(|url| Target::new(url.as_bytes()).is_canonical())
            .partition(|url| robots.match_target("*", &Target::new(url.as_bytes())).is_allowed());
        Self { allowed, disallowed }
    }
}

#[derive(Deserialize)]
pub struct Crawler {
    pub pattern: String,
    instances: Vec<String>,
}

/// The npm package `crawler-user-agents`.
pub static CRAWLERS: LazyLock<Vec<Crawler>> = LazyLock::new(|| {
    let path = std::env::var_os("CRAWLER_USER_AGENTS").expect("CRAWLER_USER_AGENTS is not set");
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
});

/// The distinct browser User-Agents in the fixtures of Matomo's device detector, sorted.
static BROWSER_AGENTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let directory =
        std::env::var_os("DEVICE_DETECTOR_FIXTURES").expect("DEVICE_DETECTOR_FIXTURES is not set");
    let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let mut agents = BTreeSet::new();
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "yml")) {
        // Reads only the unquoted values: parsing all 17 MB as YAML would take longer than a scenario.
        let text = std::fs::read_to_string(path).unwrap();
        let values = text.lines().filter_map(|line| line.strip_prefix("  user_agent: "));
        agents.extend(values.filter(|value| !value.starts_with(['\'', '"'])).map(String::from));
    }
    let is_browser =
        |agent: &String| is_valid_header(agent) && identify_agent(agent).kind() == Kind::Browser;
    agents.into_iter().filter(is_browser).collect()
});

/// The peers implement only the `*` group, so only crawlers that use it can be compared.
fn select_crawler_agents(robots: &RobotsTxt) -> Vec<&'static str> {
    let uses_wildcard_group = |agent: &str| {
        let group_match =
            GroupSelector::new(identify_agent(agent)).match_target(robots, &Target::new(b"/"));
        group_match.group.is_some_and(|group| group.token() == "*")
    };
    let agents = CRAWLERS.iter().flat_map(|crawler| &crawler.instances).map(String::as_str);
    agents.filter(|agent| is_valid_header(agent) && uses_wildcard_group(agent)).collect()
}

fn identify_agent(user_agent: &str) -> Agent<'_> {
    Catalogue::builtin().identify_agent(user_agent.as_bytes())
}

fn is_valid_header(value: &str) -> bool {
    value.bytes().all(|byte| matches!(byte, b' '..=b'~')) && value.trim() == value
}
