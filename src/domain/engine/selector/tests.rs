use std::{collections::BTreeSet, fs};

use serde::Deserialize;

use super::GroupSelector;
use crate::{
    domain::{
        crawler::{Catalogue, Kind, Purpose, UserAgentCache},
        robots::{RobotsTxt, Target},
    },
    test_support::{get_ci_path, get_shared_data_path},
};

fn build_selector(user_agent: &str) -> GroupSelector<'_> {
    GroupSelector::new(Catalogue::builtin().identify_agent(user_agent.as_bytes()))
}

fn is_allowed(robots: &str, user_agent: &str, url: &str) -> bool {
    let robots = RobotsTxt::new(robots);
    let target = Target::from_url(url);
    let uncached_match = build_selector(user_agent).match_target(&robots, &target);
    let mut cache = UserAgentCache::default();
    for _ in 0..2 {
        let agent = cache.identify_agent(Catalogue::builtin(), user_agent.as_bytes());
        assert_eq!(GroupSelector::new(agent).match_target(&robots, &target), uncached_match);
    }
    uncached_match.is_allowed()
}

#[test]
fn reusing_a_refusal_does_not_change_the_raw_match() {
    let names = ["*", "AcmeBot", "AcmeBot Pro", "bingbot Images", "Googlebot Images", "GPTBot"];
    let rules = ["Disallow: /a", "Disallow: /%61", "Disallow: /b"];
    let sections = names.map(|name| rules.map(|rule| format!("User-agent: {name}\n{rule}\n")));
    let sections = sections.as_flattened();
    let user_agents = ["AcmeBot/1", "AcmeBot Pro/1", "bingbot/2.0", "Googlebot/2.1", "GPTBot/1.2"];
    let selectors = user_agents.map(|user_agent| {
        [false, true].map(|is_impostor| GroupSelector { is_impostor, ..build_selector(user_agent) })
    });
    let mut results = BTreeSet::new();
    let texts =
        sections.iter().flat_map(|first| sections.iter().map(move |second| first.clone() + second));
    for robots in texts.map(RobotsTxt::new) {
        for selector in selectors.as_flattened() {
            for target in ["/a", "/b/../a"].map(Target::from_url) {
                let refusal = selector.match_target(&robots, &target);
                if !refusal.is_allowed() {
                    let actual = selector.allows_refused_raw_target(&robots, &target, refusal);
                    let expected = selector.allows_raw_target(&robots, &target);
                    assert_eq!(actual, expected, "{selector:?} {target:?} {}", robots.text());
                    results.insert((target.is_canonical(), actual));
                }
            }
        }
    }
    assert_eq!(results.len(), 4, "{results:?}");
}

#[test]
fn phrase_applies_only_to_client_that_sends_it_or_truncates_it() {
    for (value, user_agent, expected_to_apply) in [
        ("Microsoft Data Access", "Microsoft Office/16.0 (Microsoft Outlook 16.0)", false),
        ("Microsoft Data Access", "Microsoft Data Access Internet Publishing Provider", true),
        ("ChatGPT Agent", "ChatGPT%20Atlas/2025 CFNetwork/3860 Darwin/25.0.0", false),
        ("Google", "Google%20Earth%20Pro/7.3 CFNetwork/1128 Darwin/19.6.0", false),
        ("Acme", "Linux; U; Android 10; Acme (X1); Cronet/114.0", false),
        ("Download Ninja 5.0", "Mozilla/4.0 (compatible; download ninja/7)", true),
        ("Download Ninja", "Download Ninjas/7", false),
        ("Mass\\ Downloader", "Mass Downloader/2.2", true),
        ("Go!Zilla", "Go 1.1 package http", false),
        ("Go!Zilla", "Go!Zilla 3.3", true),
        ("Web Spider", "Acme Web Spider", false),
        ("Mobile Safari", "Mozilla/5.0 Mobile Safari/537.36 (compatible; bingbot/2.0)", false),
        ("Offline Navigator", "Offline Explorer/2.5", false),
        ("Website Quester", "WebSite Auditor", false),
        ("Sogou web spider", "Sogou web spider/4.0", true),
        ("Sogou web spider", "Sogou Pic Spider/3.0", false),
        ("Yahoo! Slurp", "Mozilla/5.0 (compatible; Yahoo! Slurp)", true),
        ("HTTrack 3.0", "HTTrack/3.49", true),
        ("GPTBot Images", "GPTBot/1.2", false),
        ("bingbot Images", "bingbot/2.0", false),
        ("Googlebot Images", "Googlebot/2.1", true),
        ("AdsBot-Google Mobile", "AdsBot-Google", true),
    ] {
        let robots = format!("User-agent: {value}\nDisallow: /\n");
        assert_eq!(
            !is_allowed(&robots, user_agent, "/a"),
            expected_to_apply,
            "{value}: {user_agent}"
        );
    }
}

