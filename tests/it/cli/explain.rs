//! `robotgate test --config`.

use std::fs;

use super::StdoutAssertions;
use crate::{
    harness::*,
    manual_bans::{ADMIN_WITH_TOKEN, run_bans},
};

const CONFIG: &str = "state: state
trusted_proxies: []
access_log: { file: access.log }
events: [{ file: events.jsonl }]
verify: { ranges: { Googlebot: 192.0.2.0/24 }, downloads: false, dns: false }
sites:
  - hosts: [a.test]
    redirect_hosts: [old.test]
    upstream: http://127.0.0.1:1
    robots: robots.txt
    enforce: block
    impostors: block
    challenge: true
    deny: [198.51.100.9]
    exempt: { from: 198.51.100.7 }
    on_violation: [{ paths: [/private/log], enforce: log }]
    rate_limits: [{ paths: [/search], rate: 1/m, burst: 1 }]
  - hosts: [staging.test]
    environment: staging
    upstream: http://127.0.0.1:1
    access: public
";

fn run_test(directory: &TestDirectory, user_agent: &str, args: &str) -> ProcessOutput {
    let base_args = ["test", "--config", "robotgate.yaml", "--user-agent", user_agent];
    build_robotgate_command(base_args.into_iter().chain(args.split(' ')))
        .current_dir(directory)
        .output()
}

fn create_directory(config: &str) -> TestDirectory {
    TestDirectory::with_files(&[("robotgate.yaml", config), ("robots.txt", ROBOTS_TXT)])
}

#[test]
fn mentions_bans_for_every_client_except_a_browser() {
    let ban_key = "ban: { after: 3, within: 1h, for: 1h }";
    let directory = create_directory(&CONFIG.replace("challenge: true", ban_key));
    let headless_chrome = CHROME.replace("Chrome/", "HeadlessChrome/");
    for (user_agent, expected) in [(GPTBOT, true), (&headless_chrome, true), (CHROME, false)] {
        let output = run_test(&directory, user_agent, "https://a.test/");
        assert_eq!(output.stdout.contains("`ban` is set"), expected, "{user_agent}");
    }
}

#[test]
fn explains_each_decision_and_writes_no_file() {
    let directory = create_directory(CONFIG);
    for (user_agent, args, exit_code, expected_texts) in [
        (
            GPTBOT,
            "https://a.test/private",
            1,
            &["a.test (production)", "line 2", "`enforce` selects block", "403 Forbidden"][..],
        ),
        (GPTBOT, "https://a.test/private/log", 0, &["`on_violation` selects log", "action logged"]),
        (GPTBOT, "--ip 198.51.100.7 https://a.test/private", 0, &["exempt.from", "forwarded"]),
        (GPTBOT, "https://a.test/search https://a.test/search", 0, &["`rate_limits[0]`"]),
        (GPTBOT, "https://a.test/robots.txt", 0, &["served", "200 OK"]),
        (GOOGLEBOT, "--ip 192.0.2.1 https://a.test/", 0, &[" verified: "]),
        (GOOGLEBOT, "--ip 203.0.113.1 https://a.test/", 1, &["impostor: ", "403"]),
        (GOOGLEBOT, "https://a.test/", 0, &["cannot be known without --ip"]),
        (GPTBOT, "https://staging.test/", 1, &["(staging)", "403"]),
        (CHROME, "https://a.test/private", 0, &["the challenge protects /private"]),
        (CHROME, "https://old.test/a?b", 0, &["308 Permanent Redirect to https://a.test/a?b"]),
        (CHROME, "--ip 198.51.100.9 https://a.test/", 1, &["is in `deny`", "403"]),
        (CHROME, "https://b.test/", 1, &["none matches", "421"]),
    ] {
        run_test(&directory, user_agent, args)
            .assert_exit_code(exit_code)
            .assert_stdout_contains(expected_texts);
    }
    run_test(&directory, CHROME, "/a")
        .assert_exit_code(1)
        .assert_output_contains(&["multiple sites"]);
    run_test(&directory, CHROME, "robots.txt /a")
        .assert_exit_code(2)
        .assert_output_contains(&["every operand"]);
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 2);
}

#[test]
fn applies_bans_saved_in_state() {
    let upstream = MockUpstream::start();
    let config = build_site_config(&upstream, "") + ADMIN_WITH_TOKEN + "state: state\n";
    let directory = create_directory(&config);
    let server = TestServer::start(&directory, &config);
    run_bans(&server, "add 192.0.2.1 --crawler GPTBot --for 1h").assert_exit_code(0);
    server.stop().assert_exit_code(0);

    run_test(&directory, GPTBOT, "--ip 192.0.2.1 /a /b")
        .assert_exit_code(1)
        .assert_stdout_contains(&["refused /a", "refused /b", "the client is banned"]);
    run_test(&directory, GPTBOT, "--ip 192.0.2.2 /").assert_exit_code(0);
    run_test(&directory, CHROME, "--ip 192.0.2.1 /").assert_exit_code(0);
}

#[test]
fn verifies_identity_from_saved_list_without_download() {
    let list_server = MockUpstream::with_handler(|_| Response::new(200, "192.0.2.0/24\n"));
    let config = format!(
        "listen: 127.0.0.1:0\nstate: state\ntrusted_proxies: []\n\
         verify: {{ ranges: {{ Googlebot: '{0}/list' }}, downloads: false, dns: false }}\n\
         sites: [{{ upstream: '{0}', robots: robots.txt }}]\n",
        list_server.get_url()
    );
    let directory = create_directory(&config);
    run_test(&directory, GOOGLEBOT, "--ip 192.0.2.1 /")
        .assert_stdout_contains(&["cannot be known from local"])
        .assert_output_contains(&["no readable copy"]);
    assert!(list_server.get_targets().is_empty());

    let server = TestServer::start(&directory, &config);
    server.send(&get("/").user_agent(GOOGLEBOT));
    server.wait_for_log("downloaded");
    let request_count = list_server.get_targets().len();
    run_test(&directory, GOOGLEBOT, "--ip 192.0.2.1 /").assert_stdout_contains(&[" verified: "]);
    run_test(&directory, GOOGLEBOT, "--ip 203.0.113.1 /").assert_stdout_contains(&["impostor: "]);
    assert_eq!(list_server.get_targets().len(), request_count);
}
