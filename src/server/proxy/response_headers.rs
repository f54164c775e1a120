//! Rewrites the headers of an upstream's final response for the client.

use foldhash::HashSet;
use http::StatusCode;
use pingora_core::Result;

use super::header_list::{HeaderList, is_any_of};
use crate::runtime::filter::{NOINDEX_HEADER, RequestContext};

/// Applies every change that the built-in proxy makes.
pub fn rewrite_response_headers(
    headers: &mut impl HeaderList,
    status: StatusCode,
    context: &mut RequestContext,
) -> Result<()> {
    if status != StatusCode::SWITCHING_PROTOCOLS {
        remove_hop_by_hop_headers(headers, status);
    }
    // HTTP/2 clients reject a 204 response with a nonzero length as malformed.
    if status == StatusCode::NO_CONTENT && !headers.iter_values("content-length").eq([b"0"]) {
        headers.remove("content-length");
    }
    set_site_headers(headers, status, context)
}

/// Records the response in `context`, and adds the site's `headers` and robotgate's cookies. For a
/// staging site, also sets noindex and disables shared caching.
pub fn set_site_headers(
    headers: &mut impl HeaderList,
    status: StatusCode,
    context: &mut RequestContext,
) -> Result<()> {
    context.record_response_status(status.as_u16());
    context.record_robots_header(status, headers.iter_values("x-robots-tag"));
    for (name, value) in context.site.headers.iter() {
        if name.eq_ignore_ascii_case("set-cookie") {
            headers.append(name.clone(), value)?;
        } else {
            headers.set(name.clone(), value)?;
        }
    }
    if context.site.policy.is_staging() {
        headers.set(NOINDEX_HEADER.0, NOINDEX_HEADER.1)?;
        disable_shared_caching(headers)?;
    }
    if let Some(cookie) = context.auth_result.set_cookie.take().or(context.pass_cookie.take()) {
        headers.append("Set-Cookie", cookie)?;
    }
    Ok(())
}

/// Removes the headers that describe the upstream connection.
fn remove_hop_by_hop_headers(headers: &mut impl HeaderList, status: StatusCode) {
    let is_removable = |name: &&[u8]| {
        !is_any_of(name, ["keep-alive", "content-length", "transfer-encoding", "upgrade"])
    };
    let listed_names = headers.iter_list_items("connection").filter(is_removable);
    let listed_names: HashSet<_> = listed_names.map(<[u8]>::to_ascii_lowercase).collect();
    headers.remove_matching(|name| {
        is_any_of(name, ["connection", "keep-alive", "proxy-connection", "te"])
            || (is_any_of(name, ["upgrade"]) && status != StatusCode::UPGRADE_REQUIRED)
            || (!listed_names.is_empty() && listed_names.contains(&name.to_ascii_lowercase()))
    });
}

/// Restricts caching to the browser, keeping the upstream's other directives.
fn disable_shared_caching(headers: &mut impl HeaderList) -> Result<()> {
    headers.remove_matching(|name| {
        name.last_chunk::<14>().is_some_and(|suffix| is_any_of(suffix, ["-cache-control"]))
            || is_any_of(name, ["surrogate-control", "edge-control", "x-accel-expires"])
    });
    let should_retain = |directive: &&[u8]| {
        let name = directive.split(|&byte| byte == b'=').next().unwrap_or_default();
        directive.is_ascii()
            && !directive.contains(&b'"')
            && !is_any_of(name, ["", "public", "private", "s-maxage"])
    };
    let directives = headers.iter_list_items("cache-control").filter(should_retain);
    let directives: Vec<_> = [b"private".as_slice()].into_iter().chain(directives).collect();
    let value = directives.join(b", ".as_slice());
    headers.set("Cache-Control", value)
}
