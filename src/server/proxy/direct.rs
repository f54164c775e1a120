//! Forwards a request that has no body and no upgrade, without pingora-proxy.
//!
//! One loop reads from the upstream and writes to the client, so a slow client holds back the
//! upstream. Every wait for the upstream also watches the client, so a disconnect cancels it.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll},
};

use pingora_core::{Error, ErrorType, OrErr, Result, protocols::http::v1::client::HttpSession};
use tokio::io::AsyncWriteExt;

use super::{
    attempts::{FailureStage, UpstreamAttempts},
    failure::{Failure, validate_final_status},
    header_list::{BorrowedHeaders, HeaderList},
    response_headers::rewrite_response_headers,
    service::Proxy,
    upstream_request::UpstreamRequest,
};
use crate::{
    runtime::filter::RequestContext,
    server::yield_once::yield_once,
    services::upstream::{ResponseHead, UpstreamConnection, is_interim},
};

/// Sends an upstream's response in the client's protocol.
pub trait ResponseWriter: Send {
    /// Sends a 1xx response. Returns `false` if the protocol does not relay it.
    fn write_interim_head(
        &mut self,
        head: &ResponseHead,
    ) -> impl Future<Output = Result<bool>> + Send;

    /// Buffers the status of `head`, with `headers` and a new Date.
    fn write_head(
        &mut self,
        head: &ResponseHead,
        headers: BorrowedHeaders,
        has_body: bool,
    ) -> Result<()>;

    /// Suspends while the client is not reading. `data` is never empty.
    fn write_body(&mut self, data: &[u8]) -> impl Future<Output = Result<()>> + Send;

    /// Buffers the end of the body.
    fn finish_body(&mut self) -> Result<()>;

    /// Sends buffered data, and resolves once the client has disconnected or cancelled the request.
    fn poll_disconnect(&mut self, cx: &mut Context) -> Poll<Box<Error>>;
}

/// Sends `request` to an upstream of `context`, and writes the response to `client`, which the
/// caller must then flush.
pub async fn forward_request(
    proxy: &Proxy,
    request: Result<UpstreamRequest>,
    context: &mut RequestContext,
    client: &mut impl ResponseWriter,
) -> Result<(), Failure> {
    let mut attempts = UpstreamAttempts::default();
    let mut relay = Relay { proxy, context, client, sent_output: SentOutput::Nothing };
    let result = match request {
        Ok(request) => relay.send_with_retries(&request, &mut attempts).await,
        Err(error) => Err(error),
    };
    let has_response_started = relay.sent_output == SentOutput::FinalHead;
    result.map_err(|error| Failure::report(&error, Some(context), &attempts, has_response_started))
}

/// What the client has been sent.
#[derive(PartialEq)]
enum SentOutput {
    Nothing,
    InterimHead,
    FinalHead,
}

struct Relay<'a, Writer> {
    proxy: &'a Proxy,
    context: &'a mut RequestContext,
    client: &'a mut Writer,
    sent_output: SentOutput,
}

