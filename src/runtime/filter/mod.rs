//! The request filter that the proxy, forward auth and embedders share. It collects a request's
//! attributes, calls the decision engine, and records the decision.

mod challenge;
mod challenge_events;
mod context;
mod dry_run;
mod proxy_detector;
mod recording;
mod redirect;
mod refusal;
mod request_filter;
mod response;
mod routing;
mod site_request;
#[cfg(test)]
mod tests;
mod tracking;
mod violation;

pub use context::RequestContext;
pub use dry_run::{DryRun, RoutedRequest};
pub use redirect::ListenerPorts;
pub use request_filter::{DecisionObserver, FilterResult, RequestFilter};
pub use response::{LocalResponse, NOINDEX_HEADER};

pub use crate::domain::request::X_FORWARDED_FOR;
