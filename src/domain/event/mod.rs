//! The event model and its encoders, one per format.

mod access_log;
mod cef;
mod ecs;
mod field;
mod format;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod json;
mod mask;
mod model;
mod ocsf;
mod record;
#[cfg(test)]
mod tests;
mod writer;

pub use access_log::{AccessLogFormat, PartialLine, RequestFields, ResponseFields};
pub(crate) use field::{MAX_FIELD_BYTES, decode_field};
pub use format::EventFormat;
pub(crate) use mask::mask_path;
pub use model::{Event, EventPayload, RuleReference, Severity, ViolationEvent};
pub use record::EventRecord;
pub(crate) use writer::{format_address, format_timestamp};
