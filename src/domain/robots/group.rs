//! Merges a file's directives into one group per token, and matches targets against a group.

use std::{cmp::Reverse, collections::BTreeMap, fmt, sync::Arc, time::Duration};

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::{
    index::{PatternIndex, PatternIndexBuilder, Rank, RootId},
    part::{LineOrigin, RobotsPart, format_line_location},
    pattern::Pattern,
    syntax::{self, Dialect, DirectiveKey},
    target::Target,
};
use crate::support::prefix_filter::PrefixFilter;

/// Looking up a token of at most this length does not allocate.
const MAX_INLINE_TOKEN_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Permission {
    Allow,
    Disallow,
}

/// An `Allow` or `Disallow` line.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    pub permission: Permission,
    /// The path pattern as it appears in the file.
    pub pattern: Box<str>,
    /// The 1-based line number in `part`.
    pub line: usize,
    /// The appended part that contains the rule, or `None` for the site's own file.
    pub part: Option<Arc<RobotsPart>>,
}

impl Rule {
    /// Formats the rule's source, such as `line 3` or `line 3 of extra.txt`.
    pub fn format_location(&self) -> String {
        format_line_location(self.line, self.part.as_deref())
    }

    /// Formats the rule in canonical form, such as `Disallow: /cart`.
    pub fn to_directive(&self) -> CompactString {
        let key = match self.permission {
            Permission::Allow => "Allow: ",
            Permission::Disallow => "Disallow: ",
        };
        let mut text = CompactString::with_capacity(key.len() + self.pattern.len());
        text.extend([key, &self.pattern]);
        text
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.to_directive())
    }
}

/// The result of matching a target against a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuleMatch<'a> {
    /// The matching rule with the highest precedence.
    pub rule: Option<&'a Rule>,
}

impl RuleMatch<'_> {
    /// No rule matched, so the target is allowed.
    pub const NO_RULE: Self = Self { rule: None };

    pub fn is_allowed(&self) -> bool {
        self.rule.is_none_or(|rule| rule.permission == Permission::Allow)
    }
}

/// All groups of a file.
#[derive(Debug)]
pub struct Groups {
    rules: Vec<Rule>,
    index: PatternIndex,
    entries: Vec<GroupEntry>,
    /// The indexes of the token entries, in order of first appearance in the file.
    token_entry_indexes: Vec<usize>,
    index_by_lowercase_token: HashMap<Vec<u8>, usize>,
    wildcard_index: Option<usize>,
    /// One bit per token length, which rejects most lookups before hashing.
    token_length_mask: u64,
    phrase_filter: PrefixFilter,
}

/// The merged directives for one token, or for one complete name that starts with a token.
#[derive(Debug)]
struct GroupEntry {
    token: Box<str>,
    /// One root per distinct token list that contains this token, so that a rule is compiled once
    /// regardless of how many tokens share it.
    roots: Vec<RootId>,
    crawl_delay: Option<Duration>,
    /// The indexes of the entries for the complete names that start with this token, longest first.
    /// Empty unless one of those names is a phrase.
    name_entry_indexes: Vec<usize>,
    is_appended: bool,
}

impl GroupEntry {
    fn new(token: &str) -> Self {
        Self {
            token: token.into(),
            roots: vec![],
            crawl_delay: None,
            name_entry_indexes: vec![],
            is_appended: false,
        }
    }
}

/// The rules for one token, merged from every section that lists it.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    groups: &'a Groups,
    entry: &'a GroupEntry,
}

impl Groups {
    pub(super) fn compile(text: &str, dialect: Dialect) -> Self {
        let phrase_tokens = collect_phrase_tokens(text, dialect);
        let mut builder = GroupsBuilder { phrase_tokens, ..GroupsBuilder::default() };
        for line in syntax::split_enforced_lines(text) {
            let Some(directive) = line.parse_directive() else { continue };
            let build_rule = |permission| Rule {
                permission,
                pattern: directive.value.into(),
                line: line.number,
                part: None,
            };
            match directive.parse_key(dialect) {
                DirectiveKey::UserAgent => builder.add_user_agent(directive.value, dialect),
                DirectiveKey::Allow => builder.add_rule(build_rule(Permission::Allow), dialect),
                DirectiveKey::Disallow => {
                    builder.add_rule(build_rule(Permission::Disallow), dialect)
                }
                DirectiveKey::CrawlDelay => builder.add_crawl_delay(directive.value),
                DirectiveKey::Sitemap | DirectiveKey::Other => {}
            }
        }
        builder.build()
    }

