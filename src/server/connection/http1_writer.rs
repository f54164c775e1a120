//! Writes an upstream's response to an HTTP/1.1 client.

use std::{
    fmt::Write as _,
    io,
    task::{Context, Poll},
};

use pingora_core::{Error, ErrorType, Result};
use tokio::io::AsyncWriteExt;

use super::{http1_codec::finish_response_head, limiter::ConnectionLimiter, transport::Transport};
use crate::{
    server::proxy::{BorrowedHeaders, HeaderList, ResponseWriter},
    services::upstream::ResponseHead,
};

pub struct Http1Writer<'a> {
    transport: &'a mut Transport,
    limiter: &'a ConnectionLimiter,
    /// Whether the connection can serve another request after this response.
    pub keep_alive: bool,
    is_chunked: bool,
}

impl<'a> Http1Writer<'a> {
    pub fn new(
        transport: &'a mut Transport,
        limiter: &'a ConnectionLimiter,
        keep_alive: bool,
    ) -> Self {
        Self { transport, limiter, keep_alive, is_chunked: false }
    }

    fn encode_head(&mut self, head: &ResponseHead, headers: &BorrowedHeaders) {
        let status_line = [b"HTTP/1.1 ", head.status.as_str().as_bytes(), b" ", head.reason()];
        headers.encode(&status_line, &mut self.transport.write_buffer);
    }
}

impl ResponseWriter for Http1Writer<'_> {
    async fn write_interim_head(&mut self, head: &ResponseHead) -> Result<bool> {
        self.encode_head(head, &BorrowedHeaders::new(head.iter_headers()));
        self.transport.write_buffer.extend_from_slice(b"\r\n\r\n");
        self.transport.flush().await.map_err(convert_error)?;
        Ok(true)
    }

    fn write_head(
        &mut self,
        head: &ResponseHead,
        mut headers: BorrowedHeaders,
        has_body: bool,
    ) -> Result<()> {
        if has_body && !headers.contains("content-length") {
            if !headers.contains("transfer-encoding") {
                headers.append("Transfer-Encoding", "chunked")?;
            }
            // With any other final coding, the end of the connection delimits the body.
            let last_value = headers.iter_values("transfer-encoding").last().unwrap_or_default();
            let last_coding = last_value.rsplit(|&byte| byte == b',').next().unwrap_or_default();
            self.is_chunked = last_coding.trim_ascii().eq_ignore_ascii_case(b"chunked");
            self.keep_alive &= self.is_chunked;
        }
        self.keep_alive &= self.limiter.allows_keep_alive();
        self.encode_head(head, &headers);
        finish_response_head(&mut self.transport.write_buffer, self.keep_alive);
        Ok(())
    }

    async fn write_body(&mut self, data: &[u8]) -> Result<()> {
        if self.is_chunked {
            _ = write!(self.transport.write_buffer, "{:X}\r\n", data.len());
        }
        self.transport.write_all(data).await.map_err(convert_error)?;
        if self.is_chunked {
            self.transport.write_buffer.extend_from_slice(b"\r\n");
        }
        Ok(())
    }

    fn finish_body(&mut self) -> Result<()> {
        if self.is_chunked {
            self.transport.write_buffer.extend_from_slice(b"0\r\n\r\n");
        }
        Ok(())
    }

    fn poll_disconnect(&mut self, cx: &mut Context) -> Poll<Box<Error>> {
        self.transport.poll_pending_flush(cx).err().map_or_else(
            || {
                self.transport
                    .poll_disconnect(cx)
                    .map(|_| Error::new_down(ErrorType::ConnectionClosed))
            },
            |error| Poll::Ready(convert_error(error)),
        )
    }
}

fn convert_error(error: io::Error) -> Box<Error> {
    Error::because(ErrorType::WriteError, "cannot write the response", error).into_down()
}
