//! The fuzz check for client text in events.

use serde_json::Value;

use super::{Event, EventFormat, EventPayload, EventRecord, ViolationEvent, decode_field};
use crate::{
    domain::{
        crawler::{Identity, Kind, Purpose},
        engine::{ViolationAction, ViolationReason},
        request::RequestId,
    },
    fuzz::{FuzzCheck, assert_single_line, join_fields, split_fields},
    support::time::Timestamp,
};

/// The smallest limit that `encode_record` supports.
const SHORT_LINE_BYTES: usize = 2048;

impl FuzzCheck {
    pub(crate) const EVENT: Self = Self {
        check_input: check_event,
        build_seeds: || {
            let long_text = "é\\=\u{1}".repeat(250);
            vec![
                join_fields(&["A\"\\\n\u{2028} src=1|", "/a;id=1/b#c", "a=1&&b#c", "a", "GET"]),
                join_fields(&[&long_text, &long_text, &long_text]),
            ]
        },
    };
}

/// An event is one line whose keys do not depend on the content of the client's text.
fn check_event(input: &[u8]) {
    let fields = split_fields(input);
    let event = build_event(fields);
    // OCSF has a key for a standard method only, so a field of letters is kept.
    let is_plain = |field: &[u8]| field.iter().all(u8::is_ascii_alphabetic);
    let plain_event = build_event(fields.map(|field| if is_plain(field) { field } else { b"a" }));
    for format in [EventFormat::Ecs, EventFormat::Ocsf, EventFormat::Cef] {
        for (max_bytes, includes_query_values) in [(usize::MAX, false), (SHORT_LINE_BYTES, true)] {
            let encode_event = |event| {
                let mut line = Vec::new();
                let record =
                    EventRecord { includes_query_values, ..EventRecord::from_event(event) };
                format.encode_record(&record, max_bytes, &mut line);
                assert!(line.len() <= max_bytes);
                assert_single_line(&line).to_owned()
            };
            let (line, plain_line) = (encode_event(&event), encode_event(&plain_event));
            if format == EventFormat::Cef {
                assert_eq!(list_cef_keys(&line), list_cef_keys(&plain_line), "{line}");
                continue;
            }
            let [json, plain_json] = [&line, &plain_line]
                .map(|line| serde_json::from_str::<Value>(line).expect("the event is JSON"));
            assert_eq!(count_json_keys(&json), count_json_keys(&plain_json), "{line}");
            if format == EventFormat::Ecs && max_bytes == usize::MAX {
                let user_agent = json["user_agent"]["original"].as_str().unwrap_or_default();
                assert_eq!(user_agent, decode_field(fields[0]));
            }
        }
    }
}

fn build_event(fields: [&[u8]; 5]) -> Event {
    let [user_agent, path, query, host, method] = fields.map(decode_field);
    let violation = ViolationEvent {
        request_id: RequestId::generate_random(),
        site: "shop".into(),
        reason: ViolationReason::Trap,
        action: ViolationAction::Blocked,
        client: [192, 0, 2, 7].into(),
        is_proxy: false,
        crawler: Some((*user_agent).into()),
        user_agent: user_agent.into(),
        method: method.into(),
        host: host.into(),
        path: path.into(),
        query: Some(query.into()),
        status: Some(403),
        rule: None,
        kind: Kind::Crawler,
        purpose: Purpose::Unknown,
        identity: Identity::Unverified,
        is_in_grace_period: false,
        has_fetched_robots: false,
    };
    Event { id: 1, timestamp: Timestamp(1), payload: EventPayload::Violation(violation) }
}

/// Lists the word before each unescaped `=`.
fn list_cef_keys(line: &str) -> Vec<&str> {
    let (mut keys, mut characters) = (Vec::new(), line.char_indices());
    while let Some((index, character)) = characters.next() {
        match character {
            '\\' => {
                let escaped = characters.next().map(|(_, escaped)| escaped);
                assert!(matches!(escaped, Some('\\' | '=' | 'n' | 'r')), "{line}");
            }
            '=' => keys.extend(line[..index].rsplit(' ').next()),
            _ => {}
        }
    }
    keys
}

fn count_json_keys(json: &Value) -> usize {
    json.as_object().into_iter().flatten().map(|(_, value)| 1 + count_json_keys(value)).sum()
}
