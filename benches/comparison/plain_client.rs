//! An HTTP/1.1 client that, unlike h2load, can change the User-Agent on each request.
//!
//! It visits blocking sockets in rotation and parses as little as it can, so that it costs less than
//! the server even in an unoptimized build.

use std::{
    collections::VecDeque,
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    ops::Range,
    time::{Duration, Instant},
};

use crate::traffic::{Response, Scenario};

const CONNECTION_COUNT: usize = 64;
const READ_TIMEOUT: Duration = Duration::from_secs(20);

/// Sends the requests of `scenario` with the given `indexes`, and returns the latency of each.
pub fn send_requests(
    address: SocketAddr,
    scenario: &Scenario,
    mut indexes: Range<usize>,
) -> Vec<Duration> {
    let mut latencies = Vec::with_capacity(indexes.len());
    let mut request = String::new();
    let mut send_request = |mut socket: TcpStream, index| {
        request.clear();
        scenario.write_request(index, &mut request);
        let start = Instant::now();
        socket.write_all(request.as_bytes()).unwrap();
        (socket, index, start)
    };
    let mut pending: VecDeque<_> = indexes
        .by_ref()
        .take(CONNECTION_COUNT)
        .map(|index| send_request(open_connection(address), index))
        .collect();
    let mut reader = ResponseReader::new();
    while let Some((mut socket, index, start)) = pending.pop_front() {
        let (status, body_length) = reader.read_response(&mut socket);
        latencies.push(start.elapsed());
        let is_expected_length = match scenario.response {
            Response::Page { length } => body_length == length,
            Response::Refusal => body_length > 0,
        };
        assert!(
            status == scenario.response.get_status() && is_expected_length,
            "{address} returned status {status} and {body_length} bytes for {}",
            scenario.get_url(index)
        );
        if let Some(index) = indexes.next() {
            pending.push_back(send_request(socket, index));
        }
    }
    latencies
}

fn open_connection(address: SocketAddr) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_nodelay(true).unwrap();
    socket.set_read_timeout(Some(READ_TIMEOUT)).unwrap();
    socket
}

struct ResponseReader {
    buffer: Vec<u8>,
    /// The last head that was parsed.
    head: Vec<u8>,
    /// The positions in `head` of the status, the `Content-Length` line and the empty line. A
    /// response with the same bytes in these ranges is not parsed again.
    framing_ranges: Vec<Range<usize>>,
    status: u16,
    body_length: usize,
}

impl ResponseReader {
    fn new() -> Self {
        let buffer = vec![0; 64 * 1024];
        Self { buffer, head: Vec::new(), framing_ranges: Vec::new(), status: 0, body_length: 0 }
    }

    /// Reads one response, which must match its `Content-Length`. Returns its status and body length.
    fn read_response(&mut self, socket: &mut TcpStream) -> (u16, usize) {
        let (mut length, mut has_head) = (0, false);
        while !has_head || length < self.head.len() + self.body_length {
            let read_length = socket.read(&mut self.buffer[length..]).unwrap();
            assert!(read_length > 0, "the server closed a keep-alive connection");
            length += read_length;
            has_head = has_head || self.parse_head(length);
        }
        assert_eq!(length, self.head.len() + self.body_length, "the body exceeds Content-Length");
        (self.status, self.body_length)
    }

    /// Returns whether the first `length` bytes of `buffer` contain a complete head.
    fn parse_head(&mut self, length: usize) -> bool {
        let bytes = &self.buffer[..length];
        let is_unchanged = |range: &Range<usize>| bytes[range.clone()] == self.head[range.clone()];
        if (1..=length).contains(&self.head.len()) && self.framing_ranges.iter().all(is_unchanged) {
            return true;
        }
        let mut headers = [httparse::EMPTY_HEADER; 24];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head_length) = response.parse(bytes).unwrap() else {
            return false;
        };
        let mut headers = response.headers.iter();
        let header = headers.find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let header = header.expect("the response has no Content-Length");
        let get_offset = |part: &[u8]| part.as_ptr().addr() - bytes.as_ptr().addr();
        self.framing_ranges = vec![
            0.."HTTP/1.1 200 ".len(),
            get_offset(header.name.as_bytes())..get_offset(header.value) + header.value.len() + 2,
            head_length - 4..head_length,
        ];
        self.body_length = str::from_utf8(header.value).unwrap().parse().unwrap();
        self.status = response.code.unwrap();
        bytes[..head_length].clone_into(&mut self.head);
        true
    }
}
