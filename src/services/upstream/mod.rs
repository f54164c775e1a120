//! Upstream servers: name resolution, health checks, round-robin selection and connections.

mod address;
mod config;
mod connection;
mod connection_pool;
mod discovery;
mod endpoint;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod health_check;
mod pool;
mod response_head;

pub use address::{ParseUpstreamError, UpstreamAddress};
pub use config::UpstreamConfig;
pub use connection::UpstreamConnection;
pub use connection_pool::{CONNECTION_LIMIT_TIMEOUT, ConnectionPool, ReusePolicy};
pub use endpoint::{MissingCaPathError, UpstreamEndpoint, initialize_connector};
pub use pool::{EndpointHandle, UpstreamPool};
pub use response_head::{ResponseHead, is_interim};
