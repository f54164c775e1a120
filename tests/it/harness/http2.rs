//! A blocking HTTP/2 client.

use std::{net::SocketAddr, sync::Arc};

use bytes::Bytes;
use rustls::ClientConfig;
use tokio::{runtime::Runtime, task::JoinHandle, time::timeout};

use super::{
    message::{Request, Response},
    wait::TEST_TIMEOUT,
};

/// An HTTP/2 connection with the same blocking interface as `Http1Connection`.
pub struct Http2Connection {
    sender: h2::client::SendRequest<Bytes>,
    connection: JoinHandle<Result<(), h2::Error>>,
    runtime: Runtime,
}

impl Http2Connection {
    pub(super) fn connect(address: SocketAddr, tls_config: Arc<ClientConfig>) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let connector = tokio_rustls::TlsConnector::from(tls_config);
        let (sender, connection) = runtime.block_on(async {
            let socket = tokio::net::TcpStream::connect(address).await.unwrap();
            socket.set_nodelay(true).unwrap();
            let tls_handshake = connector.connect("example.com".try_into().unwrap(), socket);
            let stream = timeout(TEST_TIMEOUT, tls_handshake).await.unwrap().unwrap();
            assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
            h2::client::handshake(stream).await.unwrap()
        });
        Self { sender, connection: runtime.spawn(connection), runtime }
    }

    #[track_caller]
    pub fn send(&mut self, request: &Request) -> Response {
        self.try_send(request).unwrap()
    }

    pub fn try_send(&mut self, request: &Request) -> Result<Response, h2::Error> {
        let (parts, mut body_stream) = self.start_request(request)?.into_parts();
        let mut body = Vec::new();
        while let Some(data) = self.block_with_timeout(body_stream.data()).transpose()? {
            body_stream.flow_control().release_capacity(data.len())?;
            body.extend(data);
        }
        Ok(Response { body, ..Response::from(&parts) })
    }

    /// Sends `request` as [`Self::open_stream`] does, and reads the response headers.
    pub fn start_request(
        &mut self,
        request: &Request,
    ) -> Result<http::Response<h2::RecvStream>, h2::Error> {
        self.block_with_timeout(self.open_stream(request)?)
    }

    /// Queues `request` on a new stream. The first Host header becomes `:authority`, and a chunked
    /// body is sent with no length. The stream stays open if the body is shorter than its
    /// Content-Length.
    pub fn open_stream(&self, request: &Request) -> Result<h2::client::ResponseFuture, h2::Error> {
        let mut fields = request.headers.to_normalized(&["transfer-encoding"]);
        let (_, host) = fields.remove(fields.iter().position(|(name, _)| name == "host").unwrap());
        let uri = format!("https://{host}{}", request.target);
        let mut builder = http::Request::builder().method(&*request.method).uri(uri);
        for (name, value) in fields {
            builder = builder.header(name, value.as_bytes());
        }
        let mut sender = self.block_with_timeout(self.sender.clone().ready())?;
        let content_length = request
            .headers
            .get("content-length")
            .and_then(|content_length| content_length.parse().ok());
        let is_body_complete = content_length <= Some(request.body.len());
        let (response_future, mut body_sender) = sender
            .send_request(builder.body(()).unwrap(), request.body.is_empty() && is_body_complete)?;
        if !request.body.is_empty() {
            body_sender.send_data(request.body.clone().into(), is_body_complete)?;
        }
        Ok(response_future)
    }

    /// Runs `future`. The connection performs I/O only during this call.
    pub fn block_with_timeout<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(async { timeout(TEST_TIMEOUT, future).await.unwrap() })
    }

    /// Returns the server's `SETTINGS_MAX_CONCURRENT_STREAMS`.
    pub fn get_max_streams(&self) -> usize {
        self.sender.current_max_send_streams()
    }

    /// Waits for the server to close the connection.
    pub fn wait_until_closed(self) {
        self.runtime.block_on(async { timeout(TEST_TIMEOUT, self.connection).await.unwrap().ok() });
    }
}
