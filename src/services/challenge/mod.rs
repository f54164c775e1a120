//! The challenge page, its form, and the pass that submitting the form earns.

mod cookie;
mod form;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod page;
mod service;
mod signer;
mod translations;

pub use cookie::{PASS_COOKIE_NAME, TEST_COOKIE, TEST_COOKIE_NAME, format_pass_cookie};
pub use form::{FormMethod, FormSubmission, format_location, is_form_post, split_pass_parameter};
pub use page::ChallengePage;
pub use service::ChallengeService;
pub use signer::{PassSigner, TokenKind};
