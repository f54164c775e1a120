//! Fuzz checks for URL targets and for robots.txt matching, composition and linting.

use std::sync::Arc;

use super::{
    RobotsTxt, RuleMatch, Target,
    composition::{Composition, RobotsInputs, RobotsList},
    lint::{LintSeverity, diff_robots, lint_robots},
    pattern::Pattern,
    syntax::{self, Dialect, DirectiveKey},
    validator::RobotsValidator,
};
use crate::{
    domain::{
        crawler::{Catalogue, Purpose},
        engine::GroupSelector,
    },
    fuzz::{FuzzCheck, contains_bytes, join_fields, split_fields},
    support::text::decode_text,
};

const SHOP_FILE: &str = "\u{feff}# shop\nUser-agent: *\nDisallow: /cart\nAllow: /cart/*.css$\n\
    Disallow: /*?sort=*&page\nCrawl-delay: 2.5\n\nUser-agent: Googlebot\nUser-agent: ABot/1.0\n\
    Disallow: /%7ea/é\nAllow: /b/index.html\nDisallow: /b\nSitemap: https://a.example/s.xml\n";
const LIST_FILE: &str = "User-agent: GPTBot\r\nUser-agent: The Other Bot\r\nDisallow: /\r\n\
    User-agent: bingbot\rDisallow: /a\rUser-agent: BBot\nCrawl-delay: 9\nUser-agent: CBot";
const FAULTY_FILE: &str = "Disallow: /\nuseragent Googlebot2, bingbot\nDissallow: a b\n\
    Noindex: /x\nDisallow: https://a.example/.env?token=1\nDisallow: /*.js$x\nHost: a.example\n\
    Content-Signal: search=yes, ai-train=no\nContent-Usage: /a train-ai=n\nSitemap: /s.xml\n\
    User-agent: *\nDisallow: /wp-includes/ # é\nAllow: /$\nCrawl-delay: soon\nUser-agent: GPTbott\n";

impl FuzzCheck {
    pub(crate) const URL_TARGET: Self = Self {
        check_input: check_target,
        build_seeds: || {
            ["/a/%2e%2E//b/./%7e%zz/é?q=/../#c", "https://a.example:8443?q", "/robots.txt?a"]
                .map(|url| join_fields(&[url, SHOP_FILE]))
                .into()
        },
    };
    pub(crate) const MATCHING: Self = Self {
        check_input: check_matching,
        build_seeds: || {
            ["/cart/a.css", "/a?sort=1&page=2", "/b/", "/~a/%C3%A9"]
                .map(|url| join_fields(&[url, SHOP_FILE]))
                .into()
        },
    };
    pub(crate) const COMPOSITION: Self = Self {
        check_input: check_composition,
        build_seeds: || {
            vec![
                join_fields(&["/cart", SHOP_FILE, LIST_FILE]),
                join_fields(&["/", "User-agent: ABot", LIST_FILE, "block"]),
                join_fields(&["/a", LIST_FILE, FAULTY_FILE]),
            ]
        },
    };
    pub(crate) const LINT: Self = Self {
        check_input: check_lint,
        build_seeds: || {
            vec![
                join_fields(&[SHOP_FILE, LIST_FILE]),
                join_fields(&[FAULTY_FILE, SHOP_FILE]),
                join_fields(&["<!doctype html><html><body>404"]),
                b"\xff\xfeU\0s\0e\0r\0-\0a\0g\0e\0n\0t\0:\0*\0\n\0".into(),
            ]
        },
    };
}

fn check_target(input: &[u8]) {
    let [url, _] = split_fields(input);
    let (text, path) = (String::from_utf8_lossy(url), [b"/", url].concat());
    for target in [Target::new(&path), Target::from_url(&text)] {
        assert!(target.normalized().is_ascii() && !target.normalized().contains(&b'#'));
        let resolved = [target.resolved_path(), b"/"].concat();
        assert!(resolved.starts_with(b"/") && !contains_bytes(target.resolved_path(), "//"));
        assert!(!contains_bytes(&resolved, "/./") && !contains_bytes(&resolved, "/../"));
    }
}

/// Compares the index with a linear scan of the file.
fn check_matching(input: &[u8]) {
    let [url, file, _] = split_fields(input);
    let robots = RobotsTxt::from_bytes(file);
    let path = &[b"/", url.strip_prefix(b"/").unwrap_or(url)].concat();
    let dialects =
        [(robots.groups(), Dialect::Standard), (robots.google_groups(), Dialect::Google)];
    for (groups, dialect) in dialects {
        for token in ["*", "Googlebot", "ABot"] {
            let rule_match =
                groups.get(token).map(|group| group.match_raw_target(&Target::new(path)));
            let is_allowed = rule_match.and_then(|it| it.rule.map(|_| it.is_allowed()));
            let expected = scan_rules(robots.text(), dialect, token, path);
            assert_eq!(is_allowed, expected, "{token} in {dialect:?}");
        }
    }
}

