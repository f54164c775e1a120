//! Splits a robots.txt into lines, and a line into its key and value.

use std::borrow::Cow;

/// Crawlers parse only this many bytes of a file, so later rules are not enforced.
pub const MAX_PARSED_BYTES: usize = 500 * 1024;

/// Google's parser truncates lines to this length.
const MAX_LINE_BYTES: usize = 2083 * 8 - 1;

/// The recognized keys, including the misspellings that Google accepts.
const KEY_SPELLINGS: [(&str, DirectiveKey); 13] = [
    ("disallow", DirectiveKey::Disallow),
    ("allow", DirectiveKey::Allow),
    ("user-agent", DirectiveKey::UserAgent),
    ("sitemap", DirectiveKey::Sitemap),
    ("crawl-delay", DirectiveKey::CrawlDelay),
    ("useragent", DirectiveKey::UserAgent),
    ("user agent", DirectiveKey::UserAgent),
    ("dissallow", DirectiveKey::Disallow),
    ("dissalow", DirectiveKey::Disallow),
    ("disalow", DirectiveKey::Disallow),
    ("diasllow", DirectiveKey::Disallow),
    ("disallaw", DirectiveKey::Disallow),
    ("site-map", DirectiveKey::Sitemap),
];

/// Selects the parser behavior.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// The behavior that robotgate enforces.
    Standard,
    /// The behavior of Google's parser.
    Google,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirectiveKey {
    /// Starts a group, or adds a token to the current group header.
    UserAgent,
    Allow,
    Disallow,
    /// The minimum interval between requests, in seconds.
    CrawlDelay,
    Sitemap,
    /// An unrecognized key. It has no effect on groups.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// The 1-based line number.
    pub number: usize,
    /// The byte offset of the line in the file.
    pub offset: usize,
    /// The line without its terminator.
    pub text: &'a str,
}

/// A key and its value, as trimmed slices of the line that exclude any comment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Directive<'a> {
    /// The key as it appears in the file.
    pub name: &'a str,
    /// May be empty.
    pub value: &'a str,
}

/// Splits `text` at LF, CRLF or CR.
pub fn split_lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let mut offset = 0;
    (1..).map_while(move |number| {
        let remaining = text.get(offset..).filter(|remaining| !remaining.is_empty())?;
        let length = memchr::memchr2(b'\n', b'\r', remaining.as_bytes()).unwrap_or(remaining.len());
        let line = Line { number, offset, text: &remaining[..length] };
        offset += length + if remaining[length..].starts_with("\r\n") { 2 } else { 1 };
        Some(line)
    })
}

/// Iterates over the lines that end within [`MAX_PARSED_BYTES`].
pub fn split_enforced_lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    split_lines(text).take_while(|line| line.offset + line.text.len() <= MAX_PARSED_BYTES)
}

/// Parses the product token, or `*`, from a `User-agent` value. `Foo/1.0` and `Foo bar` both yield
/// `Foo`.
pub fn parse_token(value: &str, dialect: Dialect) -> Option<&str> {
    if value.strip_prefix('*').is_some_and(|rest| rest.chars().next().is_none_or(is_whitespace)) {
        return Some("*");
    }
    let is_word_byte = |byte: &u8| byte.is_ascii_alphabetic() || matches!(byte, b'-' | b'_');
    let word = &value[..value.bytes().take_while(is_word_byte).count()];
    // Google ends a token at a digit or a dot. This matters only if the result is `googlebot`.
    if dialect == Dialect::Google && word.eq_ignore_ascii_case("googlebot") {
        return Some(word);
    }
    let is_token_byte = |byte: &u8| is_word_byte(byte) || byte.is_ascii_digit() || *byte == b'.';
    let length = word.len() + value[word.len()..].bytes().take_while(is_token_byte).count();
    let token = value[..length].trim_end_matches('.');
    (!token.is_empty()).then_some(token)
}

/// Parses the product name from a `User-agent` value if it is longer than the token, as in
/// `Download Ninja/7.0` or `Go!Zilla`. A version, a comment or a later list item is not part of it.
pub fn parse_phrase(value: &str) -> Option<&str> {
    let token = parse_token(value, Dialect::Standard).filter(|token| *token != "*")?;
    if value[token.len()..].starts_with("://") {
        return Some(value);
    }
    let mut name = value.split(['/', '(', '[', ',', ';', '|']).next()?;
    loop {
        name = name.trim_end_matches(|character: char| !character.is_alphanumeric());
        match name.rsplit_once([' ', '\t', '+']) {
            Some((prefix, last_word)) if is_version(last_word) => name = prefix,
            _ => return (name.len() > token.len()).then_some(name),
        }
    }
}

