//! Runs each request through routing, authentication, verification and the decision engine.

use std::sync::{Arc, OnceLock};

use arc_swap::{ArcSwap, Guard};
use http::StatusCode;
use parking_lot::Mutex;

use super::{
    challenge::{ChallengeRequest, FormSource, PassResolution, PassResult},
    challenge_events::{emit_transitions, spawn_transition_poller},
    context::{IdentityHeaders, RequestContext},
    proxy_detector::UntrustedProxyDetector,
    redirect::{ListenerPorts, build_redirect},
    refusal::build_refusal,
    response::LocalResponse,
    routing::{is_health_check, route_request},
    site_request::SiteRequest,
    tracking::track_undecided_response,
    violation::{PendingEvent, build_violation_event},
};
use crate::{
    domain::{
        crawler::Identity,
        engine::{self, Decision, DecisionRequest, Outcome, RequestAttributes},
        limit::LimitTables,
        request::{ClientInfo, PeerInfo, RequestClass, RequestHead},
    },
    runtime::{
        bans::BanFile,
        metrics::{Metrics, MetricsSnapshot},
        reload_status::ReloadStatus,
        runtime_config::{RuntimeConfig, RuntimeSite, SiteHandle},
        stats::LiveStats,
    },
    services::{
        access_log::AccessLog, acme::AcmeRegistry, auth::AuthResult, sink::EventSinks,
        state_writer::flush_pending_writes, store::Store,
    },
    support::{
        error::ConfigError,
        time::{MonotonicTime, Timestamp},
    },
};

/// A callback that runs after every decision.
pub type DecisionObserver = fn(&RequestHead, &DecisionRequest, &Decision);

/// Filters requests with the current [`RuntimeConfig`], and owns the state that persists across
/// reloads.
pub struct RequestFilter {
    runtime_config: ArcSwap<RuntimeConfig>,
    pub tables: Arc<LimitTables>,
    pub sinks: Arc<EventSinks>,
    pub(super) access_log: Option<Arc<AccessLog>>,
    pub metrics: Metrics,
    /// `None` unless an admin listener serves the report.
    pub traffic_stats: Option<Arc<LiveStats>>,
    pub last_reload: Mutex<ReloadStatus>,
    store: Option<Store>,
    /// `None` without a `state` directory.
    ban_file: Option<Arc<BanFile>>,
    pub acme: Arc<AcmeRegistry>,
    listener_ports: OnceLock<ListenerPorts>,
    pub(super) observer: Option<DecisionObserver>,
    proxy_detector: UntrustedProxyDetector,
}

pub enum FilterResult {
    /// Send this response without contacting the upstream.
    Respond(LocalResponse),
    /// Forward the request to the upstream.
    Forward(Box<RequestContext>),
}

impl RequestFilter {
    /// Starts the event sinks and the store client.
    pub fn new(
        runtime_config: RuntimeConfig,
        observer: Option<DecisionObserver>,
    ) -> Result<Arc<Self>, ConfigError> {
        let config = runtime_config.config.clone();
        let (settings, base_directory) = (&config.settings, config.get_base_directory());
        let tables = Arc::new(LimitTables::default());
        let state_directory = config.resolve_state_directory();
        let sinks =
            EventSinks::start(&settings.list_sinks(), base_directory, state_directory.as_deref())
                .map_err(|error| config.create_error(&format!("events[{}]", error.index), error))?;
        let sinks = Arc::new(sinks);
        let access_log = (settings.access_log.as_ref())
            .map(|log_settings| AccessLog::start(log_settings, base_directory))
            .transpose()
            .map_err(|error| config.create_error("access_log.file", error))?;
        spawn_transition_poller(&tables, &sinks)
            .map_err(|error| config.create_error("", format!("cannot start a thread: {error}")))?;
        propose_pass_key(&runtime_config, &tables);
        let ban_file = (config.resolve_state_directory())
            .map(|directory| BanFile::open(&directory, tables.clone()))
            .transpose()
            .map_err(|error| config.create_error("", format!("cannot start a thread: {error}")))?;
        let store = (settings.store.as_ref())
            .map(|store_config| Store::start(store_config, base_directory, tables.clone()))
            .transpose()
            .map_err(|error| config.create_error("store", error))?;
        let has_admin_listener = settings.admin.is_some();
        let traffic_stats = has_admin_listener
            .then(|| LiveStats::start(config.resolve_state_directory().as_deref()))
            .transpose()
            .map_err(|error| config.create_error("", format!("cannot start a thread: {error}")))?;
        Ok(Arc::new(Self {
            runtime_config: ArcSwap::from_pointee(runtime_config),
            tables,
            sinks,
            access_log,
            metrics: Metrics::new(has_admin_listener),
            traffic_stats,
            last_reload: Mutex::default(),
            store,
            ban_file,
            acme: Arc::default(),
            listener_ports: OnceLock::new(),
            observer,
            proxy_detector: UntrustedProxyDetector::default(),
        }))
    }

