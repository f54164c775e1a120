//! The source structure of a file, with matching that is limited by a [`WorkBudget`].

use std::{collections::hash_map::Entry, ops::Range};

use foldhash::HashMap;

use super::{
    budget::{BudgetExhausted, WorkBudget},
    group::{Group, RuleMatch},
    robots_txt::RobotsTxt,
    syntax::{self, Dialect, Directive, DirectiveKey, Line},
    target::Target,
};

/// The statements and sections within the parse limit.
pub(super) struct Outline<'a> {
    /// Every line that has a key.
    pub statements: Vec<Statement<'a>>,
    pub sections: Vec<Section>,
    pub token_classes: Vec<TokenClass<'a>>,
    class_index_by_token: HashMap<String, usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Statement<'a> {
    pub line: Line<'a>,
    pub name: &'a str,
    pub value: &'a str,
    pub key: DirectiveKey,
}

/// Consecutive `User-agent` lines (`header`) and the rules that follow them (`body`), as ranges of
/// statement indexes. Either range may contain other keys.
pub(super) struct Section {
    pub header: Range<usize>,
    /// Starts with the first rule.
    pub body: Range<usize>,
}

/// An equivalence class of tokens that appear in the same sections and therefore have the same
/// rules.
pub(super) struct TokenClass<'a> {
    /// The first `User-agent` line of the first token.
    pub first_statement: Statement<'a>,
    pub tokens: Vec<&'a str>,
    pub sections: Vec<usize>,
    group: Group<'a>,
    /// An upper bound on the matcher steps for a short URL.
    match_cost: usize,
}

impl<'a> Outline<'a> {
    /// Groups a multi-word `User-agent` value under its first word, as Google's parser does.
    pub fn new(robots: &'a RobotsTxt) -> Self {
        Self::build(robots, false)
    }

    /// Treats each multi-word `User-agent` value as a separate token.
    pub fn with_complete_names(robots: &'a RobotsTxt) -> Self {
        Self::build(robots, true)
    }

    fn build(robots: &'a RobotsTxt, uses_complete_names: bool) -> Self {
        let statements: Vec<_> =
            syntax::split_enforced_lines(robots.text()).filter_map(Statement::new).collect();
        let sections = split_sections(&statements);
        let mut outline = Self {
            statements,
            sections,
            token_classes: vec![],
            class_index_by_token: <_>::default(),
        };
        outline.build_token_classes(robots, uses_complete_names);
        outline
    }

    /// Iterates over the `User-agent` lines of `section` that have a valid token.
    pub fn iter_user_agents(
        &self,
        section: &Section,
    ) -> impl Iterator<Item = (Statement<'a>, &'a str)> {
        self.statements[section.header.clone()]
            .iter()
            .filter_map(|statement| Some((*statement, statement.parse_token()?)))
    }

