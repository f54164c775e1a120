//! One worker thread's state for both forwarding paths.

use std::sync::Arc;

use pingora_core::server::configuration::ServerConf;
use pingora_proxy::{HttpProxy, http_proxy};
use tokio::sync::{Semaphore, watch};

use super::{attempts::MAX_ATTEMPTS, hooks::ProxyHooks};
use crate::{
    runtime::filter::RequestFilter,
    server::fd_limits::FdLimits,
    services::upstream::{ConnectionPool, MissingCaPathError, initialize_connector},
};

pub struct Proxy {
    pub(super) filter: Arc<RequestFilter>,
    pub(super) connection_pool: Arc<ConnectionPool>,
    /// Serves the requests that [`forward_request`](super::forward_request) does not.
    pub pingora_proxy: Arc<HttpProxy<ProxyHooks>>,
}

impl Proxy {
    /// Builds one proxy per thread, each with its own pool of upstream connections.
    pub fn build_for_threads(
        filter: &Arc<RequestFilter>,
        draining: &watch::Receiver<bool>,
        thread_count: usize,
        fd_limits: &FdLimits,
    ) -> Result<Vec<Arc<Self>>, MissingCaPathError> {
        initialize_connector()?;
        let max_idle_count = (fd_limits.max_idle_upstream_connections / thread_count).max(1);
        let permits = Arc::new(Semaphore::new(fd_limits.max_upstream_connections));
        let server_config =
            Arc::new(ServerConf { max_retries: MAX_ATTEMPTS, ..ServerConf::default() });
        let build_proxy = |_| {
            let connection_pool = ConnectionPool::new(permits.clone(), max_idle_count);
            let hooks = ProxyHooks {
                filter: filter.clone(),
                connection_pool: connection_pool.clone(),
                draining: draining.clone(),
            };
            let pingora_proxy = Arc::new(http_proxy(&server_config, hooks));
            Arc::new(Self { filter: filter.clone(), connection_pool, pingora_proxy })
        };
        Ok((0..thread_count).map(build_proxy).collect())
    }
}
