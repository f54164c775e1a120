//! Soak test: mixed traffic from several hundred clients with one reload per second, during
//! restarts and repeated origin, SIEM and store outages.
//!
//! | variable | default | meaning |
//! |---|---|---|
//! | `SOAK_SECONDS` | 20 | The minimum duration |
//! | `SOAK_SEED` | 1 | Selects each client's sequence of requests |
//! | `SOAK_PAUSE_MILLISECONDS` | 2000 | The maximum pause between a client's scenarios |

mod client;
mod event_counter;
mod exchange;
mod memory;
mod origin;
mod random;
mod requests;
mod scenarios;
mod services;
mod state;
mod transport;

use std::{
    collections::HashSet,
    env, fs,
    io::{BufRead, BufReader},
    sync::{Arc, atomic::Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use parking_lot::RwLock;

use self::{
    client::{ClientContext, ListenerAddresses, SoakClient},
    event_counter::{EventCounter, SENTINEL_PATH},
    exchange::Verdict,
    memory::{read_rss_megabytes, verify_memory},
    requests::{CHALLENGE_HOST, RATE_LIMITED_HOST, RequestGenerator, STAGING_TOKEN},
    scenarios::{generate_traffic, list_missing_kinds},
    services::MockServices,
    state::{PROTOCOLS, Protocol, SoakState, Statistics},
};
use crate::{challenge::client::is_challenge_page, harness::*};

/// Every outage and both kinds of restart occur within this number of iterations.
const MIN_ITERATION_COUNT: u32 = 11;
const CLIENT_COUNT: u32 = 300;
/// The number of clients that pause for only 1% of the maximum, so that upstream connections are
/// reused immediately.
const BUSY_CLIENT_COUNT: u32 = 3;

/// robots.txt alternates between two versions. With more, every violation would fall within the
/// grace period and no client would be banned.
const ALTERNATING_PATHS: [&str; 2] = ["/version-a", "/version-b"];

fn build_robots_txt(second: u32) -> String {
    format!("{ROBOTS_TXT}Disallow: {}\n", ALTERNATING_PATHS[second as usize % 2])
}

fn build_config(services: &MockServices, second: u32) -> String {
    let [upstream, faulty_upstream, splunk, syslog, store] = services.get_addresses();
    // The timeouts are long, so that a loaded machine does not reach them.
    let [primary_origin, faulty_origin] = [upstream, faulty_upstream].map(|address| {
        format!("upstream: http://{address}\n    origin: {{ connect_timeout: 1m }}")
    });
    format!(
        "listen: 127.0.0.1:0
{TLS_CONFIG}{ADMIN_CONFIG}threads: 2
trusted_proxies: [127.0.0.1]
limits: {{ head: 1m, drain: 1m }}
store: redis://{store}
events:
  - file: events.jsonl
  - {{ splunk: 'http://{splunk}', token: hunter2 }}
  - syslog: tcp://{syslog}
sites:
  - hosts: [example.com]
    {primary_origin}
    robots: robots.txt
    enforce: block
    ban: {{ after: 3, within: 1m, for: 1m }}
    must_allow: [/page/{second}]
  - hosts: [{RATE_LIMITED_HOST}]
    {primary_origin}
    robots: robots.txt
    limit: {{ rate: 1/s, burst: 5 }}
    on_violation: [{{ crawlers: [GPTBot], enforce: limit }}]
  - hosts: [staging.example.com]
    {primary_origin}
    environment: staging
    access: {{ token: {STAGING_TOKEN} }}
  - hosts: [{CHALLENGE_HOST}]
    {primary_origin}
    robots: robots.txt
    challenge: {{ threshold: 2/h }}
  - hosts: [faulty.example.com]
    {faulty_origin}
    robots: robots.txt
"
    )
}

fn read_variable(name: &str, default: u32) -> u32 {
    env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Restarts occur in the first 2/5 of the run, which leaves one long process lifetime. The first
/// is during a SIEM outage, and the second during a store outage.
fn is_restart_scheduled(second: u32, elapsed: Duration, duration: Duration) -> bool {
    (second < MIN_ITERATION_COUNT || elapsed < duration * 2 / 5) && matches!(second % 17, 4 | 6)
}

/// Starts the server, and activates the challenge so that every later verdict is deterministic.
fn start_server(
    directory: &TestDirectory,
    config: &str,
    generator: &mut RequestGenerator,
) -> TestServer {
    let server = TestServer::start(directory, config);
    wait_until("the challenge to activate", || {
        is_challenge_page(&server.send(&generator.start_exchange("").navigation().build().request))
    });
    server
}

/// Returns the stderr of `server`, after asserting that it drained every connection.
fn stop_server(server: &TestServer) -> String {
    let stderr = server.stop().assert_exit_code(0).stderr;
    assert!(!stderr.contains("aborting"), "{stderr}");
    stderr
}

/// Writes the files for `second`, and asserts that enforcement changes as soon as the served
/// robots.txt does.
fn reload_and_verify(
    directory: &TestDirectory,
    server: &TestServer,
    services: &MockServices,
    client: &mut SoakClient,
    second: u32,
) {
    if second.is_multiple_of(3) {
        directory.replace("robotgate.yaml", build_config(services, second));
    }
    directory.replace("robots.txt", build_robots_txt(second));
    wait_until("the new robots.txt to be served", || {
        server.send(&get("/robots.txt")).to_text() == build_robots_txt(second)
    });
    for (version, verdict) in [(second, Verdict::Blocked), (second + 1, Verdict::Passed)] {
        let builder = client.generator.start_exchange("crawler after a reload").user_agent(GPTBOT);
        let builder = builder.target(ALTERNATING_PATHS[version as usize % 2]).verdict(verdict);
        client.send_exchange(&builder.forwarded_for("192.0.2.1").build()).ok();
    }
}

/// Waits until each collector has received every event that was not dropped.
fn flush_events(server: &TestServer, services: &MockServices, client: &mut SoakClient) {
    // Sinks are FIFO, so once the sentinel arrives, every earlier event was delivered or dropped.
    let builder = client.generator.start_exchange("last violation").violation(Verdict::Blocked);
    client.send_exchange(&builder.target(SENTINEL_PATH).build()).ok();
    wait_until("the sinks to deliver the sentinel event", || {
        services.splunk_events.has_sentinel()
            && services.syslog_events.has_sentinel()
            && server.get_metric("robotgate_spool_events", &[]) == 0.0
    });
}

/// Sums the totals that each process logs for `sink` at exit.
fn count_dropped_events(stderr: &str, sink: &str) -> usize {
    let separator = format!(" events could not be delivered to {sink}");
    let prefixes = stderr.lines().filter_map(|line| Some(line.split_once(&separator)?.0));
    prefixes.map(|prefix| prefix.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
}

/// Asserts that the file has one event per violation, and that each collector received every event
/// in the file except those counted as dropped. `stderr` is that of all server processes.
fn verify_events(
    directory: &TestDirectory,
    services: &MockServices,
    statistics: &Statistics,
    stderr: &str,
) {
    let file_events = EventCounter::default();
    for line in BufReader::new(fs::File::open(directory.join("events.jsonl")).unwrap()).lines() {
        file_events.record_event(&serde_json::from_str(&line.unwrap()).unwrap());
    }
    let Statistics { answered_violations, unanswered_violations, .. } = statistics;
    let event_tokens = file_events.get_violation_tokens();
    let unique_tokens = HashSet::from_iter(event_tokens.iter().copied());
    println!(
        "violations: {} with a response; {} without, of which {} have an event\nfile: {file_events}",
        answered_violations.len(),
        unanswered_violations.len(),
        unanswered_violations.intersection(&unique_tokens).count()
    );
    let answered_tokens = &unique_tokens - unanswered_violations;
    for (description, tokens) in [
        ("violations without an event", answered_violations - &answered_tokens),
        ("events without a violation", &answered_tokens - answered_violations),
    ] {
        assert!(tokens.is_empty(), "{description}: {tokens:?}");
    }
    assert_eq!(event_tokens.len(), unique_tokens.len(), "a violation has several events");
    assert_eq!((file_events.get_duplicate_count(), count_dropped_events(stderr, "file")), (0, 0));

    for (sink, sink_events) in
        [("splunk", &services.splunk_events), ("syslog", &services.syslog_events)]
    {
        let dropped_count = count_dropped_events(stderr, sink);
        println!("{sink}: {sink_events}, {dropped_count} dropped");
        let missing_count = file_events.count_missing_from(sink_events);
        let unexpected_count = sink_events.count_missing_from(&file_events);
        assert_eq!((missing_count, unexpected_count), (dropped_count, 0), "{sink}");
    }
}

/// Waits until every kind of traffic has been verified, which takes longer on a loaded machine.
fn wait_for_coverage(state: &SoakState) {
    let started_at = Instant::now();
    loop {
        state.assert_no_failures();
        let missing_kinds = list_missing_kinds(&state.statistics.lock());
        if missing_kinds.is_empty() {
            return;
        }
        assert!(started_at.elapsed() < 2 * TEST_TIMEOUT, "no verified response: {missing_kinds:?}");
        thread::sleep(Duration::from_millis(100));
    }
}

#[test]
#[ignore = "needs redis-server and /proc; .ci/run runs it"]
fn keeps_responses_events_and_memory_correct_during_reloads_restarts_and_outages() {
    let duration = Duration::from_secs(read_variable("SOAK_SECONDS", 20).into());
    let max_pause = Duration::from_millis(read_variable("SOAK_PAUSE_MILLISECONDS", 2000).into());
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit).unwrap();

    let directory = TestDirectory::with_files(&[("robots.txt", &build_robots_txt(0))]);
    let authority = CertificateAuthority::new(&directory);
    authority.issue_certificate(&directory, "site", &["example.com", "*.example.com"]);
    let state = Arc::new(SoakState::default());
    let mut services = MockServices::start(&state);
    let seed = read_variable("SOAK_SEED", 1).into();
    let context =
        ClientContext { state: &state, authority: &authority, addresses: RwLock::new(None), seed };
    let mut main_client = SoakClient::new(&context, Protocol::Plaintext, CLIENT_COUNT);
    let mut server =
        start_server(&directory, &build_config(&services, 0), &mut main_client.generator);
    *context.addresses.write() = Some(ListenerAddresses::new(&server));

    let is_store_up = |server: &TestServer| server.get_metric("robotgate_store_up", &[]) == 1.0;
    let count_connections = |server: &TestServer| server.get_metric("robotgate_connections", &[]);
    let (started_at, mut rss_samples, mut stderr) = (Instant::now(), Vec::new(), String::new());
    let (mut restart_count, mut restart_time, mut store_down_seconds) = (0, Duration::ZERO, 0);
    let mut second = 0;

    thread::scope(|scope| {
        // The clients stop when this is dropped, including on a panic.
        let liveness_token = Arc::new(());
        for (client_index, protocol) in (0..CLIENT_COUNT).zip(PROTOCOLS.into_iter().cycle()) {
            let (context, liveness_token) = (&context, Arc::downgrade(&liveness_token));
            let max_pause = max_pause / if client_index < BUSY_CLIENT_COUNT { 100 } else { 1 };
            scope.spawn(move || {
                let client = SoakClient::new(context, protocol, client_index);
                generate_traffic(client, max_pause, || liveness_token.strong_count() > 0);
            });
        }
        while second < MIN_ITERATION_COUNT
            || rss_samples.len() < 5
            || started_at.elapsed() < duration
        {
            second += 1;
            // A delayed iteration does not shorten the next, so each outage lasts its full time.
            let next_tick = Instant::now() + Duration::from_secs(1);
            services.apply_outage_schedule(second);
            reload_and_verify(&directory, &server, &services, &mut main_client, second);
            rss_samples.push(read_rss_megabytes(&server));
            store_down_seconds += u32::from(!is_store_up(&server));
            thread::sleep(next_tick.saturating_duration_since(Instant::now()));
            if is_restart_scheduled(second, started_at.elapsed(), duration) {
                main_client.disconnect();
                let restart_started_at = Instant::now();
                let mut addresses = context.addresses.write();
                *addresses = None;
                state.restarts.set_down(true);
                stderr += &stop_server(&server);
                let config = build_config(&services, second);
                server = start_server(&directory, &config, &mut main_client.generator);
                state.restarts.set_down(false);
                *addresses = Some(ListenerAddresses::new(&server));
                rss_samples.clear();
                restart_count += 1;
                restart_time += restart_started_at.elapsed();
            }
            state.assert_no_failures();
        }
        services.apply_outage_schedule(0);
        main_client.disconnect();
        wait_for_coverage(&state);
        let connection_count = wait_for("most clients to be connected at once", || {
            Some(count_connections(&server)).filter(|&count| count >= f64::from(CLIENT_COUNT) * 0.8)
        });
        println!("{CLIENT_COUNT} clients, {connection_count} simultaneous connections");
    });
    let elapsed = started_at.elapsed();
    wait_until("every client connection and origin request to end", || {
        count_connections(&server) == 0.0 && state.active_origin_request_count.load(SeqCst) == 0
    });
    wait_until("the store to reconnect", || is_store_up(&server));
    flush_events(&server, &services, &mut main_client);
    main_client.disconnect();
    stderr += &stop_server(&server);

    state.assert_no_failures();
    let statistics = state.statistics.lock();
    println!(
        "seed {seed}, {elapsed:.0?}, {second} reloads, {restart_count} restarts in \
         {restart_time:.0?}, {store_down_seconds} s without the store"
    );
    statistics.print_summary();
    assert!(
        statistics.outage_failure_count > 0
            && statistics.restart_failure_count > 0
            && store_down_seconds > 0,
        "the origin outages, the restarts and the store outages must all be observed"
    );
    // A crawler's rate limit across all its addresses is 10 times the per-client limit, and each
    // process starts with a full burst.
    let max_allowed_count = 10 * (5 * (restart_count + 1) + elapsed.as_secs() as usize + 1);
    assert!((1..=max_allowed_count).contains(&statistics.within_rate_limit_count));
    verify_events(&directory, &services, &statistics, &stderr);
    verify_memory(&rss_samples);
}
