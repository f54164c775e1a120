//! Selects the robots.txt groups that apply to a client and combines their results.

use std::time::Duration;

use smallvec::SmallVec;

use crate::domain::{
    crawler::{Agent, Kind, Purpose, RobotsTokens},
    robots::{
        Group, Groups, RobotsTxt, Rule, RuleMatch, Target,
        syntax::{self, Dialect},
    },
};

/// Bounds the matching work for a User-Agent with many product names.
const MAX_PRODUCT_GROUPS: usize = 8;

/// In a `User-agent` line, these denote the operator's crawlers. They are also the first word of
/// apps such as `Google Earth`, to which the line must not apply.
const OPERATOR_NAMES: [&str; 12] = [
    "Amazon",
    "Apple",
    "Baidu",
    "Bing",
    "ChatGPT",
    "Claude",
    "Facebook",
    "Google",
    "Microsoft",
    "Perplexity",
    "Yahoo",
    "Yandex",
];

/// The inputs that determine which groups apply to a client.
#[derive(Clone, Copy, Debug)]
pub struct GroupSelector<'a> {
    pub agent: Agent<'a>,
    /// Whether the site applies the `*` group to the client's kind (config key `bind`).
    pub is_wildcard_extended: bool,
    /// If true, the `*` group applies in addition to the claimed crawler's group.
    pub is_impostor: bool,
}

/// The result of matching one request against a robots.txt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GroupMatch<'a> {
    /// The deciding group, or `None` if no group applies to the client.
    pub group: Option<Group<'a>>,
    /// The deciding rule, or `None` if no rule matched.
    pub rule: Option<&'a Rule>,
}

impl GroupMatch<'_> {
    /// The result for a client to which no group applies.
    pub const NO_GROUP: Self = Self { group: None, rule: None };

    pub fn is_allowed(&self) -> bool {
        RuleMatch { rule: self.rule }.is_allowed()
    }
}

/// The groups that a client may be following. A `None` element means that it may follow no group.
type CandidateGroups<'g> = SmallVec<Option<Group<'g>>, 4>;

/// How a multi-word `User-agent` value selects clients.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PhraseMode {
    /// By its first word, as in Google's parser.
    Truncated,
    /// Only if the User-Agent contains the whole phrase.
    Whole,
}

impl<'a> GroupSelector<'a> {
    /// Builds the selector for `agent` with default site settings.
    pub fn new(agent: Agent<'a>) -> Self {
        Self { agent, is_wildcard_extended: false, is_impostor: false }
    }

