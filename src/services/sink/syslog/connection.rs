//! A TCP or TLS connection to a syslog server, with close detection.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{Shutdown, TcpStream},
    os::fd::AsRawFd,
};

use pingora_core::protocols::l4::ext::get_tcp_info;
use rustls::ClientConnection;

use super::address::REJECTION_TIMEOUT;

pub struct SyslogStream {
    pub socket: TcpStream,
    pub tls: Option<ClientConnection>,
}

impl SyslogStream {
    pub fn write_frames(&mut self, frames: &[u8]) -> io::Result<()> {
        let Some(tls) = &mut self.tls else {
            return self.socket.write_all(frames).map_err(map_timeout_error);
        };
        let mut stream = rustls::Stream::new(tls, &mut self.socket);
        stream.write_all(frames).and_then(|()| stream.flush()).map_err(map_timeout_error)
    }

    /// Sends `close_notify` if TLS is in use, and half-closes the socket.
    pub fn shutdown_write(&mut self) {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
            _ = self.socket.set_write_timeout(Some(REJECTION_TIMEOUT));
            _ = tls.write_tls(&mut self.socket);
        }
        _ = self.socket.shutdown(Shutdown::Write);
    }

    /// Returns `false` if the collector closed the connection cleanly, and an error if it did
    /// not receive all data.
    pub fn check_open(&mut self) -> io::Result<bool> {
        self.socket.set_nonblocking(true)?;
        let is_closed = self.detect_close();
        self.socket.set_nonblocking(false)?;
        if is_closed? {
            // A write that raced with the close causes a reset, which arrives after a round trip.
            std::thread::sleep(REJECTION_TIMEOUT);
            self.verify_delivery()?;
            return Ok(false);
        }
        Ok(true)
    }

    /// After the collector has closed the connection, fails unless its host received every byte.
    /// Data that waits for a full receive window causes no reset.
    pub fn verify_delivery(&self) -> io::Result<()> {
        if let Some(error) = self.socket.take_error()? {
            return Err(error);
        }
        let info = get_tcp_info(self.socket.as_raw_fd())?;
        if info.tcpi_notsent_bytes > 0 || info.tcpi_unacked > 0 {
            return Err(io::Error::other(
                "the collector closed the connection before it received all data",
            ));
        }
        Ok(())
    }

    /// Reads until the socket's timeout, and returns whether the collector closed the connection. A
    /// collector sends no application data.
    pub fn detect_close(&mut self) -> io::Result<bool> {
        let discard_buffer = &mut [0; 4096];
        let result = match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut self.socket).read(discard_buffer),
            None => self.socket.read(discard_buffer),
        };
        match result {
            Ok(count) => Ok(count == 0),
            Err(error) => match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::Interrupted => Ok(false),
                ErrorKind::UnexpectedEof => Ok(true),
                _ => Err(error),
            },
        }
    }
}

impl Drop for SyslogStream {
    /// Closing a socket with unread data resets the connection, which discards the data in flight.
    fn drop(&mut self) {
        self.shutdown_write();
        _ = self.detect_close();
    }
}

/// Converts `WouldBlock`, which is how the OS reports a socket timeout, to `TimedOut`.
pub fn map_timeout_error(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::WouldBlock { ErrorKind::TimedOut.into() } else { error }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use socket2::SockRef;

    use super::*;

    #[test]
    fn close_is_clean_only_if_all_data_reached_the_collector() {
        for (byte_count, is_clean) in [(100, true), (100_000, false)] {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            SockRef::from(&listener).set_recv_buffer_size(4096).unwrap();
            let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            SockRef::from(&socket).set_send_buffer_size(200_000).unwrap();
            let mut stream = SyslogStream { socket, tls: None };
            stream.write_frames(&vec![b'a'; byte_count]).unwrap();
            let (mut collector, _) = listener.accept().unwrap();
            collector.read_exact(&mut [0; 100]).unwrap();
            collector.shutdown(Shutdown::Write).unwrap();
            assert!(stream.detect_close().unwrap());
            assert_eq!(stream.check_open().ok(), is_clean.then_some(false), "{byte_count} bytes");
        }
    }
}
