//! The fuzz check for forwarding headers, Host, cookies and request ids.

use std::net::IpAddr;

use super::{
    ClientInfo, Header, PeerInfo, RequestClass, RequestHead, RequestId, X_FORWARDED_FOR,
    cookies::split_cookies, has_internal_cookie, strip_internal_cookies,
};
use crate::{
    domain::policy::parse_host_name,
    fuzz::{FuzzCheck, LenientRequest, to_seeds},
};

impl FuzzCheck {
    pub(crate) const REQUEST_FIELDS: Self = Self {
        check_input: check_fields,
        build_seeds: || {
            to_seeds(&[
                "GET / HTTP/1.1\nHost: WWW.a.example.:80\nCookie: a=1; robotgate_pass=2;;b\n\
                 X-Forwarded-For: unknown, 192.0.2.1:80\nX-Forwarded-For: [::ffff:127.0.0.2]\n\
                 X-Forwarded-Proto: https\nX-Request-Id: 7f-3a\nReferer: http://a.example/\n\n",
                "HEAD / HTTP/1.1\nHost: [2001:db8::1]:443\nSec-Fetch-Mode: navigate\n\
                 Sec-Fetch-Site: same-site\nCloudFront-Viewer-Address: 2001:db8::1:443\n\n",
            ])
        },
    };
}

fn check_fields(input: &[u8]) {
    let request = LenientRequest::new(input);
    let head = request.as_head();
    for header_name in [X_FORWARDED_FOR, "CloudFront-Viewer-Address"] {
        check_client_address(&head, header_name);
    }
    let host = parse_host_name(head.authority);
    assert_eq!(host, parse_host_name(&head.authority.to_ascii_uppercase()));
    let is_host_byte =
        |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9') || b"-_.[:]".contains(&byte);
    assert!(host.unwrap_or_default().bytes().all(is_host_byte));

    let stripped = strip_internal_cookies(head.get_all("cookie"));
    assert!(!has_internal_cookie([&stripped[..]].into_iter()));
    let site_cookies =
        split_cookies(head.get_all("cookie")).filter(|cookie| !cookie.starts_with(b"robotgate_"));
    assert!(site_cookies.eq(split_cookies([&stripped[..]].into_iter())));

    let is_id_byte = |byte: u8| byte.is_ascii_graphic() && !b"\"\\=<>".contains(&byte);
    assert!(RequestId::from_head(&head, true).as_str().bytes().all(is_id_byte));
    _ = (RequestClass::from_head(&head), head.is_incidental());
}

/// A client cannot choose its address, either directly or through a trusted proxy.
fn check_client_address(head: &RequestHead, header_name: &str) {
    let find_client = |head: &RequestHead, peer_address: IpAddr| {
        let peer = PeerInfo { address: Some(peer_address), is_tls: false };
        ClientInfo::from_request(head, peer, header_name, |address| address.is_loopback())
    };
    let (client, proxy) = (IpAddr::from([192, 0, 2, 9]), IpAddr::from([127, 0, 0, 1]));
    let direct = find_client(head, client);
    assert!(direct.get_client_address() == client && !direct.is_https);
    assert!(find_client(head, proxy).iter_hops().skip(1).all(|hop| hop.is_loopback()));
    let headers = [head.headers, &[Header { name: header_name, value: b"192.0.2.9:80" }]].concat();
    let forwarded = find_client(&RequestHead { headers: &headers, ..*head }, proxy);
    assert_eq!(forwarded.get_client_address(), client);
}
