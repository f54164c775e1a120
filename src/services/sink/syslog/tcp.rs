//! Syslog over TCP and TLS (RFC 6587 and RFC 5425).
//!
//! Syslog has no acknowledgements, so a clean close by the collector is treated as one: it implies
//! that the collector read all data. After any other disconnect, the unacknowledged frames are
//! retransmitted, because a consumer can remove duplicates by id but cannot recover a gap. Elapsed
//! time is not an acknowledgement, because a collector can stall with events in its buffer. To
//! bound the number of duplicates, the transport periodically half-closes its connection and opens
//! a new one.

use std::{
    collections::VecDeque,
    io,
    net::{SocketAddr, TcpStream},
    sync::Arc,
    time::{Duration, Instant},
};

use socket2::{SockRef, TcpKeepalive};

use super::{
    address::{REJECTION_TIMEOUT, SyslogAddress},
    connection::{SyslogStream, map_timeout_error},
    framing::SyslogFraming,
    message::MessageFormatter,
};
use crate::services::{
    sink::{batch::Batch, transport::SinkTransport},
    tls::TlsClient,
};

const KEEPALIVE_IDLE_TIME: Duration = Duration::from_mins(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Timeout for the collector to close a connection that was half-closed at shutdown.
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_millis(1500);

/// Timeout for a write that makes no progress.
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);

/// A connection is rotated once its oldest unacknowledged frame reaches this age.
const MAX_UNACKNOWLEDGED_AGE: Duration = Duration::from_secs(25);

/// Exceeds the socket buffers of both hosts, so the collector has read all earlier data.
const MAX_UNACKNOWLEDGED_BYTES: usize = 8 << 20;

pub struct TcpTransport {
    collector: SyslogAddress,
    framing: SyslogFraming,
    tls: Option<TlsClient>,
    formatter: MessageFormatter,
    active: Option<TrackedConnection>,
    /// A half-closed connection that the collector has not yet closed.
    draining: Option<TrackedConnection>,
    /// The unacknowledged frames of broken connections.
    retransmission_queue: VecDeque<Arc<Batch>>,
}

impl TcpTransport {
    pub fn new(collector: SyslogAddress, framing: SyslogFraming, tls: Option<TlsClient>) -> Self {
        Self {
            collector,
            framing,
            tls,
            formatter: MessageFormatter::new(),
            active: None,
            draining: None,
            retransmission_queue: VecDeque::new(),
        }
    }

    fn write_frames(
        &mut self,
        connection: &mut TrackedConnection,
        batch: &mut Batch,
    ) -> io::Result<()> {
        while let Some(lines) = self.retransmission_queue.front() {
            connection.stream.write_frames(&self.encode_frames(lines))?;
            if let Some(lines) = self.retransmission_queue.pop_front() {
                connection.track_unacknowledged(lines);
            }
        }
        if !batch.is_empty() {
            connection.stream.write_frames(&self.encode_frames(batch))?;
            connection.track_unacknowledged(Arc::new(batch.copy_pending()));
            let line_count = batch.iter_pending().len();
            batch.mark_delivered(line_count);
        }
        Ok(())
    }

    fn connect(&self, address: SocketAddr) -> io::Result<SyslogStream> {
        let socket = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
        socket.set_nodelay(true)?;
        socket.set_write_timeout(Some(WRITE_TIMEOUT))?;
        let options = SockRef::from(&socket);
        options.set_send_buffer_size(512 << 10)?;
        // Firewalls drop idle connections without notifying either peer.
        options.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_IDLE_TIME))?;
        #[cfg(target_os = "linux")]
        options.set_tcp_user_timeout(Some(WRITE_TIMEOUT))?;

        let mut stream = SyslogStream { socket, tls: None };
        if let Some(tls) = &self.tls {
            stream.socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
            stream.tls = Some(tls.connect_blocking(&mut stream.socket).map_err(map_timeout_error)?);
        }
        stream.socket.set_read_timeout(Some(REJECTION_TIMEOUT))?;
        if stream.detect_close()? {
            return Err(io::Error::other("the collector closed the connection immediately"));
        }
        Ok(stream)
    }

    fn encode_frames(&self, batch: &Batch) -> Vec<u8> {
        let (mut frames, mut message) = (Vec::new(), Vec::new());
        for (entry, line) in batch.iter_pending() {
            self.formatter.format_message(entry, line, &mut message);
            self.framing.append_frame(&message, &mut frames);
        }
        frames
    }
}