    /// Records which groups were appended to those of `own`, and the source of their rules.
    pub(super) fn set_origins(&mut self, own: &Self, origins: &BTreeMap<usize, LineOrigin>) {
        for entry in self.entries.iter_mut().skip(own.entries.len()) {
            entry.is_appended = true;
        }
        for rule in &mut self.rules {
            if let Some(LineOrigin { part, line }) = origins.get(&rule.line) {
                (rule.part, rule.line) = (part.clone(), *line);
            }
        }
    }

    /// Returns the group for `token`, compared case-insensitively, without falling back to `*`. As
    /// in Google's parser, it includes each line whose value is a phrase that starts with `token`.
    pub fn get(&self, token: &str) -> Option<Group<'_>> {
        if token == "*" { self.get_wildcard() } else { self.find_token_group(token.as_bytes()) }
    }

    /// Returns the group of the lines whose complete name is `name`, a token or a phrase.
    pub fn get_by_name(&self, name: &str) -> Option<Group<'_>> {
        if !self.has_phrases() {
            return self.get(name);
        }
        let token = syntax::parse_token(name, Dialect::Standard)?;
        let token_group = self.get(token)?;
        if token_group.entry.name_entry_indexes.is_empty() {
            return (token.len() == name.len()).then_some(token_group);
        }
        let name = syntax::normalize_name(name);
        token_group.iter_name_groups().find(|group| group.token().eq_ignore_ascii_case(&name))
    }

    /// Returns the group of the longest phrase that `text` starts with, compared as whole words.
    pub fn find_by_phrase(&self, text: &[u8]) -> Option<Group<'_>> {
        let prefix = text[..text.len().min(MAX_INLINE_TOKEN_BYTES)].utf8_chunks().next()?.valid();
        let token = syntax::parse_token(prefix, Dialect::Standard)?;
        self.get(token)?.iter_name_groups().find(|group| {
            let name = group.token().as_bytes();
            name.len() > token.len()
                && text.split_at_checked(name.len()).is_some_and(|(prefix, rest)| {
                    prefix.eq_ignore_ascii_case(name)
                        && !rest.first().is_some_and(u8::is_ascii_alphanumeric)
                })
        })
    }

    /// Returns whether any `User-agent` value is a phrase.
    pub fn has_phrases(&self) -> bool {
        self.entries.len() > self.token_entry_indexes.len()
    }

    /// Returns a summary of the phrases, which avoids scanning most User-Agents for them.
    pub fn phrase_filter(&self) -> PrefixFilter {
        self.phrase_filter
    }

    fn find_token_group(&self, token: &[u8]) -> Option<Group<'_>> {
        if self.token_length_mask & get_length_bit(token) == 0 {
            return None;
        }
        let mut lowercase_token = SmallVec::<u8, MAX_INLINE_TOKEN_BYTES>::from(token);
        lowercase_token.make_ascii_lowercase();
        self.index_by_lowercase_token
            .get(&*lowercase_token)
            .map(|&entry_index| self.get_group(entry_index))
    }

    /// Returns the `*` group.
    pub fn get_wildcard(&self) -> Option<Group<'_>> {
        self.wildcard_index.map(|entry_index| self.get_group(entry_index))
    }

    /// Returns the group for `token`, falling back to the `*` group.
    pub fn get_or_wildcard(&self, token: &str) -> Option<Group<'_>> {
        self.get(token).or_else(|| self.get_wildcard())
    }

    /// Iterates over the groups in file order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Group<'_>> {
        self.token_entry_indexes.iter().map(|&entry_index| self.get_group(entry_index))
    }

    /// Returns the rules that have a non-empty pattern and belong to a group, in file order.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    fn get_group(&self, entry_index: usize) -> Group<'_> {
        Group { groups: self, entry: &self.entries[entry_index] }
    }
}

/// Returns the lowercase tokens that start a phrase in a `User-agent` line.
fn collect_phrase_tokens(text: &str, dialect: Dialect) -> HashSet<Vec<u8>> {
    syntax::split_enforced_lines(text)
        .filter_map(|line| line.parse_directive())
        .filter(|directive| directive.parse_key(dialect) == DirectiveKey::UserAgent)
        .filter_map(|directive| {
            syntax::parse_token(syntax::parse_phrase(directive.value)?, dialect)
        })
        .map(|token| token.as_bytes().to_ascii_lowercase())
        .collect()
}