/// Separates the words of `name` with single spaces. Lists copied from Apache configurations escape
/// each space with a backslash.
pub fn normalize_name(name: &str) -> Cow<'_, str> {
    if !name.contains(['\t', '\\']) && !name.contains("  ") {
        return name.into();
    }
    let words = name.split([' ', '\t', '\\']).filter(|word| !word.is_empty());
    Vec::from_iter(words).join(" ").into()
}

/// Returns whether `word` is like `3.0` or `v2`. A bare integer can be part of a name.
fn is_version(word: &str) -> bool {
    match word.as_bytes() {
        [b'v' | b'V', b'0'..=b'9', ..] | [b'v' | b'V', b'.', b'0'..=b'9', ..] => true,
        [b'0'..=b'9', rest @ ..] => rest.contains(&b'.'),
        _ => false,
    }
}

impl<'a> Line<'a> {
    /// Returns `None` if the line is blank, is a comment, or has no key.
    pub fn parse_directive(&self) -> Option<Directive<'a>> {
        let text = &self.text[..self.text.floor_char_boundary(MAX_LINE_BYTES)];
        let end = memchr::memchr2(b'#', b'\0', text.as_bytes()).unwrap_or(text.len());
        let text = text[..end].trim_matches(is_whitespace);
        let (name, value) = text.split_once(':').or_else(|| {
            // A missing colon is accepted if the line has exactly two words.
            let (name, value) = text.split_once([' ', '\t'])?;
            (!value.trim_matches(is_whitespace).contains([' ', '\t'])).then_some((name, value))
        })?;
        let (name, value) = (name.trim_matches(is_whitespace), value.trim_matches(is_whitespace));
        (!name.is_empty()).then_some(Directive { name, value })
    }
}

impl Directive<'_> {
    /// Parses `name`. The Google dialect matches by prefix, so it parses `DisallowAITraining` as
    /// `Disallow`.
    pub fn parse_key(&self, dialect: Dialect) -> DirectiveKey {
        let matches_spelling = |spelling: &str| match dialect {
            Dialect::Standard => self.name.eq_ignore_ascii_case(spelling),
            Dialect::Google => self
                .name
                .get(..spelling.len())
                .is_some_and(|prefix| prefix.eq_ignore_ascii_case(spelling)),
        };
        KEY_SPELLINGS
            .iter()
            .find(|(spelling, _)| matches_spelling(spelling))
            .map_or(DirectiveKey::Other, |&(_, key)| key)
    }
}

fn is_whitespace(character: char) -> bool {
    character.is_ascii_whitespace() || character == '\x0b'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_key_and_value() {
        for (text, expected) in [
            (" Disallow :\t/a # comment", Some(("Disallow", "/a"))),
            ("Disallow:", Some(("Disallow", ""))),
            ("Disallow /a", Some(("Disallow", "/a"))),
            ("Disallow /a /b", None),
            ("Disallow:\u{a0}/a", Some(("Disallow", "\u{a0}/a"))),
            ("Disallow: /a\0b", Some(("Disallow", "/a"))),
            (": /a", None),
            ("# Disallow: /a", None),
        ] {
            let directive = Line { number: 1, offset: 0, text }.parse_directive();
            assert_eq!(
                directive.map(|directive| (directive.name, directive.value)),
                expected,
                "{text:?}"
            );
        }
    }

    #[test]
    fn phrase_excludes_version_and_comment() {
        for (value, expected) in [
            ("Microsoft Data Access", Some("Microsoft Data Access")),
            ("Microsoft URL Control - 5.01.4511", Some("Microsoft URL Control")),
            ("Offline Explorer/1.9 (Win32)", Some("Offline Explorer")),
            ("Microsoft 365", Some("Microsoft 365")),
            ("Go!Zilla", Some("Go!Zilla")),
            ("http://a.example/bot", Some("http://a.example/bot")),
            ("HTTrack 3.0", None),
            ("WebCopier v3.2a", None),
            ("Wget/1.12 (linux-gnu)", None),
            ("Mediapartners-Google*", None),
            ("GPTBot\u{a0}", None),
            ("a, b", None),
            ("* junk", None),
        ] {
            assert_eq!(parse_phrase(value), expected, "{value:?}");
        }
    }

    #[test]
    fn token_includes_digits_and_inner_dots() {
        for (value, expected) in [
            ("MJ12bot", Some("MJ12bot")),
            ("archive.org_bot.", Some("archive.org_bot")),
            ("Googlebot/2.1", Some("Googlebot")),
            ("a, b", Some("a")),
            ("* junk", Some("*")),
            ("*bot", None),
            ("", None),
        ] {
            assert_eq!(parse_token(value, Dialect::Standard), expected, "{value:?}");
        }
    }
}
