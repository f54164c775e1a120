//! The parts of an HTTP request that decisions depend on.

mod class;
mod client_info;
mod cookies;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod head;
mod id;

pub use class::RequestClass;
pub use client_info::{ClientInfo, PeerInfo, X_FORWARDED_FOR, parse_forwarded_address};
pub use cookies::{has_internal_cookie, strip_internal_cookies};
pub use head::{Header, RequestHead};
pub use id::{RequestId, X_REQUEST_ID};