impl SinkTransport for TcpTransport {
    fn send_batch(&mut self, batch: &mut Batch) -> io::Result<()> {
        for slot in [&mut self.active, &mut self.draining] {
            let Some(mut connection) = slot.take() else { continue };
            match connection.stream.check_open() {
                Ok(true) => *slot = Some(connection),
                Ok(false) => {}
                // Reconnecting can be slow, so the worker must first update the pending count.
                Err(error) => {
                    connection.requeue_unacknowledged(&mut self.retransmission_queue);
                    return Err(error);
                }
            }
        }
        if batch.is_empty() && self.retransmission_queue.is_empty() {
            return Ok(());
        }
        if self.draining.is_none() {
            self.draining = self.active.take_if(|connection| connection.needs_rotation());
            if let Some(connection) = &mut self.draining {
                connection.stream.shutdown_write();
            }
        }
        let mut connection = match self.active.take() {
            Some(connection) => connection,
            None => {
                let stream = self.collector.connect_any(|address| self.connect(address))?;
                TrackedConnection {
                    stream,
                    unacknowledged: VecDeque::new(),
                    unacknowledged_bytes: 0,
                }
            }
        };
        let result = self.write_frames(&mut connection, batch);
        match result {
            Ok(()) => self.active = Some(connection),
            Err(_) => connection.requeue_unacknowledged(&mut self.retransmission_queue),
        }
        result
    }

    fn count_retransmissions(&self) -> u64 {
        self.retransmission_queue.iter().map(|lines| lines.count_events()).sum()
    }

    fn take_retransmissions(&mut self) -> Vec<Arc<Batch>> {
        self.retransmission_queue.drain(..).collect()
    }

    fn list_unacknowledged(&self) -> Vec<Arc<Batch>> {
        let connections = self.draining.iter().chain(&self.active);
        let entries = connections.flat_map(|connection| &connection.unacknowledged);
        entries.map(|(_, lines)| lines.clone()).collect()
    }

    fn request_acknowledgement(&mut self) {
        for slot in [&mut self.active, &mut self.draining] {
            slot.take_if(|TrackedConnection { stream, .. }| {
                stream.shutdown_write();
                stream.socket.set_read_timeout(Some(ACKNOWLEDGEMENT_TIMEOUT)).is_ok()
                    && stream.detect_close().unwrap_or(false)
                    && stream.verify_delivery().is_ok()
            });
        }
    }
}

/// A connection and the frames that the collector may not have read.
struct TrackedConnection {
    stream: SyslogStream,
    /// Each batch with the time at which it was written.
    unacknowledged: VecDeque<(Instant, Arc<Batch>)>,
    unacknowledged_bytes: usize,
}

impl TrackedConnection {
    fn track_unacknowledged(&mut self, lines: Arc<Batch>) {
        self.unacknowledged_bytes += lines.get_pending_bytes().len();
        self.unacknowledged.push_back((Instant::now(), lines));
        while self.unacknowledged_bytes > MAX_UNACKNOWLEDGED_BYTES
            && let Some((_, oldest)) = self.unacknowledged.pop_front()
        {
            self.unacknowledged_bytes -= oldest.get_pending_bytes().len();
        }
    }

    fn needs_rotation(&self) -> bool {
        self.unacknowledged
            .front()
            .is_some_and(|(written_at, _)| written_at.elapsed() > MAX_UNACKNOWLEDGED_AGE)
    }

    /// Moves the unacknowledged frames to the front of `retransmission_queue`.
    fn requeue_unacknowledged(self, retransmission_queue: &mut VecDeque<Arc<Batch>>) {
        for (_, lines) in self.unacknowledged.into_iter().rev() {
            retransmission_queue.push_front(lines);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{io::Read, net::TcpListener};

    use super::*;
    use crate::{
        domain::event::{Event, EventFormat, EventPayload, EventRecord},
        support::time::Timestamp,
    };

    /// Sends one event, with up to three attempts.
    fn send_event(stream: &mut TcpTransport, sink: &str) {
        let payload = EventPayload::EventsDropped { sink: sink.into(), count: 1 };
        let mut batch = Batch::new(EventFormat::Ecs, usize::MAX);
        batch.push(&EventRecord::from_event(&Event { id: 0, timestamp: Timestamp(0), payload }), 1);
        assert!((0..3).any(|_| stream.send_batch(&mut batch).is_ok()));
    }

    #[test]
    fn retransmits_after_rotation_only_if_collector_did_not_read() {
        for was_read in [false, true] {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let url = format!("tcp://{}", listener.local_addr().unwrap());
            let mut stream =
                TcpTransport::new(url.parse().unwrap(), SyslogFraming::default(), None);
            send_event(&mut stream, "early");
            stream.active.as_mut().unwrap().unacknowledged[0].0 -= 2 * MAX_UNACKNOWLEDGED_AGE;
            send_event(&mut stream, "later");
            let (mut first_connection, _) = listener.accept().unwrap();
            if was_read {
                first_connection.read_to_end(&mut Vec::new()).unwrap();
            }
            drop(first_connection);
            while stream.draining.is_some() {
                send_event(&mut stream, "later");
            }
            drop(stream);
            let received_text = io::read_to_string(listener.accept().unwrap().0).unwrap();
            assert_eq!(received_text.contains("early"), !was_read);
        }
    }
}