fn get_length_bit(token: &[u8]) -> u64 {
    1 << (token.len() % 64)
}

impl<'a> Group<'a> {
    /// Returns the token or phrase as spelled at its first occurrence.
    pub fn token(self) -> &'a str {
        &self.entry.token
    }

    /// Returns whether the group comes from `block` or `robots_append`.
    pub fn is_appended(self) -> bool {
        self.entry.is_appended
    }

    /// Returns the shortest `Crawl-delay` for this token.
    pub fn crawl_delay(self) -> Option<Duration> {
        self.entry.crawl_delay
    }

    /// Matches `target`, which is disallowed if either its normalized or its resolved form is.
    pub fn match_target(self, target: &Target) -> RuleMatch<'a> {
        if target.is_robots_txt() {
            return RuleMatch::NO_RULE;
        }
        let rule_match = self.match_path(target.normalized());
        let resolved = target.resolved().filter(|_| rule_match.is_allowed());
        resolved
            .map(|path| self.match_path(path))
            .filter(|other| !other.is_allowed())
            .unwrap_or(rule_match)
    }

    /// Matches `target` without normalization, as some crawlers do.
    pub fn match_raw_target(self, target: &Target) -> RuleMatch<'a> {
        self.match_path(target.as_raw())
    }

    fn iter_name_groups(self) -> impl Iterator<Item = Self> {
        self.entry.name_entry_indexes.iter().map(move |&index| self.groups.get_group(index))
    }

    fn match_path(self, path: &[u8]) -> RuleMatch<'a> {
        let rank = self.groups.index.find_best_match(&self.entry.roots, path);
        RuleMatch { rule: rank.map(|rank| &self.groups.rules[rank.to_rule_index()]) }
    }
}

impl PartialEq for Group<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.entry, other.entry)
    }
}

impl fmt::Debug for Group<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Group").field(&self.token()).finish()
    }
}

#[derive(Default)]
struct GroupsBuilder {
    rules: Vec<Rule>,
    entries: Vec<GroupEntry>,
    token_entry_indexes: Vec<usize>,
    index_by_lowercase_token: HashMap<Vec<u8>, usize>,
    /// The lowercase tokens that need one entry per complete name.
    phrase_tokens: HashSet<Vec<u8>>,
    index_by_lowercase_name: HashMap<String, usize>,
    /// The patterns of completed sections, keyed by the sorted indexes of their groups.
    sections: BTreeMap<Vec<usize>, Vec<(Pattern, Rank)>>,
    section: PendingSection,
}

/// Consecutive `User-agent` lines and the rules that follow them.
#[derive(Default)]
struct PendingSection {
    entry_indexes: Vec<usize>,
    /// The number of leading `entry_indexes` to which a `Crawl-delay` has been applied.
    delayed_count: usize,
    /// Whether a rule, even an empty one, has ended the `User-agent` lines.
    has_rules: bool,
    patterns: Vec<(Pattern, Rank)>,
}

impl GroupsBuilder {
    fn add_user_agent(&mut self, value: &str, dialect: Dialect) {
        if self.section.has_rules {
            self.end_section();
        }
        let Some(token) = syntax::parse_token(value, dialect) else { return };
        let lowercase_token = token.as_bytes().to_ascii_lowercase();
        let has_phrases = self.phrase_tokens.contains(&lowercase_token);
        let token_index =
            *self.index_by_lowercase_token.entry(lowercase_token).or_insert_with(|| {
                self.token_entry_indexes.push(self.entries.len());
                self.entries.push(GroupEntry::new(token));
                self.entries.len() - 1
            });
        self.section.entry_indexes.push(token_index);
        if has_phrases {
            self.add_name(token_index, syntax::parse_phrase(value).unwrap_or(token));
        }
    }

    fn add_name(&mut self, token_index: usize, name: &str) {
        let name = syntax::normalize_name(name);
        let name_index =
            *self.index_by_lowercase_name.entry(name.to_ascii_lowercase()).or_insert_with(|| {
                let name_index = self.entries.len();
                self.entries.push(GroupEntry::new(&name));
                self.entries[token_index].name_entry_indexes.push(name_index);
                name_index
            });
        self.section.entry_indexes.push(name_index);
    }

