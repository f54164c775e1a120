//! A client that keeps one connection, verifies each response and records the result.

use std::{io::Read, net::SocketAddr, slice};

use parking_lot::RwLock;

use super::{
    exchange::{Disruptions, Exchange, Outcome, Received, Termination, Verdict},
    origin::OriginName,
    requests::RequestGenerator,
    state::{Protocol, SoakState},
    transport::{Transport, classify_io_error},
};
use crate::harness::*;

pub const BATCH_KIND: &str = "pipelined or multiplexed";
pub const RATE_LIMITED_KIND: &str = "rate-limited crawler";
const MAX_REQUESTS_PER_CONNECTION: usize = 200;

pub struct ListenerAddresses {
    plaintext: SocketAddr,
    tls: SocketAddr,
}

impl ListenerAddresses {
    pub fn new(server: &TestServer) -> Self {
        Self { plaintext: server.get_proxy_address(), tls: server.get_listener_address("tls") }
    }
}

pub struct ClientContext<'a> {
    pub state: &'a SoakState,
    pub authority: &'a CertificateAuthority,
    /// Write-locked during a restart, so that no client connects to a port that has been released.
    /// It is `None` if no server is running.
    pub addresses: RwLock<Option<ListenerAddresses>>,
    pub seed: u64,
}

/// A scenario cannot continue, because of an outage, a restart or a recorded failure.
#[derive(Debug)]
pub struct ScenarioInterrupted;

struct Connection {
    transport: Transport,
    restart_generation: u32,
    request_count: usize,
}

pub struct SoakClient<'a> {
    pub context: &'a ClientContext<'a>,
    pub protocol: Protocol,
    pub generator: RequestGenerator,
    /// The `name=value` pair of the last pass that this client earned.
    pub pass_cookie: Option<String>,
    connection: Option<Connection>,
}

impl<'a> SoakClient<'a> {
    pub fn new(context: &'a ClientContext<'a>, protocol: Protocol, client_index: u32) -> Self {
        let generator = RequestGenerator::new(context.seed, client_index);
        Self { context, protocol, generator, pass_cookie: None, connection: None }
    }

    /// Connects if there is no connection. Returns a number that identifies the server process.
    pub fn ensure_connected(&mut self) -> Result<u32, ScenarioInterrupted> {
        if let Some(connection) = &self.connection {
            return Ok(connection.restart_generation);
        }
        let ClientContext { state, authority, addresses, .. } = self.context;
        let addresses_guard = addresses.read();
        let addresses = addresses_guard.as_ref().ok_or(ScenarioInterrupted)?;
        let transport = match self.protocol {
            Protocol::Plaintext => Transport::Http1(Http1Connection::connect(addresses.plaintext)),
            Protocol::Tls => Transport::Http1(authority.connect_http1(addresses.tls)),
            Protocol::Http2 => Transport::Http2(authority.connect_http2(addresses.tls)),
        };
        let restart_generation = state.restarts.get_generation();
        self.connection = Some(Connection { transport, restart_generation, request_count: 0 });
        Ok(restart_generation)
    }

    pub fn disconnect(&mut self) {
        self.connection = None;
    }

    /// Sends one request, and returns its response if that is as expected.
    pub fn send_exchange(&mut self, exchange: &Exchange) -> Result<Response, ScenarioInterrupted> {
        self.send_batch(slice::from_ref(exchange))?.pop().ok_or(ScenarioInterrupted)
    }

