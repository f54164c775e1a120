//! Each server's config, tuned for the same task: recognise crawlers, apply robots.txt by
//! longest match, respond to a violation with 403 and a JSON line, and proxy the rest with
//! robotgate's forwarding headers.

use std::{net::SocketAddr, sync::LazyLock};

use robotgate::benchmark::RobotsTxt;

use crate::{
    h2load::CIPHER,
    regexes::{build_agent_regexes, build_rule_regexes},
    server::{LOG_PATH, Role, ServerProcess, find_free_address},
    traffic::{Clients, Response, Scenario, Transport},
};

const NGINX_COMMAND: [&str; 7] = ["nginx", "-p", ".", "-e", "stderr", "-c", "nginx.conf"];

/// The origin responds to this URL with 500 unless the request has every forwarding header.
pub const HEADER_CHECK_URL: &str = "/check-forwarding-headers";

const PEM_PATH: &str = "localhost.pem";

/// A self-signed P-256 certificate and its private key.
static PEM: LazyLock<String> = LazyLock::new(|| {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    identity.cert.pem() + &identity.signing_key.serialize_pem()
});

fn build_nginx_config(http: &str) -> String {
    format!(
        "daemon off; master_process off; pid nginx.pid; pcre_jit on; error_log stderr;
         events {{ worker_connections 4096; }}
         http {{ access_log off; keepalive_requests 100000000; {http} }}"
    )
}

/// `page_length` must be a multiple of 1,000.
pub fn start_origin(page_length: usize) -> ServerProcess {
    let address = find_free_address();
    let (kilobyte, page) = ("<p>abc</p>".repeat(100), "$kilobyte".repeat(page_length / 1000));
    let config = build_nginx_config(&format!(
        r#"geo $kilobyte {{ default '{kilobyte}'; }}
        server {{
            listen {address};
            default_type 'text/html; charset=utf-8';
            add_header Cache-Control 'private, max-age=0, must-revalidate';
            add_header ETag 'W/"5d41402abc4b2a76b9719d911017c592"';
            add_header Last-Modified 'Thu, 01 Jan 2026 00:00:00 GMT';
            add_header Vary 'Accept-Encoding, Cookie';
            add_header Set-Cookie 'session=7f3c9a1e5b2d4086a9c7e1f04b6d8235; Path=/; Secure; HttpOnly; SameSite=Lax';
            add_header Strict-Transport-Security 'max-age=31536000; includeSubDomains';
            add_header X-Content-Type-Options nosniff;
            add_header Referrer-Policy strict-origin-when-cross-origin;
            location / {{ return 200 '{page}'; }}
            location = {HEADER_CHECK_URL} {{
                set $values '$http_x_forwarded_for $http_x_real_ip $http_x_forwarded_proto $http_x_forwarded_host $http_x_request_id';
                if ($values !~ '^127.0.0.1 127.0.0.1 https? \S+ \S+$') {{ return 500; }}
                return 200 '{page}';
            }}
        }}"#
    ));
    ServerProcess::start(
        "origin",
        Role::Origin,
        address,
        &[("nginx.conf", &config)],
        &NGINX_COMMAND,
    )
}

/// Starts the servers that `scenario` compares.
pub fn start_servers(
    scenario: &Scenario,
    robots: &RobotsTxt,
    origin: SocketAddr,
) -> Vec<ServerProcess> {
    let setup = Setup { scenario, robots, origin, is_tls: scenario.transport != Transport::Plain };
    let mut servers = Vec::new();
    // h2load sends one User-Agent, which HAProxy caches and nginx does not.
    if !setup.is_tls {
        servers.push(setup.start_haproxy(MatchOrder::UrlFirst));
    }
    servers.push(setup.start_haproxy(MatchOrder::AgentFirst));
    servers.push(setup.start_nginx());
    if !setup.is_tls && scenario.response == Response::Refusal {
        servers.push(start_fixed_responder());
    }
    servers.push(setup.start_robotgate());
    servers
}

