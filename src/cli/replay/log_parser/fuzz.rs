//! Fuzz checks for reading access logs, and for writing robotgate's own.

use std::{
    io::{self, Cursor, Read},
    time::Duration,
};

use super::{LogFormat, LogReader};
use crate::{
    domain::{
        event::{AccessLogFormat, PartialLine, RequestFields, ResponseFields, decode_field},
        request::{Header, RequestHead, RequestId},
    },
    fuzz::{FuzzCheck, assert_single_line, derive_read_size, join_fields, split_fields, to_seeds},
    support::time::Timestamp,
};

const LOG_SEEDS: [&str; 9] = [
    r#"a:80 192.0.2.1, 10.0.0.1 - ann [01/May/2025:10:05:03 +0200] "GET /a b HTTP/1.1" 200 5 "-" "A\x22\ud83d\ude00" "192.0.2.2""#,
    r#"[pod/a/b] 2025-05-01T10:05:03Z stdout F {"msec":1746093903.5,"uri":"/a","args":"b","user_agent":null}"#,
    r#"{"logger":"http.log.access","ts":1746093903,"request":{"remote_ip":"::1","uri":"/","headers":{"User-Agent":["A"],"X-Forwarded-For":["a","b"]}},"x":[{}]}"#,
    r#"{"log":"::1 - - [01/May/2025:10:05:03 -0100] \"GET http://a/ HTTP/1.0\" 200 - \"-\" \"-\" 1 3ms\n","stream":"stdout"}"#,
    r#"h2 2025-05-01T10:05:03.1Z lb 192.0.2.1:9 - 0 0 0 200 200 1 2 "GET https://a:443/b HTTP/2.0" "A""#,
    r#"[2025-05-01T10:05:03.000Z] "GET / HTTP/2" 200 - via - "-" 0 5 1 1 "192.0.2.1" "A" "id" "a" "b" c d e [::1]:9"#,
    "#Fields: date time c-ip cs-uri-stem cs(User-Agent)\r\n2025-05-01 10:05:03 ::1 /a A+(+http://a)\r\n",
    "#Fields: date time cs-uri-stem cs(User-Agent)\n2025-05-01\t10:05:03\t/%2520\tA%2520B\r",
    r#"{"date":"2025-05-01","time":"10:05:03","cs-uri-stem":"/a","cs(User-Agent)":"A%20B"}"#,
];

impl FuzzCheck {
    pub(crate) const LOG_READER: Self = Self {
        check_input: check_reader,
        build_seeds: || {
            let mut seeds = to_seeds(&LOG_SEEDS);
            seeds.push(join_fields(&[
                "01/May/2025:10:05:03 +0200 GET / HTTP/1.1 a, b 1 : 2 \"A\\\"\"",
                "$time_local $request $http_x_forwarded_for $upstream_status \"$http_user_agent\"",
            ]));
            seeds.push(join_fields(&[
                "2025-05-01T10:05:03Z\ta/b?c|A",
                "log_format a '$time_iso8601\\t${host}$uri$is_args$args' \"|$http_user_agent\";",
            ]));
            let utf16 = format!("\u{feff}{}", LOG_SEEDS[6]);
            seeds.push(utf16.encode_utf16().flat_map(u16::to_le_bytes).collect());
            seeds
        },
    };
    pub(crate) const ACCESS_LOG: Self = Self {
        check_input: check_access_log,
        build_seeds: || {
            vec![join_fields(&["A\" 200 \"\\", "/a] \"b?c=d", "http://a/?b=c", "a\" b", "GET"])]
        },
    };
}

/// Returns at most `read_size` bytes from each read.
struct ShortReader {
    source: Cursor<Vec<u8>>,
    read_size: usize,
}

impl Read for ShortReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(self.read_size);
        self.source.read(&mut buffer[..length])
    }
}

fn open_log(log: &[u8], read_size: usize) -> io::Result<LogReader> {
    LogReader::new("log".into(), ShortReader { source: Cursor::new(log.into()), read_size })
}

fn check_reader(input: &[u8]) {
    let [log, format] = split_fields(input);
    let format: Option<LogFormat> = String::from_utf8_lossy(format).parse().ok();
    let describe_entries = |read_size| -> io::Result<Vec<String>> {
        let (mut reader, mut descriptions) = (open_log(log, read_size)?, Vec::new());
        reader.set_log_format(format.clone());
        while reader.advance_line()? {
            let result = reader.parse_entry().map(|mut entry| {
                entry.resolve_client(|address| address.is_ipv4());
                _ = (entry.to_target(), entry.is_incidental());
                entry
            });
            descriptions.push(format!("{}: {result:?}", reader.line_number));
        }
        Ok(descriptions)
    };
    assert_eq!(describe_entries(usize::MAX).ok(), describe_entries(derive_read_size(input)).ok());
}

/// Client text stays within its field, so `replay` reads back the values that were logged.
fn check_access_log(input: &[u8]) {
    let [user_agent, target, referer, host, method] = split_fields(input);
    let (host, method) = (decode_field(host), decode_field(method));
    let headers = [("user-agent", user_agent), ("referer", referer)]
        .map(|(name, value)| Header { name, value });
    let request = RequestFields {
        received_at: Timestamp(1_746_093_903_000_000_000),
        request_id: &RequestId::generate_random(),
        client: [192, 0, 2, 7].into(),
        host: &host,
        head: &RequestHead { method: &method, target, authority: b"", headers: &headers },
        site: Some("shop"),
        kind: None,
        crawler: Some(&decode_field(user_agent)),
        action: "passed",
    };
    let response = ResponseFields {
        protocol: "HTTP/1.1",
        status: 200,
        body_bytes: 5,
        duration: Duration::ZERO,
    };
    for format in [AccessLogFormat::Combined, AccessLogFormat::Json] {
        let line = PartialLine::new(format, &request, false).into_line(response);
        let text = assert_single_line(&line);
        if format == AccessLogFormat::Json {
            let json: serde_json::Value = serde_json::from_str(text).expect("the line is JSON");
            assert_eq!(json["action"], request.action);
        }
        let mut reader = open_log(&line, usize::MAX).expect("the line is not compressed");
        assert!(reader.advance_line().is_ok_and(|has_line| has_line));
        let Ok(entry) = reader.parse_entry() else {
            assert!(method != "GET" || !target.starts_with(b"/"), "{text}");
            continue;
        };
        let actual = (entry.to_client_address(), entry.timestamp, entry.response_bytes);
        assert_eq!(actual, (request.client, request.received_at, response.body_bytes), "{text}");
        assert_eq!(entry.forwarded_for, None, "{text}");
        // Logs use these two values for an absent and for a masked header.
        if !matches!(user_agent, b"-" | b"REDACTED") && input.len() < 2048 {
            assert_eq!(entry.user_agent.as_deref(), Some(decode_field(user_agent).as_bytes()));
        }
    }
}
