//! The fuzz targets. `tests/fuzz/run` runs them under libFuzzer, and `cargo test` on their seeds.
//!
//! Each check is an associated constant that a `fuzz.rs` beside its parser defines, so no parser
//! needs wider visibility.

use crate::domain::request::{Header, RequestHead};

/// Separates the fields of an input, for a check that has several.
const FIELD_SEPARATOR: u8 = 0x1e;

/// The properties of one parser.
pub struct FuzzCheck {
    /// Panics if the input violates a property.
    pub check_input: fn(&[u8]),
    pub build_seeds: fn() -> Vec<Vec<u8>>,
}

/// Each target passes every input to all of its checks.
#[cfg(feature = "cli")]
pub const TARGETS: [(&str, &[FuzzCheck]); 12] = [
    ("robots", &[FuzzCheck::URL_TARGET, FuzzCheck::MATCHING, FuzzCheck::COMPOSITION]),
    ("lint", &[FuzzCheck::LINT]),
    ("user_agent", &[FuzzCheck::USER_AGENT]),
    ("request", &[FuzzCheck::REQUEST_FRAMING, FuzzCheck::PROXY_HEADER, FuzzCheck::REQUEST_FIELDS]),
    ("response", &[FuzzCheck::RESPONSE_HEAD, FuzzCheck::PAGE, FuzzCheck::SITEMAP]),
    ("credentials", &[FuzzCheck::CHALLENGE, FuzzCheck::LOGIN]),
    ("signature", &[FuzzCheck::SIGNATURE, FuzzCheck::KEY_SET]),
    ("ip_list", &[FuzzCheck::IP_LIST]),
    ("log_input", &[FuzzCheck::LOG_READER]),
    ("log_output", &[FuzzCheck::EVENT, FuzzCheck::ACCESS_LOG]),
    ("config", &[FuzzCheck::CONFIG]),
    ("state", &[FuzzCheck::SPOOL, FuzzCheck::STATE_FILES, FuzzCheck::REPORT]),
];

/// Splits `input` at the first `N - 1` separators. Missing fields are empty.
pub(crate) fn split_fields<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut fields = input.splitn(N, |&byte| byte == FIELD_SEPARATOR);
    std::array::from_fn(|_| fields.next().unwrap_or_default())
}

pub(crate) fn join_fields(fields: &[&str]) -> Vec<u8> {
    Vec::from_iter(fields.iter().map(|field| field.as_bytes())).join(&FIELD_SEPARATOR)
}

pub(crate) fn to_seeds(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().into()).collect()
}

/// Returns a read size from 1 to 64 that depends on all of `input`.
pub(crate) fn derive_read_size(input: &[u8]) -> usize {
    crc32fast::hash(input) as usize % 64 + 1
}

pub(crate) fn contains_bytes(input: &[u8], needle: impl AsRef<[u8]>) -> bool {
    memchr::memmem::find(input, needle.as_ref()).is_some()
}

/// Asserts that `line` is UTF-8 with no character that a terminal or a line splitter interprets.
pub(crate) fn assert_single_line(line: &[u8]) -> &str {
    let text = str::from_utf8(line).expect("the line is UTF-8");
    let is_unsafe = |character: char| {
        character.is_control() || matches!(character, '\u{2028}' | '\u{2029}' | '\u{202e}')
    };
    assert!(!text.contains(is_unsafe), "{text:?}");
    text
}

/// A request head that is parsed without validation, so that every input reaches the checked code.
pub(crate) struct LenientRequest<'a> {
    request_line: &'a [u8],
    pub headers: Vec<Header<'a>>,
}

impl<'a> LenientRequest<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        let mut lines = input.split(|&byte| byte == b'\n');
        let request_line = lines.next().unwrap_or_default();
        let headers = lines.filter_map(|line| {
            let (name, value) = line.split_at(memchr::memchr(b':', line)?);
            Some(Header { name: str::from_utf8(name).ok()?, value: value[1..].trim_ascii() })
        });
        Self { request_line, headers: headers.collect() }
    }

    pub fn as_head(&self) -> RequestHead<'_> {
        let mut words = self.request_line.split(|&byte| byte == b' ');
        let method = str::from_utf8(words.next().unwrap_or_default()).unwrap_or_default();
        let target = words.next().unwrap_or_default();
        let head = RequestHead { method, target, authority: b"", headers: &self.headers };
        RequestHead { authority: head.get("host").unwrap_or_default(), ..head }
    }
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use super::TARGETS;

    #[test]
    fn every_target_passes_on_its_seeds_and_their_prefixes() {
        for (name, checks) in TARGETS {
            let seeds = Vec::from_iter(checks.iter().flat_map(|check| (check.build_seeds)()));
            assert!(!seeds.is_empty(), "{name}");
            for (index, seed) in seeds.iter().enumerate() {
                println!("target {name}, seed {index}");
                for length in [seed.len(), seed.len() / 2, 0] {
                    for check in checks {
                        (check.check_input)(&seed[..length]);
                    }
                }
            }
        }
    }
}
