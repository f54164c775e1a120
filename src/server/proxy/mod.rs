//! Forwards requests to upstreams.
//!
//! There are two paths. `direct` serves requests with no body and no upgrade. `hooks` passes the
//! others to pingora-proxy. Both use the same `attempts`, `failure` and header rewriting modules.

#[cfg(feature = "cli")]
mod attempts;
#[cfg(feature = "cli")]
mod body_progress;
#[cfg(feature = "cli")]
mod direct;
#[cfg(feature = "cli")]
mod failure;
mod header_list;
#[cfg(feature = "cli")]
mod hooks;
#[cfg(feature = "cli")]
mod lease;
mod pingora_request;
mod request_headers;
mod response;
mod response_headers;
#[cfg(feature = "cli")]
mod service;
#[cfg(feature = "cli")]
mod upstream_request;
mod visit;

#[cfg(feature = "cli")]
pub use self::{
    body_progress::{BodyProgress, BodyState, track_body_progress},
    direct::{ResponseWriter, forward_request},
    header_list::{BorrowedHeaders, HeaderList},
    pingora_request::PingoraRequest,
    response::build_response_header,
    service::Proxy,
    upstream_request::UpstreamRequest,
};
pub use visit::Visit;
