//! The sequences of requests that the clients run.

use std::{net::Ipv6Addr, thread, time::Duration};

use super::{
    client::{BATCH_KIND, RATE_LIMITED_KIND, ScenarioInterrupted, SoakClient},
    exchange::Verdict,
    origin::ResponseMode,
    random::generate_body,
    requests::{CHALLENGE_HOST, PIPELINE_KINDS, RATE_LIMITED_HOST, STANDALONE_KINDS},
    state::{PROTOCOLS, Protocol, Statistics},
};
use crate::{
    challenge::client::{build_form_post, read_cookie, read_form_data},
    harness::*,
};

const BANNED_KIND: &str = "ban: banned crawler";
const PASS_KIND: &str = "challenge: request with a pass";
const WEBSOCKET_KIND: &str = "WebSocket: message";

/// Returns the kinds of traffic that have no verified response on a protocol that supports them.
pub fn list_missing_kinds(statistics: &Statistics) -> Vec<(&'static str, Protocol)> {
    let request_kinds = PIPELINE_KINDS.iter().chain(STANDALONE_KINDS).map(|(name, ..)| *name);
    request_kinds
        .chain([BATCH_KIND, RATE_LIMITED_KIND, BANNED_KIND, PASS_KIND, WEBSOCKET_KIND])
        .flat_map(|kind| PROTOCOLS.map(|protocol| (kind, protocol)))
        .filter(|&pair| pair != (WEBSOCKET_KIND, Protocol::Http2))
        .filter(|&(kind, protocol)| !statistics.has_verified(kind, protocol))
        .collect()
}

/// Runs random scenarios, with a pause of up to `max_pause` before each.
pub fn generate_traffic(
    mut client: SoakClient,
    max_pause: Duration,
    should_continue: impl Fn() -> bool,
) {
    // Connecting before the pause keeps one connection per client open.
    while should_continue() && client.ensure_connected().is_ok() {
        thread::sleep(max_pause * client.generator.random.sample_range(0..1000) as u32 / 1000);
        let result = match client.generator.random.sample_range(0..40) {
            0..10 => send_random_batch(&mut client),
            10 => run_ban_scenario(&mut client),
            11 => run_rate_limit_scenario(&mut client),
            12..14 => run_challenge_scenario(&mut client),
            14..16 if client.protocol != Protocol::Http2 => run_websocket_scenario(&mut client),
            _ => {
                let exchange =
                    client.generator.sample_exchange(&[PIPELINE_KINDS, STANDALONE_KINDS]);
                client.send_exchange(&exchange).map(drop)
            }
        };
        // The client has already recorded the cause of an interruption.
        result.ok();
    }
}

fn send_random_batch(client: &mut SoakClient) -> Result<(), ScenarioInterrupted> {
    let tables = match client.protocol {
        Protocol::Http2 => &[PIPELINE_KINDS, STANDALONE_KINDS][..],
        _ => &[PIPELINE_KINDS],
    };
    let batch_size = client.generator.random.sample_range(2..9);
    let exchanges =
        Vec::from_iter((0..batch_size).map(|_| client.generator.sample_exchange(tables)));
    client.send_batch(&exchanges).map(drop)
}

/// Returns an address in a /64 network that no other scenario uses.
fn create_unique_address(client: &mut SoakClient) -> String {
    let token = client.generator.start_exchange("").get_token();
    Ipv6Addr::from_bits((0x2001_0db8 << 96) | (u128::from(token) << 64) | 1).to_string()
}

/// The third violation must trigger the ban, even during a store outage.
fn run_ban_scenario(client: &mut SoakClient) -> Result<(), ScenarioInterrupted> {
    let (address, restart_generation) = (create_unique_address(client), client.ensure_connected()?);
    for (kind, path, user_agent, verdict) in [
        ("ban: strike", "/private/1", GPTBOT, Verdict::Blocked),
        ("ban: strike", "/private/2", GPTBOT, Verdict::Blocked),
        ("ban: crawler before the ban", "/page", GPTBOT, Verdict::Passed),
        ("ban: strike", "/private/3", GPTBOT, Verdict::Blocked),
        (BANNED_KIND, "/page", GPTBOT, Verdict::Blocked),
        ("ban: browser at that address", "/page", CHROME, Verdict::Passed),
    ] {
        // Strikes do not persist across a restart.
        if client.ensure_connected()? != restart_generation {
            return Err(ScenarioInterrupted);
        }
        let builder = client.generator.start_exchange(kind).target(path).user_agent(user_agent);
        client.send_exchange(&builder.forwarded_for(&address).verdict(verdict).build())?;
    }
    Ok(())
}

/// Sends more violations from one address than its burst allows.
fn run_rate_limit_scenario(client: &mut SoakClient) -> Result<(), ScenarioInterrupted> {
    let address = create_unique_address(client);
    let exchanges = Vec::from_iter((0..8).map(|_| {
        let builder = client.generator.start_exchange(RATE_LIMITED_KIND);
        builder.violation(Verdict::Limited).host(RATE_LIMITED_HOST).forwarded_for(&address).build()
    }));
    client.send_batch(&exchanges).map(drop)
}

/// Clicks the button during the flood, unless the client reuses its pass, and then opens a page.
fn run_challenge_scenario(client: &mut SoakClient) -> Result<(), ScenarioInterrupted> {
    if client.pass_cookie.is_none() || client.generator.random.sample_range(0..2) == 0 {
        let builder = client.generator.start_exchange("challenge: page").navigation();
        let navigation = builder.verdict(Verdict::Challenged).build();
        let page = client.send_exchange(&navigation)?;
        let form_post = build_form_post(&navigation.request.target, &read_form_data(&page))
            .host(CHALLENGE_HOST)
            .forwarded_for(navigation.request.headers.get("x-forwarded-for").unwrap())
            .header("Cookie", read_cookie(&page));
        let builder =
            client.generator.start_exchange("challenge: click").map_request(|_| form_post);
        let redirect = client.send_exchange(&builder.verdict(Verdict::PassIssued).build())?;
        client.pass_cookie = Some(read_cookie(&redirect).to_owned());
    }
    let builder = client.generator.start_exchange(PASS_KIND).navigation();
    let exchange = builder.header("Cookie", client.pass_cookie.as_ref().unwrap()).build();
    client.send_exchange(&exchange).map(drop)
}

/// robotgate does not parse WebSocket frames, so the messages are unframed bytes.
fn run_websocket_scenario(client: &mut SoakClient) -> Result<(), ScenarioInterrupted> {
    let state = client.context.state;
    let upstream_generation = state.upstream_outages.get_generation();
    let upgrade = (client.generator.start_exchange("WebSocket: upgrade"))
        .response(ResponseMode::WebSocket, 0..1)
        .header("Connection", "Upgrade")
        .header("Upgrade", "websocket")
        .build();
    let result = client.send_exchange(&upgrade).and_then(|_| {
        let message_length = client.generator.random.sample_range(1..16_000);
        for message in generate_body(upgrade.plan.token, 5 * message_length).chunks(message_length)
        {
            client.echo_message(message, upstream_generation)?;
            state.statistics.lock().record_verified(WEBSOCKET_KIND, client.protocol);
            thread::sleep(Duration::from_millis(30));
        }
        Ok(())
    });
    client.disconnect();
    result
}