    /// Writes no shared memory. Each thread has only a few such guards, after which this is like
    /// [`Self::get_runtime_config`], so do not hold one across an `await`.
    pub fn load_runtime_config(&self) -> Guard<Arc<RuntimeConfig>> {
        self.runtime_config.load()
    }

    /// Writes a reference count that all threads share, so do not call it for each request.
    pub fn get_runtime_config(&self) -> Arc<RuntimeConfig> {
        self.runtime_config.load_full()
    }

    /// Applies `runtime_config` to subsequent requests.
    pub fn set_runtime_config(&self, runtime_config: Arc<RuntimeConfig>) {
        propose_pass_key(&runtime_config, &self.tables);
        self.runtime_config.store(runtime_config);
    }

    /// Sets the ports for redirects. Without a TLS port, nothing is redirected to HTTPS.
    pub fn set_listener_ports(&self, ports: ListenerPorts) {
        self.listener_ports.get_or_init(|| ports);
    }

    /// Flushes pending `state` writes, store updates and events.
    pub fn shut_down(&self) {
        if let Some(stats) = &self.traffic_stats {
            stats.save_changes(Timestamp::now());
        }
        if let Some(store) = &self.store {
            store.close();
        }
        if let Some(ban_file) = &self.ban_file {
            ban_file.save_changes();
        }
        flush_pending_writes();
        emit_transitions(&self.tables, &self.sinks, MonotonicTime(u64::MAX));
        self.iter_sink_sets().for_each(EventSinks::close);
    }

    /// Reopens the event files and the access log if they were rotated.
    pub fn reopen_files(&self) {
        self.iter_sink_sets().for_each(EventSinks::reopen_files);
    }

    fn iter_sink_sets(&self) -> impl Iterator<Item = &EventSinks> {
        [&*self.sinks].into_iter().chain(self.access_log.as_ref().map(|log| &log.sink))
    }

    /// Renders every metric in the Prometheus text format.
    pub fn render_metrics(&self) -> String {
        let mut table_entry_counts = self.tables.count_entries().to_vec();
        if let Some(verifier) = &self.get_runtime_config().verifier {
            table_entry_counts.push(("identities", verifier.count_dns_entries()));
        }
        let is_reload_ok = self.last_reload.lock().errors.is_empty();
        let dropped_counts = self.iter_sink_sets().flat_map(EventSinks::iter_dropped_counts);
        let is_restart_required = !self.last_reload.lock().keys_requiring_restart.is_empty();
        let snapshot = MetricsSnapshot {
            metrics: self.metrics.clone(),
            is_reload_ok,
            table_entry_counts,
            rejected_ban_count: self.tables.bans.rejected_count(),
            active_challenges: self.tables.demand.list_active(MonotonicTime::now()),
            is_restart_required,
            dropped_event_counts: dropped_counts.collect(),
            spool_usage: self.sinks.get_spool_usage(),
            certificate_expiries: self.get_runtime_config().list_certificate_expiries(&self.acme),
            is_store_up: self.store.as_ref().map(Store::is_up),
        };
        snapshot.into_prometheus_text()
    }

    /// Decides whether to forward a request. Suspends only to hash a staging password.
    pub fn filter_request(
        &self,
        head: &RequestHead<'_>,
        peer: PeerInfo,
    ) -> impl Future<Output = FilterResult> {
        self.filter_request_with_body(head, peer, &[])
    }

    /// Like [`Self::filter_request`], for a request whose body may be a challenge submission.
    pub fn filter_request_with_body(
        &self,
        head: &RequestHead<'_>,
        peer: PeerInfo,
        body: &[u8],
    ) -> impl Future<Output = FilterResult> {
        self.run_filter(
            head,
            peer,
            self.listener_ports.get().copied().unwrap_or_default(),
            FormSource::Body(body),
        )
    }

