//! Fuzz checks for noindex detection, page links and sitemaps.

use std::io::Read;

use flate2::{Compression, read::GzEncoder};
use http::{HeaderMap, StatusCode};

use super::{client::ProbeResponse, page::ParsedPage, sitemap::Sitemap};
use crate::{
    domain::robots::noindex::{NoindexDirectives, SEARCH_CRAWLERS},
    fuzz::{FuzzCheck, to_seeds},
};

impl FuzzCheck {
    pub(crate) const PAGE: Self = Self {
        check_input: check_page,
        build_seeds: || {
            to_seeds(&[
                "max-image-preview: none, unavailable_after: 1 Jan 2030 10:00, bingbot: noindex",
                "<base href=//a.example/b/><script src=a.js>'<meta>'</script><a href=../c>\
                 <link rel=stylesheet href=a.css><noscript><meta name=Googlebot content=none>",
            ])
        },
    };
    pub(crate) const SITEMAP: Self = Self {
        check_input: check_sitemap,
        build_seeds: || {
            let mut seeds = to_seeds(&[
                "<?xml version=\"1.0\"?><s:urlset><s:loc><![CDATA[http://a/]]>&amp;</s:loc>",
                "<feed><link href=\"http://a/\"/></feed>",
                "http://a/\r\nhttp://b/",
            ]);
            let mut compressed = Vec::new();
            let mut encoder = GzEncoder::new(&seeds[0][..], Compression::none());
            encoder.read_to_end(&mut compressed).expect("reading memory cannot fail");
            seeds.push(compressed);
            seeds
        },
    };
}

fn check_page(input: &[u8]) {
    let find_in_headers = |values: &[&[u8]]| {
        NoindexDirectives::from_headers(values.iter().copied()).find_first(&SEARCH_CRAWLERS)
    };
    assert_eq!(find_in_headers(&[input]), find_in_headers(&[&input.to_ascii_uppercase()]));
    // A crawler prefix does not extend to the next header.
    assert!(find_in_headers(&[input, b"noindex"]).is_some());

    let has_noindex = |body: Vec<u8>| {
        let url = "https://a.example/".parse().expect("the URL is valid");
        let response =
            ProbeResponse { url, status: StatusCode::OK, headers: HeaderMap::new(), body };
        ParsedPage::from_response(&response).find_noindex_source("Googlebot").is_some()
    };
    assert!(has_noindex([b"<meta name=robots content=noindex>", input].concat()));
    let markup = String::from_utf8_lossy(input).replace('<', "&lt;");
    assert!(!has_noindex(markup.into()));
}

fn check_sitemap(input: &[u8]) {
    _ = Sitemap::parse(input, || true);
    // XML normalizes CR and forbids NUL.
    let url = String::from_utf8_lossy(input).replace(['\r', '\0'], "");
    let escaped_url = url.replace('&', "&amp;").replace('<', "&lt;");
    let xml = format!("<urlset><url><loc>{escaped_url}</loc></url></urlset>");
    let urls = Sitemap::parse(xml.as_bytes(), || true).map(|sitemap| sitemap.urls);
    assert_eq!(urls, Ok(vec![url.trim().to_owned()]));
}
