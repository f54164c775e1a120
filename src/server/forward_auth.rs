//! Handles the auth requests with which a frontend proxy checks whether to forward a request.
//! The headers that describe the original request are trusted only in this module.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http::StatusCode;
use parking_lot::Mutex;
use percent_encoding::percent_decode;

use crate::{
    domain::{
        policy::parse_host_name,
        request::{
            Header, PeerInfo, RequestHead, RequestId, X_REQUEST_ID, has_internal_cookie,
            parse_forwarded_address, strip_internal_cookies,
        },
        robots::Target,
    },
    runtime::{
        config::FrontendProxy,
        filter::{
            FilterResult, LocalResponse, NOINDEX_HEADER, RequestContext, RequestFilter,
            X_FORWARDED_FOR,
        },
    },
    services::challenge::split_pass_parameter,
};

const X_FORWARDED_URI: &str = "X-Forwarded-Uri";
const X_FORWARDED_HOST: &str = "X-Forwarded-Host";
const X_FORWARDED_METHOD: &str = "X-Forwarded-Method";

/// Carries the actual status of a 403 response to nginx, which relays only 401 and 403.
const X_ROBOTGATE_STATUS: &str = "X-Robotgate-Status";

/// Carries the cause of a 403 or 429 to nginx, which discards the body.
const X_ROBOTGATE_MESSAGE: &str = "X-Robotgate-Message";

/// Instructs the frontend proxy to replace the request's Cookie header with the auth response's.
const X_ROBOTGATE_REPLACE_COOKIE: &str = "X-Robotgate-Replace-Cookie";

/// The request target without the pass parameter. Sent only if the target has that parameter.
const X_ROBOTGATE_URI: &str = "X-Robotgate-Uri";

/// The query of an auth request from a config that relays the challenge page and its redirect.
const CHALLENGE_QUERY: &[u8] = b"challenge";

/// Where nginx fetches the challenge page or its redirect, which `auth_request` discards.
const NGINX_CHALLENGE_PATH: &[u8] = b"/.robotgate/challenge";

/// Where Traefik fetches the upstream's Cookie header. It cannot replace a header conditionally, so
/// copying it from the auth response would delete every cookie when the auth request fails open.
const TRAEFIK_COOKIES_PATH: &[u8] = b"/.robotgate/cookies";

static MISSING_URI: FrontendConfigError = FrontendConfigError::new(
    StatusCode::BAD_REQUEST,
    "the front must send the original path and query in X-Forwarded-Uri; no other header is read",
);
static MISSING_NGINX_HEADER: FrontendConfigError = FrontendConfigError::new(
    StatusCode::BAD_REQUEST,
    "nginx must set X-Forwarded-Method, X-Forwarded-Host and X-Forwarded-For, or a client could",
);
static ROBOTS_TXT_NOT_ROUTED: FrontendConfigError = FrontendConfigError::new(
    StatusCode::NOT_FOUND,
    "the front must route /robots.txt to robotgate, and not ask about it",
);
static ENVIRONMENT_MISMATCH: FrontendConfigError = FrontendConfigError::new(
    StatusCode::MISDIRECTED_REQUEST,
    "the front and robotgate disagree on whether this host is production or staging",
);
static CHALLENGE_NOT_RELAYED: FrontendConfigError = FrontendConfigError::new(
    StatusCode::OK,
    "the auth request has no `?challenge` query, so the front cannot relay the challenge page and \
     the request is allowed; update its config from examples/",
);