    /// Like [`Self::filter_request`], for a request that a forward-auth frontend received. Never
    /// redirects to HTTPS, because the frontend's TLS listeners are unknown.
    pub async fn filter_frontend_request(
        &self,
        head: &RequestHead<'_>,
        peer: PeerInfo,
    ) -> FilterResult {
        self.run_filter(head, peer, ListenerPorts::default(), FormSource::Query).await
    }

    /// Adds a request id and an access log entry to `response`, unless it already has an id.
    pub fn track_response(
        &self,
        head: &RequestHead,
        peer: PeerInfo,
        response: LocalResponse,
    ) -> LocalResponse {
        if response.request_id().is_some() {
            return response;
        }
        let (runtime_config, access_log) = (self.runtime_config.load(), self.access_log.as_ref());
        track_undecided_response(&runtime_config, access_log, head, peer, response)
    }

    async fn run_filter(
        &self,
        head: &RequestHead<'_>,
        peer: PeerInfo,
        ports: ListenerPorts,
        form_source: FormSource<'_>,
    ) -> FilterResult {
        match self.decide_request(head, peer, ports, form_source).await {
            FilterResult::Respond(response) => {
                let response = self.track_response(head, peer, response);
                FilterResult::Respond(match route_request(&self.runtime_config.load(), head) {
                    Ok((_, site)) => response.with_site_settings(site, head.get_all("accept")),
                    Err(_) => response,
                })
            }
            result => result,
        }
    }

    async fn decide_request(
        &self,
        head: &RequestHead<'_>,
        peer: PeerInfo,
        ports: ListenerPorts,
        form_source: FormSource<'_>,
    ) -> FilterResult {
        let runtime_config = self.runtime_config.load();
        if is_health_check(&runtime_config, head) {
            return FilterResult::Respond(LocalResponse::new_health_check());
        }
        let (host, site) = match route_request(&runtime_config, head) {
            Ok(route) => route,
            Err(error) => return FilterResult::Respond(error.into()),
        };
        if let Some(key_authorization) = self.acme.find_http_challenge(&host, head.target) {
            return FilterResult::Respond(LocalResponse::from_text(
                StatusCode::OK,
                key_authorization,
            ));
        }
        let client_info = self.resolve_client(&runtime_config, head, peer);
        let challenge = self.build_challenge_request(site, &client_info, form_source);
        let original_head = head;
        let PassResult { head, pass_id, set_cookie: pass_cookie } =
            match challenge.as_ref().map(|challenge| challenge.resolve_pass(head)) {
                Some(PassResolution::Redirect { response, is_token_valid }) => {
                    self.record_click(site, is_token_valid);
                    return FilterResult::Respond(response);
                }
                Some(PassResolution::Proceed(result)) => result,
                None => PassResult { head: *head, pass_id: None, set_cookie: None },
            };
        if pass_cookie.is_some() {
            self.record_click(site, true);
        }
        let head = &head;
        let mut request = SiteRequest::new(&runtime_config, head, &host, site, client_info);
        if let Some(response) =
            build_redirect(&request, ports, runtime_config.config.settings.redirects_http())
        {
            return FilterResult::Respond(response);
        }

        let Ok(route) = site.routes.find_route(&request.decision_request.target) else {
            let response = LocalResponse::from_status(StatusCode::BAD_REQUEST);
            return FilterResult::Respond(response.with_site_headers(&site.policy));
        };

        let auth_result = match &site.credentials {
            Some(authenticator) => {
                request.authenticate_client(authenticator, &self.tables.rates).await
            }
            None => AuthResult::default(),
        };
        let identity = request.verify_identity(&runtime_config, original_head);
        // A real crawler behind an untrusted proxy fails verification.
        if identity == Identity::Impostor && !request.client_info.is_via_trusted_proxy {
            self.proxy_detector.warn_if_forwarded(head, peer);
        }

        let decision = engine::decide(
            &site.policy,
            &request.decision_request,
            RequestAttributes {
                identity,
                auth_status: auth_result.status,
                is_proxy: request.is_proxy,
                is_denied: request.is_denied,
                request_class: challenge.as_ref().and_then(|_| RequestClass::from_head(head)),
                has_same_site_header: challenge.is_some()
                    && RequestClass::has_same_site_header(head),
                pass_id,
            },
            &self.tables,
            request.get_clock_reading(),
        );
        self.record_decision(&request, &decision);

        let response = match decision.outcome {
            Outcome::RobotsTxt => Some(
                LocalResponse::new_robots_txt(head, &site.policy).with_site_headers(&site.policy),
            ),
            Outcome::Challenge => challenge.map(|challenge| challenge.build_page(head)),
            _ => build_refusal(&decision, &site.policy, &request.request_id),
        };
        if let Some(response) = response {
            self.emit_violation(&request, &decision, &response);
            self.record_refusal(&request, &decision, &response);
            let log_entry = self.start_log_entry(&request, &decision);
            let response = response.with_request_id(&request.request_id).with_log_entry(log_entry);
            return FilterResult::Respond(response);
        }
        let site = runtime_config.get_site_handle(site);
        let mut context =
            self.build_context(site, request, &decision, auth_result, identity, pass_cookie);
        context.route = route;
        FilterResult::Forward(context)
    }

