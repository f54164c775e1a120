//! The state of a forwarded request, from the decision to the end of the response.

use http::StatusCode;

use super::violation::PendingEvent;
use crate::{
    domain::{
        crawler::{Agent, Identity, Kind},
        policy::RouteIndex,
        request::{ClientInfo, RequestId},
    },
    runtime::{noindex::HomePageClient, runtime_config::SiteHandle},
    services::upstream::UpstreamPool,
    services::{access_log::AccessLogEntry, auth::AuthResult},
    support::time::Timestamp,
};

/// A request that the filter allowed to reach the upstream.
pub struct RequestContext {
    pub site: SiteHandle,
    pub client_info: ClientInfo,
    pub request_id: RequestId,
    /// The result of staging authentication. The default value on other sites.
    pub auth_result: AuthResult,
    /// The pass cookie for a challenge submission that must be forwarded as a GET.
    pub pass_cookie: Option<String>,
    /// The matching item of the site's `routes`.
    pub(super) route: Option<RouteIndex>,
    pub decided_at: Timestamp,
    /// `None` unless `access_log` is set.
    pub log_entry: Option<Box<AccessLogEntry>>,
    /// `None` unless the site sets `identity_headers`.
    pub(super) identity_headers: Option<IdentityHeaders>,
    /// Set if the response shows whether the site's home page has noindex.
    pub(super) home_page_client: Option<Box<HomePageClient>>,
    pub(super) pending_event: Option<Box<PendingEvent>>,
}

impl RequestContext {
    pub fn get_upstream_pool(&self) -> &UpstreamPool {
        self.route.map_or(&self.site.upstreams, |index| self.site.routes.get_value(index))
    }

    /// Returns the `client_ip_header` of the config that decided the request.
    pub fn client_ip_header(&self) -> Option<&str> {
        self.site.client_ip_header()
    }

    /// Emits the request's violation event, if any, with `status`, and stores `status` for the
    /// access log.
    pub fn record_response_status(&mut self, status: u16) {
        if let Some(entry) = &mut self.log_entry {
            entry.status = status;
        }
        if let Some(mut pending_event) = self.pending_event.take() {
            pending_event.set_status(status);
        }
    }

    /// Passes the `X-Robots-Tag` of a successful response for `/` to the site's noindex watch.
    pub fn record_robots_header<'a>(
        &mut self,
        status: StatusCode,
        values: impl Iterator<Item = &'a [u8]>,
    ) {
        if let Some(client) = self.home_page_client.take()
            && let Some(watch) = &self.site.noindex_watch
            && status == StatusCode::OK
        {
            watch.record_response(*client, values);
        }
    }

    /// Yields the headers that identify the client to the upstream, if the site enables them.
    pub fn iter_identity_headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.identity_headers.iter().flat_map(IdentityHeaders::iter_headers)
    }
}

/// The values of the identity headers.
pub(super) struct IdentityHeaders {
    kind: Kind,
    crawler_name: Option<String>,
    identity: Identity,
}

impl IdentityHeaders {
    pub fn new(agent: &Agent, identity: Identity) -> Self {
        Self { kind: agent.kind(), crawler_name: agent.name().map(Into::into), identity }
    }

    fn iter_headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let headers = [
            Some(("X-Robotgate-Kind", self.kind.as_str())),
            self.crawler_name.as_deref().map(|name| ("X-Robotgate-Crawler", name)),
            Some(("X-Robotgate-Identity", self.identity.as_str())),
        ];
        headers.into_iter().flatten()
    }
}
