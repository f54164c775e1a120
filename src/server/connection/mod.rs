//! Client connections, from accept to close: limits, timeouts, HTTP/1 and HTTP/2.

mod accept;
mod context;
mod error;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod http1;
mod http1_codec;
mod http1_writer;
mod http2;
mod http2_stream;
mod limiter;
mod linger;
mod proxy_protocol;
mod transport;
mod upload;

pub use accept::accept_connections;
pub use context::{ListenerContext, Service};
pub use limiter::ConnectionLimiter;