    /// Sends `exchanges` at once, and returns the responses that are as expected.
    pub fn send_batch(
        &mut self,
        exchanges: &[Exchange],
    ) -> Result<Vec<Response>, ScenarioInterrupted> {
        let (state, restart_generation) = (self.context.state, self.ensure_connected()?);
        let mut connection = self.connection.take().unwrap();
        let upstream_generation = state.upstream_outages.get_generation();
        let results = connection.transport.send_batch(exchanges);
        let has_outage = state.upstream_outages.has_outage_since(upstream_generation);
        let has_restart = state.restarts.has_outage_since(restart_generation);

        connection.request_count += exchanges.len();
        let is_upgraded = exchanges[0].request.headers.get("upgrade").is_some();
        if (is_upgraded || connection.request_count < MAX_REQUESTS_PER_CONNECTION)
            && results.iter().all(|received| connection.transport.is_reusable(received))
        {
            self.connection = Some(connection);
        }
        let uses_primary_origin = |exchange: &Exchange| {
            exchange.verdict.can_forward() && exchange.origin == OriginName::Primary
        };
        let mut responses = Vec::new();
        for (exchange, received) in exchanges.iter().zip(results) {
            // On HTTP/1, one failed request closes the connection of the whole batch.
            let is_affected = match self.protocol {
                Protocol::Http2 => uses_primary_origin(exchange),
                _ => exchanges.iter().any(uses_primary_origin),
            };
            let disruptions =
                Disruptions { has_upstream_outage: has_outage && is_affected, has_restart };
            match exchange.verify_response(&received, disruptions) {
                Ok(outcome) => {
                    self.record_outcome(exchange, &received, outcome, exchanges.len() > 1);
                    responses.extend(received.response.filter(|_| outcome == Outcome::Verified));
                }
                Err(error) => state.record_failure(format!(
                    "{error}: {:?}, batch of {}, {disruptions:?}, {}",
                    self.protocol,
                    exchanges.len(),
                    exchange.describe_failure(&received)
                )),
            }
        }
        Ok(responses)
    }

    fn record_outcome(
        &self,
        exchange: &Exchange,
        Received { response, .. }: &Received,
        outcome: Outcome,
        is_batched: bool,
    ) {
        let mut statistics = self.context.state.statistics.lock();
        statistics.request_count += 1;
        statistics.body_bytes += exchange.request.body.len();
        statistics.body_bytes += response.as_ref().map_or(0, |response| response.body.len());
        if exchange.verdict.is_violation() {
            match response {
                Some(_) => statistics.answered_violations.insert(exchange.plan.token),
                None => statistics.unanswered_violations.insert(exchange.plan.token),
            };
        }
        let is_forwarded = response.as_ref().is_some_and(|response| response.status == 200);
        match outcome {
            Outcome::OutageFailure => statistics.outage_failure_count += 1,
            Outcome::RestartFailure => statistics.restart_failure_count += 1,
            Outcome::Verified if exchange.verdict == Verdict::Limited && is_forwarded => {
                statistics.within_rate_limit_count += 1;
            }
            Outcome::Verified => {
                statistics.record_verified(exchange.kind, self.protocol);
                if is_batched {
                    statistics.record_verified(BATCH_KIND, self.protocol);
                }
            }
        }
    }

    /// Sends `message` on an upgraded connection, and verifies the echo. Only an origin outage
    /// since `upstream_generation` may interrupt it, because a shutdown drains WebSockets.
    pub fn echo_message(
        &mut self,
        message: &[u8],
        upstream_generation: u32,
    ) -> Result<(), ScenarioInterrupted> {
        let state = self.context.state;
        let Some(Connection { transport: Transport::Http1(connection), .. }) = &mut self.connection
        else {
            state.record_failure("status 101 closed the connection".to_owned());
            return Err(ScenarioInterrupted);
        };
        let mut echo = vec![0; message.len()];
        let result = connection.write(message).and_then(|()| connection.read_exact(&mut echo));
        match result.map_err(|error| classify_io_error(&error)) {
            Ok(()) if echo == message => return Ok(()),
            Ok(()) => {
                state.record_failure("WebSocket: the echo differs from the message".to_owned())
            }
            Err(Termination::Disconnected(_))
                if state.upstream_outages.has_outage_since(upstream_generation) => {}
            Err(termination) => state.record_failure(format!("WebSocket: {termination:?}")),
        }
        Err(ScenarioInterrupted)
    }
}
