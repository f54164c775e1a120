//! Listeners, client connections and the request handlers: proxy, forward auth and admin.
//!
//! Pingora connects to upstreams and implements HTTP/2. Accepting, TLS, timeouts and shutdown are implemented here,
//! because Pingora's server has no connection limit or request header timeout, and keeps running
//! after a listener fails.

#[cfg(feature = "cli")]
mod admin;
#[cfg(feature = "cli")]
mod admin_bans;
#[cfg(feature = "cli")]
mod connection;
mod embed;
#[cfg(feature = "cli")]
mod fd_limits;
#[cfg(feature = "cli")]
mod forward_auth;
#[cfg(feature = "cli")]
mod lifecycle;
#[cfg(feature = "cli")]
mod listener;
mod proxy;
#[cfg(feature = "cli")]
mod signals;
#[cfg(feature = "cli")]
mod tls;
#[cfg(feature = "cli")]
mod worker;
#[cfg(feature = "cli")]
mod yield_once;

pub use embed::Robotgate;
#[cfg(feature = "cli")]
pub use lifecycle::Server;
pub use proxy::Visit;
