//! Classifies a client by its User-Agent.
//!
//! A User-Agent is scanned once, from left to right. `words` tokenizes it. The `lexicon` matches
//! `catalogue` markers and browser `boilerplate`; all other words are searched for `keywords`. The
//! `scanner` resolves each word in context, and `identify` returns the first catalogued client or
//! else classifies by the accumulated signals. `cache` stores the results for recent User-Agents.

mod agent;
mod block_tokens;
mod boilerplate;
mod cache;
mod catalogue;
mod entry;
mod entry_list;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod identify;
mod identity;
mod keywords;
mod kind;
mod lexicon;
#[cfg(test)]
mod regression;
mod scanner;
mod words;

pub use agent::{Agent, RobotsTokens};
pub use cache::UserAgentCache;
pub use catalogue::Catalogue;
pub use entry::{CatalogueEntry, CrawlDelaySupport, CrawlerDeclaration};
pub use identity::Identity;
pub use kind::{Kind, Purpose};
