//! Opens `state-v1/`, an unmodified `state` directory that release f4b6114 wrote.
//!
//! That release served `example.com` with [`REPLACED_ROBOTS`] and then with [`ROBOTS_TXT`], downloaded
//! [`ORIGINAL_LIST_URL`], and generated a login key that is used only here. Stored timestamps
//! expire, so each test overwrites them in its own copy.

use std::{
    fs,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use aws_lc_rs::{digest, hmac};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::{PASSWORD, STAGING_HOST, build_crawler_request, build_login_request, write_htpasswd};
use crate::harness::{
    MockUpstream, ROBOTS_TXT, Response, TestDirectory, TestServer, build_site_config, get,
    get_repository_path, wait_for,
};

const REPLACED_ROBOTS: &str = "User-agent: *\nDisallow: /old\n";
const ORIGINAL_LIST_URL: &str = "http://127.0.0.1:8765/ranges.txt";
const ROBOTS_RECORD_PATH: &str = "state/robots/576846634e2714c6.json";
const LOGIN_KEY_PATH: &str = "state/login-key.v1";
const HOUR: Duration = Duration::from_secs(3600);

/// A list's file name is the SHA-256 digest of its URL.
fn get_list_path(url: &str) -> String {
    let digest = digest::digest(&digest::SHA256, url.as_bytes());
    format!("state/lists/{}.json", BASE64_URL_SAFE_NO_PAD.encode(digest))
}

fn copy_fixture() -> TestDirectory {
    let directory = TestDirectory::new();
    for path in [ROBOTS_RECORD_PATH, LOGIN_KEY_PATH, &get_list_path(ORIGINAL_LIST_URL)] {
        let source = path.replace("state/", "tests/it/compatibility/state-v1/");
        directory.write(path, fs::read(get_repository_path(&source)).unwrap());
    }
    directory
}

fn read_json(directory: &TestDirectory, path: &str) -> Value {
    serde_json::from_str(&directory.read(path)).unwrap()
}

/// Converts `time` to the stored representation: nanoseconds since the Unix epoch.
fn to_timestamp(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap().as_nanos().try_into().unwrap()
}

fn set_timestamp_age(directory: &TestDirectory, path: &str, pointer: &str, age: Duration) {
    let mut record = read_json(directory, path);
    *record.pointer_mut(pointer).unwrap() = to_timestamp(SystemTime::now() - age).into();
    directory.write(path, record.to_string());
}

fn build_config(origin: &MockUpstream, settings: &str) -> String {
    build_site_config(origin, &format!("hosts: [example.com], {settings}")) + "state: state\n"
}

#[test]
fn stored_robots_txt_is_served_when_the_source_is_unavailable() {
    let (origin, directory) = (MockUpstream::start(), copy_fixture());
    let server = TestServer::start(
        &directory,
        &build_config(&origin, "start_from_last_good: true, enforce: block"),
    );
    assert_eq!(server.send(&get("/robots.txt")).to_text(), ROBOTS_TXT);
    assert_eq!(server.send(&build_crawler_request("example.com", "/private")).status, 403);
}

#[test]
fn replaced_version_applies_for_the_72_hour_grace_period() {
    for (age_hours, expected_grace) in [(71, true), (73, false)] {
        let (origin, directory) = (MockUpstream::start(), copy_fixture());
        directory.write("robots.txt", ROBOTS_TXT);
        set_timestamp_age(&directory, ROBOTS_RECORD_PATH, "/replaced/0/1", HOUR * age_hours);
        let server = TestServer::start(&directory, &build_config(&origin, "enforce: block"));
        server.send(&build_crawler_request("example.com", "/private"));
        assert_eq!(
            server.wait_for_event("blocked")["robotgate"]["grace"],
            expected_grace,
            "{age_hours} h"
        );
    }
}

#[test]
fn replaced_version_is_preserved_when_the_record_is_rewritten() {
    const NEW_ROBOTS: &str = "User-agent: *\nDisallow: /new\n";
    let (origin, directory) = (MockUpstream::start(), copy_fixture());
    directory.write("robots.txt", NEW_ROBOTS);
    set_timestamp_age(&directory, ROBOTS_RECORD_PATH, "/replaced/0/1", HOUR);
    let mut expected = read_json(&directory, ROBOTS_RECORD_PATH);
    TestServer::start(&directory, &build_config(&origin, "")).stop().assert_exit_code(0);

    let actual = read_json(&directory, ROBOTS_RECORD_PATH);
    expected["robots"] = NEW_ROBOTS.into();
    expected["replaced"] = json!([
        [REPLACED_ROBOTS, expected["replaced"][0][1]],
        [ROBOTS_TXT, actual["replaced"][1][1]]
    ]);
    assert_eq!(actual, expected);
}

#[test]
fn stored_address_list_is_used_without_a_download() {
    let (origin, directory) = (MockUpstream::start(), copy_fixture());
    let list_server = MockUpstream::with_handler(|_| Response::new(503, ""));
    let list_url = format!("{}/ranges.txt", list_server.get_url());
    let list_path = get_list_path(&list_url);
    fs::rename(directory.join(&get_list_path(ORIGINAL_LIST_URL)), directory.join(&list_path))
        .unwrap();
    set_timestamp_age(&directory, &list_path, "/fetched", Duration::from_secs(10));
    directory.write("robots.txt", ROBOTS_TXT);
    let config = build_config(&origin, "identity_headers: true")
        + &format!(
            "verify: {{ dns: false, downloads: false, ranges: {{ GPTBot: '{list_url}' }} }}\n"
        );
    let server = TestServer::start(&directory, &config);
    for (client, expected) in
        [("192.0.2.1", "verified"), ("2001:db8::1", "verified"), ("198.51.100.1", "impostor")]
    {
        let identity = wait_for("the stored list to load", || {
            server.send(&build_crawler_request("example.com", "/").forwarded_for(client));
            let identity =
                origin.wait_for_last_request().headers.get("x-robotgate-identity")?.to_owned();
            (identity != "unverified").then_some(identity)
        });
        assert_eq!(identity, expected, "{client}");
    }
    server.stop().assert_exit_code(0);
    assert_eq!(list_server.get_connection_count(), 0);
}

#[test]
fn stored_login_key_signs_and_verifies_cookies() {
    let (origin, directory) = (MockUpstream::start(), copy_fixture());
    let key = fs::read(directory.join(LOGIN_KEY_PATH)).unwrap();
    let password_hash = write_htpasswd(&directory);
    let sign_cookie = |expiry: u64| {
        let claim = format!("cookie\0alice\0{password_hash}\0{STAGING_HOST}\0{expiry}");
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), claim.as_bytes());
        format!("robotgate_login=YWxpY2U.{expiry}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
    };
    let settings =
        format!("hosts: [{STAGING_HOST}], environment: staging, access: {{ users: users }}");
    let server =
        TestServer::start(&directory, &(build_site_config(&origin, &settings) + "state: state\n"));

    let response = server.send(&build_login_request(PASSWORD));
    let cookie = response.headers.get("set-cookie").unwrap().split(';').next().unwrap();
    assert_eq!(cookie, sign_cookie(cookie.split('.').nth(1).unwrap().parse().unwrap()));
    for (expiry, expected_status) in
        [(SystemTime::now() + HOUR, 200), (SystemTime::now() - HOUR, 401)]
    {
        let request =
            get("/").host(STAGING_HOST).header("Cookie", &sign_cookie(to_timestamp(expiry)));
        assert_eq!(server.send(&request).status, expected_status);
    }
    server.stop().assert_exit_code(0);
    assert_eq!(fs::read(directory.join(LOGIN_KEY_PATH)).unwrap(), key);
}
