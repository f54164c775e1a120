//! Renders a traffic summary. The live page and `replay --html` extend the same base template.

mod chart;
pub mod formatting;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod live_json;
mod live_page;
mod live_report;
mod query;

pub use chart::Chart;
pub use live_json::render_live_json;
pub use live_page::render_live_page;
pub use live_report::LiveReport;
pub use query::ReportQuery;
