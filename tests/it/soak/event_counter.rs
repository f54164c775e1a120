//! Counts the events that one sink received, deduplicated by `event.id`.

use std::{collections::HashSet, fmt};

use parking_lot::Mutex;
use serde_json::Value;

/// The path of the test's final violation, which marks the end of the event stream.
pub const SENTINEL_PATH: &str = "/private/last";

#[derive(Default)]
pub struct EventCounter(Mutex<CounterState>);

#[derive(Default)]
struct CounterState {
    ids: HashSet<String>,
    /// The request id of each violation event, which is the token of its request.
    violation_tokens: Vec<u32>,
    duplicate_count: usize,
    has_sentinel: bool,
}

impl EventCounter {
    pub fn record_event(&self, event: &Value) {
        // An `events-dropped` event is not counted as dropped if it is lost.
        // A `challenge-stopped` event of the final shutdown may remain in the spool.
        let (action, mut state) = (&event["event"]["action"], self.0.lock());
        if action == "events-dropped" || (action == "challenge-stopped" && state.has_sentinel) {
            return;
        }
        if state.ids.insert(event["event"]["id"].as_str().unwrap().to_owned()) {
            if event["source"]["ip"].is_string() {
                let request_id = event["http"]["request"]["id"].as_str();
                state.violation_tokens.push(request_id.unwrap().parse().unwrap());
            }
            state.has_sentinel |= event["url"]["path"] == SENTINEL_PATH;
        } else {
            state.duplicate_count += 1;
        }
    }

    pub fn contains_event(&self, event: &Value) -> bool {
        self.0.lock().ids.contains(event["event"]["id"].as_str().unwrap())
    }

    pub fn get_violation_tokens(&self) -> Vec<u32> {
        self.0.lock().violation_tokens.clone()
    }

    pub fn get_duplicate_count(&self) -> usize {
        self.0.lock().duplicate_count
    }

    pub fn has_sentinel(&self) -> bool {
        self.0.lock().has_sentinel
    }

    /// Returns the number of events recorded here but not in `other`.
    pub fn count_missing_from(&self, other: &Self) -> usize {
        self.0.lock().ids.difference(&other.0.lock().ids).count()
    }
}

impl fmt::Display for EventCounter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let CounterState { ids, violation_tokens, duplicate_count, .. } = &*self.0.lock();
        write!(
            f,
            "{} events ({} violations), {duplicate_count} duplicates",
            ids.len(),
            violation_tokens.len()
        )
    }
}
