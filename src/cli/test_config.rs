//! `robotgate test --config`: explains the request filter's whole decision for each URL.

use std::{
    cell::Cell,
    io::{self, Write},
    net::IpAddr,
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, bail};

use crate::{
    cli::explain,
    domain::{
        crawler::{Identity, Kind},
        engine::{Basis, Decision, DecisionRequest, Violation, ViolationReason},
        policy::{Enforcement, EnforcementMode, EnvironmentPolicy, Exemptions, HostPattern},
        request::{Header, PeerInfo, RequestHead},
        robots::Target,
    },
    runtime::{
        config::Config,
        filter::{DryRun, LocalResponse, RoutedRequest},
    },
    support::text::EscapedText,
};

/// The client whose requests are evaluated.
pub struct TestClient<'a> {
    pub user_agent: &'a str,
    pub address: Option<IpAddr>,
    pub method: &'a str,
    pub has_authorization: bool,
}

/// The parts of a [`Decision`] that are printed.
struct DecisionSummary {
    reason: String,
    is_exempt: bool,
    is_disallowed: bool,
    /// The reason and the action of the violation event, if any.
    event: Option<String>,
}

thread_local! {
    /// The output of [`record_decision`]. A `DecisionObserver` cannot capture a variable.
    static LAST_DECISION: Cell<Option<DecisionSummary>> = const { Cell::new(None) };
}