    /// Matches `target` against the groups of `robots` that apply to this client.
    pub fn match_target<'g>(&self, robots: &'g RobotsTxt, target: &Target) -> GroupMatch<'g> {
        self.match_groups(robots.groups(), self.get_phrase_mode(), |group| {
            group.match_target(target)
        })
    }

    /// Returns whether `robots` allows `target` under Google's parser, without URL normalization.
    pub(super) fn allows_raw_target(&self, robots: &RobotsTxt, target: &Target) -> bool {
        self.match_groups(robots.google_groups(), PhraseMode::Truncated, |group| {
            group.match_raw_target(target)
        })
        .is_allowed()
    }

    /// Like [`Self::allows_raw_target`], given the result of [`Self::match_target`] for the same
    /// arguments, which must be a refusal. Does not repeat that match.
    pub(super) fn allows_refused_raw_target<'g>(
        &self,
        robots: &'g RobotsTxt,
        target: &Target,
        refusal: GroupMatch<'g>,
    ) -> bool {
        let groups = robots.groups();
        if !std::ptr::eq(groups, robots.google_groups()) || !target.is_canonical() {
            return self.allows_raw_target(robots, target);
        }
        // Each group's raw match equals its normal match, so only a phrase, which can select other
        // groups, can change the result.
        if !groups.has_phrases() || self.get_phrase_mode() == PhraseMode::Truncated {
            return false;
        }
        self.match_groups(groups, PhraseMode::Truncated, |group| {
            match refusal.group == Some(group) {
                true => RuleMatch { rule: refusal.rule },
                false => group.match_raw_target(target),
            }
        })
        .is_allowed()
    }

    /// Returns the shortest Crawl-delay among the candidate groups, or `None` if any of them has
    /// none.
    pub fn find_crawl_delay(&self, robots: &RobotsTxt) -> Option<Duration> {
        let candidates = self.select_candidates(robots.groups(), self.get_phrase_mode());
        candidates.iter().map(|group| (*group)?.crawl_delay()).min()?
    }

    fn match_groups<'g>(
        &self,
        groups: &'g Groups,
        phrase_mode: PhraseMode,
        match_group: impl Fn(Group<'g>) -> RuleMatch<'g>,
    ) -> GroupMatch<'g> {
        let evaluate_group = |group: Option<_>| GroupMatch {
            group,
            rule: group.and_then(|group| match_group(group).rule),
        };
        let mut group_matches =
            self.select_candidates(groups, phrase_mode).into_iter().map(evaluate_group);
        let mut selected = group_matches.next().unwrap_or(GroupMatch::NO_GROUP);
        if !selected.is_allowed() {
            selected = group_matches.find(GroupMatch::is_allowed).unwrap_or(selected);
        }
        if self.is_impostor && selected.is_allowed() {
            selected = Some(evaluate_group(groups.get_wildcard()))
                .filter(|wildcard_match| !wildcard_match.is_allowed())
                .unwrap_or(selected);
        }
        selected
    }

    fn get_phrase_mode(&self) -> PhraseMode {
        match self.agent.entry() {
            Some(entry) if entry.truncates_phrases => PhraseMode::Truncated,
            _ => PhraseMode::Whole,
        }
    }

    fn select_candidates<'g>(&self, groups: &'g Groups, mode: PhraseMode) -> CandidateGroups<'g> {
        let mut candidates = CandidateGroups::new();
        let mut add_candidate = |group| {
            if !candidates.contains(&group) {
                candidates.push(group);
            }
        };
        let mode = if groups.has_phrases() { mode } else { PhraseMode::Truncated };
        self.visit_candidates(groups, mode, &mut add_candidate);
        // A search engine's parser may truncate phrases, so either interpretation can allow it.
        let is_search_engine =
            self.agent.entry().is_some_and(|entry| entry.purpose == Purpose::Search);
        if mode == PhraseMode::Whole && is_search_engine && self.find_phrase_group(groups).is_none()
        {
            self.visit_candidates(groups, PhraseMode::Truncated, &mut add_candidate);
        }
        candidates
    }

    fn visit_candidates<'g>(
        &self,
        groups: &'g Groups,
        mode: PhraseMode,
        add_candidate: &mut impl FnMut(Option<Group<'g>>),
    ) {
        let get_group = |token: &str| match mode {
            PhraseMode::Truncated => groups.get(token),
            PhraseMode::Whole => groups.get_by_name(token),
        };
        let phrase_group =
            (mode == PhraseMode::Whole).then(|| self.find_phrase_group(groups)).flatten();
        let get_wildcard_if = |is_applicable: bool| groups.get_wildcard().filter(|_| is_applicable);
        match (self.agent.kind(), self.agent.tokens()) {
            (Kind::Browser, _) => {}
            (_, RobotsTokens::Chains(chains)) => {
                let specific_group =
                    phrase_group.or_else(|| get_group(self.agent.extended_token()?));
                if specific_group.is_some() {
                    return add_candidate(specific_group);
                }
                for chain in chains {
                    let named_group = chain.iter().find_map(|token| get_group(token));
                    add_candidate(
                        named_group.or_else(|| get_wildcard_if(self.is_wildcard_extended)),
                    );
                }
            }
            (kind, RobotsTokens::Products(products)) => {
                // A phrase takes precedence over its own first word.
                let phrase_token = phrase_group
                    .and_then(|group| syntax::parse_token(group.token(), Dialect::Standard));
                let product_groups = products
                    .filter(|name| {
                        !phrase_token.is_some_and(|token| token.eq_ignore_ascii_case(name))
                    })
                    .filter_map(get_group)
                    .filter(|group| kind == Kind::Crawler || !is_operator_name(group.token()));
                let mut named_groups = phrase_group.into_iter().chain(product_groups).peekable();
                if named_groups.peek().is_none() {
                    add_candidate(get_wildcard_if(
                        self.is_wildcard_extended || kind == Kind::Crawler,
                    ));
                }
                named_groups.take(MAX_PRODUCT_GROUPS).map(Some).for_each(add_candidate);
            }
        }
    }

    /// Returns the group of the first phrase that the User-Agent contains.
    fn find_phrase_group<'g>(&self, groups: &'g Groups) -> Option<Group<'g>> {
        if !self.agent.could_contain_phrase(groups.phrase_filter()) {
            return None;
        }
        let mut phrase_groups =
            self.agent.iter_phrase_starts().filter_map(|text| groups.find_by_phrase(text));
        // A list must not reach a catalogued crawler through other text, such as `Nexus 5X`.
        phrase_groups.find(|group| !group.is_appended() || self.could_have_name(group.token()))
    }

    /// Returns `false` if the client is catalogued, and none of its names starts as `name` does.
    fn could_have_name(&self, name: &str) -> bool {
        let (Some(entry), RobotsTokens::Chains(chains)) = (self.agent.entry(), self.agent.tokens())
        else {
            return true;
        };
        let token = syntax::parse_token(name, Dialect::Standard).unwrap_or(name);
        let names = entry.markers.iter().chain(chains.iter().flatten());
        names
            .filter_map(|name| syntax::parse_token(name.trim_start_matches('^'), Dialect::Standard))
            .any(|other| other.eq_ignore_ascii_case(token))
    }
}

fn is_operator_name(token: &str) -> bool {
    OPERATOR_NAMES.iter().any(|name| name.eq_ignore_ascii_case(token))
}

#[cfg(test)]
mod tests;
