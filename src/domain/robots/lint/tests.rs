use proptest::prelude::*;

use super::*;
use crate::{
    domain::robots::{MAX_PARSED_BYTES, Target},
    test_support::get_repository_path,
};

fn collect_findings(bytes: impl AsRef<[u8]>) -> Vec<Finding> {
    lint_robots(bytes.as_ref(), None, &RobotsValidator::default()).findings
}

/// Formats each finding as `line code underlined-text`. `|` in `text` represents a line break.
fn format_findings(text: &str) -> Vec<String> {
    let format_finding = |finding: Finding| match finding.span {
        Some(span) => format!("{} {} {}", span.line, finding.code, &span.text[span.range]),
        None => finding.code.into(),
    };
    collect_findings(text.replace('|', "\n")).into_iter().map(format_finding).collect()
}

/// Each case is a line under `User-agent: *`, the expected finding, and a substring of its effect
/// or help.
const LINE_CASES: &[(&str, &str, &str)] = &[
    ("Disallow: /* # all", "site-blocked Disallow: /*", "environment: staging"),
    ("Disallow: /$", "home-blocked Disallow: /$", "narrow"),
    ("Disallow: cart/", "missing-slash cart/", "`Disallow: /cart/`"),
    ("Disallow: ?sort=", "missing-slash ?sort=", "`Disallow: /*?sort=`"),
    ("Disallow: https://a.test/b?c", "url-in-rule https://a.test/b?c", "`Disallow: /b?c`"),
    ("Disallow: https://a.test/", "url-in-rule https://a.test/", "remove it"),
    ("Disallow: /my files/", "space-in-rule /my files/", "`Disallow: /my%20files/`"),
    ("Disallow: /a/, /b/", "space-in-rule /a/, /b/", "a separate line"),
    ("Disallow:\u{a0}/a/", "invisible-character \u{a0}", "delete the character"),
    ("\u{feff}Disallow: /a/", "invisible-character \u{feff}", "delete the character"),
    ("Disallow: /faq#top", "comment-cuts-rule #top", "`Disallow: /faq`"),
    ("Disallow: /blog", "open-prefix /blog", "`/blog-news`"),
    ("Disallow: /*.pdf", "open-extension /*.pdf", "`/*.pdf$`"),
    ("Disallow: /*.css$", "blocked-assets /*.css$", "rendered without"),
    ("Disallow: /wp-includes/", "blocked-assets /wp-includes/", "`Allow`"),
    ("Disallow: /wp-content/", "blocked-assets /wp-content/", "`Allow`"),
    ("Disallow: /wp-content/uploads/", "blocked-assets /wp-content/uploads/", "`Allow`"),
    ("Disallow: /backup/db.sql", "reveals-secret /backup/db.sql", "authentication"),
    ("Disallow: /_Secret/", "reveals-secret /_Secret/", "authentication"),
    ("Disallow: /backup.zip", "reveals-secret /backup.zip", "authentication"),
    ("# the admin password: hunter2", "reveals-secret hunter2", "rotate it"),
    ("Sitemap: https://me:pw@a.test/s.xml", "reveals-secret me:pw", "rotate it"),
    ("Sitemap: /s.xml", "relative-sitemap /s.xml", "https://example.com/s.xml"),
    ("Sitemap: a.test/s.xml", "relative-sitemap a.test/s.xml", "https://a.test/s.xml"),
    ("Disalow: /a/", "misspelt-key Disalow", "accept"),
    ("Disallop: /a/", "misspelt-key Disallop", "`Disallow: /a/`"),
    ("Crawl_delay: 5", "misspelt-key Crawl_delay", "`Crawl-delay: 5`"),
    ("Disallowed: /a/", "misread-key Disallowed", "obeys `Disallow: /a/`"),
    ("Block: /a/", "unknown-key Block", "skip"),
    ("Host: a.test", "unsupported-key Host", "redirect"),
    ("Request-rate: 1/5", "unsupported-key Request-rate", "Seznam"),
    ("Noindex: /a/", "noindex-ignored Noindex", "X-Robots-Tag"),
    ("Clean-param: ref", "yandex-only Clean-param", "canonical"),
    ("Crawl-delay: 5", "crawl-delay-ignored Crawl-delay", "Bing"),
    ("Crawl-delay: 5s", "bad-crawl-delay Crawl-delay: 5s", "without a unit"),
    ("Crawl-delay: 3600", "bad-crawl-delay 3600", "up to date"),
    ("Content-Signal: ai-train=n", "bad-content-signal ai-train=n", "ai-train=yes|no"),
    ("Content-Signal: train-ai=no", "bad-content-signal train-ai=no", "ai-train=yes|no"),
    ("Content-Signal: search=no; use=full", "bad-content-signal search=no; use=full", "commas"),
    ("Content-Signal: search=yes, search=no", "bad-content-signal search=no", "only one"),
    ("Content-Usage: train-ai=no", "bad-content-signal train-ai=no", "train-ai=y|n"),
    ("Content-Usage: Train-AI=n", "bad-content-signal Train-AI=n", "train-ai=y|n"),
    ("Content-Usage: search = n", "bad-content-signal search = n", "search=y|n"),
    ("Content-Usage: search=y;ai-use=n", "bad-content-signal search=y;ai-use=n", "commas"),
    ("Content-Usage: /a/", "bad-content-signal Content-Usage: /a/", "not stated"),
    ("Content-Signal: ai-train=no", "training-allowed ai-train=no", "`block: [ai-training]`"),
    ("Content-Usage: /a train-ai=n", "training-allowed /a train-ai=n", "`block: [ai-training]`"),
    ("Disallow /a/", "missing-colon Disallow", "`Disallow: /a/`"),
    ("Disallow: /a/ Disallow: /b/", "run-on-line Disallow: /b/", "a separate line"),
    ("/a/", "unreadable-line /a/", "`Disallow: /a/`"),
    ("https://a.test/s.xml", "unreadable-line https://a.test/s.xml", "`Sitemap: https:"),
];

