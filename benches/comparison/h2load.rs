//! Sends HTTPS traffic with h2load, an OpenSSL client that never resumes a session.

use std::{
    fs,
    net::SocketAddr,
    process::Command,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use crate::traffic::{Response, Scenario, Transport};

pub const CIPHER: &str = "TLS_AES_128_GCM_SHA256";
pub const CONNECTION_COUNT: usize = 32;
const STREAMS_PER_HTTP2_CONNECTION: usize = 4;

/// Each connection requests the same URLs, in order.
const URL_COUNT: usize = 500;

pub struct Report {
    pub latencies: Vec<Duration>,
    pub elapsed: Duration,
    /// The negotiated key exchange group and cipher suite.
    pub tls_parameters: String,
}

/// Sends `request_count` requests, and checks each status and the total length of the bodies.
pub fn send_requests(address: SocketAddr, scenario: &Scenario, request_count: usize) -> Report {
    let directory = TempDir::new().unwrap();
    let format_url = |index| format!("https://localhost{}\n", scenario.get_url(index));
    let urls: String = (0..URL_COUNT).map(format_url).collect();
    fs::write(directory.path().join("urls.txt"), urls).unwrap();

    let mut command = Command::new("h2load");
    command.current_dir(&directory).args([
        "--input-file=urls.txt",
        "--log-file=requests.tsv",
        "--connection-inactivity-timeout=20s",
        &format!("--connect-to={address}"),
        &format!("--tls13-ciphers={CIPHER}"),
        &format!("--clients={CONNECTION_COUNT}"),
        &format!("--requests={request_count}"),
        &format!("--header=User-Agent: {}", scenario.agents[0]),
    ]);
    command.args(scenario.headers.lines().map(|header| format!("--header={header}")));
    let is_http2 = scenario.transport == Transport::Http2;
    if is_http2 {
        command.arg(format!("--max-concurrent-streams={STREAMS_PER_HTTP2_CONNECTION}"));
    } else {
        command.arg("--h1");
    }
    if scenario.transport == Transport::NewConnection {
        command.arg("--header=Connection: close");
    }
    let start = Instant::now();
    let output = command.output().expect("h2load is not on PATH");
    let elapsed = start.elapsed();
    assert!(output.status.success(), "h2load failed: {output:?}");
    let summary = String::from_utf8(output.stdout).unwrap();
    let get_field = |prefix: &str| {
        let value = summary.lines().find_map(|line| line.strip_prefix(prefix));
        value.unwrap_or_else(|| panic!("h2load printed no {prefix:?}:\n{summary}"))
    };
    assert_eq!(get_field("Application protocol: "), if is_http2 { "h2" } else { "http/1.1" });

    // The line ends with "1.91MB (2000000) data".
    let (_, data_field) = get_field("traffic: ").rsplit_once('(').unwrap();
    let total_body_length: usize = data_field.trim_end_matches(") data").parse().unwrap();
    let is_expected_length = match scenario.response {
        Response::Page { length } => total_body_length == length * request_count,
        Response::Refusal => total_body_length >= request_count,
    };
    assert!(is_expected_length, "{address} returned an unexpected body length:\n{summary}");

    let log = fs::read_to_string(directory.path().join("requests.tsv")).unwrap();
    let expected_status = scenario.response.get_status().to_string();
    let parse_line = |line: &str| {
        let mut columns = line.split('\t').skip(1);
        assert_eq!(columns.next().unwrap(), expected_status, "from {address}:\n{summary}");
        Duration::from_micros(columns.next().unwrap().parse().unwrap())
    };
    let latencies: Vec<_> = log.lines().map(parse_line).collect();
    assert_eq!(latencies.len(), request_count, "responses from {address}:\n{summary}");
    let tls_parameters = format!("{}, {}", get_field("Server Temp Key: "), get_field("Cipher: "));
    Report { latencies, elapsed, tls_parameters }
}
