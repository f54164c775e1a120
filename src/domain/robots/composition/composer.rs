//! Writes the appended parts after the site's own text.

use std::{collections::BTreeMap, sync::Arc};

use aws_lc_rs::digest::{Context, SHA256};

use super::{
    omission::{Omission, OmissionReason},
    reserved_names::ReservedNames,
    sections::{FilteredSection, parse_sections},
};
use crate::domain::{
    crawler::{Catalogue, Purpose},
    robots::{
        outline::{Outline, Statement},
        part::{LineOrigin, RobotsPart},
        robots_txt::RobotsTxt,
        syntax::{self, Dialect, DirectiveKey, MAX_PARSED_BYTES},
    },
};

/// Maps each lowercase token to a hash of the lines that lists contribute to its group. The hashes
/// are persisted, so their algorithm is part of the stored format.
pub type TokenFingerprints = BTreeMap<String, u64>;

/// The content of one entry of `robots_append`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RobotsList {
    /// A hash of the complete path or URL.
    pub id: u64,
    /// The path, or the URL without its secrets.
    pub name: Arc<str>,
    pub text: Arc<str>,
}

/// The parts of a served robots.txt, in order of precedence.
#[derive(Clone, Debug)]
pub struct RobotsInputs {
    pub own: Arc<RobotsTxt>,
    pub blocked_purposes: Vec<Purpose>,
    pub lists: Vec<RobotsList>,
}

impl PartialEq for RobotsInputs {
    fn eq(&self, other: &Self) -> bool {
        self.own.version() == other.own.version()
            && self.blocked_purposes == other.blocked_purposes
            && self.lists == other.lists
    }
}

/// A served robots.txt and the inputs that it was built from.
#[derive(Debug)]
pub struct Composition {
    pub inputs: RobotsInputs,
    /// The served file without the lists. The version history tracks this file.
    pub base: Arc<RobotsTxt>,
    pub served: Arc<RobotsTxt>,
    pub list_fingerprints: TokenFingerprints,
    pub omissions: Vec<Omission>,
}

impl Composition {
    /// Builds the composition of a site that appends nothing.
    pub fn from_robots(own: Arc<RobotsTxt>) -> Self {
        Self {
            base: own.clone(),
            served: own.clone(),
            inputs: RobotsInputs { own, blocked_purposes: Vec::new(), lists: Vec::new() },
            list_fingerprints: TokenFingerprints::new(),
            omissions: Vec::new(),
        }
    }

    pub fn new(inputs: RobotsInputs, catalogue: &Catalogue) -> Self {
        let RobotsInputs { own, blocked_purposes, lists } = &inputs;
        if blocked_purposes.is_empty() && lists.is_empty() {
            return Self::from_robots(inputs.own);
        }
        let mut composer = Composer::new(own, catalogue);
        if !blocked_purposes.is_empty() {
            let purposes = Vec::from_iter(blocked_purposes.iter().map(|purpose| purpose.as_str()));
            let tokens = catalogue.list_block_tokens(blocked_purposes);
            let header =
                String::from_iter(tokens.iter().flat_map(|token| ["User-agent: ", token, "\n"]));
            let title = format!("# Blocked purposes: {}", purposes.join(", "));
            composer.append_part(RobotsPart::Block, &title, &(header + "Disallow: /"));
        }
        let base = composer.compile_if_longer(own);
        for (number, list) in (1..).zip(lists) {
            // The served text is public, so it does not contain the path or URL.
            let title = format!("# Appended list {number}");
            composer.append_part(RobotsPart::List(list.name.clone()), &title, &list.text);
        }
        let served = composer.compile_if_longer(&base);
        let Composer { list_fingerprints, omissions, .. } = composer;
        Self { inputs, base, served, list_fingerprints, omissions }
    }
}

struct Composer<'a> {
    own: &'a RobotsTxt,
    newline: &'static str,
    /// The site's own text and each part so far. Once a part is added, it ends in a closed group.
    text: String,
    /// The source of each appended rule, by served line number.
    origins: BTreeMap<usize, LineOrigin>,
    reserved_names: ReservedNames<'a>,
    /// The offset of the latest part, whose names are reserved only if another part follows.
    unreserved_offset: Option<usize>,
    /// The `Disallow` rules of the site's `*` group.
    wildcard_rules: Vec<Statement<'a>>,
    list_fingerprints: TokenFingerprints,
    omissions: Vec<Omission>,
}

impl<'a> Composer<'a> {
    fn new(own: &'a RobotsTxt, catalogue: &'a Catalogue) -> Self {
        let outline = Outline::new(own);
        let wildcard_class = outline.find_token_class(&["*"]);
        let wildcard_rules = wildcard_class
            .into_iter()
            .flat_map(|token_class| outline.iter_class_rules(token_class))
            .filter(|rule| rule.key == DirectiveKey::Disallow)
            .collect();
        Self {
            own,
            newline: if own.text().contains("\r\n") { "\r\n" } else { "\n" },
            text: own.text().into(),
            origins: BTreeMap::new(),
            reserved_names: ReservedNames::new(own, catalogue),
            unreserved_offset: None,
            wildcard_rules,
            list_fingerprints: TokenFingerprints::new(),
            omissions: Vec::new(),
        }
    }

