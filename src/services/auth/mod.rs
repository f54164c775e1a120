//! Authentication for staging sites.

mod attempt;
mod authenticator;
mod basic;
mod cookie;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod htpasswd;

pub use attempt::LoginAttempt;
pub use authenticator::{AuthResult, Authenticator};
pub use htpasswd::Htpasswd;
