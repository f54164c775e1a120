//! Rewrites the headers of a request for the upstream.

use http::{HeaderName, HeaderValue};
use pingora_core::{Error, ErrorType, Result};
use smallvec::SmallVec;

use super::header_list::{HeaderList, is_any_of};
use crate::{
    domain::{
        event::format_address,
        request::{ClientInfo, X_REQUEST_ID, has_internal_cookie, strip_internal_cookies},
    },
    runtime::filter::{RequestContext, X_FORWARDED_FOR},
};

/// A request whose Connection header lists more items is rejected.
const MAX_CONNECTION_OPTIONS: usize = 9;

/// Applies every change that the built-in proxy makes. Removal comes first, so that a client cannot
/// have an added header removed by listing it in Connection.
pub fn rewrite_request_headers(
    headers: &mut impl HeaderList,
    context: &RequestContext,
    is_http2: bool,
) -> Result<()> {
    remove_hop_by_hop_headers(headers)?;
    // HTTP/2 may split cookies over several headers, but an HTTP/1 upstream reads only one.
    if is_http2 && headers.iter_values("cookie").nth(1).is_some() {
        let cookies = headers.iter_values("cookie").collect::<Vec<_>>().join(b"; ".as_slice());
        headers.set("Cookie", cookies)?;
    }
    set_forwarding_headers(headers, &context.client_info, context.client_ip_header())?;
    set_internal_headers(headers, context)
}

/// Removes robotgate's credentials, and adds the request id and the identity headers.
pub fn set_internal_headers(headers: &mut impl HeaderList, context: &RequestContext) -> Result<()> {
    headers.remove_matching(|name| {
        CgiName(name).starts_with("x-robotgate-") || CgiName(name).is("x-request-id")
    });
    headers.append(X_REQUEST_ID, context.request_id.as_str())?;
    for (name, value) in context.iter_identity_headers() {
        headers.append(name, value)?;
    }
    if context.auth_result.should_strip_authorization {
        headers.remove("authorization");
    }
    if context.site.sets_cookies() && has_internal_cookie(headers.iter_values("cookie")) {
        let cookies = strip_internal_cookies(headers.iter_values("cookie"));
        headers.remove("cookie");
        if !cookies.is_empty() {
            headers.append("Cookie", cookies)?;
        }
    }
    Ok(())
}

/// Removes the headers that describe the client connection.
fn remove_hop_by_hop_headers(headers: &mut impl HeaderList) -> Result<()> {
    let mut listed_names = SmallVec::<HeaderName, 2>::new();
    for (index, option) in headers.iter_list_items("connection").enumerate() {
        let is_allowed = index < MAX_CONNECTION_OPTIONS
            && !is_any_of(
                option,
                ["host", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"],
            );
        if is_allowed && is_any_of(option, ["keep-alive"]) {
            continue;
        }
        let name = HeaderName::from_bytes(option).ok().filter(|_| is_allowed);
        listed_names.push(name.ok_or_else(|| Error::new_down(ErrorType::InvalidHTTPHeader))?);
    }
    headers.remove_matching(|name| {
        is_any_of(name, ["connection", "keep-alive", "te", "trailer", "transfer-encoding"])
            || is_any_of(name, ["proxy-connection", "proxy-authenticate", "proxy-authorization"])
            || is_any_of(name, ["upgrade", "http2-settings"])
            || listed_names
                .iter()
                .any(|listed_name| name.eq_ignore_ascii_case(listed_name.as_ref()))
    });
    Ok(())
}

/// Sets the forwarding headers from `client_info`, replacing any that the client may have forged.
/// Values from a trusted proxy are preserved.
fn set_forwarding_headers(
    headers: &mut impl HeaderList,
    client_info: &ClientInfo,
    client_ip_header: Option<&str>,
) -> Result<()> {
    headers.remove_matching(|name| {
        let name = CgiName(name);
        let can_be_forged = name.starts_with("x-forwarded")
            || name.ends_with("client-ip")
            || name.is("cf-connecting-ip")
            || name.is("forwarded-for")
            || client_ip_header.is_some_and(|configured_name| name.is(configured_name));
        // A trusted proxy passes unrecognized headers through, such as a client's `X_Forwarded_Host`.
        (can_be_forged && (!client_info.is_via_trusted_proxy || name.0.contains(&b'_')))
            || name.is("forwarded")
            || name.is("x-real-ip")
            || name.is("x-forwarded-for")
    });
    let client_address = format_address(client_info.get_client_address());
    if client_info.is_via_trusted_proxy {
        let hops: Vec<_> = client_info.iter_hops().map(format_address).collect();
        headers.append(X_FORWARDED_FOR, hops.join(", "))?;
    } else {
        headers.append(X_FORWARDED_FOR, &client_address)?;
    }
    headers.append("X-Real-IP", &client_address)?;
    let scheme = HeaderValue::from_static(if client_info.is_https { "https" } else { "http" });
    let host =
        headers.iter_values("host").next().and_then(|host| HeaderValue::from_bytes(host).ok());
    for (name, value) in [("X-Forwarded-Proto", Some(scheme)), ("X-Forwarded-Host", host)] {
        if let Some(value) = value
            && !(client_info.is_via_trusted_proxy && headers.contains(name))
        {
            headers.append_value(name.into(), value)?;
        }
    }
    Ok(())
}

/// A header name that compares as in CGI, where case is ignored and `_` equals `-`.
#[derive(Clone, Copy)]
struct CgiName<'a>(&'a [u8]);

impl CgiName<'_> {
    #[inline]
    fn is(self, expected: &str) -> bool {
        let normalize = |&byte: &u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
        self.0.len() == expected.len()
            && self
                .0
                .iter()
                .zip(expected.as_bytes())
                .all(|(left, right)| normalize(left) == normalize(right))
    }

    #[inline]
    fn starts_with(self, prefix: &str) -> bool {
        self.0.get(..prefix.len()).is_some_and(|start| CgiName(start).is(prefix))
    }

    #[inline]
    fn ends_with(self, suffix: &str) -> bool {
        CgiName(&self.0[self.0.len().saturating_sub(suffix.len())..]).is(suffix)
    }
}