#[test]
fn names_with_the_same_first_word_have_separate_groups() {
    let robots = "User-agent: AcmeBot\nDisallow: /a\nUser-agent: AcmeBot Pro\nDisallow: /b\n\
                  User-agent: AcmeBot Pro Max\nDisallow: /c\n";
    for (user_agent, expected) in [
        ("AcmeBot/1", [false, true, true]),
        ("AcmeBot Lite/1", [false, true, true]),
        ("AcmeBot Pro/1", [true, false, true]),
        ("AcmeBot Pro Max/1", [true, true, false]),
    ] {
        let results = ["/a", "/b", "/c"].map(|url| is_allowed(robots, user_agent, url));
        assert_eq!(results, expected, "{user_agent}");
    }
}

#[test]
fn truncated_phrase_can_allow_only_a_search_engine() {
    let robots = "User-agent: *\nDisallow: /\n\
                  User-agent: bingbot crawler\nUser-agent: GPTBot crawler\nAllow: /\n";
    let results = ["bingbot/2.0", "GPTBot/1.2"].map(|name| is_allowed(robots, name, "/a"));
    assert_eq!(results, [true, false]);
}

#[test]
fn whole_token_takes_precedence_over_catalogued_prefix() {
    for (prefix, suffix) in [("GoogleAgent", "-Mariner"), ("AI2Bot", "-Eval"), ("CCBot", "_v2.x")] {
        let user_agent = format!("Mozilla/5.0 (compatible; {prefix}{suffix}/1.0)");
        let prefix_group = format!("User-agent: {prefix}\nDisallow: /a\n");
        let both_groups = format!("{prefix_group}User-agent: {prefix}{suffix}\nDisallow: /b\n");
        let get_results =
            |robots, user_agent| ["/a", "/b"].map(|url| is_allowed(robots, user_agent, url));
        assert_eq!(get_results(&both_groups, user_agent.as_str()), [true, false], "{user_agent}");
        assert_eq!(get_results(&prefix_group, &user_agent), [false, true], "{user_agent}");
        assert_eq!(get_results(&both_groups, prefix), [false, true], "{prefix}");
    }
    assert!(is_allowed("User-agent: Google\nDisallow: /", "Google Favicon", "/a"));
}

#[test]
#[ignore = "needs ../shared/data; .ci/run runs it"]
fn shared_data_client_cases_have_expected_results() {
    #[derive(Deserialize)]
    struct ClientCase {
        id: String,
        robots: String,
        user_agent: String,
        url: String,
        allowed: bool,
    }

    let text = fs::read_to_string(get_shared_data_path("robots/client-cases.jsonl")).unwrap();
    assert!(!text.is_empty());
    for line in text.lines() {
        let case: ClientCase = serde_json::from_str(line).unwrap();
        assert_eq!(
            is_allowed(&case.robots, &case.user_agent, &case.url),
            case.allowed,
            "{}",
            case.id
        );
    }
}