/// Handles an auth request, or a robots.txt request that the frontend proxy has routed here.
pub async fn handle_request(
    filter: &Arc<RequestFilter>,
    frontend: FrontendProxy,
    request: &RequestHead<'_>,
    frontend_peer: PeerInfo,
) -> LocalResponse {
    let (peer, headers) = strip_frontend_hop(request, frontend_peer);
    let (path, query) = request.split_target();
    if is_robots_txt_route(path) {
        let original = RequestHead { target: b"/robots.txt", headers: &headers, ..*request };
        let response = match filter_original_request(filter, path, &original, peer).await {
            Ok(FilterResult::Respond(response)) => response,
            Ok(FilterResult::Forward(_)) => LocalResponse::from_status(StatusCode::NOT_FOUND),
            Err(error) => error.log_and_build_response(),
        };
        return filter.track_response(&original, peer, response);
    }
    if frontend == FrontendProxy::Traefik && path == TRAEFIK_COOKIES_PATH {
        return add_upstream_cookies(LocalResponse::from_text(StatusCode::OK, ""), request);
    }
    let is_challenge_fetch = frontend == FrontendProxy::Nginx && path == NGINX_CHALLENGE_PATH;
    let can_relay_challenge = frontend == FrontendProxy::Caddy || query == Some(CHALLENGE_QUERY);
    let auth_response = async {
        let target = parse_original_target(request)?;
        let original = RequestHead {
            headers: &headers,
            ..build_original_request(request, &target, frontend)?
        };
        if is_challenge_fetch {
            let response = filter.build_challenge_response(&original, peer);
            return Ok(
                response.unwrap_or_else(|| LocalResponse::from_status(StatusCode::NOT_FOUND))
            );
        }
        Ok(match filter_original_request(filter, path, &original, peer).await? {
            FilterResult::Forward(context) => build_allow_response(frontend, *context, &original),
            // A page without a working button would deny people access.
            FilterResult::Respond(page) if is_challenge_page(&page) && !can_relay_challenge => {
                page.replace_with(CHALLENGE_NOT_RELAYED.log_and_build_response())
            }
            // For example `health_path`. On a 2xx status, the frontend proxy would forward the
            // request upstream without authentication.
            FilterResult::Respond(response) if response.status.is_success() => {
                response.replace_with(LocalResponse::from_status(StatusCode::NOT_FOUND))
            }
            FilterResult::Respond(rejection) => rejection,
        })
    };
    let response = auth_response.await.unwrap_or_else(FrontendConfigError::log_and_build_response);
    if is_challenge_fetch {
        // The auth request that precedes this fetch has been logged, and nginx repeats its id.
        return response.with_request_id(&RequestId::from_head(request, true));
    }
    let request = RequestHead { headers: &headers, ..*request };
    adapt_response(frontend, filter.track_response(&request, peer, response))
}

/// The challenge page is the only 403 response that sets a cookie.
fn is_challenge_page(response: &LocalResponse) -> bool {
    response.status == StatusCode::FORBIDDEN
        && response.iter_headers().any(|(name, _)| name == "Set-Cookie")
}

/// Returns the frontend proxy's peer, and the request headers without the entries that the
/// frontend proxy added for that peer. The remaining X-Forwarded-For entries are then subject to
/// `trusted_proxies`, as in proxy mode.
fn strip_frontend_hop<'a>(
    request: &RequestHead<'a>,
    frontend_peer: PeerInfo,
) -> (PeerInfo, Vec<Header<'a>>) {
    let mut hops: Vec<_> = request.iter_list_items(X_FORWARDED_FOR).collect();
    let last_hop = hops.pop();
    let is_tls = request.get("x-forwarded-proto").map(|scheme| matches!(scheme, b"https" | b"wss"));
    let peer = PeerInfo {
        address: last_hop.and_then(parse_forwarded_address),
        is_tls: is_tls.unwrap_or(frontend_peer.is_tls),
    };
    let is_set_by_frontend = |header: &Header| {
        header.name.eq_ignore_ascii_case(X_FORWARDED_FOR)
            || header.name.eq_ignore_ascii_case("x-real-ip") && Some(header.value) == last_hop
    };
    let other_headers =
        request.headers.iter().copied().filter(|header| !is_set_by_frontend(header));
    let earlier_hops = hops.into_iter().map(|value| Header { name: X_FORWARDED_FOR, value });
    (peer, other_headers.chain(earlier_hops).collect())
}

