//! Sends local responses through a Pingora session.

use http::Method;
use pingora_core::Result;
use pingora_http::ResponseHeader;
use pingora_proxy::Session;

use crate::runtime::filter::LocalResponse;

pub fn build_response_header(response: &LocalResponse) -> Result<Box<ResponseHeader>> {
    let mut response_header =
        ResponseHeader::build(response.status, Some(response.iter_headers().count() + 3))?;
    for (name, value) in response.iter_headers() {
        response_header.append_header(name.to_owned(), value)?;
    }
    if let Some(length) = response.get_content_length() {
        response_header.append_header("Content-Length", length)?;
    }
    Ok(response_header.into())
}

pub async fn send_local_response(session: &mut Session, mut response: LocalResponse) -> Result<()> {
    if let Some(entry) = &mut response.log_entry {
        entry.version = session.req_header().version;
    }
    if response.should_close_connection() {
        session.set_keepalive(None);
    }
    let has_body = !response.body.is_empty() && session.req_header().method != Method::HEAD;
    session.write_response_header(build_response_header(&response)?, !has_body).await?;
    if has_body {
        session.write_response_body(Some(response.body), true).await?;
    }
    if let Some(entry) = &mut response.log_entry {
        entry.body_bytes = session.body_bytes_sent();
    }
    session.finish_body().await
}