impl<Writer: ResponseWriter> Relay<'_, Writer> {
    async fn send_with_retries(
        &mut self,
        request: &UpstreamRequest,
        attempts: &mut UpstreamAttempts,
    ) -> Result<()> {
        let pool = &self.proxy.connection_pool;
        loop {
            let (endpoint, policy) = attempts.start_attempt(
                self.context.get_upstream_pool(),
                request.is_idempotent,
                false,
            )?;
            let connect_result =
                wait_for_upstream(self.client, pin!(pool.acquire_connection(endpoint, policy)))
                    .await;
            let (error, stage) = match connect_result {
                Ok(connection) => {
                    let is_reused = connection.is_reused();
                    let error = match self.send_once(request, connection).await {
                        Ok(reusable_connection) => {
                            if let Some(connection) = reusable_connection {
                                pool.release_connection(endpoint, policy, connection);
                            }
                            return Ok(());
                        }
                        Err(error) => error,
                    };
                    let has_response_started = self.sent_output != SentOutput::Nothing;
                    (
                        error,
                        FailureStage::Connected {
                            is_reused,
                            has_response_started,
                            is_body_lost: false,
                        },
                    )
                }
                Err(error) => (error, FailureStage::Connecting),
            };
            if !attempts.try_prepare_retry(self.context.get_upstream_pool(), &error, stage) {
                return Err(error);
            }
        }
    }

    /// Returns the connection if it can carry another request.
    async fn send_once(
        &mut self,
        request: &UpstreamRequest,
        mut connection: Box<UpstreamConnection>,
    ) -> Result<Option<Box<UpstreamConnection>>> {
        connection.set_timeout(request.read_timeout);
        yield_once().await;
        wait_for_upstream(self.client, pin!(write_request(&mut connection, request))).await?;
        let head = self.read_final_head(&mut connection).await?;
        if !request.is_head
            && let Some(body) = connection.take_complete_body(&head)
        {
            self.relay_head(head, !body.is_empty())?;
            self.relay_data(&body).await?;
            return self.client.finish_body().map(|()| Some(connection));
        }
        Box::pin(self.relay_with_session(head, connection, request.is_head)).await
    }

    /// Lets Pingora's client session frame the body, and decide whether `connection` is reusable.
    async fn relay_with_session(
        &mut self,
        head: ResponseHead,
        mut connection: Box<UpstreamConnection>,
        is_head_request: bool,
    ) -> Result<Option<Box<UpstreamConnection>>> {
        connection.start_body(&head, is_head_request);
        let mut session = HttpSession::new(connection);
        session.read_response().await.map_err(|error| error.into_up())?;
        // The session has not seen the request, so it expects a body after HEAD too.
        let has_body = !is_head_request && !session.is_body_done();
        self.relay_head(head, has_body)?;
        if has_body {
            while let Some(data) =
                wait_for_upstream(self.client, pin!(session.read_body_ref())).await?
            {
                self.relay_data(data).await?;
            }
            self.client.finish_body()?;
        }
        session.respect_keepalive();
        let is_reusable = session.will_keepalive();
        Ok(session.into_inner().into_any().downcast().ok().filter(|_| is_reusable))
    }

    /// Relays each interim response that precedes it.
    async fn read_final_head(
        &mut self,
        connection: &mut UpstreamConnection,
    ) -> Result<ResponseHead> {
        loop {
            let read_head = pin!(poll_fn(|cx| connection.poll_read_head(cx)));
            let head = wait_for_upstream(self.client, read_head).await?;
            if !is_interim(head.status) {
                return Ok(head);
            }
            if self.client.write_interim_head(&head).await? {
                self.sent_output = SentOutput::InterimHead;
            }
        }
    }

    fn relay_head(&mut self, head: ResponseHead, has_body: bool) -> Result<()> {
        validate_final_status(head.status, false)?;
        self.proxy.filter.metrics.record_response_latency(self.context.decided_at);
        let mut headers = BorrowedHeaders::new(head.iter_headers());
        // Transfer-Encoding takes precedence, so the length may be wrong.
        if headers.contains("transfer-encoding") {
            headers.remove("content-length");
        }
        rewrite_response_headers(&mut headers, head.status, self.context)?;
        headers.remove("date");
        self.client.write_head(&head, headers, has_body)?;
        self.sent_output = SentOutput::FinalHead;
        Ok(())
    }

    async fn relay_data(&mut self, data: &[u8]) -> Result<()> {
        if !data.is_empty() {
            self.client.write_body(data).await?;
        }
        if let Some(entry) = &mut self.context.log_entry {
            entry.body_bytes += data.len();
        }
        Ok(())
    }
}

/// Awaits `upstream_io`, unless `client` disconnects first.
fn wait_for_upstream<T>(
    client: &mut impl ResponseWriter,
    mut upstream_io: Pin<&mut impl Future<Output = Result<T>>>,
) -> impl Future<Output = Result<T>> {
    poll_fn(move |cx| match upstream_io.as_mut().poll(cx) {
        Poll::Ready(result) => Poll::Ready(result.map_err(|error| error.into_up())),
        Poll::Pending => client.poll_disconnect(cx).map(Err),
    })
}

/// The session's own writer would need the headers copied into a `RequestHeader`.
async fn write_request(
    connection: &mut UpstreamConnection,
    request: &UpstreamRequest,
) -> Result<()> {
    let write_result = async {
        connection.write_all(&request.bytes).await?;
        connection.flush().await
    };
    write_result.await.or_err(ErrorType::WriteError, "cannot write the request")
}
