//! Limits the number of connections, and closes idle ones on timeout, eviction or shutdown.

use std::{
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    sync::{AcquireError, Notify, OwnedSemaphorePermit, Semaphore, watch},
    time::{Instant, Sleep, sleep, sleep_until, timeout},
};

use super::error::ConnectionError;
use crate::runtime::config::ConnectionLimits;

/// Minimum idle time before eviction or draining closes a connection. It lets a request in transit
/// arrive, and keeps busy connections from accessing state that is shared between threads.
const IDLE_GRACE_PERIOD: Duration = Duration::from_millis(400);

/// Interval between eviction signals for one queued connection. A signal can have no effect:
/// concurrent ones are merged, and the receiver may still be sending a response.
const EVICTION_INTERVAL: Duration = Duration::from_millis(500);

/// The connection limit of a set of listeners.
pub struct ConnectionLimiter {
    pub limits: ConnectionLimits,
    capacity: u32,
    permits: Arc<Semaphore>,
    connection_gauge: Gauge,
    /// Wakes the longest-idle connection, which then closes.
    eviction: Notify,
    /// Number of accepted connections that are waiting for a permit.
    queued_count: AtomicUsize,
    draining: watch::Sender<bool>,
    /// Equal to the value of `draining`, which cannot be read without writing to its lock.
    is_draining: AtomicBool,
}

/// Held by a connection for its lifetime.
pub struct ConnectionPermit {
    limiter: Arc<ConnectionLimiter>,
    /// Reused, because resetting a timer is much cheaper than creating one.
    timer: Pin<Box<Sleep>>,
    _permit: OwnedSemaphorePermit,
}

impl ConnectionLimiter {
    pub fn new(limits: ConnectionLimits, capacity: u32, connection_gauge: Gauge) -> Arc<Self> {
        let permits = Arc::new(Semaphore::new(capacity as usize));
        let (eviction, queued_count, draining, is_draining) = Default::default();
        Arc::new(Self {
            limits,
            capacity,
            permits,
            connection_gauge,
            eviction,
            queued_count,
            draining,
            is_draining,
        })
    }

    /// Acquires a connection permit. At `capacity`, evicts the longest-idle connection. The future
    /// must be polled to completion.
    pub async fn acquire_permit(&self) -> Result<OwnedSemaphorePermit, AcquireError> {
        if let Ok(permit) = self.permits.clone().try_acquire_owned() {
            return Ok(permit);
        }
        self.queued_count.fetch_add(1, SeqCst);
        let mut acquisition = pin!(self.permits.clone().acquire_owned());
        let result = loop {
            if self.is_at_capacity() {
                self.eviction.notify_one();
            }
            if let Ok(result) = timeout(EVICTION_INTERVAL, &mut acquisition).await {
                break result;
            }
        };
        self.queued_count.fetch_sub(1, SeqCst);
        result
    }

    /// Whether a new connection is waiting for a permit. A connection that is never idle must then
    /// close after its next response.
    pub fn has_queued_connections(&self) -> bool {
        self.queued_count.load(SeqCst) > 0
    }

    /// Whether an HTTP/1 connection may stay open after the response that is being sent.
    pub fn allows_keep_alive(&self) -> bool {
        !self.is_draining.load(SeqCst) && !self.has_queued_connections()
    }

    /// Whether a new connection would have to wait for a permit. Always false while draining.
    pub fn is_at_capacity(&self) -> bool {
        self.permits.available_permits() == 0 && !self.is_draining.load(SeqCst)
    }

    pub fn get_connection_count(&self) -> i64 {
        self.connection_gauge.get()
    }

    /// From now on, closes each connection as soon as it is idle.
    pub fn start_drain(&self) {
        self.is_draining.store(true, SeqCst);
        self.draining.send_replace(true);
    }

    /// Returns a receiver whose value becomes `true` when draining starts.
    pub fn subscribe_to_drain(&self) -> watch::Receiver<bool> {
        self.draining.subscribe()
    }

    /// Resolves once draining has started.
    pub async fn wait_for_drain(&self) {
        let _ = self.subscribe_to_drain().wait_for(|&is_draining| is_draining).await;
    }

    /// Resolves when the last connection has closed.
    pub async fn wait_until_empty(&self) {
        let _ = self.permits.acquire_many(self.capacity).await;
    }

    /// Resolves when a new connection needs the caller's permit.
    pub async fn wait_for_eviction(&self) {
        loop {
            self.eviction.notified().await;
            // `Notify` stores a signal that had no receiver, even after a permit became available.
            if self.has_queued_connections() {
                return;
            }
        }
    }

    async fn wait_for_close_reason(&self, start: Instant, timeout: Duration) -> ConnectionError {
        tokio::select! {
            () = sleep_until(start + timeout) => ConnectionError::Timeout(timeout),
            () = self.wait_for_eviction() => ConnectionError::Evicted,
            () = self.wait_for_drain() => ConnectionError::Draining,
        }
    }
}

impl ConnectionPermit {
    /// Creates a timer, so it must be called on the thread that will serve the connection.
    pub fn new(limiter: Arc<ConnectionLimiter>, permit: OwnedSemaphorePermit) -> Self {
        limiter.connection_gauge.inc();
        Self { limiter, timer: Box::pin(sleep(IDLE_GRACE_PERIOD)), _permit: permit }
    }

    /// Awaits `client_io`. Fails if `timeout` expires, the connection is evicted or draining
    /// starts first.
    pub async fn wait_for_client<T>(
        &mut self,
        timeout: Duration,
        client_io: impl Future<Output = T>,
    ) -> Result<T, ConnectionError> {
        let close_reason = async {
            let start = Instant::now();
            self.timer.as_mut().reset(start + IDLE_GRACE_PERIOD.min(timeout));
            self.timer.as_mut().await;
            Box::pin(self.limiter.wait_for_close_reason(start, timeout)).await
        };
        tokio::select! {
            biased;
            output = client_io => Ok(output),
            error = close_reason => Err(error),
        }
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.limiter.connection_gauge.dec();
    }
}
