//! The disk spool of a network sink.
//!
//! The sink's worker appends encoded lines to a [`Backlog`], and a sender thread delivers them, so
//! that a blocked connection does not stop the worker from draining its queue. The backlog uses the
//! disk only while the destination fails or is slower than the events arrive.

mod backlog;
mod directory;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod orphans;
mod segment;
mod sender;
mod store;

pub use backlog::Backlog;
pub use orphans::sweep_orphans;
pub use sender::SpoolTransport;
pub use store::{SpoolStore, SpoolUsage};

/// The directory in `state`. Its suffix is the version of the layout and of the record format.
pub const SPOOL_DIRECTORY: &str = "spool.v1";