/// Like `LINE_CASES`, but the input is the value of a `User-agent` line.
const USER_AGENT_CASES: &[(&str, &str, &str)] = &[
    ("Googelbot/2.1", "misspelt-crawler Googelbot", "`User-agent: Googlebot`"),
    ("GPT-Bot", "misspelt-crawler GPT-Bot", "`User-agent: GPTBot`"),
    ("Claude Bot", "misspelt-crawler Claude Bot", "`User-agent: ClaudeBot`"),
    ("anthropic-ai", "retired-crawler anthropic-ai", "`User-agent: ClaudeBot`"),
    ("google-extended", "control-token google-extended", "no violations"),
    ("Applebot-Extended", "control-token Applebot-Extended", "no violations"),
    ("GPTBot, CCBot", "malformed-agent GPTBot, CCBot", "only `GPTBot`"),
    ("GPTBot CCBot", "malformed-agent GPTBot CCBot", "clients that send `GPTBot CCBot`"),
    ("GPTBot crawler", "malformed-agent GPTBot crawler", "`User-agent: GPTBot`"),
    ("Mozilla/5.0 (GPTBot/1)", "malformed-agent Mozilla/5.0 (GPTBot/1)", "only `Mozilla`"),
    ("Google*", "malformed-agent Google*", "full token"),
    ("GTPBot", "misspelt-crawler GTPBot", "`User-agent: GPTBot`"),
    ("Bing", "misspelt-crawler Bing", "`User-agent: bingbot`"),
    ("*bot", "malformed-agent *bot", "`*` alone"),
    ("Googlebot2", "malformed-agent Googlebot2", "Googlebot obeys"),
];

