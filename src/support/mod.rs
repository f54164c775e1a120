//! General-purpose utilities. This layer imports no other.

pub mod error;
pub mod fs;
pub mod prefix_filter;
pub mod text;
pub mod thread_shards;
pub mod time;
pub mod value;
