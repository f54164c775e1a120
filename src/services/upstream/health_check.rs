//! Active health checks. Pingora's built-in checks each load the system's CAs and use one peer
//! template for every backend, so they are not used.

use std::sync::Arc;

use async_trait::async_trait;
use pingora_core::{Error, ErrorType, Result, protocols::http::v1::client::HttpSession};
use pingora_http::RequestHeader;
use pingora_load_balancing::{Backend, health_check::HealthCheck};
use tracing::{info, warn};

use super::UpstreamEndpoint;

/// Opens a connection and, if `path` is set, requires a 2xx or 3xx response for it.
pub(super) struct UpstreamHealthCheck {
    pub path: Option<String>,
    pub host: Option<String>,
}

#[async_trait]
impl HealthCheck for UpstreamHealthCheck {
    async fn check(&self, target: &Backend) -> Result<()> {
        let Some(endpoint) = target.ext.get::<Arc<UpstreamEndpoint>>() else { return Ok(()) };
        let mut session = HttpSession::new(endpoint.open_connection().await?);
        let Some(path) = &self.path else { return Ok(()) };
        let mut request = RequestHeader::build("GET", path.as_bytes(), None)?;
        request.insert_header("Host", self.host.as_ref().unwrap_or(&endpoint.authority))?;
        request.insert_header("User-Agent", "robotgate-health")?;
        request.insert_header("Connection", "close")?;
        session.read_timeout = endpoint.peer.options.total_connection_timeout;
        session.write_request_header(Box::new(request)).await?;
        session.finish_body().await?;
        session.read_response().await?;
        match session.resp_header().map_or(0, |response| response.status.as_u16()) {
            200..400 => Ok(()),
            status => Err(Error::new(ErrorType::HTTPStatus(status))),
        }
    }

    async fn health_status_change(&self, target: &Backend, is_healthy: bool) {
        if is_healthy {
            info!("upstream {} is healthy", target.addr)
        } else {
            warn!("upstream {} is unhealthy", target.addr)
        }
    }

    fn health_threshold(&self, _success: bool) -> usize {
        1
    }
}