    /// Returns the challenge page or the redirect for `head`, without deciding or counting the
    /// request. nginx discards an auth response's body, so it fetches that in a second request.
    pub fn build_challenge_response(
        &self,
        head: &RequestHead,
        peer: PeerInfo,
    ) -> Option<LocalResponse> {
        let runtime_config = self.runtime_config.load();
        let (_, site) = route_request(&runtime_config, head).ok()?;
        let client_info = self.resolve_client(&runtime_config, head, peer);
        let challenge = self.build_challenge_request(site, &client_info, FormSource::Query)?;
        Some(match challenge.resolve_pass(head) {
            PassResolution::Redirect { response, .. } => response,
            PassResolution::Proceed(result) => challenge.build_page(&result.head),
        })
    }

    fn build_challenge_request<'a>(
        &'a self,
        site: &'a RuntimeSite,
        client_info: &ClientInfo,
        form_source: FormSource<'a>,
    ) -> Option<ChallengeRequest<'a>> {
        Some(ChallengeRequest {
            service: site.challenge.as_ref()?,
            site: site.policy.key(),
            shared_key: &self.tables.pass_key,
            form_source,
            is_https: client_info.is_https,
            now: Timestamp::now(),
        })
    }

    /// Determines the client address, and warns if `trusted_proxies` appears to be wrong.
    fn resolve_client(
        &self,
        runtime_config: &RuntimeConfig,
        head: &RequestHead,
        peer: PeerInfo,
    ) -> ClientInfo {
        let settings = &runtime_config.config.settings;
        if settings.trusted_proxies.is_none() {
            self.proxy_detector.warn_if_forwarded(head, peer);
        }
        let client_info = runtime_config.resolve_client(head, peer);
        self.proxy_detector.warn_if_clients_are_hidden(head, &client_info);
        client_info
    }

    /// Builds the context of a forwarded request, which defers its violation event, if any.
    fn build_context(
        &self,
        site: SiteHandle,
        request: SiteRequest,
        decision: &Decision,
        auth_result: AuthResult,
        identity: Identity,
        pass_cookie: Option<String>,
    ) -> Box<RequestContext> {
        let identity_headers = (request.site.settings.identity_headers)
            .then(|| IdentityHeaders::new(&request.decision_request.agent, identity));
        let pending_event = decision.as_violation().map(|violation| {
            let event = build_violation_event(&request, violation, None);
            Box::new(PendingEvent::new(self.sinks.clone(), request.received_at, event))
        });
        let home_page_client = (request.site.noindex_watch.as_ref()).and_then(|watch| {
            watch.select_request(request.head, request.decision_request.client_address)
        });
        Box::new(RequestContext {
            log_entry: self.start_log_entry(&request, decision),
            home_page_client,
            site,
            client_info: request.client_info,
            request_id: request.request_id,
            auth_result,
            pass_cookie,
            route: None,
            decided_at: request.received_at,
            identity_headers,
            pending_event,
        })
    }
}

/// Offers the generated pass key, if a site uses it, to the other replicas.
fn propose_pass_key(runtime_config: &RuntimeConfig, tables: &LimitTables) {
    if let Some(key) = runtime_config.iter_challenges().find_map(|service| service.shareable_key) {
        tables.pass_key.propose_key(key);
    }
}
