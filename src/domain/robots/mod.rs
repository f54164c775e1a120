//! robots.txt parsing, matching, validation and linting.
//!
//! Matching follows RFC 9309, and Google's parser where the RFC does not specify the behavior.

mod budget;
pub mod composition;
#[cfg(test)]
mod corpus_tests;
mod corruption;
mod crawler_tokens;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod group;
mod index;
pub mod lint;
pub mod noindex;
mod outline;
mod part;
mod pattern;
mod pattern_set;
mod robots_txt;
pub mod syntax;
mod target;
mod traps;
mod validation_error;
pub mod validator;

pub use group::{Group, Groups, Permission, Rule, RuleMatch};
pub use part::{RobotsPart, format_line_location};
pub use pattern_set::PatternSet;
pub use robots_txt::{RobotsTxt, RobotsVersion};
pub use syntax::MAX_PARSED_BYTES;
pub use target::Target;