/// Returns whether the longest matching rule for `token` allows `path`, or `None` if none matches.
fn scan_rules(text: &str, dialect: Dialect, token: &str, path: &[u8]) -> Option<bool> {
    let (mut is_selected, mut is_in_header, mut best_match) = (false, false, None);
    for directive in syntax::split_enforced_lines(text).filter_map(|line| line.parse_directive()) {
        let (key, value) = (directive.parse_key(dialect), directive.value);
        if key == DirectiveKey::UserAgent {
            let name = syntax::parse_token(value, dialect).unwrap_or_default();
            is_selected = is_selected && is_in_header || name.eq_ignore_ascii_case(token);
            is_in_header = true;
        } else if let DirectiveKey::Allow | DirectiveKey::Disallow = key {
            is_in_header = false;
            let is_allow = key == DirectiveKey::Allow;
            let mut patterns = vec![value.to_owned()];
            if let Some((directory, file)) = value.rsplit_once('/')
                && is_allow
                && file.starts_with("index.htm")
            {
                patterns.push(format!("{directory}/$"));
            }
            for text in patterns.iter().filter(|text| is_selected && !text.is_empty()) {
                let pattern = Pattern::new(text, dialect);
                let rank = is_match(&pattern, path).then_some((pattern.length, is_allow));
                best_match = best_match.max(rank);
            }
        }
    }
    best_match.map(|(_, is_allow)| is_allow)
}

fn is_match(pattern: &Pattern, path: &[u8]) -> bool {
    let Some(mut rest) = path.strip_prefix(&pattern.prefix[..]) else { return false };
    for (number, segment) in (1..).zip(&pattern.segments) {
        if pattern.is_anchored && number == pattern.segments.len() {
            return rest.ends_with(segment);
        }
        let Some(index) = memchr::memmem::find(rest, segment) else { return false };
        rest = &rest[index + segment.len()..];
    }
    !pattern.is_anchored || rest.is_empty()
}

/// No appended part changes the result for a search engine or for a group of the site's own file.
fn check_composition(input: &[u8]) {
    let [url, own, list, block] = split_fields(input);
    let (own, catalogue) = (Arc::new(RobotsTxt::from_bytes(own)), Catalogue::builtin());
    let inputs = RobotsInputs {
        own: own.clone(),
        blocked_purposes: Vec::from_iter((block == b"block").then_some(Purpose::AiTraining)),
        lists: vec![RobotsList { id: 1, name: "list".into(), text: decode_text(list).into() }],
    };
    let served = Composition::new(inputs, catalogue).served;
    assert!(served.text().starts_with(own.text()));
    for target in [Target::new(url), Target::new(b"/")] {
        for name in own.groups().iter().map(|group| group.token()).chain(["*", "Googlebot"]) {
            let [before, after] = [&own, &served].map(|robots| {
                [robots.groups(), robots.google_groups()].map(|groups| {
                    let group =
                        groups.get_by_name(name).or_else(|| groups.get_or_wildcard(name))?;
                    Some((group.match_target(&target), group.crawl_delay()))
                })
            });
            assert_eq!(before, after, "{name}");
        }
        for user_agent in ["Mozilla/5.0 (compatible; Googlebot/2.1)", "bingbot/2.0", "Slurp"] {
            let selector = GroupSelector::new(catalogue.identify_agent(user_agent.as_bytes()));
            let [before, after] = [&own, &served].map(|it| selector.match_target(it, &target).rule);
            assert_eq!(before, after, "{user_agent}");
        }
    }
}

fn check_lint(input: &[u8]) {
    let [file, previous_file] = split_fields(input);
    let traps = Vec::from_iter(previous_file.is_empty().then(|| "/trap/".into()));
    let validator = RobotsValidator { traps, ..RobotsValidator::default() };
    let report = lint_robots(file, Some("robots.txt"), &validator);
    let (robots, previous) = (&report.robots, RobotsTxt::from_bytes(previous_file));
    let has_error = report.findings.iter().any(|finding| finding.severity == LintSeverity::Error);
    assert_eq!(has_error, !validator.find_errors(robots).is_empty());
    let lines = Vec::from_iter(syntax::split_lines(robots.text()));
    for span in report.findings.iter().filter_map(|finding| finding.span.as_ref()) {
        assert!((1..=lines.len()).contains(&span.line), "{span:?}");
        assert!(span.text.get(span.range.clone()).is_some(), "{span:?}");
    }
    _ = RobotsValidator::validate_replacement(robots.text(), previous.text());
    assert_eq!(diff_robots(robots, &RobotsTxt::from_bytes(file)).changes, []);
    for change in diff_robots(&previous, robots).changes.iter().flat_map(|change| &change.paths) {
        let permissions = [&change.old_rule, &change.new_rule]
            .map(|rule| RuleMatch { rule: rule.as_ref() }.is_allowed());
        assert_eq!(permissions, [!change.is_gained, change.is_gained], "{change:?}");
    }
}
