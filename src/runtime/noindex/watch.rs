//! Combines the background check and the observed responses into one site's status.

use std::{
    net::IpAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    header_tracker::{HeaderTracker, HomePageClient},
    home_page::HomePageRequest,
};
use crate::{
    domain::{
        request::RequestHead,
        robots::noindex::{NoindexDirectives, NoindexFinding},
    },
    services::source::{PollTask, UrlPoller, UrlSubscription},
    support::time::MonotonicTime,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WatchSettings {
    pub site_name: String,
    /// The search crawlers that the site does not exclude on purpose.
    pub crawlers: Vec<&'static str>,
    /// The first exact host, with its public port.
    pub canonical_authority: Option<String>,
    /// `None` unless `robots` is a URL.
    pub home_page: Option<HomePageRequest>,
    pub check_interval: Duration,
}

/// Persists across the reloads that leave its settings unchanged.
pub struct NoindexWatch {
    pub settings: WatchSettings,
    header_tracker: HeaderTracker,
    /// The result of the last successful background check.
    page_finding: Arc<Mutex<Option<NoindexFinding>>>,
    poller: UrlPoller,
    subscription: OnceLock<Arc<UrlSubscription>>,
}

impl NoindexWatch {
    /// Performs no I/O.
    pub fn new(settings: WatchSettings, poller: UrlPoller) -> Self {
        Self {
            settings,
            header_tracker: HeaderTracker::default(),
            page_finding: Arc::default(),
            poller,
            subscription: OnceLock::new(),
        }
    }

    /// Checks the home page in the background until `self` is dropped. Idempotent.
    pub fn start_polling(&self) {
        let Some(request) = &self.settings.home_page else { return };
        self.subscription.get_or_init(|| {
            let task = CheckTask {
                settings: self.settings.clone(),
                finding: self.page_finding.clone(),
                due_at: MonotonicTime(0),
                is_failing: false,
            };
            self.poller.subscribe(&request.robots_url.origin().ascii_serialization(), task)
        });
    }

    /// Returns `None` unless the response to `head` must be passed to [`Self::record_response`].
    #[inline]
    pub fn select_request(
        &self,
        head: &RequestHead,
        address: IpAddr,
    ) -> Option<Box<HomePageClient>> {
        if head.target != b"/" {
            return None;
        }
        let canonical_authority = self.settings.canonical_authority.as_deref();
        HomePageClient::from_head(head, address, canonical_authority).map(Box::new)
    }

    /// Records the `X-Robots-Tag` values of a response with status 200.
    pub fn record_response<'a>(
        &self,
        client: HomePageClient,
        header_values: impl IntoIterator<Item = &'a [u8]>,
    ) {
        let finding =
            NoindexDirectives::from_headers(header_values).find_first(&self.settings.crawlers);
        self.header_tracker.record_response(client, finding, MonotonicTime::now());
    }

    pub fn get_finding(&self) -> Option<NoindexFinding> {
        let page_finding = *self.page_finding.lock();
        page_finding.or_else(|| self.header_tracker.get_finding(MonotonicTime::now()))
    }
}

struct CheckTask {
    settings: WatchSettings,
    finding: Arc<Mutex<Option<NoindexFinding>>>,
    due_at: MonotonicTime,
    /// Whether the last check failed, so that an outage is logged once.
    is_failing: bool,
}

impl PollTask for CheckTask {
    fn is_due(&mut self) -> bool {
        MonotonicTime::now() >= self.due_at
    }

    fn fetch_url(&mut self) {
        let WatchSettings { site_name, crawlers, home_page, check_interval, .. } = &self.settings;
        let Some(request) = home_page else { return };
        let result = request.fetch_directives();
        match &result {
            Ok(directives) => *self.finding.lock() = directives.find_first(crawlers),
            Err(_) if self.is_failing => {}
            Err(error) => {
                tracing::info!("site {site_name}: cannot check the home page for noindex: {error}");
            }
        }
        self.is_failing = result.is_err();
        self.due_at = MonotonicTime::now() + *check_interval;
    }
}