/// Like `LINE_CASES`, but the input is a whole file.
const FILE_CASES: &[(&str, &str, &str)] = &[
    ("<!doctype html>|Noindex: /", "html-page", "plain-text"),
    ("{\"error\":\"not found\"}", "corrupt-file", "no rules"),
    ("Warning: no database|<br />", "corrupt-file", "no rules"),
    ("Sitemap: https://a.test/s|Not Found", "2 not-robots-txt Not Found", "no rules"),
    (
        "User-agent: a|User-agent: MSNBot|Disallow: /",
        "2 fallback-blocked User-agent: MSNBot",
        "bing",
    ),
    ("User-agent: msnbot|Disallow: /$", "1 fallback-blocked User-agent: msnbot", "`bingbot`"),
    ("", "empty-file", "reload"),
    ("\u{feff}User-agent: *|Disallow:", "byte-order-mark", "first line"),
    ("Disallow: /a/|User-agent: *|Disallow:", "1 rule-outside-group Disallow: /a/", "no group"),
    ("User-agent: GPTBot", "1 group-without-rules User-agent: GPTBot", "allows every URL"),
    (
        "User-agent: *|Disallow: /a/|Disallow: /b/*.x$|User-agent: Googlebot|Disallow: /a/",
        "4 named-group-drops-rules User-agent: Googlebot",
        "may fetch `/b/*.x$`",
    ),
    (
        "User-agent: *|Disallow: /a/|User-agent: AdsBot-Google|User-agent: GPTBot|Allow: /",
        "4 named-group-drops-rules User-agent: GPTBot",
        "may fetch `/a/`",
    ),
    (
        "User-agent: a|Crawl-delay: 5||User-agent: b|Disallow: /",
        "4 joined-groups User-agent: b",
        "`Disallow: /`, also apply to `a`",
    ),
    (
        "User-agent: a|Sitemap: https://a.test/s|User-agent: b|Disallow: /b/",
        "3 joined-groups User-agent: b",
        "after line 2",
    ),
    ("User-agent: a|Disallow: /a/|User-agent: A|Disallow: /b/", "3 split-group A", "merge"),
    ("User-agent: *|Disallow: /a/|disallow: /a/", "3 duplicate-rule disallow: /a/", "remove"),
    ("User-agent: a|Disallow: /|Allow: /", "2 allow-cancels-disallow Disallow: /", "then `Allow`"),
    (
        "User-agent: a|Allow: /a/*|Disallow: /a/",
        "3 allow-cancels-disallow Disallow: /a/",
        "longest",
    ),
    (
        "User-agent: *|Disallow: /*.xml$|Sitemap: https://a.test/s.xml",
        "3 blocked-sitemap https://a.test/s.xml",
        "Googlebot will not",
    ),
];

#[test]
fn reports_one_finding_with_span_and_help_per_problem() {
    let line_cases = LINE_CASES.iter().map(|(line, expected, expected_text)| {
        (format!("User-agent: *|{line}"), format!("2 {expected}"), expected_text)
    });
    let user_agent_cases =
        (USER_AGENT_CASES.iter()).map(|(user_agent, expected, expected_text)| {
            (
                format!("User-agent: {user_agent}|Disallow: /a/"),
                format!("1 {expected}"),
                expected_text,
            )
        });
    let file_cases = FILE_CASES
        .iter()
        .map(|&(text, expected, ref expected_text)| (text.into(), expected.into(), expected_text));
    for (text, expected, expected_text) in line_cases.chain(user_agent_cases).chain(file_cases) {
        assert_eq!(format_findings(&text), [expected], "{text}");
        let Finding { effect, help, .. } = collect_findings(text.replace('|', "\n")).remove(0);
        let advice_text = effect.unwrap() + &help.unwrap();
        assert!(advice_text.contains(expected_text), "{text}: {advice_text}");
    }
}

#[test]
fn training_refusal_is_consistent_with_a_block_group() {
    let tokens =
        Catalogue::builtin().list_block_tokens(&[crate::domain::crawler::Purpose::AiTraining]);
    let group = String::from_iter(tokens.iter().map(|token| format!("User-agent: {token}\n")));
    let text = "User-agent: *\nContent-Signal: ai-train=no\nAllow: /\n";
    assert!(has_training_conflict(&RobotsTxt::new(text)));
    assert!(!has_training_conflict(&RobotsTxt::new(format!("{text}{group}Disallow: /"))));
}

#[test]
fn every_lint_code_is_documented_with_its_severity() {
    let manual = std::fs::read_to_string(get_repository_path("docs/check.md")).unwrap();
    for code in LINT_CODES {
        let row = format!("| `{}` | {:?} |", code.name, code.severity).to_lowercase();
        assert!(manual.contains(&row), "docs/check.md has no row {row}");
    }
}