    /// Compiles the text, or returns `prefix` if nothing was appended to it.
    fn compile_if_longer(&self, prefix: &Arc<RobotsTxt>) -> Arc<RobotsTxt> {
        if self.text.len() == prefix.text().len() {
            return prefix.clone();
        }
        Arc::new(RobotsTxt::with_origins(self.text.clone(), self.own, &self.origins))
    }

    /// Appends all permitted sections of `source_text`, or none if they exceed the parse limit.
    fn append_part(&mut self, part: RobotsPart, title: &str, source_text: &str) {
        let (is_list, part) = (part != RobotsPart::Block, Arc::new(part));
        if let Some(offset) = self.unreserved_offset.take() {
            self.reserved_names.reserve_part(&RobotsTxt::new(&self.text[offset..]));
        }
        let (sections, omitted_lines) = parse_sections(source_text, &self.reserved_names);
        self.omissions.extend(omitted_lines.into_iter().map(|(line, reason)| Omission {
            part: part.clone(),
            line: is_list.then_some(line),
            reason,
        }));
        if sections.is_empty() {
            return;
        }
        let mut text = self.text.clone() + &self.format_separator() + title + self.newline;
        let (part_offset, mut line_number) = (text.len(), syntax::split_lines(&text).count());
        let mut origins = Vec::new();
        for section in &sections {
            let part_lines = section.statements.iter().map(|statement| (statement, Some(&part)));
            let inherited_lines = self.get_inherited_rules(section).iter().map(|rule| (rule, None));
            let mut has_rule = false;
            for (statement, part) in part_lines.chain(inherited_lines) {
                text.extend([format_statement(statement).trim_end_matches(' '), self.newline]);
                line_number += 1;
                if statement.is_rule() {
                    has_rule = true;
                    let line = if is_list { statement.line.number } else { line_number };
                    origins.push((line_number, LineOrigin { part: part.cloned(), line }));
                }
            }
            if !has_rule {
                text.extend(["Disallow:", self.newline]);
                line_number += 1;
            }
            if text.len() > MAX_PARSED_BYTES {
                let reason = OmissionReason::TooLarge;
                return self.omissions.push(Omission { part, line: None, reason });
            }
        }
        if is_list {
            for section in &sections {
                self.add_fingerprints(section);
            }
        }
        self.unreserved_offset = Some(part_offset);
        self.origins.extend(origins);
        self.text = text;
    }

    /// A crawler that has a group ignores `*`, so its group repeats the site's `Disallow` rules.
    fn get_inherited_rules(&self, section: &FilteredSection) -> &[Statement<'a>] {
        if section.disallows_site() { &[] } else { &self.wildcard_rules }
    }

    /// Returns the text that ends the last line and the last group, followed by a blank line.
    fn format_separator(&self) -> String {
        let mut separator = String::new();
        if self.text.is_empty() {
            return separator;
        }
        if !self.text.ends_with('\n') {
            separator += self.newline;
        }
        if self.text.len() == self.own.text().len() && ends_in_group_header(&self.text) {
            separator.extend(["Disallow: # ends the group above", self.newline]);
        }
        separator + self.newline
    }

    fn add_fingerprints(&mut self, section: &FilteredSection) {
        let statements = section.statements.iter().chain(self.get_inherited_rules(section));
        let rules = statements.filter(|statement| statement.is_rule());
        let rules_hash = compute_hash(rules.map(format_statement)).to_string();
        let mut delay = "";
        for statement in section.statements.iter().rev() {
            if statement.key == DirectiveKey::CrawlDelay {
                delay = statement.value;
            } else if let Some(token) = statement.parse_token() {
                let hash =
                    compute_hash([&statement.value.to_ascii_lowercase(), &rules_hash, delay]);
                let fingerprint = self.list_fingerprints.entry(token.to_ascii_lowercase());
                // Addition makes the result independent of the order of the sections.
                let fingerprint = fingerprint.or_default();
                *fingerprint = fingerprint.wrapping_add(hash);
            }
        }
    }
}

/// Returns whether a following `User-agent` line would join the last group, in either dialect.
fn ends_in_group_header(text: &str) -> bool {
    use DirectiveKey::{Allow, Disallow, UserAgent};
    [Dialect::Standard, Dialect::Google].into_iter().any(|dialect| {
        let directives = syntax::split_lines(text).filter_map(|line| line.parse_directive());
        let keys = directives.map(|directive| directive.parse_key(dialect));
        keys.filter(|key| matches!(key, UserAgent | Allow | Disallow)).last() == Some(UserAgent)
    })
}

/// Formats `statement` with the standard spelling of its key, which every parser accepts.
fn format_statement(statement: &Statement) -> String {
    let key = match statement.key {
        DirectiveKey::UserAgent => "User-agent",
        DirectiveKey::Allow => "Allow",
        DirectiveKey::Disallow => "Disallow",
        DirectiveKey::CrawlDelay => "Crawl-delay",
        DirectiveKey::Sitemap | DirectiveKey::Other => statement.name,
    };
    format!("{key}: {}", statement.value)
}

fn compute_hash(lines: impl IntoIterator<Item = impl AsRef<str>>) -> u64 {
    let mut hash = Context::new(&SHA256);
    for line in lines {
        hash.update(line.as_ref().as_bytes());
        hash.update(b"\n");
    }
    hash.finish().as_ref().first_chunk().copied().map_or(0, u64::from_be_bytes)
}