/// Whether the frontend proxy will relay the response for `path` to the client. Frontend proxies
/// also route variants such as `/a%2f../ROBOTS.txt`. If one were handled as an auth request, the
/// client would control all of its headers.
fn is_robots_txt_route(path: &[u8]) -> bool {
    let path: Vec<_> = percent_decode(path).map(|byte| byte.to_ascii_lowercase()).collect();
    memchr::memmem::find(&path, b"robots.txt").is_some()
}

fn parse_original_target<'a>(
    auth_request: &RequestHead<'a>,
) -> Result<Target<'a>, &'static FrontendConfigError> {
    match auth_request.get(X_FORWARDED_URI).ok_or(&MISSING_URI)? {
        uri @ ([b'/', ..] | b"*") => Ok(Target::new(uri)),
        // Caddy passes an absolute-form request target through unchanged.
        url => {
            let url = str::from_utf8(url).ok().filter(|url| url.contains("://"));
            url.map(Target::from_url).ok_or(&MISSING_URI)
        }
    }
}

/// Reconstructs the client request that `auth_request` describes.
fn build_original_request<'a>(
    auth_request: &RequestHead<'a>,
    target: &'a Target,
    frontend: FrontendProxy,
) -> Result<RequestHead<'a>, &'static FrontendConfigError> {
    // nginx passes through the client's value of any header that its config does not set, so such
    // a config must fail for ordinary clients. X-Original-URI is ignored for the same reason.
    let is_missing = |name| auth_request.get(name).is_none();
    if frontend == FrontendProxy::Nginx
        && [X_FORWARDED_METHOD, X_FORWARDED_HOST, X_FORWARDED_FOR].into_iter().any(is_missing)
    {
        return Err(&MISSING_NGINX_HEADER);
    }
    // A correctly configured frontend proxy may treat `#` as part of the path.
    if target.is_robots_txt() && !target.as_raw().contains(&b'#') {
        return Err(&ROBOTS_TXT_NOT_ROUTED);
    }
    let method =
        auth_request.get(X_FORWARDED_METHOD).and_then(|method| str::from_utf8(method).ok());
    Ok(RequestHead {
        method: method.unwrap_or(auth_request.method),
        target: target.as_raw(),
        authority: auth_request.get(X_FORWARDED_HOST).unwrap_or(auth_request.authority),
        headers: auth_request.headers,
    })
}

/// Filters `original`, unless `auth_path` names a different environment than the site has. The
/// frontend proxy selects the upstream, so production rules must never grant access to staging.
async fn filter_original_request(
    filter: &Arc<RequestFilter>,
    auth_path: &[u8],
    original: &RequestHead<'_>,
    peer: PeerInfo,
) -> Result<FilterResult, &'static FrontendConfigError> {
    let is_staging = parse_host_name(original.authority)
        .and_then(|host| Some(filter.load_runtime_config().find_site(&host)?.policy.is_staging()));
    match (auth_path.split(|&byte| byte == b'/').nth(1), is_staging) {
        (Some(b"staging"), Some(false)) | (Some(b"production"), Some(true)) => {
            Err(&ENVIRONMENT_MISMATCH)
        }
        _ => Ok(filter.filter_frontend_request(original, peer).await),
    }
}

/// Converts `response` to a form that `frontend` can relay.
pub fn adapt_response(frontend: FrontendProxy, mut response: LocalResponse) -> LocalResponse {
    if frontend != FrontendProxy::Nginx
        || matches!(response.status, StatusCode::OK | StatusCode::UNAUTHORIZED)
    {
        return response;
    }
    if matches!(response.status, StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS)
        && let Some(message) = response.format_message_header()
    {
        response = response.with_header(X_ROBOTGATE_MESSAGE, message);
    }
    if is_challenge_page(&response) || response.status == StatusCode::SEE_OTHER {
        // nginx closes the connection after an auth response that has a body.
        return LocalResponse::from_text(StatusCode::FORBIDDEN, "")
            .with_header(X_ROBOTGATE_STATUS, "challenge");
    }
    let actual_status = std::mem::replace(&mut response.status, StatusCode::FORBIDDEN);
    response.with_header(X_ROBOTGATE_STATUS, actual_status.as_str().to_owned())
}

