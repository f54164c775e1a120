//! The client stream. It allocates buffers on demand, applies a timeout to every write, and limits
//! Pingora's reads to the current request.

use std::{
    fmt,
    io::{self, IoSlice},
    mem::MaybeUninit,
    net::SocketAddr,
    os::fd::AsRawFd,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use async_trait::async_trait;
use bytes::{Buf, BytesMut};
use pingora_core::protocols::{
    GetProxyDigest, GetSocketDigest, GetTimingDigest, Peek, Shutdown, SocketDigest, Ssl,
    TimingDigest, UniqueID, raw_connect::ProxyDigest, tls::SslDigest,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf},
    time::{Sleep, sleep},
};

use super::{http1_codec::RemainingBody, linger::LingerTimer};
use crate::{domain::request::PeerInfo, server::yield_once::YieldOnce};

/// Writes are coalesced up to this size, which rustls encrypts and sends in one system call.
const MAX_WRITE_BUFFER_BYTES: usize = 60 * 1024;

/// A larger write is sent with the buffer instead of being copied into it. This is the size of an
/// HTTP/2 data frame, with its header.
const MAX_COPY_BYTES: usize = 16 * 1024 + 9;

/// A write of this size is probably followed by more of the same body.
const LARGE_WRITE_BYTES: usize = 4 * 1024;

/// A larger write buffer is released once it has been flushed.
const MAX_IDLE_BUFFER_BYTES: usize = 2 * 1024;

const READ_CHUNK_BYTES: usize = 8 * 1024;

/// Some clients half-close after sending the request and still read the response. Such a client
/// counts as disconnected once nothing has been written to it for this long.
const HALF_CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub trait Socket: AsyncRead + AsyncWrite + AsRawFd + Unpin + Send + Sync + 'static {}
impl<T: AsyncRead + AsyncWrite + AsRawFd + Unpin + Send + Sync + 'static> Socket for T {}

pub struct Transport {
    socket: Box<dyn Socket>,
    pub read_buffer: BytesMut,
    pub write_buffer: BytesMut,
    /// The unread part of the request that Pingora is handling. Later bytes belong to the next
    /// request, which must be validated before Pingora reads it.
    pub remaining_body: RemainingBody,
    pub peer: PeerInfo,
    socket_digest: Arc<SocketDigest>,
    ssl_digest: Option<Arc<SslDigest>>,
    write_timeout: Duration,
    flush_yield: YieldOnce,
    are_flushes_deferred: bool,
    /// Whether the socket may hold unsent data in its own buffer, as a TLS stream can.
    is_socket_dirty: bool,
    write_timer: Option<Pin<Box<Sleep>>>,
    half_close_timer: Option<Pin<Box<Sleep>>>,
    linger_timer: Option<LingerTimer>,
}

impl Transport {
    pub fn new(
        socket: impl Socket,
        peer: SocketAddr,
        is_tls: bool,
        write_timeout: Duration,
    ) -> Box<Self> {
        let socket_digest = SocketDigest::from_raw_fd(-1);
        socket_digest.peer_addr.get_or_init(|| Some(peer.into()));
        Box::new(Self {
            socket: Box::new(socket),
            read_buffer: BytesMut::new(),
            write_buffer: BytesMut::new(),
            remaining_body: RemainingBody::UNBOUNDED,
            peer: PeerInfo { address: Some(peer.ip()), is_tls },
            socket_digest: socket_digest.into(),
            ssl_digest: is_tls.then(|| SslDigest::new("", "", None, None, Vec::new()).into()),
            write_timeout,
            flush_yield: YieldOnce::default(),
            are_flushes_deferred: false,
            is_socket_dirty: false,
            write_timer: None,
            half_close_timer: None,
            linger_timer: None,
        })
    }

    /// From now on, a flush only schedules the task, and the next read sends the data. The HTTP/2
    /// codec flushes after every data frame, but reads each time that it is polled.
    pub fn defer_flushes(&mut self) {
        self.are_flushes_deferred = true;
    }

