//! Partitions the file descriptor limit between client and upstream connections.

use std::num::NonZeroU32;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

const DEFAULT_MAX_CONNECTIONS: u32 = 100_000;

pub struct FdLimits {
    pub max_client_connections: u32,
    /// Includes the idle ones. One HTTP/2 client connection can require 100.
    pub max_upstream_connections: usize,
    pub max_idle_upstream_connections: usize,
}

impl FdLimits {
    /// Raises the soft `RLIMIT_NOFILE` and reserves one upstream connection per client connection.
    /// `requested_connections` is the value of `limits.connections`.
    pub fn raise_and_partition(requested_connections: Option<NonZeroU32>) -> Self {
        let (soft_limit, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((1024, 1024));
        let raised_limit = hard_limit.min(1 << 20).max(soft_limit);
        let fd_limit = setrlimit(Resource::RLIMIT_NOFILE, raised_limit, hard_limit)
            .map_or(soft_limit, |()| raised_limit);
        let fd_limit = u32::try_from(fd_limit).unwrap_or(u32::MAX);
        let reserved_count = (fd_limit / 4).min(2048);
        let capacity = ((fd_limit - reserved_count) / 2).max(1);
        if let Some(requested_count) = requested_connections
            && requested_count.get() > capacity
        {
            tracing::warn!(
                "`limits.connections` is {requested_count}, but the file descriptor limit \
                 ({fd_limit}) allows only {capacity} connections"
            );
        }
        Self {
            max_client_connections: requested_connections
                .map_or(DEFAULT_MAX_CONNECTIONS, NonZeroU32::get)
                .min(capacity),
            max_upstream_connections: (capacity + reserved_count / 2) as usize,
            max_idle_upstream_connections: reserved_count as usize / 2,
        }
    }
}
