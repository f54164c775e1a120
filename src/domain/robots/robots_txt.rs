//! A compiled robots.txt file and its content hash.

use std::{collections::BTreeMap, fmt};

use super::{
    group::{Groups, RuleMatch},
    part::LineOrigin,
    pattern::Pattern,
    syntax::{self, Dialect, Directive, DirectiveKey, Line, parse_token},
    target::Target,
};
use crate::support::text::decode_text;

/// The served text and the enforced rules, both built from the same input.
#[derive(Debug)]
pub struct RobotsTxt {
    text: String,
    version: RobotsVersion,
    groups: Groups,
    /// `Some` only if the Google dialect parses the file differently, which is rare.
    google_groups: Option<Groups>,
}

impl RobotsTxt {
    /// Compiles `text`. Never fails, because crawlers skip lines that they cannot parse.
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        let do_dialects_differ = syntax::split_enforced_lines(&text).any(is_dialect_dependent);
        Self {
            version: RobotsVersion::from_text(&text),
            groups: Groups::compile(&text, Dialect::Standard),
            google_groups: do_dialects_differ.then(|| Groups::compile(&text, Dialect::Google)),
            text,
        }
    }

    /// Compiles `text`, which extends `own`. `origins` is keyed by line number in `text`.
    pub(super) fn with_origins(
        text: String,
        own: &Self,
        origins: &BTreeMap<usize, LineOrigin>,
    ) -> Self {
        let mut robots = Self::new(text);
        robots.groups.set_origins(&own.groups, origins);
        if let Some(groups) = &mut robots.google_groups {
            groups.set_origins(own.google_groups(), origins);
        }
        robots
    }

    /// Compiles `bytes`, decoded as UTF-8 or as the encoding that a byte-order mark specifies.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::new(decode_text(bytes))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn version(&self) -> &RobotsVersion {
        &self.version
    }

    /// Returns the enforced groups.
    pub fn groups(&self) -> &Groups {
        &self.groups
    }

    /// Returns the groups in the Google dialect, which matches keys by prefix and does not decode
    /// percent-escapes. Match them with `Group::match_raw_target`.
    pub fn google_groups(&self) -> &Groups {
        self.google_groups.as_ref().unwrap_or(&self.groups)
    }

    /// Iterates over the directives that affect crawling, skipping comments, sitemaps and unknown
    /// keys.
    pub fn iter_effective_directives(&self) -> impl Iterator<Item = Directive<'_>> {
        let directives =
            syntax::split_enforced_lines(&self.text).filter_map(|line| line.parse_directive());
        directives.filter(|directive| {
            !matches!(
                directive.parse_key(Dialect::Google),
                DirectiveKey::Sitemap | DirectiveKey::Other
            )
        })
    }

    /// Returns whether both files have the same effective directives. A timestamp in a comment, for
    /// example, is not a difference.
    pub fn is_equivalent_to(&self, other: &Self) -> bool {
        self.version == other.version
            || self.iter_effective_directives().eq(other.iter_effective_directives())
    }

    /// Matches `target` against the group for `token`, falling back to the `*` group.
    pub fn match_target(&self, token: &str, target: &Target) -> RuleMatch<'_> {
        self.groups
            .get_or_wildcard(token)
            .map_or(RuleMatch::NO_RULE, |group| group.match_target(target))
    }
}

/// Returns whether the two dialects parse `line` differently.
fn is_dialect_dependent(line: Line) -> bool {
    use Dialect::{Google, Standard};
    line.parse_directive().is_some_and(|directive| {
        let value = directive.value;
        match directive.parse_key(Standard) {
            DirectiveKey::UserAgent => parse_token(value, Standard) != parse_token(value, Google),
            DirectiveKey::Allow | DirectiveKey::Disallow if value.contains('%') => {
                Pattern::new(value, Standard) != Pattern::new(value, Google)
            }
            DirectiveKey::Other => matches!(
                directive.parse_key(Google),
                DirectiveKey::UserAgent | DirectiveKey::Allow | DirectiveKey::Disallow
            ),
            _ => false,
        }
    })
}

/// The first 16 hexadecimal digits of the SHA-256 hash of a file's text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RobotsVersion([u8; 16]);

impl RobotsVersion {
    fn from_text(text: &str) -> Self {
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes());
        let get_nibble = |index: usize| digest.as_ref()[index / 2] >> (4 - index % 2 * 4) & 0xf;
        Self(std::array::from_fn(|index| b"0123456789abcdef"[usize::from(get_nibble(index))]))
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

impl fmt::Display for RobotsVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::{syntax::MAX_PARSED_BYTES, *};

    fn find_matching_line(robots: &RobotsTxt, url: &str) -> Option<usize> {
        robots.match_target("bot", &Target::from_url(url)).rule.map(|rule| rule.line)
    }

    #[test]
    fn parses_every_encoding_and_line_ending() {
        let text = "User-agent: *\n\nDisallow: /café\n";
        let text_with_bom = format!("\u{feff}{text}");
        for bytes in [
            text_with_bom.clone().into_bytes(),
            text.replace('\n', "\r\n").into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            text_with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            text_with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ] {
            let robots = RobotsTxt::from_bytes(&bytes);
            assert_eq!(find_matching_line(&robots, "/caf%C3%A9"), Some(3));
            assert!(robots.text().starts_with("User-agent"));
        }
    }

    #[test]
    fn ignores_rule_ending_past_parse_limit() {
        let prefix = "User-agent: *\nDisallow: /a\n";
        let padding = "#".repeat(MAX_PARSED_BYTES - prefix.len() - "\nDisallow: /".len());
        let robots = RobotsTxt::new(format!("{prefix}{padding}\nDisallow: /b\nDisallow: /c\n"));
        assert_eq!(
            ["/a", "/b", "/c"].map(|url| find_matching_line(&robots, url)),
            [Some(2), None, None]
        );
    }

    #[test]
    fn match_target_returns_matching_rule_for_absolute_url() {
        let robots = RobotsTxt::new("User-agent: *\nDisallow: /cart\n");
        let rule_match =
            robots.match_target("GPTBot", &Target::from_url("https://example.com/cart?id=1"));
        assert!(!rule_match.is_allowed());
        assert_eq!(rule_match.rule.map(|rule| rule.line), Some(2));
    }

    #[test]
    fn version_is_sha256_prefix() {
        assert_eq!(RobotsTxt::new("abc").version().as_str(), "ba7816bf8f01cfea");
    }
}