    /// Appends data from the socket to `read_buffer`. End of stream is an `UnexpectedEof` error.
    pub async fn fill_read_buffer(&mut self) -> io::Result<()> {
        std::future::poll_fn(|cx| self.poll_fill_read_buffer(cx)).await
    }

    /// Reads into a stack buffer first, so that an idle connection holds no heap buffer.
    fn poll_fill_read_buffer(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        let mut stack_buffer = [MaybeUninit::uninit(); READ_CHUNK_BYTES];
        let mut chunk = ReadBuf::uninit(&mut stack_buffer);
        ready!(Pin::new(&mut self.socket).poll_read(cx, &mut chunk))?;
        self.read_buffer.extend_from_slice(chunk.filled());
        Poll::Ready(if chunk.filled().is_empty() {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(())
        })
    }

    /// Resolves when the client has disconnected. It buffers any pipelined request.
    pub fn poll_disconnect(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        while self.half_close_timer.is_none() && self.read_buffer.len() < READ_CHUNK_BYTES {
            match ready!(self.poll_fill_read_buffer(cx)) {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    self.half_close_timer = Some(Box::pin(sleep(HALF_CLOSE_TIMEOUT)))
                }
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
        self.half_close_timer
            .as_mut()
            .map_or(Poll::Pending, |timer| timer.as_mut().poll(cx).map(Ok))
    }

    /// Sends as much unsent data as the socket accepts. The task is woken when it accepts more.
    pub fn poll_pending_flush(&mut self, cx: &mut Context) -> io::Result<()> {
        match self.poll_flush_without_yield(cx) {
            Poll::Ready(result) => result,
            Poll::Pending => Ok(()),
        }
    }

    fn has_unsent_data(&self) -> bool {
        !self.write_buffer.is_empty() || self.is_socket_dirty
    }

    /// Writes the buffer and then `bytes` until the buffer is empty, and returns how many of `bytes`
    /// were written.
    fn poll_write_buffer(&mut self, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let should_release_buffer = self.write_buffer.capacity() > MAX_IDLE_BUFFER_BYTES;
        loop {
            let socket = Pin::new(&mut self.socket);
            let write_result = match (&*self.write_buffer, bytes) {
                ([], []) => return Poll::Ready(Ok(0)),
                ([], data) | (data, []) => socket.poll_write(cx, data),
                (buffer, _) => {
                    socket.poll_write_vectored(cx, &[IoSlice::new(buffer), IoSlice::new(bytes)])
                }
            };
            let written_bytes = ready!(self.apply_write_timeout(cx, write_result))?;
            if written_bytes == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            (self.is_socket_dirty, self.half_close_timer) = (true, None);
            let buffered_bytes = written_bytes.min(self.write_buffer.len());
            self.write_buffer.advance(buffered_bytes);
            if self.write_buffer.is_empty() && should_release_buffer {
                self.write_buffer = BytesMut::new();
            }
            if written_bytes > buffered_bytes {
                return Poll::Ready(Ok(written_bytes - buffered_bytes));
            }
        }
    }

    fn poll_flush_without_yield(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        if !self.has_unsent_data() {
            return Poll::Ready(Ok(()));
        }
        ready!(self.poll_write_buffer(cx, &[]))?;
        let flush_result = Pin::new(&mut self.socket).poll_flush(cx);
        self.is_socket_dirty = flush_result.is_pending();
        self.apply_write_timeout(cx, flush_result)
    }

    /// Fails a write that has made no progress for `write_timeout`.
    fn apply_write_timeout<T>(
        &mut self,
        cx: &mut Context,
        write_result: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if write_result.is_ready() {
            self.write_timer = None;
            return write_result;
        }
        let write_timer =
            self.write_timer.get_or_insert_with(|| Box::pin(sleep(self.write_timeout)));
        write_timer.as_mut().poll(cx).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Transport {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buf: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        // Pingora flushes a body of known length only at its end, but it polls for reads before
        // every wait. Flushing here delivers the partial body from a slow upstream.
        self.poll_pending_flush(cx)?;
        let this = &mut *self;
        while this.remaining_body.needs_more_input(&this.read_buffer) {
            ready!(this.poll_fill_read_buffer(cx))?;
        }
        if this.remaining_body.is_empty() {
            return this.poll_disconnect(cx);
        }
        let max_read_bytes = usize::try_from(this.remaining_body.byte_count)
            .unwrap_or(usize::MAX)
            .min(buf.remaining());
        let initial_length = buf.filled().len();
        if this.read_buffer.is_empty() && max_read_bytes == buf.remaining() {
            ready!(Pin::new(&mut this.socket).poll_read(cx, buf))?;
        } else {
            if this.read_buffer.is_empty() {
                ready!(this.poll_fill_read_buffer(cx))?;
            }
            buf.put_slice(&this.read_buffer.split_to(max_read_bytes.min(this.read_buffer.len())));
        }
        this.remaining_body.byte_count -= (buf.filled().len() - initial_length) as u64;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Transport {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if bytes.len() > MAX_COPY_BYTES
            || self.write_buffer.len() + bytes.len() > MAX_WRITE_BUFFER_BYTES
        {
            return self.poll_write_buffer(cx, bytes);
        }
        // Each reallocation would copy the buffer.
        if bytes.len() >= LARGE_WRITE_BYTES {
            let spare_bytes = MAX_WRITE_BUFFER_BYTES - self.write_buffer.len();
            self.write_buffer.reserve(spare_bytes);
        }
        self.write_buffer.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        // While the timer is set, a write is blocked, and the socket wakes the task.
        let is_writable = self.write_timer.is_none();
        if self.are_flushes_deferred {
            if self.has_unsent_data() && is_writable {
                cx.waker().wake_by_ref();
            }
            return Poll::Ready(Ok(()));
        }
        if !self.write_buffer.is_empty() && is_writable {
            ready!(self.flush_yield.poll(cx));
        }
        self.poll_flush_without_yield(cx)
    }

    /// Flushes and shuts down. If the client may still be sending, then discards its data until it
    /// disconnects or the linger timer expires.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        if self.linger_timer.is_none() {
            ready!(self.poll_write_buffer(cx, &[]))?;
            let shutdown_result = Pin::new(&mut self.socket).poll_shutdown(cx);
            ready!(self.apply_write_timeout(cx, shutdown_result))?;
            if self.remaining_body.is_empty() && self.read_buffer.is_empty() {
                return Poll::Ready(Ok(()));
            }
            self.linger_timer = Some(LingerTimer::new(self.socket.as_raw_fd(), self.write_timeout));
        }
        while self.linger_timer.as_mut().is_some_and(|timer| timer.poll(cx).is_pending())
            && ready!(self.poll_fill_read_buffer(cx)).is_ok()
        {
            self.read_buffer.clear();
        }
        Poll::Ready(Ok(()))
    }
}

#[async_trait]
impl Shutdown for Transport {
    async fn shutdown(&mut self) {
        _ = AsyncWriteExt::shutdown(self).await;
    }
}

impl GetSocketDigest for Transport {
    fn get_socket_digest(&self) -> Option<Arc<SocketDigest>> {
        Some(self.socket_digest.clone())
    }
}

impl Ssl for Transport {
    fn get_ssl_digest(&self) -> Option<Arc<SslDigest>> {
        self.ssl_digest.clone()
    }
}

// Pingora uses the remaining traits only for logging and for its upstream connection pool.

impl UniqueID for Transport {
    fn id(&self) -> i32 {
        -1
    }
}

impl GetTimingDigest for Transport {
    fn get_timing_digest(&self) -> Vec<Option<TimingDigest>> {
        Vec::new()
    }
}

impl GetProxyDigest for Transport {
    fn get_proxy_digest(&self) -> Option<Arc<ProxyDigest>> {
        None
    }
}

impl Peek for Transport {}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.peer.fmt(f)
    }
}
