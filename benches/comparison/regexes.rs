//! The policy as regexes, for nginx and HAProxy.

use std::cmp::Reverse;

use robotgate::benchmark::{Permission, RobotsTxt, Target};

use crate::traffic::CRAWLERS;

/// Keeps each regex below nginx's maximum config token length.
const MAX_REGEX_LENGTH: usize = 3500;

pub fn build_agent_regexes() -> Vec<String> {
    merge_regexes(CRAWLERS.iter().map(|crawler| crawler.pattern.clone()))
}

/// The rules for `*`, longest first, so that the first match is the right one. Adjacent rules with
/// the same verdict share a regex. The number is 1 for Disallow.
pub fn build_rule_regexes(robots: &RobotsTxt) -> Vec<(String, u8)> {
    let group = robots.groups().get_wildcard().unwrap();
    // A rule is effective if it wins the match for the shortest URL that its pattern matches.
    let is_effective = |rule: &&robotgate::benchmark::Rule| {
        let url = rule.pattern.trim_end_matches('$').replace('*', "~");
        group.match_target(&Target::from_url(&format!("/{}", url.trim_start_matches('/')))).rule
            == Some(rule)
    };
    let mut rules: Vec<_> = robots.groups().rules().iter().filter(is_effective).collect();
    rules
        .sort_by_key(|rule| (Reverse(rule.pattern.len()), rule.permission == Permission::Disallow));
    let convert_pattern = |pattern: &str| {
        let (body, end) = pattern.strip_suffix('$').map_or((pattern, ""), |body| (body, "$"));
        let escape_char = |c: char| match c {
            '*' => ".*".into(),
            c if c.is_ascii_alphanumeric() || "/-_=%&".contains(c) => String::from(c),
            c => c.to_string().bytes().map(|byte| format!(r"\x{byte:02x}")).collect(),
        };
        body.chars().map(escape_char).collect::<String>() + end
    };
    let mut regexes = Vec::new();
    for run in rules.chunk_by(|a, b| a.permission == b.permission) {
        let merged = merge_regexes(run.iter().map(|rule| convert_pattern(&rule.pattern)));
        let disallow_flag = u8::from(run[0].permission == Permission::Disallow);
        regexes.extend(merged.iter().map(|merged| (format!("^(?:{merged})"), disallow_flag)));
    }
    regexes
}

fn merge_regexes(regexes: impl Iterator<Item = String>) -> Vec<String> {
    regexes.fold(Vec::new(), |mut merged, regex| {
        match merged.last_mut() {
            Some(last) if last.len() + regex.len() < MAX_REGEX_LENGTH => {
                *last += &format!("|{regex}")
            }
            _ => merged.push(regex),
        }
        merged
    })
}