    /// Iterates over the rules of `section` that have a non-empty pattern.
    pub fn iter_rules(&self, section: &Section) -> impl Iterator<Item = Statement<'a>> {
        let body = self.statements[section.body.clone()].iter().copied();
        body.filter(|statement| statement.is_rule() && !statement.value.is_empty())
    }

    /// Iterates over the rules of every section of `token_class`.
    pub fn iter_class_rules(
        &self,
        token_class: &TokenClass,
    ) -> impl Iterator<Item = Statement<'a>> {
        token_class.sections.iter().flat_map(|&section| self.iter_rules(&self.sections[section]))
    }

    pub fn find_statement(&self, number: usize) -> Option<Statement<'a>> {
        let index = self
            .statements
            .binary_search_by_key(&number, |statement| statement.line.number)
            .ok()?;
        Some(self.statements[index])
    }

    /// Returns the class of the first token in `chain` that has a group.
    pub fn find_token_class(&self, chain: &[impl AsRef<str>]) -> Option<&TokenClass<'a>> {
        let find_index = |token: &str| self.class_index_by_token.get(&to_token_key(token));
        chain
            .iter()
            .find_map(|token| find_index(token.as_ref()))
            .map(|&index| &self.token_classes[index])
    }

    fn build_token_classes(&mut self, robots: &'a RobotsTxt, uses_complete_names: bool) {
        let mut token_entries = Vec::<(Statement, &str, Vec<usize>)>::new();
        let mut index_by_token = HashMap::<String, usize>::default();
        for (index, section) in self.sections.iter().enumerate() {
            for (statement, token) in self.iter_user_agents(section) {
                let token = statement.parse_name().filter(|_| uses_complete_names).unwrap_or(token);
                let entry_index = *index_by_token.entry(to_token_key(token)).or_insert_with(|| {
                    token_entries.push((statement, token, Vec::new()));
                    token_entries.len() - 1
                });
                let sections = &mut token_entries[entry_index].2;
                sections.extend((sections.last() != Some(&index)).then_some(index));
            }
        }
        let count_inner_wildcards =
            |rule: Statement| rule.value.trim_end_matches('*').matches('*').count();
        let count_section_wildcards =
            |section| self.iter_rules(section).map(count_inner_wildcards).sum();
        let wildcard_counts: Vec<usize> =
            self.sections.iter().map(count_section_wildcards).collect();
        let mut class_index_by_sections = HashMap::<&[usize], usize>::default();
        let mut class_indexes = vec![None; token_entries.len()];
        for (entry_index, (first_statement, token, sections)) in token_entries.iter().enumerate() {
            let groups = robots.groups();
            let group =
                if uses_complete_names { groups.get_by_name(token) } else { groups.get(token) };
            let Some(group) = group else { continue };
            let class_index = match class_index_by_sections.entry(sections) {
                Entry::Occupied(occupied) => *occupied.get(),
                Entry::Vacant(vacant) => {
                    let match_cost =
                        sections.iter().map(|&section| 1 + wildcard_counts[section]).sum();
                    let (first_statement, sections) = (*first_statement, sections.clone());
                    let token_class =
                        TokenClass { first_statement, tokens: vec![], sections, group, match_cost };
                    self.token_classes.push(token_class);
                    *vacant.insert(self.token_classes.len() - 1)
                }
            };
            self.token_classes[class_index].tokens.push(token);
            class_indexes[entry_index] = Some(class_index);
        }
        self.class_index_by_token = (index_by_token.into_iter())
            .filter_map(|(token, entry_index)| Some((token, class_indexes[entry_index]?)))
            .collect();
    }
}

fn to_token_key(token: &str) -> String {
    syntax::normalize_name(token).to_ascii_lowercase()
}

fn split_sections(statements: &[Statement]) -> Vec<Section> {
    let mut sections = Vec::<Section>::new();
    for (index, statement) in statements.iter().enumerate() {
        let next = index + 1;
        match sections.last_mut() {
            Some(current) if current.body.is_empty() && !statement.is_rule() => {
                *current = Section { header: current.header.start..next, body: next..next };
            }
            _ if statement.key == DirectiveKey::UserAgent => {
                sections.push(Section { header: index..next, body: next..next });
            }
            Some(current) => current.body.end = next,
            None => {}
        }
    }
    sections
}

impl<'a> Statement<'a> {
    pub fn new(line: Line<'a>) -> Option<Self> {
        let directive = line.parse_directive()?;
        let Directive { name, value } = directive;
        Some(Self { line, name, value, key: directive.parse_key(Dialect::Standard) })
    }

    pub fn is_rule(&self) -> bool {
        matches!(self.key, DirectiveKey::Allow | DirectiveKey::Disallow)
    }

    /// Returns the token if this is a `User-agent` line with a valid token.
    pub fn parse_token(&self) -> Option<&'a str> {
        (self.key == DirectiveKey::UserAgent)
            .then(|| syntax::parse_token(self.value, Dialect::Standard))?
    }

    /// Like [`Self::parse_token`], but returns all words of a multi-word name.
    pub fn parse_name(&self) -> Option<&'a str> {
        self.parse_token().map(|token| syntax::parse_phrase(self.value).unwrap_or(token))
    }

    /// Returns the key and the value, without the comment.
    pub fn as_directive_text(&self) -> &'a str {
        let text = self.line.text;
        text.split_once('#').map_or(text, |(directive, _)| directive).trim_ascii()
    }

    /// Formats the statement with its value replaced by `value`.
    pub fn format_with_value(&self, value: &str) -> String {
        format!("{}: {value}", self.name)
    }
}

impl<'a> TokenClass<'a> {
    pub fn match_url(
        &self,
        url: &str,
        budget: &mut WorkBudget,
    ) -> Result<RuleMatch<'a>, BudgetExhausted> {
        budget.try_consume(url.len() / 2 + 8 + self.match_cost * (1 + url.len() / 64))?;
        Ok(self.group.match_target(&Target::from_url(url)))
    }

    /// Returns whether pages are disallowed by default, that is, unless a rule allows them
    /// explicitly.
    pub fn is_site_blocked(&self, budget: &mut WorkBudget) -> Result<bool, BudgetExhausted> {
        budget.try_consume(self.match_cost)?;
        Ok(!self.group.match_target(&Target::new_unlisted_page()).is_allowed())
    }
}
