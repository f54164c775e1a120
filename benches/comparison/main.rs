//! Compares robotgate with nginx and HAProxy enforcing the same policy.
//!
//! Each server runs on core 0; the clients and the origin share core 1. Rounds are interleaved, and
//! the median is reported. Every status, the body lengths and the length of each log are checked.
//! `docs/performance.md` lists the prerequisites. An argument filters the scenarios by a substring
//! of "TRAFFIC FILE", and `ROBOTGATE_BINARY` overrides the program under test.

#![allow(clippy::unwrap_used)]

mod baselines;
mod fixed_responder;
mod h2load;
#[path = "../inputs/mod.rs"]
mod inputs;
mod measurement;
mod plain_client;
mod regexes;
mod server;
mod traffic;

use std::{cell::LazyCell, process::Command};

use measurement::Measurement;
use robotgate::benchmark::RobotsTxt;
use server::{Role, ServerProcess};
use traffic::{SCENARIOS, Scenario, ScenarioSpec, Transport, Urls};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The HTTPS scenarios use only the first.
const CORPUS_HOSTS: [&str; 2] = ["stackoverflow.com", "www.etsy.com"];

const ROUND_COUNT: usize = 5;

fn main() {
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [role, listen] = &arguments[..]
        && role == "fixed-responder"
    {
        fixed_responder::run_fixed_responder(listen)
    }
    let name_filter = arguments.first().map_or("", String::as_str);
    let taskset_output =
        Command::new("taskset").args(["-pc", "1", &std::process::id().to_string()]).output();
    assert!(taskset_output.unwrap().status.success(), "the benchmark needs two cores");

    println!("| traffic | file | server | CPU µs | busy | p99 ms | MB | best peer / this | TLS |");
    println!("|---|---|---|--:|--:|--:|--:|--:|---|");
    for host in CORPUS_HOSTS {
        let robots = inputs::read_corpus_file(host).expect("ROBOTS_CORPUS is not set");
        let urls = LazyCell::new(|| Urls::from_robots(&robots));
        for spec in &SCENARIOS {
            if (spec.transport == Transport::Plain || host == CORPUS_HOSTS[0])
                && format!("{} {host}", spec.name).contains(name_filter)
            {
                run_scenario(spec, host, &robots, &urls);
            }
        }
    }
}

fn run_scenario(spec: &ScenarioSpec, host: &str, robots: &RobotsTxt, urls: &Urls) {
    let scenario = Scenario::new(spec, robots, urls);
    let origin = baselines::start_origin(scenario.get_page_length());
    let servers = baselines::start_servers(&scenario, robots, origin.address);
    for server in servers.iter().filter(|server| server.role != Role::FixedResponder) {
        verify_config(server, &scenario, urls);
    }
    let mut measurements: Vec<_> =
        servers.iter().map(|server| Measurement::new(server, &scenario)).collect();
    for measurement in &mut measurements {
        measurement.warm_up();
    }
    for _ in 0..ROUND_COUNT {
        for measurement in &mut measurements {
            measurement.run_round();
        }
    }
    let compute_cpu =
        |measurement: &Measurement| measurement.compute_median(|round| round.cpu_microseconds);
    let peers = measurements.iter().filter(|measurement| measurement.server.role == Role::Peer);
    let best_peer_cpu = peers.map(compute_cpu).fold(f64::MAX, f64::min);
    for measurement in &measurements {
        println!(
            "| {} | {host} | {} | {:.1} | {:.0}% | {:.2} | {:.0} | {:.2} | {} |",
            spec.name,
            measurement.server.name,
            compute_cpu(measurement),
            measurement.compute_median(|round| round.utilization) * 100.0,
            measurement.compute_median(|round| round.p99_milliseconds),
            measurement.server.read_resident_megabytes(),
            best_peer_cpu / compute_cpu(measurement),
            measurement.tls_parameters,
        );
    }
}

/// Checks that `server` allows a browser to request disallowed URLs, and sets the forwarding headers.
fn verify_config(server: &ServerProcess, scenario: &Scenario, urls: &Urls) {
    for urls in [&urls.disallowed[..], &[baselines::HEADER_CHECK_URL.into()]] {
        let scenario = scenario.with_browser_requests(urls);
        Measurement::new(server, &scenario).send_batch(2 * h2load::CONNECTION_COUNT);
    }
}
