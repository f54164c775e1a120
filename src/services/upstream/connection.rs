//! A connection to an upstream, as a stream for Pingora's HTTP/1 client session.

use std::{
    fmt, io,
    mem::MaybeUninit,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use async_trait::async_trait;
use bytes::{Buf, BytesMut};
use futures_util::FutureExt;
use http::StatusCode;
use pingora_core::protocols::{
    GetProxyDigest, GetSocketDigest, GetTimingDigest, Peek, Shutdown, SocketDigest, Ssl,
    TimingDigest, UniqueID, UniqueIDType, raw_connect::ProxyDigest,
};
use pingora_core::{Error, ErrorType, OrErr, Result};
use pingora_http::ResponseHeader;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf},
    sync::OwnedSemaphorePermit,
    task::coop::unconstrained,
    time::{Instant, Sleep, sleep},
};

use super::response_head::{ResponseHead, is_interim};

const READ_CHUNK_BYTES: usize = 8 * 1024;

/// Enough for the status line and the framing headers of a usual response.
const FRAMING_HEAD_BYTES: usize = 96;

pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send + Sync + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync + 'static> Socket for T {}

/// Applies a timeout to reads and writes, and shows Pingora only the framing headers of a final
/// response.
pub struct UpstreamConnection {
    socket: Box<dyn Socket>,
    /// Counts the connection against the file descriptor limit.
    pub(super) permit: Option<OwnedSemaphorePermit>,
    is_reused: bool,
    /// Reused, because resetting a timer is much cheaper than creating one.
    timer: Pin<Box<Sleep>>,
    exchange: Exchange,
}

/// The state of the current request.
#[derive(Default)]
struct Exchange {
    timeout: Option<Duration>,
    is_timer_running: bool,
    /// Data from the socket that is neither parsed nor passed to Pingora.
    read_buffer: BytesMut,
    /// The response heads that Pingora reads before `read_buffer`.
    queued_heads: BytesMut,
    /// Set after the final response head, or an invalid one. Later data is passed through.
    is_head_complete: bool,
    /// Set if Pingora's reads consumed the final head.
    final_head: Option<ResponseHead>,
}

impl UpstreamConnection {
    pub fn new(socket: impl Socket) -> Box<Self> {
        Box::new(Self {
            socket: Box::new(socket),
            permit: None,
            is_reused: false,
            timer: Box::pin(sleep(Duration::ZERO)),
            exchange: Exchange::default(),
        })
    }

    /// Whether the connection has carried an earlier request.
    pub fn is_reused(&self) -> bool {
        self.is_reused
    }

