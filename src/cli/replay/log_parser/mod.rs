//! Reads and parses access logs. Each format's parser collects `fields`, which become an `entry`.
//! Values borrow from the line unless they contain an escape sequence.

mod alb;
mod combined;
mod entry;
mod envoy;
mod fields;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod json;
mod line;
mod log_format;
mod reader;
#[cfg(test)]
mod tests;
mod text;
mod timestamp;
mod w3c;

pub use entry::{LogEntry, LogParseError};
pub use log_format::LogFormat;
pub use reader::LogReader;