#[test]
fn reports_nothing_for_intentional_patterns() {
    for text in [
        "User-agent: *|Disallow: /wp-admin/|Allow: /wp-admin/admin-ajax.php|Sitemap: https://a.test/s",
        "User-agent: *|Content-Signal: ai-train=yes|Content-Usage: train-ai=y|Allow: /",
        "User-agent: *|Content-Signal: search=yes,AI-Input = no,use=reference|Allow: /",
        "User-agent: *|Content-Usage: /a/\tai-use=n;note=1, search=y|Allow: /",
        "User-agent: *|Content-Signal: /a/ ai-train=no|Disallow: /a/",
        "User-agent: GPTBot|Content-Usage: train-ai=n|Disallow: /",
        "License: https://a.test/license.xml|User-agent: *|Disallow:",
        "User-agent: *|Disallow: /a/|User-agent: GPTBot||User-agent: CCBot|Disallow: /",
        "User-agent: *|Disallow: /a/|User-agent: Googlebot|Disallow: /b/|Allow: /a/",
        "User-agent: *|Disallow: /a/|User-agent: Mediapartners-Google*|Disallow:",
        "User-agent: *|Disallow: /a/|Allow: /a/$|Allow: /a/*.png",
        "User-agent: *|Disallow: /wp-content/|Allow: /wp-content/*.css|Allow: /wp-content/*.js|\
         Allow: /wp-content/uploads/",
        "User-agent: *|Disallow: /wp-content/uploads/private/",
        "User-agent: *|Disallow: /secret-santa/|Disallow: /backup-cameras/|Disallow: /secret_garden/",
        "User-agent: msnbot|Disallow: /|User-agent: bingbot|Disallow:",
        "User-agent: msnbot|Disallow: /a/",
        "# Nothing is closed.|Sitemap: https://a.test/s|License: https://a.test/license.xml",
        "User-agent: *|Disallow: /password/|Disallow: /*?token=|Disallow: /*.sql$ # token: none",
        "User-agent: *|Disallow: /wiki/Sitemap:Old|Disallow: /café/ # où\u{a0}?",
        "User-agent: ClaudeBot|User-agent: anthropic-ai|User-agent: Offline Explorer|Disallow: /",
        "User-agent: bingbot|Crawl-delay: 2",
        "User-agent: SemrushBot-SA|User-agent: Snapbot|User-agent: Wget/1 Red Hat|Disallow: /",
        "User-agent: MSRBot|User-agent: Scooter*|User-agent: TelegramBot (like TwitterBot)|Disallow: /",
        "User-agent: *|Disallow: /a/|User-agent: our-site-search|Disallow:",
        "User-agent: *|Disallow: /blog/secret-of-a-very-good-cake/|Disallow: /cacert.pem",
    ] {
        assert_eq!(format_findings(text), [""; 0], "{text}");
    }
}

#[test]
fn reports_only_encoding_for_non_utf8_file() {
    let text = "User-agent: *\nDisallow: /a/\n";
    let encode_utf16 =
        |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let latin1 = b"User-agent: *\nDisallow: /caf\xe9/\n".to_vec();
    for (bytes, code, line) in [
        (encode_utf16(text), "corrupt-file", None),
        (encode_utf16(&format!("\u{feff}{text}")), "not-utf8", None),
        (latin1, "not-utf8", Some(2)),
    ] {
        let actual: Vec<_> = collect_findings(bytes)
            .iter()
            .map(|finding| (finding.code, finding.line_number()))
            .collect();
        assert_eq!(actual, [(code, line)]);
    }
}

#[test]
fn reports_only_misspelled_file_names() {
    let is_reported =
        |name| !lint_robots(b"#", Some(name), &RobotsValidator::default()).findings.is_empty();
    assert!(["Robots.txt", "robot.txt", "robots.txt.txt", "robots"].into_iter().all(is_reported));
    assert!(!["robots.txt", "robots.production.txt", "new.txt"].into_iter().any(is_reported));
}

#[test]
fn aggregates_repeats_and_skips_lines_past_parse_limit() {
    let (header, rule) = ("User-agent: *\n", "Disallow: a/\n");
    let parsed_rule_count = (MAX_PARSED_BYTES + 1 - header.len()) / rule.len();
    let actual = collect_findings(header.to_owned() + &rule.repeat(parsed_rule_count + 50));
    let actual: Vec<_> = actual
        .iter()
        .map(|finding| (finding.code, finding.line_number(), finding.repeats.count))
        .collect();
    assert_eq!(
        actual,
        [
            ("missing-slash", Some(2), parsed_rule_count - 1),
            ("too-large", Some(parsed_rule_count + 2), 0)
        ]
    );
}

/// Formats each change as `crawlers: -lost +gained`, omitting crawlers not in `KNOWN_TOKENS`.
fn format_changes(old: &str, new: &str) -> Vec<String> {
    const KNOWN_TOKENS: [&str; 6] = ["*", "Googlebot", "bingbot", "Googlebot-Image", "GPTBot", "a"];
    let [old, new] = [old, new].map(|text| RobotsTxt::new(text.replace('|', "\n")));
    let format_change = |AccessChange { mut crawlers, paths }| {
        crawlers.retain(|name| KNOWN_TOKENS.contains(&name.as_str()));
        let get_sign = |path: &PathChange| if path.is_gained { '+' } else { '-' };
        let paths: String =
            paths.iter().map(|path| format!(" {}{}", get_sign(path), path.example_url)).collect();
        format!("{}:{paths}", crawlers.join(" "))
    };
    diff_robots(&old, &new).changes.into_iter().map(format_change).collect()
}