/// Which condition of a violation HAProxy tests first. It skips the other if that one is false.
#[derive(Clone, Copy, PartialEq)]
enum MatchOrder {
    AgentFirst,
    UrlFirst,
}

struct Setup<'a> {
    scenario: &'a Scenario<'a>,
    robots: &'a RobotsTxt,
    origin: SocketAddr,
    is_tls: bool,
}

impl Setup<'_> {
    /// nginx caches no matches, so it tests the URL first: those regexes are the cheaper ones.
    fn start_nginx(&self) -> ServerProcess {
        let (address, origin) = (find_free_address(), self.origin);
        let format_entry = |regex: &str, value: u8| {
            format!("\"~{}\" {value};\n", regex.replace('\\', r"\\").replace('"', "\\\""))
        };
        let agents: String =
            build_agent_regexes().iter().map(|regex| format_entry(regex, 1)).collect();
        let rules: String = build_rule_regexes(self.robots)
            .iter()
            .map(|(regex, disallow_flag)| format_entry(regex, *disallow_flag))
            .collect();
        let listen_options = if self.is_tls { "ssl http2" } else { "" };
        let config = build_nginx_config(&format!(
            r#"map $http_user_agent $crawler {{ default 0; {agents} }}
            map $request_uri $disallowed {{ default 0; {rules} }}
            map $disallowed $violation {{ 0 0; 1 $crawler; }}
            log_format json escape=json '{{"time":"$time_iso8601","action":"blocked","ip":"$remote_addr",'
                '"method":"$request_method","host":"$host","url":"$request_uri","agent":"$http_user_agent","status":$status}}';
            upstream application {{ server {origin}; keepalive 256; keepalive_requests 100000000; }}
            server {{
                listen {address} {listen_options};
                ssl_certificate {PEM_PATH};
                ssl_certificate_key {PEM_PATH};
                ssl_protocols TLSv1.3;
                ssl_conf_command Ciphersuites {CIPHER};
                ssl_buffer_size 64k;
                client_header_buffer_size 2k;
                request_pool_size 16k;
                access_log {LOG_PATH} json buffer=64k flush=50ms if=$violation;
                if ($violation) {{ return 403 "Forbidden.\n"; }}
                location / {{
                    proxy_pass http://application;
                    proxy_http_version 1.1;
                    proxy_buffer_size 64k;
                    proxy_buffers 4 64k;
                    proxy_max_temp_file_size 0;
                    proxy_set_header Connection "";
                    proxy_set_header Host $http_host;
                    proxy_set_header X-Real-IP $remote_addr;
                    proxy_set_header X-Forwarded-For $remote_addr;
                    proxy_set_header X-Forwarded-Proto $scheme;
                    proxy_set_header X-Forwarded-Host $http_host;
                    proxy_set_header X-Request-Id $msec-$connection-$connection_requests;
                }}
            }}"#
        ));
        let files = [("nginx.conf", &*config), (PEM_PATH, &PEM)];
        ServerProcess::start("nginx", Role::Peer, address, &files, &NGINX_COMMAND)
    }

    fn start_haproxy(&self, order: MatchOrder) -> ServerProcess {
        let (address, origin) = (find_free_address(), self.origin);
        let agents = build_agent_regexes().join("\n") + "\n";
        let format_line = |(regex, flag): &(String, u8)| format!("{regex} {flag}\n");
        let rules: String = build_rule_regexes(self.robots).iter().map(format_line).collect();
        let (name, conditions) = match order {
            MatchOrder::AgentFirst => ("HAProxy", "crawler disallowed"),
            MatchOrder::UrlFirst => ("HAProxy, URL first", "disallowed crawler"),
        };
        // The cache must hold every repeated User-Agent. Two entries for each were measured as too few.
        let cache_size = match (order, self.scenario.clients) {
            (MatchOrder::AgentFirst, Clients::Browsers(count)) => (7 * count).max(10_000),
            (MatchOrder::UrlFirst, Clients::Browsers(_) | Clients::UniqueBrowsers) => 0,
            _ => 10_000,
        };
        // The cheapest measured sizes. A buffer that holds a whole 50 kB page costs 10% more.
        let buffer_size = match self.scenario.transport {
            Transport::Plain => 8192,
            Transport::Tls => 32_768,
            Transport::Http2 | Transport::NewConnection => 16_384,
        };
        let (scheme, bind_options) = if self.is_tls {
            ("https", format!("ssl crt {PEM_PATH} ciphersuites {CIPHER} alpn h2,http/1.1"))
        } else {
            ("http", String::new())
        };
        let config = format!(
            r#"global
    nbthread 1
    maxconn 4096
    tune.bufsize {buffer_size}
    tune.ssl.cachesize 0
    tune.pattern.cache-size {cache_size}
defaults
    mode http
    timeout client 75s
    timeout server 60s
    timeout connect 5s
    http-reuse always
frontend site
    bind {address} {bind_options}
    log stdout len 4096 format raw local0
    option dontlog-normal
    option dontlognull
    log-format '{{"time":"%tr","action":"blocked","ip":"%ci","method":"%HM","url":"%[capture.req.uri,json(utf8s)]","agent":"%[var(txn.agent),json(utf8s)]","status":%ST}}'
    acl crawler req.fhdr(user-agent) -m reg -f agents.txt
    acl disallowed pathq,map_reg(rules.txt,0) -m str 1
    use_backend refuse if {conditions}
    default_backend upstream
backend refuse
    http-request set-var(txn.agent) req.fhdr(user-agent)
    http-request deny status 403 content-type text/plain string "Forbidden.\n"
backend upstream
    http-request set-header X-Real-IP %ci
    http-request set-header X-Forwarded-For %ci
    http-request set-header X-Forwarded-Proto {scheme}
    http-request set-header X-Forwarded-Host %[req.fhdr(host)]
    http-request set-header X-Request-Id %Ts-%rt
    server upstream {origin}
"#
        );
        let files = [
            ("haproxy.cfg", &*config),
            ("agents.txt", &agents),
            ("rules.txt", &rules),
            (PEM_PATH, &PEM),
        ];
        let command = ["haproxy", "-db", "-f", "haproxy.cfg"];
        ServerProcess::start(name, Role::Peer, address, &files, &command)
    }

    fn start_robotgate(&self) -> ServerProcess {
        let (address, origin) = (find_free_address(), self.origin);
        let listeners = if self.is_tls {
            format!(
                "listen: 127.0.0.1:0\n\
                 tls: {{ listen: '{address}', certificates: [{{ cert: {PEM_PATH}, key: {PEM_PATH} }}] }}"
            )
        } else {
            format!("listen: {address}")
        };
        let config = format!(
            "{listeners}\nevents: {{ file: {LOG_PATH} }}\n\
             sites: {{ upstream: 'http://{origin}', robots: robots.txt, enforce: block }}"
        );
        let files =
            [("robotgate.yaml", &*config), ("robots.txt", self.robots.text()), (PEM_PATH, &PEM)];
        let binary = std::env::var_os("ROBOTGATE_BINARY")
            .unwrap_or_else(|| env!("CARGO_BIN_EXE_robotgate").into());
        let binary = std::fs::canonicalize(binary).expect("ROBOTGATE_BINARY does not exist");
        let command = [binary.to_str().unwrap(), "serve", "--config", "robotgate.yaml"];
        ServerProcess::start("robotgate", Role::Robotgate, address, &files, &command)
    }
}

fn start_fixed_responder() -> ServerProcess {
    let (address, executable) = (find_free_address(), std::env::current_exe().unwrap());
    let command = [executable.to_str().unwrap(), "fixed-responder", &address.to_string()];
    ServerProcess::start("fixed response", Role::FixedResponder, address, &[], &command)
}
