//! Per-listener state.

use std::sync::Arc;

use super::limiter::ConnectionLimiter;
use crate::{
    domain::request::RequestHead,
    runtime::{
        config::FrontendProxy,
        filter::{LocalResponse, RequestFilter},
    },
    server::{proxy::Proxy, tls::TlsAcceptor},
};

/// The state that one listener's connections share on one thread.
pub struct ListenerContext {
    pub filter: Arc<RequestFilter>,
    pub limiter: Arc<ConnectionLimiter>,
    pub service: Service,
    pub tls_acceptor: Option<TlsAcceptor>,
}

/// The handler for a listener's requests.
pub enum Service {
    Proxy(Arc<Proxy>),
    ForwardAuth(FrontendProxy),
    Local(Box<dyn Fn(&RequestHead) -> LocalResponse + Send + Sync>),
}
