//! Logs a request that could not be proxied, and builds its error response.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use http::StatusCode;
use pingora_core::{Error, ErrorSource, ErrorType};

use super::attempts::{UpstreamAttempts, is_timeout};
use crate::{
    runtime::filter::{LocalResponse, RequestContext},
    support::time::Timestamp,
};

/// Rate limit for logging upstream errors, since an outage fails every request.
const ERROR_LOG_INTERVAL: Duration = Duration::from_secs(1);

/// A request that could not be proxied, after its last attempt.
pub struct Failure {
    /// `None` if the response has started, or the client has disconnected.
    pub(super) status: Option<StatusCode>,
}

impl Failure {
    /// Logs `error`, and maps it to a status.
    pub(super) fn report(
        error: &Error,
        context: Option<&RequestContext>,
        attempts: &UpstreamAttempts,
        has_response_started: bool,
    ) -> Self {
        use ErrorType::{ConnectionClosed, H2Error, ReadError, WriteError, WriteTimedout};
        match context.filter(|_| *error.esource() == ErrorSource::Upstream) {
            Some(context) => log_upstream_error(error, context, attempts),
            None => tracing::debug!("request failed: {}", error.root_etype().as_str()),
        }
        let status = match (error.esource(), error.etype()) {
            _ if has_response_started => None,
            (
                ErrorSource::Downstream,
                ReadError | WriteError | WriteTimedout | ConnectionClosed | H2Error,
            ) => None,
            (ErrorSource::Downstream, _) => Some(StatusCode::BAD_REQUEST),
            _ if is_timeout(error) => Some(StatusCode::GATEWAY_TIMEOUT),
            _ => Some(StatusCode::BAD_GATEWAY),
        };
        Self { status }
    }

    /// Returns the response to send, if any. It takes the access log entry from `context`.
    pub fn build_response<'a>(
        &self,
        context: &mut RequestContext,
        accept_values: impl Iterator<Item = &'a [u8]>,
    ) -> Option<LocalResponse> {
        let status = self.status?;
        context.record_response_status(status.as_u16());
        let response = LocalResponse::from_status(status)
            .with_request_id(&context.request_id)
            .with_site_headers(&context.site.policy)
            .with_site_settings(&context.site, accept_values);
        Some(response.with_log_entry(context.log_entry.take()))
    }
}

/// Rejects a 101 response unless the request `is_upgrade`.
pub fn validate_final_status(status: StatusCode, is_upgrade: bool) -> pingora_core::Result<()> {
    if status == StatusCode::SWITCHING_PROTOCOLS && !is_upgrade {
        return Err(Error::new_up(ErrorType::InvalidHTTPHeader));
    }
    Ok(())
}

/// Logs only the type of `error`, because its context may contain the request.
fn log_upstream_error(error: &Error, context: &RequestContext, attempts: &UpstreamAttempts) {
    static NEXT_LOG_TIME: AtomicU64 = AtomicU64::new(0);
    let now = Timestamp::now();
    let advance_if_due = |next_time| (now.0 >= next_time).then_some((now + ERROR_LOG_INTERVAL).0);
    if NEXT_LOG_TIME.try_update(Relaxed, Relaxed, advance_if_due).is_ok() {
        let address =
            attempts.get_address().map(|address| format!(" {address}")).unwrap_or_default();
        let (site, cause) = (context.site.policy.name(), error.root_etype().as_str());
        tracing::warn!(
            "site {site}: request to upstream{address} failed: {cause} (request id {})",
            context.request_id
        );
    }
}
