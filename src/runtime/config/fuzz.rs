//! The fuzz check for configs. No input can cause a connection, or access to a file outside a
//! temporary directory.

use std::{fs, path::Path};

use tempfile::TempDir;

use super::{Config, GlobalSettings, document::ConfigDocument};
use crate::{
    fuzz::{FuzzCheck, to_seeds},
    support::{error::ConfigError, text::decode_text},
};

const SECRET: &str = "Zq7xK2vW9pLm4TnB8rYc";
const PERMITTED_REFERENCES: [&str; 4] =
    ["file:secret}", "file:number}", "file:absent}", "ROBOTGATE_FUZZ_UNSET}"];

const PRODUCTION_SEED: &str = r#"listen: ["127.0.0.1:80", "[::1]:80"]
threads: ${file:number}
trusted_proxies: [10.0.0.0/8, "file:cdn.txt"]
limits: { idle: 1m 30s }
admin: { listen: 127.0.0.1:9090, token: "${file:secret}" }
verify: { ranges: { GPTBot: [192.0.2.0/24] }, resolver: 127.0.0.1:53 }
crawlers:
  - { name: Acme, markers: [^acme/], chains: [[Acme, "*"]], rdns: ["a-*.a.example"] }
sites:
  - hosts: [a.example, "*.é.example"]
    upstream: [http://127.0.0.1:3000, "unix:/run/a.sock"]
    robots: http://127.0.0.1:3000/robots.txt
    block: [ai-training]
    on_violation: [{ kinds: [tool], paths: [/a*b$], enforce: limit }]
    rate_limits: [{ purposes: [seo], rate: 60/m, burst: 20, per: address }]
    ban: { after: 20, within: 10m, for: 1h }
    challenge: { threshold: 100/m, pass: { ttl: 1h } }
    must_block: [/cart, { url: /, crawler: GPTBot }]
    routes: [{ path: /api/, upstream: "http://127.0.0.1:4000" }]
    headers: { X-A: "$${file:number}" }
"#;
const STAGING_SEED: &str = r#"production_hosts: b.example
store: { url: "redis://127.0.0.1:6379/2", password: ${file:number} }
tls: { listen: "[::1]:443", certificates: [{ cert: a.pem, key: b.pem }] }
sites:
  - &base { hosts: [b.example], upstream: "http://127.0.0.1:1", robots: robots.txt }
  - <<: *base
    hosts: [c.example]
    environment: staging
    access: { users: users, token: ${file:secret}, open: [/hooks/] }
"#;
const SINK_SEED: &str = r#"access_log: { file: a.log, format: json }
events:
  - { syslog: "tls://127.0.0.1:6514", format: cef, min_severity: medium }
  - { splunk: "https://127.0.0.1:8088", token: "${file:secret}", fold: 1m }
sites: [] # ${ROBOTGATE_FUZZ_UNSET} ${file:absent}
"#;

impl FuzzCheck {
    pub(crate) const CONFIG: Self = Self {
        check_input: check_config,
        build_seeds: || to_seeds(&[PRODUCTION_SEED, STAGING_SEED, SINK_SEED]),
    };
}

/// An error refers to a line of the file, and never contains the value of a variable.
fn check_config(input: &[u8]) {
    thread_local! {
        static DIRECTORY: TempDir = create_directory();
    }
    let text = decode_text(input);
    let is_permitted = |rest: &str| PERMITTED_REFERENCES.iter().any(|it| rest.starts_with(it));
    if !text.split("${").skip(1).all(is_permitted) || text.contains(SECRET) {
        return;
    }
    let path = DIRECTORY.with(|directory| directory.path().join("robotgate.yaml"));
    fs::write(&path, input).expect("the directory is writable");
    for error in list_warnings(&path).unwrap_or_else(|error| vec![error]) {
        assert!(!error.to_string().contains(SECRET), "{error}");
        assert!(!error.to_summary().contains(char::is_control), "{error:?}");
        // YAML also ends a line at NEL, LS and PS, and locates some errors after the last line.
        let line_count = text.split(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']).count();
        assert!(error.line.is_none_or(|line| (1..=line_count + 1).contains(&line)), "{error}");
    }
}

fn create_directory() -> TempDir {
    let directory = tempfile::tempdir().expect("a temporary directory can be created");
    for (name, value) in [("secret", SECRET), ("number", "4\n")] {
        fs::write(directory.path().join(name), value).expect("the directory is writable");
    }
    directory
}

fn list_warnings(path: &Path) -> Result<Vec<ConfigError>, ConfigError> {
    let (document, tree) = ConfigDocument::from_file(path)?;
    let settings: GlobalSettings = document.deserialize_tree(tree)?;
    // Validation opens the destination of each sink.
    if settings.events.is_some() || settings.access_log.is_some() {
        return Ok(Vec::new());
    }
    let config = Config::from_file(path)?;
    config.build_host_map()?;
    config.list_robots_sources()?;
    for site in config.settings.sites.iter() {
        _ = (site.build_enforcement(), site.build_host_redirects(), site.build_staging_access());
    }
    Ok(config.list_warnings().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seeds_are_valid_configs() {
        let directory = create_directory();
        let path = directory.path().join("robotgate.yaml");
        for seed in [PRODUCTION_SEED, STAGING_SEED, SINK_SEED] {
            fs::write(&path, seed).unwrap();
            assert_eq!(list_warnings(&path).err(), None);
        }
    }
}
