//! `robotgate probe`: fetches a deployed site as a search engine does. Reports what prevents a
//! production site from being indexed, or what allows a staging site to be indexed.

mod cache;
mod client;
mod command;
mod diff;
mod discovery;
mod findings;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod login;
mod page;
mod probe_url;
mod production;
mod redacting_parser;
mod robots_file;
mod runner;
mod session;
mod sitemap;
mod staging;
mod urls;

pub use command::{Args, run};
pub use probe_url::ProbeUrl;
pub use redacting_parser::RedactingParser;
pub use robots_file::download_robots_txt;