/// Builds a 200 response with the headers that the frontend proxy copies to the upstream request
/// and to the client response.
fn build_allow_response(
    frontend: FrontendProxy,
    mut context: RequestContext,
    original: &RequestHead,
) -> LocalResponse {
    let mut response = LocalResponse::from_text(StatusCode::OK, "")
        .with_request_id(&context.request_id)
        .with_log_entry(context.log_entry.take())
        .with_header(X_REQUEST_ID, context.request_id.as_str().to_owned());
    for (name, value) in context.iter_identity_headers() {
        response = response.with_header(name, value.to_owned());
    }
    if context.site.policy.is_staging() {
        let authorization = original
            .get("authorization")
            .filter(|_| !context.auth_result.should_strip_authorization);
        response = add_upstream_cookies(response, original);
        for (name, value) in [
            (NOINDEX_HEADER.0, Some(NOINDEX_HEADER.1.into())),
            ("Authorization", authorization.map(decode_lossy)),
            ("Set-Cookie", context.auth_result.set_cookie.clone()),
        ] {
            if let Some(value) = value {
                response = response.with_header(name, value);
            }
        }
    } else if context.site.challenge.is_some() {
        response = add_pass_removal_headers(frontend, response, original);
    }
    response
}

/// Adds the headers with which the frontend proxy removes the pass from the upstream request. A
/// value that is not UTF-8 is left unchanged, because a response header would corrupt it.
fn add_pass_removal_headers(
    frontend: FrontendProxy,
    mut response: LocalResponse,
    original: &RequestHead,
) -> LocalResponse {
    if has_internal_cookie(original.get_all("cookie"))
        && original.get_all("cookie").all(|value| str::from_utf8(value).is_ok())
    {
        response =
            add_upstream_cookies(response, original).with_header(X_ROBOTGATE_REPLACE_COOKIE, "1");
    }
    // Traefik cannot rewrite a query, and would forward the header to the upstream.
    if frontend != FrontendProxy::Traefik
        && let Some((target, _)) = split_pass_parameter(original.target)
        && let Ok(target) = str::from_utf8(target)
    {
        response = response.with_header(X_ROBOTGATE_URI, target.to_owned());
    }
    response
}

/// Adds a Cookie header with the cookies of `request` except robotgate's, if there are any.
fn add_upstream_cookies(response: LocalResponse, request: &RequestHead) -> LocalResponse {
    let cookies = strip_internal_cookies(request.get_all("cookie"));
    if cookies.is_empty() {
        response
    } else {
        response.with_header("Cookie", decode_lossy(&cookies))
    }
}

fn decode_lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// An error in the frontend proxy's config. `status` is never 5xx, on which a frontend proxy may
/// fail open.
struct FrontendConfigError {
    status: StatusCode,
    message: &'static str,
    last_logged_at: Mutex<Option<Instant>>,
}

impl FrontendConfigError {
    const LOG_INTERVAL: Duration = Duration::from_mins(1);

    const fn new(status: StatusCode, message: &'static str) -> Self {
        Self { status, message, last_logged_at: Mutex::new(None) }
    }

    /// `message` is also logged, because nginx discards the response body.
    fn log_and_build_response(&self) -> LocalResponse {
        let mut last_logged_at = self.last_logged_at.lock();
        if last_logged_at.is_none_or(|logged_at| logged_at.elapsed() >= Self::LOG_INTERVAL) {
            *last_logged_at = Some(Instant::now());
            drop(last_logged_at);
            let status = self.status.as_u16();
            tracing::error!("invalid forward auth request (status {status}): {}", self.message);
        }
        LocalResponse::from_text(self.status, format!("robotgate: {}.\n", self.message))
    }
}