#[test]
fn diff_lists_gained_and_lost_paths_per_crawler() {
    let old = "User-agent: *|Disallow: /a/|Allow: /*.css$";
    for (new, expected) in [
        ("User-agent: *|Allow: /*.css$|Disallow: /a/|Disallow: /a/b", &[][..]),
        ("User-agent: *|Disallow: /b/|Allow: /*.css$", &["* Googlebot bingbot: -/b/ +/a/"]),
        ("User-agent: *|Disallow: /a/", &["* Googlebot bingbot: -/a/x.css"]),
        (&format!("{old}|User-agent: GPTBot|User-agent: a|Disallow: /"), &["GPTBot a: -/ -/x.css"]),
        (
            &format!("{old}|User-agent: a|Disallow: /a/|User-agent: GPTBot|Disallow: /a/"),
            &["a GPTBot: -/a/x.css"],
        ),
        (&format!("{old}|User-agent: Googlebot|Disallow:"), &["Googlebot Googlebot-Image: +/a/"]),
        (&format!("{old}|User-agent: AdsBot-Google|Disallow:"), &[]),
    ] {
        assert_eq!(format_changes(old, new), expected, "{new}");
    }
}

fn generate_robots() -> impl Strategy<Value = RobotsTxt> {
    let rules = prop::collection::vec("(Allow|Disallow): /[ab]{0,2}(\\*[ab])?\\$?\n", 0..4);
    rules.prop_map(|rules| RobotsTxt::new(format!("User-agent: *\n{}", rules.concat())))
}

proptest! {
    #![proptest_config(crate::test_support::create_seeded_config(400))]

    #[test]
    fn diff_is_sound_and_detects_any_difference(
        old in generate_robots(),
        new in generate_robots(),
    ) {
        let match_versions = |url: &str| {
            let target = Target::from_url(url);
            [&old, &new].map(|robots| robots.match_target("*", &target).is_allowed())
        };
        let changes = diff_robots(&old, &new).changes;
        for path in changes.iter().flat_map(|change| &change.paths) {
            prop_assert_eq!(match_versions(&path.example_url), [!path.is_gained, path.is_gained]);
        }
        let mut urls = vec![String::from("/")];
        for parent in 0..40 {
            urls.extend(["a", "b", "c"].map(|letter| urls[parent].clone() + letter));
        }
        let changed_url = urls.iter().find(|url| match_versions(url)[0] != match_versions(url)[1]);
        prop_assert!(changed_url.is_none() || !changes.is_empty(), "{changed_url:?}");
    }

    #[test]
    fn error_count_matches_validator_and_spans_are_in_bounds(
        text in "((User-agent|Disallow|Allow|Sitemap|Crawl-delay|token|é)?[: ]{0,2}\
                 (Googlebot|https://|[/*$#,@:=.a1é\u{a0}\u{1b}\0 ]){0,6}[\r\n]){0,8}",
    ) {
        let LintReport { robots, findings } =
            lint_robots(text.as_bytes(), None, &RobotsValidator::default());
        let errors = findings.iter().filter(|finding| finding.severity == LintSeverity::Error);
        prop_assert_eq!(errors.count(), RobotsValidator::default().find_errors(&robots).len());
        for span in findings.iter().filter_map(|finding| finding.span.as_ref()) {
            prop_assert!(span.get_columns().is_some(), "{span:?}");
        }
    }
}

#[test]
fn diff_finds_group_of_name_with_irregular_word_separators() {
    for name in ["Acme\\ Loader", "Acme\\Loader", "Acme\tLoader", "Acme  Loader"] {
        let [irregular, regular] = [name, "Acme Loader"]
            .map(|name| RobotsTxt::new(format!("User-agent: {name}\nDisallow: /a\n")));
        let changes = diff_robots(&RobotsTxt::new(""), &irregular).changes;
        let [change] = &changes[..] else { panic!("{name}: {changes:?}") };
        assert_eq!(change.crawlers, [name]);
        assert_eq!((&*change.paths[0].pattern, change.paths[0].is_gained), ("/a", false));
        assert_eq!(diff_robots(&regular, &irregular).changes, [], "{name}");
    }
}
