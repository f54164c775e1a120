//! Sends a batch of requests: pipelined on HTTP/1, or as concurrent streams on HTTP/2.

use std::{
    io::{self, ErrorKind, Read},
    thread,
    time::Duration,
};

use futures_util::future::join_all;
use h2::client::ResponseFuture;
use tokio::time::sleep;

use super::exchange::{ClientBehavior, Exchange, Received, Termination};
use crate::harness::*;

pub enum Transport {
    Http1(Http1Connection),
    Http2(Http2Connection),
}

impl Transport {
    /// Returns one result per exchange. On HTTP/1, only the last exchange may abort, and the
    /// requests must fit in the socket buffers unless there is only one.
    pub fn send_batch(&mut self, exchanges: &[Exchange]) -> Vec<Received> {
        match self {
            Self::Http1(connection) => send_pipelined(connection, exchanges),
            Self::Http2(connection) => send_multiplexed(connection, exchanges),
        }
    }

    /// Whether the connection accepts another request after `received`.
    pub fn is_reusable(&self, Received { response, termination }: &Received) -> bool {
        match (self, response) {
            (Self::Http2(_), _) => {
                matches!(termination, Termination::Complete | Termination::AbortedByClient)
            }
            (Self::Http1(_), Some(response)) => {
                *termination == Termination::Complete
                    && response.headers.get("connection") != Some("close")
            }
            (Self::Http1(_), None) => false,
        }
    }
}

pub fn classify_io_error(error: &io::Error) -> Termination {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match error.kind() {
        BrokenPipe | ConnectionReset | UnexpectedEof => {
            Termination::Disconnected(error.to_string())
        }
        _ => Termination::Failed(error.to_string()),
    }
}

fn send_pipelined(connection: &mut Http1Connection, exchanges: &[Exchange]) -> Vec<Received> {
    let mut bytes = Vec::new();
    for exchange in exchanges {
        bytes.extend(exchange.request.to_bytes());
        if let ClientBehavior::AbortUpload(_) = exchange.behavior {
            bytes.truncate(bytes.len() - exchange.request.body.len() / 2);
        }
    }
    // The server may respond and close before it has read every request.
    connection.write(bytes).ok();
    Vec::from_iter(exchanges.iter().map(|exchange| {
        let mut response = None;
        let result = read_http1_response(connection, exchange, &mut response);
        Received { response, termination: result.unwrap_or_else(|error| classify_io_error(&error)) }
    }))
}

/// Stores the response in `output` as it arrives, so that a partial response can be verified.
fn read_http1_response(
    connection: &mut Http1Connection,
    exchange: &Exchange,
    output: &mut Option<Response>,
) -> io::Result<Termination> {
    let (read_delay, max_bytes) = match get_read_parameters(exchange.behavior) {
        Ok(parameters) => parameters,
        Err(abort_delay) => {
            thread::sleep(abort_delay);
            return Ok(Termination::AbortedByClient);
        }
    };
    let mut head = connection.read_response_head()?;
    while head.status == 103 {
        head = connection.read_response_head()?;
    }
    let Response { status, headers, body } = output.insert(head);
    if exchange.request.method == "HEAD" || matches!(*status, 101 | 304) {
        return Ok(Termination::Complete);
    }
    thread::sleep(read_delay);
    if headers.get("transfer-encoding").is_some() {
        while body.len() < max_bytes {
            match connection.read_chunk()? {
                Some(chunk) => body.extend(chunk),
                None => return Ok(Termination::Complete),
            }
        }
        return Ok(Termination::AbortedByClient);
    }
    let content_length = headers.get("content-length").map(str::parse::<usize>).transpose();
    let content_length = content_length.map_err(io::Error::other)?;
    connection
        .take(content_length.unwrap_or(usize::MAX).min(max_bytes) as u64)
        .read_to_end(body)?;
    match content_length {
        _ if body.len() == max_bytes => Ok(Termination::AbortedByClient),
        Some(length) if body.len() < length => Err(ErrorKind::UnexpectedEof.into()),
        _ => Ok(Termination::Complete),
    }
}

/// Returns the delay before the body and the maximum body bytes to read. If `behavior` reads
/// nothing, the error is the delay before the abort.
fn get_read_parameters(behavior: ClientBehavior) -> Result<(Duration, usize), Duration> {
    match behavior {
        ClientBehavior::ReadAll => Ok((Duration::ZERO, usize::MAX)),
        ClientBehavior::ReadSlowly(delay) => Ok((delay, usize::MAX)),
        ClientBehavior::AbortAfterBytes(max_bytes) => Ok((Duration::ZERO, max_bytes)),
        ClientBehavior::AbortUpload(delay) | ClientBehavior::AbortBeforeHead(delay) => Err(delay),
    }
}

fn send_multiplexed(connection: &Http2Connection, exchanges: &[Exchange]) -> Vec<Received> {
    let streams = Vec::from_iter(exchanges.iter().map(|exchange| {
        let mut request = exchange.request.clone();
        if let ClientBehavior::AbortUpload(_) = exchange.behavior {
            // `open_stream` leaves the stream open only if there is a Content-Length.
            request = request.body(&exchange.request.body[..]);
            request.body.truncate(request.body.len() / 2);
        }
        let stream = connection.open_stream(&request);
        async move {
            let mut response = None;
            let result = read_http2_response(stream, exchange.behavior, &mut response).await;
            Received { response, termination: result.unwrap_or_else(classify_http2_error) }
        }
    }));
    connection.block_with_timeout(async {
        let results = join_all(streams).await;
        // Lets the connection write the RST_STREAM frames of the aborted streams.
        sleep(Duration::from_millis(1)).await;
        results
    })
}

fn classify_http2_error(error: h2::Error) -> Termination {
    // The h2 crate itself raises this error when the server violates the protocol.
    if error.is_library() && error.reason() == Some(h2::Reason::PROTOCOL_ERROR) {
        Termination::Failed(error.to_string())
    } else {
        Termination::Disconnected(error.to_string())
    }
}

async fn read_http2_response(
    stream: Result<ResponseFuture, h2::Error>,
    behavior: ClientBehavior,
    output: &mut Option<Response>,
) -> Result<Termination, h2::Error> {
    let response_future = stream?;
    let (read_delay, max_bytes) = match get_read_parameters(behavior) {
        Ok(parameters) => parameters,
        Err(abort_delay) => {
            sleep(abort_delay).await;
            return Ok(Termination::AbortedByClient);
        }
    };
    let (parts, mut body_stream) = response_future.await?.into_parts();
    let body = &mut output.insert(Response::from(&parts)).body;
    if !read_delay.is_zero() {
        sleep(read_delay).await;
    }
    while body.len() < max_bytes {
        let Some(data) = body_stream.data().await.transpose()? else {
            return Ok(Termination::Complete);
        };
        body.extend_from_slice(&data);
        body_stream.flow_control().release_capacity(data.len())?;
    }
    Ok(Termination::AbortedByClient)
}
