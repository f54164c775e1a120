//! The mock origins. Each request selects the framing and the fault of its response.

use std::{
    io::{self, ErrorKind, Read},
    net::SocketAddr,
    sync::{Arc, atomic::Ordering::SeqCst},
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    random::{BLOCK_BYTES, generate_block, generate_body, verify_body_prefix},
    state::SoakState,
};
use crate::harness::*;

/// The request header that contains a [`ResponsePlan`] as JSON.
pub const PLAN_HEADER: &str = "X-Soak-Plan";
/// The response header that contains the result of [`format_echo`].
pub const ECHO_HEADER: &str = "X-Soak-Echo";
pub const RESPONSE_DELAY: Duration = Duration::from_millis(40);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OriginName {
    /// Has outages, but sends only valid responses.
    Primary,
    /// Has no outages, but corrupts its connections. It receives only idempotent requests, so
    /// robotgate must retry after a stale connection.
    Faulty,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ResponseMode {
    /// robotgate must not forward the request.
    Unreachable,
    Length,
    Chunked,
    /// Status 304, with a Content-Length but no body.
    NotModified,
    /// Status 103 before the final response.
    EarlyHints,
    ConnectionClose,
    /// Pauses for [`RESPONSE_DELAY`] before the head and in the middle of the body.
    Delayed,
    /// Streams until the connection closes.
    Unbounded,
    /// Status 101, after which the origin echoes every byte.
    WebSocket,
    CloseDelimited,
    /// Closes the connection after the response, without `Connection: close`.
    UnannouncedClose,
    /// Appends an unsolicited response, which no client must receive.
    ExtraResponse,
    TruncatedLength,
    TruncatedChunked,
}

impl ResponseMode {
    pub fn get_status(self) -> u16 {
        match self {
            Self::WebSocket => 101,
            Self::NotModified => 304,
            _ => 200,
        }
    }

    pub fn is_truncated(self) -> bool {
        matches!(self, Self::TruncatedLength | Self::TruncatedChunked)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ResponsePlan {
    pub token: u32,
    pub mode: ResponseMode,
    pub body_length: usize,
    pub upload_length: usize,
}

/// Identifies `request` and the origin that received it.
pub fn format_echo(name: OriginName, request: &Request) -> String {
    let [token, host, forwarded_for] = ["x-request-id", "host", "x-forwarded-for"]
        .map(|header_name| request.headers.get(header_name).unwrap_or_default());
    let client_address = forwarded_for.split(',').next().unwrap_or_default();
    format!("{token} {name:?} {} {host}{} {client_address}", request.method, request.target)
}

pub fn start_origin(name: OriginName, address: SocketAddr, state: Arc<SoakState>) -> MockUpstream {
    MockUpstream::bind_at(address, move |connection| {
        let request = connection.read_request_head()?;
        state.statistics.lock().origin_request_count += 1;
        state.active_origin_request_count.fetch_add(1, SeqCst);
        let result = read_plan_and_upload(connection, &request)
            .and_then(|plan| write_response(connection, name, &request, plan));
        state.active_origin_request_count.fetch_sub(1, SeqCst);
        // I/O errors have other kinds, and are expected when a client disconnects.
        if let Some(error) = result.as_ref().err().filter(|error| error.kind() == ErrorKind::Other)
        {
            state.record_failure(format!("{name:?} origin: {error}: {request:?}"));
        }
        result
    })
}

fn read_plan_and_upload(
    connection: &mut Http1Connection,
    request: &Request,
) -> io::Result<ResponsePlan> {
    let plan_text = request.headers.get(PLAN_HEADER).ok_or(io::Error::other("no plan header"))?;
    let plan: ResponsePlan = serde_json::from_str(plan_text).map_err(io::Error::other)?;
    if plan.mode == ResponseMode::Unreachable {
        return Err(io::Error::other("wrong verdict: the request was forwarded"));
    }
    let upload = connection.read_body(&request.headers, 0)?;
    verify_body_prefix(plan.token, &upload).map_err(io::Error::other)?;
    if upload.len() != plan.upload_length {
        return Err(io::Error::other(format!("the upload has {} bytes", upload.len())));
    }
    Ok(plan)
}

/// Returns an error to close the connection.
fn write_response(
    connection: &mut Http1Connection,
    name: OriginName,
    request: &Request,
    ResponsePlan { token, mode, body_length, .. }: ResponsePlan,
) -> io::Result<()> {
    use ResponseMode::*;
    let (status, body) = (mode.get_status(), generate_body(token, body_length));
    let unframed_response = |body| Response { status, headers: Headers::default(), body };
    let response = match mode {
        Chunked | TruncatedChunked | Unbounded => Response::new_chunked(status, body),
        ConnectionClose => Response::new(status, body).header("Connection", "close"),
        CloseDelimited => unframed_response(body),
        WebSocket => {
            unframed_response(body).header("Connection", "Upgrade").header("Upgrade", "websocket")
        }
        _ => Response::new(status, body),
    };
    let bytes = response.header(ECHO_HEADER, &format_echo(name, request)).to_bytes();
    let head = &bytes[..memchr::memmem::find(&bytes, b"\r\n\r\n").unwrap() + 4];
    let (first_part, second_part) = bytes.split_at(head.len().midpoint(bytes.len()));
    if request.method == "HEAD" {
        return connection.write(head);
    }
    match mode {
        Unreachable | Length | Chunked => return connection.write(&bytes),
        NotModified => return connection.write(head),
        EarlyHints => {
            connection.write("HTTP/1.1 103 Early Hints\r\nLink: </a.css>; rel=preload\r\n\r\n")?;
            return connection.write(&bytes);
        }
        Delayed => {
            return [first_part, second_part].into_iter().try_for_each(|part| {
                thread::sleep(RESPONSE_DELAY);
                connection.write(part)
            });
        }
        ExtraResponse => {
            // One write, so that the extra bytes arrive before the connection can be reused.
            let extra_response = Response::new(200, "").header(ECHO_HEADER, "unsolicited");
            return connection.write([&bytes[..], &extra_response.to_bytes()].concat());
        }
        ConnectionClose | CloseDelimited | UnannouncedClose => connection.write(&bytes)?,
        TruncatedLength | TruncatedChunked => connection.write(first_part)?,
        Unbounded => {
            connection.write(head)?;
            stream_blocks(connection, token)?;
        }
        WebSocket => {
            connection.write(head)?;
            let mut buffer = [0; 16 * 1024];
            while let byte_count @ 1.. = connection.read(&mut buffer)? {
                connection.write(&buffer[..byte_count])?;
            }
        }
    }
    Err(ErrorKind::ConnectionAborted.into())
}

/// Writes chunks until the connection closes, which must happen within [`TEST_TIMEOUT`].
fn stream_blocks(connection: &mut Http1Connection, token: u32) -> io::Result<()> {
    let size_line = format!("{BLOCK_BYTES:x}\r\n");
    for block_index in 0..TEST_TIMEOUT.div_duration_f64(RESPONSE_DELAY) as usize {
        let block = generate_block(token, block_index);
        connection.write([size_line.as_bytes(), &block, b"\r\n"].concat())?;
        thread::sleep(RESPONSE_DELAY);
    }
    Err(io::Error::other("the request was not cancelled after its client disconnected"))
}
