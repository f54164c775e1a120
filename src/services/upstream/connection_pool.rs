//! One thread's idle upstream connections.
//!
//! Pingora's pool spawns a task for each idle connection. This one checks a connection when it is
//! taken, and has one task that closes the expired ones.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use pingora_core::{Error, ErrorType, Result};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};

use super::{connection::UpstreamConnection, endpoint::UpstreamEndpoint};

/// The error for a request that waited `read_timeout` for a file descriptor.
pub const CONNECTION_LIMIT_TIMEOUT: ErrorType = ErrorType::new("UpstreamConnectionLimit");

/// Shorter than common servers' keep-alive timeouts (Gunicorn 2 s, Node 5 s).
const IDLE_TIMEOUT: Duration = Duration::from_millis(1900);

/// Far below any keep-alive timeout, so that no request is sent on a connection that the upstream
/// is closing. Connections are still reused at request rates where connecting would be costly.
const RECENT_IDLE_TIMEOUT: Duration = Duration::from_millis(20);

const EXPIRY_INTERVAL: Duration = Duration::from_millis(250);

/// Which idle connections a request may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReusePolicy {
    /// For a request that can be resent if the connection is stale.
    Any,
    /// Only a connection that has just been released, and that either has survived a reuse or last
    /// carried such a request. Some upstreams close after each response without saying so.
    Recent,
    Never,
}

pub struct ConnectionPool {
    /// Shared by every thread's pool. Each open connection holds one permit.
    permits: Arc<Semaphore>,
    max_idle_count: usize,
    state: Mutex<PoolState>,
}

#[derive(Default)]
struct PoolState {
    /// A stack for each `pool_key`, with the most recently released connection last.
    stacks: HashMap<u64, Vec<IdleConnection>>,
    idle_count: usize,
    is_expiry_running: bool,
}

struct IdleConnection {
    connection: Box<UpstreamConnection>,
    released_at: Instant,
    /// Whether [`ReusePolicy::Recent`] accepts it.
    is_trusted: bool,
}

impl ConnectionPool {
    pub fn new(permits: Arc<Semaphore>, max_idle_count: usize) -> Arc<Self> {
        Arc::new(Self { permits, max_idle_count, state: Mutex::default() })
    }

    /// Returns an idle connection to `endpoint` that `policy` accepts, or else opens one.
    pub async fn acquire_connection(
        &self,
        endpoint: &UpstreamEndpoint,
        policy: ReusePolicy,
    ) -> Result<Box<UpstreamConnection>> {
        match self.take_idle_connection(endpoint.pool_key, policy) {
            Some(connection) => Ok(connection),
            None => Box::pin(self.open_connection(endpoint)).await,
        }
    }

    /// Keeps `connection`, which was acquired with `policy` and whose response is complete, for
    /// another request.
    pub fn release_connection(
        self: &Arc<Self>,
        endpoint: &UpstreamEndpoint,
        policy: ReusePolicy,
        mut connection: Box<UpstreamConnection>,
    ) {
        let is_trusted = connection.is_reused() || policy == ReusePolicy::Recent;
        let mut state = self.state.lock();
        // Without a free permit, a request may be waiting for this connection to close.
        if !connection.finish_exchange()
            || state.idle_count >= self.max_idle_count
            || self.permits.available_permits() == 0
        {
            return;
        }
        let idle_connection =
            IdleConnection { connection, released_at: Instant::now(), is_trusted };
        state.stacks.entry(endpoint.pool_key).or_default().push(idle_connection);
        state.idle_count += 1;
        if !std::mem::replace(&mut state.is_expiry_running, true) {
            tokio::spawn(self.clone().close_expired_connections());
        }
    }

    fn take_idle_connection(
        &self,
        pool_key: u64,
        policy: ReusePolicy,
    ) -> Option<Box<UpstreamConnection>> {
        let idle_timeout = match policy {
            ReusePolicy::Any => IDLE_TIMEOUT,
            ReusePolicy::Recent => RECENT_IDLE_TIMEOUT,
            ReusePolicy::Never => return None,
        };
        let mut state = self.state.lock();
        loop {
            let is_eligible =
                |idle: &mut IdleConnection| idle.is_trusted || policy == ReusePolicy::Any;
            let IdleConnection { mut connection, released_at, .. } =
                state.stacks.get_mut(&pool_key)?.pop_if(is_eligible)?;
            state.idle_count -= 1;
            // The new connection replaces this one, so that infrequent uploads do not fill the pool.
            if released_at.elapsed() > idle_timeout {
                return None;
            }
            if connection.is_idle() {
                return Some(connection);
            }
        }
    }

    async fn open_connection(
        &self,
        endpoint: &UpstreamEndpoint,
    ) -> Result<Box<UpstreamConnection>> {
        let permit = timeout(endpoint.read_timeout, self.permits.clone().acquire_owned()).await;
        let permit = permit.map_err(|_| Error::new(CONNECTION_LIMIT_TIMEOUT))?;
        let mut connection = endpoint.open_connection().await?;
        connection.permit = permit.ok();
        Ok(connection)
    }

    /// Runs until the pool is empty.
    async fn close_expired_connections(self: Arc<Self>) {
        loop {
            sleep(EXPIRY_INTERVAL).await;
            let (mut state, now) = (self.state.lock(), Instant::now());
            state.stacks.retain(|_, stack| {
                stack.retain(|idle| now - idle.released_at <= IDLE_TIMEOUT);
                !stack.is_empty()
            });
            state.idle_count = state.stacks.values().map(Vec::len).sum();
            if state.idle_count == 0 {
                state.is_expiry_running = false;
                return;
            }
        }
    }
}
