//! The fuzz check for the report's query and its files in `state`.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use super::{
    LiveReport, ReportQuery, live_report::ServerStatus, render_live_json, render_live_page,
};
use crate::{
    fuzz::{FuzzCheck, join_fields, split_fields},
    runtime::stats::LiveStats,
    support::time::Timestamp,
};

/// More requests than a server handles in one window.
const MAX_COUNT: u64 = 1 << 40;
const KEYS_WITHOUT_COUNT: [&str; 3] = ["index", "name_hash", "width_seconds"];

const WINDOW_SEED: &str = r#"{"format":1,"data":{"index":2,"sites":{"<fuzz>":{
    "time_range":[7200000000000,7300000000000],"click_count":1,
    "counts_by_kind":{"crawler":{"requests":9,"violations":4,"bytes":5,"logged":1}},
    "counts_by_purpose":{"seo":{"requests":9,"refused":2,"challenged":1}},
    "timeline":{"width_seconds":30,"buckets":[[7200000000000,{"requests":9}]]},
    "uncatalogued_clients":{"exact":true,"rows":[[
    {"name_hash":1,"kind":"crawler","is_catalogued":false,"is_impostor":false},
    {"name":"<fuzz>","kind":"crawler","purpose":"seo","impostor":false,"fetched_robots":true,
    "requests":9,"violations":4}]]},
    "rules":{"exact":false,"rows":[{"site":"<fuzz>","reason":"disallowed","pattern":"/<fuzz>",
    "group":"*","line":2,"violations":4}]},
    "paths":{"exact":true,"rows":[{"site":"a","path":"<fuzz>","has_query":true,"requests":4}]},
    "addresses":{"exact":true,"rows":[{"address":"<fuzz>","kind":"tool","requests":4}]}}}}}"#;
const REFUSALS_SEED: &str = r#"{"format":1,"data":[{"time":"1970-01-01T02:00:00Z",
    "request_id":"a","status":403,"address":"::1","client":"<fuzz>","rule":null,
    "target":{"site":"<fuzz>","path":"/<fuzz>","has_query":false,"requests":1}}]}"#;

impl FuzzCheck {
    pub(crate) const REPORT: Self = Self {
        check_input: check_report,
        build_seeds: || {
            vec![
                join_fields(&[WINDOW_SEED, "period=day&refresh=0"]),
                join_fields(&[REFUSALS_SEED, "site=%3Cfuzz%3E&id=a"]),
            ]
        },
    };
}

/// The report renders any stored content, and stored text does not become markup.
fn check_report(input: &[u8]) {
    thread_local! {
        static DIRECTORY: TempDir = tempfile::tempdir().expect("a directory can be created");
    }
    let [file, query] = split_fields(input);
    let query = ReportQuery::parse(query).unwrap_or_default();
    let Some(mut record) = serde_json::from_slice(file).ok().filter(Value::is_object) else {
        return;
    };
    limit_counts(&mut record);
    let directory = DIRECTORY.with(|directory| directory.path().join("report"));
    fs::create_dir_all(&directory).expect("the directory is writable");
    for file_name in ["3600s-2.json", "refusals.json"] {
        fs::write(directory.join(file_name), record.to_string()).expect("the file is writable");
    }
    let now = Timestamp(7_400_000_000_000);
    let snapshot = LiveStats::new(directory.parent()).build_snapshot(&query.stats, now);
    let report = LiveReport { query, snapshot, status: ServerStatus::default() };
    assert!(!render_live_page(&report).contains("<fuzz"));
    assert!(render_live_json(&report).is_ok());
}

/// The sums of counts do not saturate, so larger counts would fail the overflow checks.
fn limit_counts(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(limit_counts),
        Value::Object(fields) => {
            for (key, value) in fields {
                match value.as_u64().filter(|_| !KEYS_WITHOUT_COUNT.contains(&key.as_str())) {
                    Some(count) => *value = count.min(MAX_COUNT).into(),
                    None => limit_counts(value),
                }
            }
        }
        _ => {}
    }
}
