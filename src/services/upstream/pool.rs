//! Selects an upstream for each request, and keeps addresses and health up to date.

use std::{
    ops::Deref,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use pingora_core::protocols::l4::socket::SocketAddr;
use pingora_load_balancing::{Backend, Backends};
use tokio::time::{Instant, sleep};
use url::Host;

use super::{
    UpstreamAddress, UpstreamConfig, UpstreamEndpoint, discovery::DnsDiscovery,
    endpoint::EndpointError, health_check::UpstreamHealthCheck,
};
use crate::support::thread_shards::ThreadShards;

const HEALTH_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const RESOLVE_INTERVAL: Duration = Duration::from_secs(10);

/// The upstreams of one or more sites.
pub struct UpstreamPool {
    config: UpstreamConfig,
    backends: Backends,
    /// Incremented after each change to the addresses in `backends`.
    generation: AtomicUsize,
    /// Each thread selects from its own list, so that a request writes no shared memory.
    rotations: ThreadShards<Rotation>,
    /// Starts each new rotation at a different address.
    rotation_count: AtomicUsize,
    is_started: AtomicBool,
}

/// One thread's round-robin state.
#[derive(Default)]
struct Rotation {
    generation: usize,
    endpoints: Vec<EndpointHandle>,
    next_index: usize,
}

/// Dereferences to an endpoint. Its reference count belongs to one thread.
#[derive(Clone)]
pub struct EndpointHandle(Arc<HandleState>);

struct HandleState {
    backend: Backend,
    endpoint: Arc<UpstreamEndpoint>,
}

impl EndpointHandle {
    fn new(backend: &Backend) -> Option<Self> {
        let mut backend = backend.clone();
        let endpoint = backend.ext.remove()?;
        Some(Self(Arc::new(HandleState { backend, endpoint })))
    }
}

impl Deref for EndpointHandle {
    type Target = UpstreamEndpoint;

    fn deref(&self) -> &UpstreamEndpoint {
        &self.0.endpoint
    }
}

impl UpstreamPool {
    /// Performs no network I/O until [`start_discovery`](Self::start_discovery).
    pub fn new(config: UpstreamConfig) -> Result<Self, EndpointError> {
        let templates =
            config.addresses.iter().map(|address| UpstreamEndpoint::new(address, &config));
        let discovery = DnsDiscovery::new(templates.collect::<Result<_, _>>()?);
        let mut backends = Backends::new(Box::new(discovery));
        backends.set_health_check(Box::new(UpstreamHealthCheck {
            path: config.health_path.clone(),
            host: config.health_host.clone(),
        }));
        let (generation, rotations, rotation_count, is_started) = Default::default();
        Ok(Self { config, backends, generation, rotations, rotation_count, is_started })
    }

    pub fn config(&self) -> &UpstreamConfig {
        &self.config
    }

    /// Returns the next healthy endpoint that is not in `failed`. If there is none, returns an
    /// unhealthy one, because a health check can be wrong or stale.
    pub fn select_endpoint(&self, failed: &[SocketAddr]) -> Option<EndpointHandle> {
        let (mut rotation, generation) =
            (self.rotations.lock_local(), self.generation.load(SeqCst));
        if rotation.generation != generation {
            let endpoints =
                self.backends.get_backend().iter().filter_map(EndpointHandle::new).collect();
            let next_index = self.rotation_count.fetch_add(1, SeqCst);
            *rotation = Rotation { generation, endpoints, next_index };
        }
        let Rotation { endpoints, next_index, .. } = &mut *rotation;
        let mut untried_indexes = (*next_index..*next_index + endpoints.len())
            .map(|index| index % endpoints.len())
            .filter(|&index| !failed.contains(&endpoints[index].address));
        let is_healthy = |&index: &usize| {
            endpoints.len() == 1 || self.backends.ready(&endpoints[index].0.backend)
        };
        let index = untried_indexes.clone().find(is_healthy).or_else(|| untried_indexes.next())?;
        *next_index = index + 1;
        Some(endpoints[index].clone())
    }

    pub fn has_untried_address(&self, failed: &[SocketAddr]) -> bool {
        self.backends.get_backend().iter().any(|backend| !failed.contains(&backend.addr))
    }

    async fn resolve_addresses(&self) {
        let mut has_changed = false;
        // `DnsDiscovery` never returns an error.
        _ = self.backends.update(|_| has_changed = true).await;
        self.generation.fetch_add(has_changed.into(), SeqCst);
    }

    /// Resolves the addresses and spawns the task that refreshes them. Later calls do nothing.
    pub async fn start_discovery(self: &Arc<Self>) {
        if self.is_started.swap(true, SeqCst) {
            return;
        }
        self.resolve_addresses().await;
        let is_static = matches!(
            self.config.addresses[..],
            [] | [UpstreamAddress::Unix(_)
                | UpstreamAddress::Tcp { host: Host::Ipv4(_) | Host::Ipv6(_), .. }]
        );
        if !is_static {
            tokio::spawn(refresh_backends(Arc::downgrade(self)));
        }
    }
}

/// Runs health checks and DNS lookups until `pool` is dropped.
async fn refresh_backends(pool: Weak<UpstreamPool>) {
    let mut resolved_at = Instant::now();
    while let Some(pool) = pool.upgrade() {
        let backends = &pool.backends;
        // With one address, a health check cannot affect selection.
        if backends.get_backend().len() > 1 {
            backends.run_health_check(true).await;
        }
        sleep(HEALTH_CHECK_INTERVAL).await;
        // An unhealthy upstream may have a new address, so resolve early.
        let current_backends = backends.get_backend();
        if resolved_at.elapsed() >= RESOLVE_INTERVAL
            || current_backends.is_empty()
            || !current_backends.iter().all(|backend| backends.ready(backend))
        {
            pool.resolve_addresses().await;
            resolved_at = Instant::now();
        }
    }
}
