//! Prometheus metrics. No label value is derived from client input.

mod exposition;
mod labels;
mod registry;
mod sharded;

pub use exposition::MetricsSnapshot;
pub use registry::{Metrics, RequestCounters};