    /// Fails each read or write of the current request that makes no progress for `timeout`.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.exchange.timeout = Some(timeout);
    }

    /// Reads the next response head, which Pingora then does not receive.
    pub fn poll_read_head(&mut self, cx: &mut Context) -> Poll<Result<ResponseHead>> {
        loop {
            let buffer = &mut self.exchange.read_buffer;
            if !buffer.is_empty()
                && let Some(head) = ResponseHead::parse(buffer)
                    .or_err(ErrorType::InvalidHTTPHeader, "invalid response")?
            {
                buffer.advance(head.bytes().len());
                return Poll::Ready(Ok(head));
            }
            let read_result = ready!(self.poll_fill_read_buffer(cx));
            if read_result.or_err(ErrorType::ReadError, "cannot read the response")? == 0 {
                return Poll::Ready(Err(Error::new(ErrorType::ConnectionClosed)));
            }
        }
    }

    /// Removes and returns the body if all of it arrived with the final `head`, and the connection
    /// is reusable. Such a response needs no Pingora session.
    pub fn take_complete_body(&mut self, head: &ResponseHead) -> Option<BytesMut> {
        let buffer = &mut self.exchange.read_buffer;
        head.has_plain_length(buffer.len()).then(|| std::mem::take(buffer))
    }

    /// Lets Pingora read the framing headers of the final `head`, and then the body.
    /// Set `is_head_request` if Pingora has not seen the request, and its method is HEAD.
    pub fn start_body(&mut self, head: &ResponseHead, is_head_request: bool) {
        self.exchange.queued_heads.reserve(FRAMING_HEAD_BYTES);
        head.encode_framing(is_head_request, &mut self.exchange.queued_heads);
        self.exchange.is_head_complete = true;
    }

    pub fn has_final_response(&self) -> bool {
        self.exchange.final_head.is_some()
    }

    /// Appends the headers that Pingora did not receive to the final `response`.
    pub fn restore_headers(&self, response: &mut ResponseHeader) -> Result<()> {
        self.exchange.final_head.as_ref().map_or(Ok(()), |head| head.restore_headers(response))
    }

    /// Reads ahead of Pingora, and resolves if the final response has a 4xx or 5xx status.
    pub fn poll_error_status(&mut self, cx: &mut Context) -> Poll<()> {
        while !self.exchange.is_head_complete && self.exchange.queued_heads.len() < READ_CHUNK_BYTES
        {
            ready!(self.poll_queue_head(cx));
        }
        match &self.exchange.final_head {
            Some(head) if head.status >= StatusCode::BAD_REQUEST => Poll::Ready(()),
            _ => Poll::Pending,
        }
    }

    /// Ends the current request. Returns `false` if the upstream sent more than its response.
    pub(super) fn finish_exchange(&mut self) -> bool {
        self.is_reused = true;
        std::mem::take(&mut self.exchange).read_buffer.is_empty()
    }

    /// Whether the upstream has neither closed the idle connection nor sent data on it. It makes no
    /// system call unless the runtime has seen the socket become readable.
    pub(super) fn is_idle(&mut self) -> bool {
        unconstrained(self.socket.read(&mut [0])).now_or_never().is_none()
    }

    fn poll_socket<T>(
        &mut self,
        cx: &mut Context,
        poll: impl FnOnce(Pin<&mut dyn Socket>, &mut Context) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let result = poll(Pin::new(&mut *self.socket), cx);
        let was_running =
            std::mem::replace(&mut self.exchange.is_timer_running, result.is_pending());
        let Some(timeout) = self.exchange.timeout.filter(|_| result.is_pending()) else {
            return result;
        };
        if !was_running {
            self.timer.as_mut().reset(Instant::now() + timeout);
        }
        self.timer.as_mut().poll(cx).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }

    /// Reads into a stack buffer first, so that a waiting request holds no heap buffer.
    fn poll_fill_read_buffer(&mut self, cx: &mut Context) -> Poll<io::Result<usize>> {
        let mut stack_buffer = [MaybeUninit::uninit(); READ_CHUNK_BYTES];
        let mut chunk = ReadBuf::uninit(&mut stack_buffer);
        ready!(self.poll_socket(cx, |socket, cx| socket.poll_read(cx, &mut chunk)))?;
        self.exchange.read_buffer.extend_from_slice(chunk.filled());
        Poll::Ready(Ok(chunk.filled().len()))
    }

    fn poll_queue_head(&mut self, cx: &mut Context) -> Poll<()> {
        match ready!(self.poll_read_head(cx)) {
            Ok(head) if is_interim(head.status) => {
                self.exchange.queued_heads.extend_from_slice(head.bytes())
            }
            Ok(head) => {
                self.start_body(&head, false);
                self.exchange.final_head = Some(head);
            }
            // Pingora reads the same input, and reports the error.
            Err(_) => self.exchange.is_head_complete = true,
        }
        Poll::Ready(())
    }
}

impl AsyncRead for UpstreamConnection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buf: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.exchange.queued_heads.is_empty() && !self.exchange.is_head_complete {
            ready!(self.poll_queue_head(cx));
        }
        let Exchange { queued_heads, read_buffer, .. } = &mut self.exchange;
        let Some(buffer) =
            [queued_heads, read_buffer].into_iter().find(|buffer| !buffer.is_empty())
        else {
            return self.poll_socket(cx, |socket, cx| socket.poll_read(cx, buf));
        };
        let byte_count = buffer.len().min(buf.remaining());
        buf.put_slice(&buffer[..byte_count]);
        buffer.advance(byte_count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for UpstreamConnection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_socket(cx, |socket, cx| socket.poll_write(cx, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.poll_socket(cx, |socket, cx| socket.poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.poll_socket(cx, |socket, cx| socket.poll_shutdown(cx))
    }
}

// Pingora uses the remaining traits only for logging and for its own connection pool.

#[async_trait]
impl Shutdown for UpstreamConnection {
    async fn shutdown(&mut self) {}
}

impl UniqueID for UpstreamConnection {
    fn id(&self) -> UniqueIDType {
        -1
    }
}

impl GetTimingDigest for UpstreamConnection {
    fn get_timing_digest(&self) -> Vec<Option<TimingDigest>> {
        Vec::new()
    }
}

impl GetProxyDigest for UpstreamConnection {
    fn get_proxy_digest(&self) -> Option<Arc<ProxyDigest>> {
        None
    }
}

impl GetSocketDigest for UpstreamConnection {
    fn get_socket_digest(&self) -> Option<Arc<SocketDigest>> {
        None
    }
}

impl Ssl for UpstreamConnection {}

impl Peek for UpstreamConnection {}

impl fmt::Debug for UpstreamConnection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("UpstreamConnection").finish_non_exhaustive()
    }
}
