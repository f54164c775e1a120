//! Selects the endpoint and the timeout for each attempt at a request, and decides on retries.

use std::{io, time::Duration};

use pingora_core::{Error, ErrorSource, ErrorType, Result, protocols::l4::socket::SocketAddr};

use crate::{
    runtime::filter::RequestContext,
    services::upstream::{
        CONNECTION_LIMIT_TIMEOUT, EndpointHandle, ReusePolicy, UpstreamEndpoint, UpstreamPool,
    },
};

/// Maximum number of addresses and stale pooled connections to try for one request.
pub const MAX_ATTEMPTS: usize = 16;

/// Maximum retries of a request that an upstream may have read. It is low because the request may
/// be what crashes the upstream.
const MAX_RESENDS: u8 = 2;

/// The attempts at one request.
#[derive(Default)]
pub struct UpstreamAttempts {
    /// The endpoint of the latest attempt.
    endpoint: Option<EndpointHandle>,
    failed_addresses: Vec<SocketAddr>,
    is_idempotent: bool,
    attempt_count: usize,
    resend_count: u8,
    /// Set after a pooled connection was stale, because the rest of the pool may be stale too.
    should_bypass_pool: bool,
}

/// How far a failed attempt got.
#[derive(Clone, Copy)]
pub enum FailureStage {
    Connecting,
    Connected {
        is_reused: bool,
        /// The client has been sent an interim or final head.
        has_response_started: bool,
        /// Part of the request body is no longer buffered.
        is_body_lost: bool,
    },
}

impl UpstreamAttempts {
    /// Selects an endpoint that has not failed.
    pub fn start_attempt(
        &mut self,
        upstreams: &UpstreamPool,
        is_idempotent: bool,
        has_body: bool,
    ) -> Result<(&EndpointHandle, ReusePolicy)> {
        self.attempt_count += 1;
        self.is_idempotent = is_idempotent;
        let endpoint = upstreams.select_endpoint(&self.failed_addresses);
        let endpoint = endpoint.ok_or_else(|| Error::new_up(ErrorType::ConnectNoRoute))?;
        let policy = match (self.should_bypass_pool, is_idempotent && !has_body) {
            (true, _) => ReusePolicy::Never,
            (false, true) => ReusePolicy::Any,
            (false, false) => ReusePolicy::Recent,
        };
        Ok((self.endpoint.insert(endpoint), policy))
    }

    pub fn endpoint(&self) -> Option<&UpstreamEndpoint> {
        self.endpoint.as_deref()
    }

    pub fn get_address(&self) -> Option<&SocketAddr> {
        self.endpoint.as_ref().map(|endpoint| &endpoint.address)
    }

    /// Records that the latest attempt failed with `error`. Returns whether to retry: on another
    /// address, or else on a new connection to the same address.
    pub fn try_prepare_retry(
        &mut self,
        upstreams: &UpstreamPool,
        error: &Error,
        stage: FailureStage,
    ) -> bool {
        let (is_retry_allowed, may_be_stale) = match stage {
            FailureStage::Connecting => {
                let is_client_gone = *error.esource() == ErrorSource::Downstream;
                (!is_client_gone && *error.root_etype() != CONNECTION_LIMIT_TIMEOUT, false)
            }
            FailureStage::Connected { is_reused, has_response_started, is_body_lost } => {
                let can_resend = self.is_idempotent && !has_response_started && !is_body_lost;
                self.resend_count += 1;
                let is_upstream_fault =
                    *error.esource() == ErrorSource::Upstream && !is_timeout(error);
                (can_resend && is_upstream_fault && self.resend_count <= MAX_RESENDS, is_reused)
            }
        };
        if !is_retry_allowed || self.attempt_count >= MAX_ATTEMPTS {
            return false;
        }
        self.failed_addresses.extend(self.get_address().cloned());
        if upstreams.has_untried_address(&self.failed_addresses) {
            return true;
        }
        // A pooled connection may be stale although its upstream is healthy.
        if may_be_stale {
            self.failed_addresses.pop();
            self.should_bypass_pool = true;
        }
        may_be_stale
    }
}

pub fn is_timeout(error: &Error) -> bool {
    use ErrorType::{ConnectTimedout, ReadTimedout, TLSHandshakeTimedout, WriteTimedout};
    matches!(error.etype(), ConnectTimedout | ReadTimedout | TLSHandshakeTimedout | WriteTimedout)
        || *error.root_etype() == CONNECTION_LIMIT_TIMEOUT
        || error.root_cause().downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::TimedOut)
}

/// Returns `stream_timeout` for an upgrade or an event stream, and otherwise `read_timeout`.
pub fn select_read_timeout<'a>(
    context: &RequestContext,
    accept_values: impl Iterator<Item = &'a [u8]>,
    is_upgrade: bool,
) -> Duration {
    let config = context.get_upstream_pool().config();
    if is_upgrade || accepts_event_stream(accept_values) {
        config.stream_timeout
    } else {
        config.read_timeout
    }
}

/// Whether one of `accept_values` lists `text/event-stream` with a nonzero weight.
fn accepts_event_stream<'a>(mut accept_values: impl Iterator<Item = &'a [u8]>) -> bool {
    let is_zero_weight = |parameter: &[u8]| match parameter.trim_ascii() {
        [b'q' | b'Q', b'=', weight @ ..] => weight.iter().all(|byte| matches!(byte, b'0' | b'.')),
        _ => false,
    };
    let is_event_stream = |media_range: &[u8]| {
        let mut parts = media_range.split(|&byte| byte == b';');
        parts
            .next()
            .is_some_and(|name| name.trim_ascii().eq_ignore_ascii_case(b"text/event-stream"))
            && !parts.any(is_zero_weight)
    };
    accept_values.any(|value| {
        // A vectorized search excludes a browser's long header without parsing it.
        memchr::memchr_iter(b'-', value).any(|index| matches!(value[..index], [.., b't' | b'T']))
            && value.split(|&byte| byte == b',').any(is_event_stream)
    })
}