    fn add_rule(&mut self, rule: Rule, dialect: Dialect) {
        self.section.has_rules = true;
        if rule.pattern.is_empty() || self.section.entry_indexes.is_empty() {
            return;
        }
        let is_allow = rule.permission == Permission::Allow;
        // Googlebot treats an `Allow` for a directory's index page as also allowing the directory.
        let directory = (rule.pattern.rsplit_once('/'))
            .filter(|(_, file)| is_allow && file.starts_with("index.htm"))
            .map(|(directory, _)| format!("{directory}/$"));
        for pattern_text in [Some(&*rule.pattern), directory.as_deref()].into_iter().flatten() {
            let pattern = Pattern::new(pattern_text, dialect);
            let rank = Rank::new(pattern.length, is_allow, self.rules.len());
            self.section.patterns.push((pattern, rank));
        }
        self.rules.push(rule);
    }

    /// Applies a delay to the tokens listed since the previous `Crawl-delay`. The directive does
    /// not end a group, but an author who writes two intends one per token list.
    fn add_crawl_delay(&mut self, seconds: &str) {
        let delay =
            seconds.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let Some(delay) = delay else { return };
        for &entry_index in &self.section.entry_indexes[self.section.delayed_count..] {
            let current_delay = &mut self.entries[entry_index].crawl_delay;
            *current_delay =
                Some(current_delay.map_or(delay, |current_delay| current_delay.min(delay)));
        }
        self.section.delayed_count = self.section.entry_indexes.len();
    }

    fn end_section(&mut self) {
        let PendingSection { mut entry_indexes, patterns, .. } = std::mem::take(&mut self.section);
        if !patterns.is_empty() {
            entry_indexes.sort_unstable();
            entry_indexes.dedup();
            self.sections.entry(entry_indexes).or_default().extend(patterns);
        }
    }

    fn build(mut self) -> Groups {
        self.end_section();
        let mut index = PatternIndexBuilder::default();
        for (entry_indexes, patterns) in self.sections {
            let root = index.add_patterns(patterns);
            for entry_index in entry_indexes {
                self.entries[entry_index].roots.push(root);
            }
        }
        for &token_index in &self.token_entry_indexes {
            let mut name_indexes =
                std::mem::take(&mut self.entries[token_index].name_entry_indexes);
            name_indexes.sort_by_key(|&index| Reverse(self.entries[index].token.len()));
            self.entries[token_index].name_entry_indexes = name_indexes;
        }
        let name_indexes = self.entries.iter().flat_map(|entry| &entry.name_entry_indexes);
        Groups {
            phrase_filter: name_indexes
                .map(|&index| self.entries[index].token.as_bytes())
                .collect(),
            token_length_mask: self
                .index_by_lowercase_token
                .keys()
                .fold(0, |mask, token| mask | get_length_bit(token)),
            token_entry_indexes: self.token_entry_indexes,
            rules: self.rules,
            index: index.build(),
            entries: self.entries,
            wildcard_index: self.index_by_lowercase_token.get(b"*".as_slice()).copied(),
            index_by_lowercase_token: self.index_by_lowercase_token,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::domain::robots::{RobotsTxt, Target};

    #[test]
    fn merges_rules_of_all_sections_for_token() {
        let robots = RobotsTxt::new(
            "User-agent: a\nUser-agent: b\nDisallow: /x\n\
             User-agent: A\nAllow: /x/open\n\
             User-agent: empty\nDisallow:\n\
             User-agent: *\nDisallow: /\n",
        );
        for (token, url, line) in [
            ("a", "/x/1", Some(3)),
            ("a", "/x/open", Some(5)),
            ("B", "/x/open", Some(3)),
            ("b", "/y", None),
            ("empty", "/x", None),
            ("other", "/y", Some(9)),
            ("other", "/robots.txt?v=2", None),
            ("a", "/y/../x/1", Some(3)),
        ] {
            let rule_match = robots.match_target(token, &Target::from_url(url));
            assert_eq!(rule_match.rule.map(|rule| rule.line), line, "{token} {url}");
        }
    }

    #[test]
    fn crawl_delay_applies_to_preceding_tokens() {
        let robots = RobotsTxt::new(
            "User-agent: a\nCrawl-delay: 5\n\nUser-agent: b\nCrawl-delay: 0.5\n\n\
             User-agent: c\nCrawl-delay: -1\nCrawl-delay: NaN\nDisallow: /x\n",
        );
        let delays: Vec<_> = robots
            .groups()
            .iter()
            .map(|group| group.crawl_delay().map(|delay| delay.as_millis()))
            .collect();
        assert_eq!(delays, [Some(5000), Some(500), None]);
    }
}
