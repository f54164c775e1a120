//! Measures one server in one scenario.

use std::time::{Duration, Instant};

use crate::{
    h2load, plain_client,
    server::{Role, ServerProcess},
    traffic::{Clients, Response, Scenario, Transport},
};

const ROUND_DURATION: Duration = Duration::from_millis(500);

/// The result of one round.
pub struct Round {
    pub cpu_microseconds: f64,
    /// CPU time over elapsed time. A low value means that the client or the origin set the pace.
    pub utilization: f64,
    pub p99_milliseconds: f64,
}

/// The cost of a batch of requests.
pub struct Batch {
    cpu_time: Duration,
    elapsed: Duration,
    latencies: Vec<Duration>,
}

pub struct Measurement<'a> {
    pub server: &'a ServerProcess,
    pub tls_parameters: String,
    scenario: &'a Scenario<'a>,
    sent_count: usize,
    rounds: Vec<Round>,
    requests_per_second: f64,
}

impl<'a> Measurement<'a> {
    pub fn new(server: &'a ServerProcess, scenario: &'a Scenario<'a>) -> Self {
        let (tls_parameters, rounds) = (String::new(), Vec::new());
        Self { server, tls_parameters, scenario, sent_count: 0, rounds, requests_per_second: 0.0 }
    }

    /// Fills the server's caches and connection pool, and estimates its request rate.
    pub fn warm_up(&mut self) {
        let request_count = match self.scenario.transport {
            Transport::NewConnection => 2 * h2load::CONNECTION_COUNT,
            _ => 2000,
        };
        if let Clients::Browsers(agent_count) = self.scenario.clients {
            self.send_batch(agent_count);
        }
        self.measure_requests(request_count);
    }

    pub fn run_round(&mut self) {
        let request_count = (self.requests_per_second * ROUND_DURATION.as_secs_f64()) as usize;
        let round = self.measure_requests(request_count.max(h2load::CONNECTION_COUNT));
        self.rounds.push(round);
    }

    pub fn compute_median(&self, select_field: fn(&Round) -> f64) -> f64 {
        let mut values: Vec<_> = self.rounds.iter().map(select_field).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    }

    fn measure_requests(&mut self, request_count: usize) -> Round {
        let mut batch;
        if matches!(self.scenario.transport, Transport::Tls | Transport::Http2) {
            // Subtracts the handshakes, as the cost of a batch of one request for each connection.
            let handshakes = self.send_batch(h2load::CONNECTION_COUNT);
            batch = self.send_batch(h2load::CONNECTION_COUNT + request_count);
            batch.cpu_time = batch.cpu_time.saturating_sub(handshakes.cpu_time);
            // The lower bound limits the next round's size if the first batch was delayed.
            batch.elapsed = batch.elapsed.saturating_sub(handshakes.elapsed).max(batch.elapsed / 4);
        } else {
            batch = self.send_batch(request_count);
        }
        self.requests_per_second = request_count as f64 / batch.elapsed.as_secs_f64();
        let p99_index = batch.latencies.len() * 99 / 100;
        Round {
            cpu_microseconds: batch.cpu_time.as_secs_f64() * 1e6 / request_count as f64,
            utilization: batch.cpu_time.div_duration_f64(batch.elapsed),
            p99_milliseconds: batch.latencies.select_nth_unstable(p99_index).1.as_secs_f64() * 1e3,
        }
    }

    /// Sends `request_count` requests, and checks the responses and the log. The CPU time includes
    /// flushing the last log line.
    pub fn send_batch(&mut self, request_count: usize) -> Batch {
        let (server, scenario) = (self.server, self.scenario);
        let indexes = self.sent_count..self.sent_count + request_count;
        self.sent_count = indexes.end;
        let (initial_cpu_time, start) = (server.read_cpu_time(), Instant::now());
        let (latencies, elapsed) = if scenario.transport == Transport::Plain {
            (plain_client::send_requests(server.address, scenario, indexes), start.elapsed())
        } else {
            let report = h2load::send_requests(server.address, scenario, request_count);
            self.tls_parameters = report.tls_parameters;
            (report.latencies, report.elapsed)
        };
        let is_logged =
            scenario.response == Response::Refusal && server.role != Role::FixedResponder;
        server.verify_and_truncate_log(if is_logged { request_count } else { 0 });
        Batch { cpu_time: server.read_cpu_time() - initial_cpu_time, elapsed, latencies }
    }
}