fn load_people_lists() -> String {
    ["people-matomo", "people-inapp-matomo", "people-isbot"]
        .map(|list| {
            fs::read_to_string(get_shared_data_path(&format!("agents/{list}.txt"))).unwrap()
        })
        .join("\n")
}

/// Returns the lowercase alphanumeric words of `text`, each enclosed in spaces.
fn normalize_words(text: &str) -> String {
    let words = text.split(|character: char| !character.is_alphanumeric());
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    format!(" {} ", words.join(" ").to_lowercase())
}

/// Returns whether a `User-agent` line in `text` that starts with `token` names `user_agent`: all
/// its words before any version or comment occur there. Deliberately independent of the parser.
fn has_line_naming_client(text: &str, token: &str, user_agent: &str) -> bool {
    let values = text.split(['\n', '\r']).filter_map(|line| Some(line.split_once(':')?.1));
    values
        .map(|value| normalize_words(value.split(['/', '(', '#']).next().unwrap()))
        .filter(|name| name.starts_with(&normalize_words(token)))
        .map(|name| {
            normalize_words(name.trim_end_matches(|c: char| c == ' ' || c.is_ascii_digit()))
        })
        .any(|name| normalize_words(user_agent).contains(&name))
}

#[test]
#[ignore = "needs the corpus and ../shared/data; .ci/run runs it"]
fn shared_data_people_match_no_group_for_another_product() {
    let (people, mut cache) = (load_people_lists(), UserAgentCache::default());
    let mut clients = Vec::new();
    for user_agent in BTreeSet::from_iter(people.lines()) {
        let mut identify = || cache.identify_agent(Catalogue::builtin(), user_agent.as_bytes());
        // No group applies to a browser. The second call returns cached, faster product names.
        if identify().kind() != Kind::Browser {
            clients.push((user_agent, GroupSelector::new(identify())));
        }
    }
    let (mut file_count, mut own_matches, mut other_matches) =
        (0, BTreeSet::new(), BTreeSet::new());
    let target = Target::new(b"/");
    for entry in fs::read_dir(get_ci_path("ROBOTS_CORPUS")).unwrap() {
        let robots = RobotsTxt::from_bytes(&fs::read(entry.unwrap().path()).unwrap());
        file_count += 1;
        for &(user_agent, selector) in &clients {
            let Some(group) = selector.match_target(&robots, &target).group else { continue };
            let matches = match has_line_naming_client(robots.text(), group.token(), user_agent) {
                true => &mut own_matches,
                false => &mut other_matches,
            };
            matches.insert((group.token().to_lowercase(), user_agent));
        }
    }
    let own_names = BTreeSet::from_iter(own_matches.iter().map(|(name, _)| name));
    println!("{} non-browsers, {file_count} files; own names: {own_names:?}", clients.len());
    assert_eq!(file_count, 4231);
    // A library, a crawler and an offline browser, each named by a line and sent by the client.
    assert_eq!(Vec::from_iter(own_names), ["libwww", "lucidworks-anda", "webster", "webster pro"]);
    assert!(other_matches.is_empty(), "{other_matches:#?}");
}

#[test]
#[ignore = "needs ../shared/data; .ci/run runs it"]
fn shared_data_block_tokens_occur_in_no_browser() {
    let people = load_people_lists();
    let browsers = people.lines().filter(|line| build_selector(line).agent.kind() == Kind::Browser);
    let distinct_words = BTreeSet::from_iter(browsers.flat_map(|line| line.split([' ', '/'])));
    let text = Vec::from_iter(distinct_words).join(" ").to_lowercase();
    let mut tokens = Catalogue::builtin().list_block_tokens(&Purpose::ALL);
    tokens.retain(|token| !token.contains(' ') && text.contains(&token.to_lowercase()));
    assert_eq!(tokens, [""; 0]);
}
