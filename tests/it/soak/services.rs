//! The origins, SIEM collectors and store of the soak test, and their outage schedule.

use std::{
    io::{self, Read},
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use serde_json::Value;

use super::{
    event_counter::EventCounter,
    origin::{OriginName, start_origin},
    state::SoakState,
};
use crate::harness::*;

/// A server that always restarts at the same address.
struct RestartableService<T> {
    address: SocketAddr,
    instance: Option<T>,
}

impl<T> RestartableService<T> {
    fn new_stopped() -> Self {
        Self { address: find_free_address(), instance: None }
    }

    fn set_running(&mut self, is_up: bool, start: impl FnOnce(SocketAddr) -> T) {
        let instance = self.instance.take();
        self.instance = is_up.then(|| instance.unwrap_or_else(|| start(self.address)));
    }
}

pub struct MockServices {
    upstream: RestartableService<MockUpstream>,
    faulty_upstream: MockUpstream,
    splunk: RestartableService<MockUpstream>,
    syslog: RestartableService<MockUpstream>,
    store: RestartableService<Process>,
    is_splunk_rejecting: Arc<AtomicBool>,
    state: Arc<SoakState>,
    pub splunk_events: Arc<EventCounter>,
    pub syslog_events: Arc<EventCounter>,
}

impl MockServices {
    pub fn start(state: &Arc<SoakState>) -> Self {
        let mut services = Self {
            upstream: RestartableService::new_stopped(),
            faulty_upstream: start_origin(OriginName::Faulty, find_free_address(), state.clone()),
            splunk: RestartableService::new_stopped(),
            syslog: RestartableService::new_stopped(),
            store: RestartableService::new_stopped(),
            is_splunk_rejecting: Arc::default(),
            state: state.clone(),
            splunk_events: Arc::default(),
            syslog_events: Arc::default(),
        };
        services.apply_outage_schedule(0);
        services
    }

    pub fn get_addresses(&self) -> [SocketAddr; 5] {
        [
            self.upstream.address,
            self.faulty_upstream.address,
            self.splunk.address,
            self.syslog.address,
            self.store.address,
        ]
    }

    /// Starts and stops the services for `second`. The periods are primes, so a long run covers
    /// every combination of outages. At second 0, every service is up.
    pub fn apply_outage_schedule(&mut self, second: u32) {
        let is_upstream_up = second % 7 != 3;
        let state = self.state.clone();
        if !is_upstream_up {
            self.state.upstream_outages.set_down(true);
        }
        self.upstream.set_running(is_upstream_up, |address| {
            start_origin(OriginName::Primary, address, state)
        });
        self.state.upstream_outages.set_down(!is_upstream_up);

        let is_siem_up = !(2..5).contains(&(second % 11));
        let (event_counter, is_rejecting) =
            (self.splunk_events.clone(), self.is_splunk_rejecting.clone());
        is_rejecting.store(second % 11 == 9, SeqCst);
        self.splunk.set_running(is_siem_up, |address| {
            MockUpstream::bind_at(address, move |connection| {
                handle_splunk_request(connection, &event_counter, &is_rejecting)
            })
        });
        let event_counter = self.syslog_events.clone();
        self.syslog.set_running(is_siem_up, |address| {
            MockUpstream::bind_at(address, move |connection| {
                handle_syslog_message(connection, &event_counter)
            })
        });

        self.store.set_running(!(5..8).contains(&(second % 13)), |address| {
            let flags =
                ["--save", "", "--bind", "127.0.0.1", "--port", &address.port().to_string()];
            spawn_server(
                build_command("redis-server", flags).current_dir(&TestDirectory::new()),
                address,
            )
        });
    }
}

/// Receives one batch. A 403 response, as for a revoked token, makes robotgate drop events.
fn handle_splunk_request(
    connection: &mut Http1Connection,
    event_counter: &EventCounter,
    is_rejecting: &AtomicBool,
) -> io::Result<()> {
    let mut request = connection.read_request_head()?;
    request.body = connection.read_body(&request.headers, 0)?;
    let envelopes = parse_json_lines(&request.to_text());
    // Rejecting a retransmission would make an event both delivered and dropped.
    let is_delivered = |envelope: &Value| event_counter.contains_event(&envelope["event"]);
    if is_rejecting.load(SeqCst) && !envelopes.iter().any(is_delivered) {
        return connection.write(Response::new(403, "{}").to_bytes());
    }
    for envelope in envelopes {
        event_counter.record_event(&envelope["event"]);
    }
    connection.write(Response::new(200, "{}").to_bytes())
}

/// Receives one octet-counted message: its length, a space and the content.
fn handle_syslog_message(
    connection: &mut Http1Connection,
    event_counter: &EventCounter,
) -> io::Result<()> {
    let (mut length, mut byte) = (0, [0]);
    while let [digit @ b'0'..=b'9'] = connection.read_exact(&mut byte).map(|()| byte)? {
        length = length * 10 + usize::from(digit - b'0');
    }
    let mut message = vec![0; length];
    connection.read_exact(&mut message)?;
    let json = &message[memchr::memchr(b'{', &message).unwrap()..];
    event_counter.record_event(&serde_json::from_slice(json).unwrap());
    Ok(())
}