/// A label and its text.
type OutputRow = (&'static str, String);

/// Returns a failure code if any request is refused.
pub fn explain_urls(path: &Path, client: &TestClient, urls: &[String]) -> anyhow::Result<ExitCode> {
    let config = Config::from_file(path)?;
    let mut dry_run = DryRun::new(&config, record_decision)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut headers = vec![
        Header { name: "User-Agent", value: client.user_agent.as_bytes() },
        Header { name: "Accept", value: b"text/html" },
    ];
    if client.has_authorization {
        headers.push(Header { name: "Authorization", value: b"Bearer invalid" });
    }
    let (mut output, mut exit_code) = (io::stdout().lock(), ExitCode::SUCCESS);
    for url in urls {
        let url = url.split_once('#').map_or(url.as_str(), |(url, _)| url);
        let (is_tls, authority) = resolve_origin(&config, url)?;
        let target = Target::from_url(url);
        let head = RequestHead {
            method: client.method,
            target: target.as_raw(),
            authority: authority.as_bytes(),
            headers: &headers,
        };
        let peer = PeerInfo { address: client.address, is_tls };
        let response = runtime.block_on(dry_run.filter_request(&head, peer));
        let decision = LAST_DECISION.take();
        let mut rows = dry_run
            .inspect_request(&head, peer, |routed| list_rows(&config, client, routed, decision))
            .unwrap_or_else(|| vec![("site", format!("none matches the host `{authority}`"))]);
        rows.push(("response", describe_response(response.as_ref())));
        let verdict = match &response {
            None => "forwarded",
            Some(response) if response.is_refusal() => {
                exit_code = ExitCode::FAILURE;
                "refused"
            }
            Some(response) if response.status.is_redirection() => "redirected",
            Some(_) => "served",
        };
        writeln!(output, "{verdict} {}", EscapedText(url))?;
        for (label, text) in rows {
            writeln!(output, "  {label:<10} {}", EscapedText(&text))?;
        }
    }
    Ok(exit_code)
}

/// Returns whether `url` uses TLS, and its authority. A path is on the only site, over HTTPS.
pub fn resolve_origin(config: &Config, url: &str) -> anyhow::Result<(bool, String)> {
    if let Some((scheme, remaining)) = url.split_once("://").filter(|_| !url.starts_with('/')) {
        let authority = remaining.split(['/', '?']).next().unwrap_or_default();
        let authority = authority.rsplit_once('@').map_or(authority, |(_, host)| host);
        return Ok((!scheme.eq_ignore_ascii_case("http"), authority.into()));
    }
    let [site] = &config.settings.sites[..] else {
        bail!(
            "the config has multiple sites, so a path is ambiguous\n\
             help: pass a URL, such as https://www.example.com{}",
            EscapedText(url)
        );
    };
    let host = match site.hosts().first().context("the site has no host")? {
        HostPattern::Exact(name) => name.clone(),
        HostPattern::Subdomains(suffix) => format!("www{suffix}"),
        HostPattern::Any => "localhost".into(),
    };
    Ok((true, host))
}

fn record_decision(_: &RequestHead, request: &DecisionRequest, decision: &Decision) {
    let violation = decision.as_violation();
    LAST_DECISION.set(Some(DecisionSummary {
        reason: explain::describe_decision(request.agent, decision),
        is_exempt: decision.basis == Basis::Exempt,
        is_disallowed: violation
            .is_some_and(|violation| violation.reason == ViolationReason::Disallowed),
        event: violation.map(|Violation { reason, action, .. }| {
            format!("reason {}, action {}", reason.as_str(), action.as_str())
        }),
    }));
}

/// `decision` is `None` if the filter responds before the decision, as for a redirect.
fn list_rows(
    config: &Config,
    client: &TestClient,
    routed: &RoutedRequest,
    decision: Option<DecisionSummary>,
) -> Vec<OutputRow> {
    let (policy, agent) = (&routed.site.policy, routed.request.agent);
    let environment = if policy.is_staging() { "staging" } else { "production" };
    let mut rows = vec![("site", format!("{} ({environment})", policy.name()))];
    let Some(decision) = decision else { return rows };
    let (name, kind, purpose) = (agent.name().unwrap_or("unnamed"), agent.kind(), agent.purpose());
    rows.push(("client", format!("{name} (kind {kind}, purpose {purpose})")));
    rows.push(("identity", describe_identity(config, client, routed)));
    let enforcement = match policy.environment() {
        EnvironmentPolicy::Production(enforcement) => Some(enforcement),
        EnvironmentPolicy::Staging(_) => None,
    };
    if enforcement.is_some() {
        let key = decision.is_exempt.then(|| find_exemption_key(routed)).flatten();
        rows.push(("exemption", key.unwrap_or_else(|| "none".into())));
    }
    rows.push(("rule", decision.reason.clone()));
    if let Some(enforcement) =
        enforcement.filter(|_| !decision.is_exempt && !routed.request.target.is_robots_txt())
    {
        let policies = list_policies(enforcement, routed, decision.is_disallowed);
        rows.extend(policies.into_iter().map(|text| ("policy", text)));
    }
    rows.extend(decision.event.map(|event| ("event", event)));
    rows
}

fn describe_identity(config: &Config, client: &TestClient, routed: &RoutedRequest) -> String {
    let reason = match routed.identity {
        Identity::Verified => "the address is in the crawler's IP ranges",
        Identity::Impostor => "the address is not in the crawler's IP ranges",
        _ if config.settings.verify.is_none() => "the config has no `verify`",
        _ if routed.request.agent.verifiable_entry().is_none() => {
            "the client cannot be verified by address"
        }
        _ if client.address.is_none() => "it cannot be known without --ip",
        _ if routed.is_proxy => "the address is in `trusted_proxies`",
        _ => {
            "it cannot be known from local and saved lists; the server may decide by a download or \
             reverse DNS"
        }
    };
    format!("{}: {reason}", routed.identity.as_str())
}

/// Returns the key path of the first `exempt` rule that matches.
fn find_exemption_key(routed: &RoutedRequest) -> Option<String> {
    let DecisionRequest { target, agent, client_address, .. } = routed.request;
    let name = agent.name().filter(|_| routed.identity != Identity::Impostor);
    let mut rules = routed.site.settings.exempt.list_rules().into_iter();
    rules.find_map(|(key, conditions)| {
        let exemptions = Exemptions(vec![conditions.build_rule()]);
        exemptions.is_exempt(name, *client_address, target).then_some(key)
    })
}

/// Describes the settings that determine the response to this request or to later ones.
fn list_policies(
    enforcement: &Enforcement,
    routed: &RoutedRequest,
    is_disallowed: bool,
) -> Vec<String> {
    let DecisionRequest { target, agent, .. } = routed.request;
    let is_impostor = routed.identity == Identity::Impostor;
    let mut policies = Vec::new();
    if is_disallowed {
        let mode = enforcement.select_mode(*agent, is_impostor, target);
        let key = match enforcement.has_blocked_purpose(*agent) {
            true => "block",
            false if mode == enforcement.default_mode => "enforce",
            false => "on_violation",
        };
        let effect = match mode {
            EnforcementMode::Log => "log: violations are forwarded",
            EnforcementMode::Limit => "limit: violations beyond `limit` get 429",
            EnforcementMode::Block => "block: violations get 403",
        };
        policies.push(format!("`{key}` selects {effect}"));
    }
    for (index, rule) in enforcement.rate_limits.iter().enumerate() {
        if rule.matches_agent(*agent, is_impostor) && rule.matches_target(target) {
            policies
                .push(format!("`rate_limits[{index}]` applies: requests beyond its rate get 429"));
        }
    }
    if enforcement.ban_rule.is_some() && agent.kind() != Kind::Browser {
        policies.push("`ban` is set: `robotgate bans list` shows the current bans".into());
    }
    policies
}

fn describe_response(response: Option<&LocalResponse>) -> String {
    let Some(response) = response else { return "from the upstream".into() };
    let location = response.iter_headers().find(|(name, _)| *name == "Location");
    let message = response.is_refusal().then(|| response.format_message_header()).flatten();
    match (location, message) {
        (Some((_, location)), _) => format!("{} to {location}", response.status),
        (None, Some(message)) => format!("{}: {message}", response.status),
        (None, None) => response.status.to_string(),
    }
}
