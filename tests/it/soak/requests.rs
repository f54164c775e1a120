//! The kinds of single request that the clients send.

use std::{net::Ipv4Addr, ops::Range, time::Duration};

use super::{
    exchange::{ClientBehavior, Exchange, Verdict},
    origin::{OriginName, PLAN_HEADER, RESPONSE_DELAY, ResponseMode, ResponsePlan},
    random::{RandomGenerator, generate_body},
};
use crate::{challenge::client::build_navigation, harness::*};

pub const STAGING_TOKEN: &str = "a-token-for-the-soak-0123456789";
pub const CHALLENGE_HOST: &str = "challenge.example.com";
pub const RATE_LIMITED_HOST: &str = "rate-limited.example.com";

/// The low bits of a token are the client's sequence number, and the others are its index.
const SEQUENCE_NUMBER_BITS: u32 = 23;
const CLIENT_ADDRESS_COUNT: usize = 5000;
const SMALL_LENGTHS: Range<usize> = 0..2000;
const MEDIUM_LENGTHS: Range<usize> = 2000..70_000;
const LARGE_LENGTHS: Range<usize> = 200_000..1_000_000;

/// A name, a relative frequency, and a function that modifies a browser's request for a page.
pub type RequestKind = (&'static str, usize, fn(ExchangeBuilder) -> ExchangeBuilder);

/// Requests that leave an HTTP/1 connection open, and so can be pipelined.
pub const PIPELINE_KINDS: &[RequestKind] = &[
    ("browser", 16, |builder| builder),
    ("browser, disallowed URL", 4, |builder| builder.disallowed()),
    ("allowed crawler", 8, |builder| builder.user_agent(GOOGLEBOT)),
    ("robots.txt", 2, |builder| {
        builder.user_agent(GPTBOT).target("/robots.txt").verdict(Verdict::RobotsTxt)
    }),
    ("blocked crawler", 8, |builder| builder.violation(Verdict::Blocked)),
    ("blocked unknown crawler", 2, |builder| {
        let user_agent = format!("Acme{}Bot/1", builder.get_token() % 999);
        builder.violation(Verdict::Blocked).user_agent(&user_agent)
    }),
    ("logged crawler", 2, |builder| {
        builder.violation(Verdict::Logged).user_agent(GOOGLEBOT).host(RATE_LIMITED_HOST)
    }),
    ("allowed on a rate-limited site", 2, |builder| {
        builder.user_agent(GPTBOT).host(RATE_LIMITED_HOST)
    }),
    ("staging, with a token", 2, |builder| {
        builder.host("staging.example.com").header("X-Robotgate-Token", STAGING_TOKEN)
    }),
    ("staging, without a token", 2, |builder| {
        builder.host("staging.example.com").verdict(Verdict::AccessDenied)
    }),
    ("challenge flood", 12, |builder| builder.navigation().verdict(Verdict::Challenged)),
    ("HEAD", 3, |builder| builder.method("HEAD")),
    ("POST without a body", 2, |builder| builder.method("POST")),
    ("small upload", 3, |builder| builder.upload(1..2000, false)),
    ("status 304", 3, |builder| builder.response(ResponseMode::NotModified, 1..2000)),
    ("status 103", 2, |builder| builder.response(ResponseMode::EarlyHints, SMALL_LENGTHS)),
    ("medium response", 4, |builder| builder.response(ResponseMode::Length, MEDIUM_LENGTHS)),
    ("chunked response", 4, |builder| builder.response(ResponseMode::Chunked, 0..70_000)),
    ("delayed response", 4, |builder| builder.response(ResponseMode::Delayed, MEDIUM_LENGTHS)),
    ("origin: Connection: close", 2, |builder| {
        builder.response(ResponseMode::ConnectionClose, SMALL_LENGTHS)
    }),
    ("origin: valid after a fault", 6, |builder| {
        builder.fault(ResponseMode::Length, SMALL_LENGTHS)
    }),
    ("origin: unannounced close", 2, |builder| {
        builder.fault(ResponseMode::UnannouncedClose, SMALL_LENGTHS)
    }),
    ("origin: extra response", 2, |builder| builder.fault(ResponseMode::ExtraResponse, 0..1000)),
];

/// Requests that are too large to pipeline, or that may end an HTTP/1 connection.
pub const STANDALONE_KINDS: &[RequestKind] = &[
    ("upload with a length", 3, |builder| builder.upload(2000..300_000, false)),
    ("chunked upload", 3, |builder| builder.upload(1..300_000, true)),
    ("blocked upload", 2, |builder| {
        builder.violation(Verdict::Blocked).upload(MEDIUM_LENGTHS, false)
    }),
    ("large response", 2, |builder| builder.response(ResponseMode::Length, LARGE_LENGTHS)),
    ("large chunked response", 2, |builder| builder.response(ResponseMode::Chunked, LARGE_LENGTHS)),
    ("slow reader", 2, |builder| {
        let behavior = ClientBehavior::ReadSlowly(Duration::from_millis(200));
        builder.response(ResponseMode::Length, LARGE_LENGTHS).behavior(behavior)
    }),
    ("abort: during the upload", 2, |mut builder| {
        let behavior = ClientBehavior::AbortUpload(builder.sample_abort_delay());
        let is_chunked = builder.get_token().is_multiple_of(2);
        builder.upload(MEDIUM_LENGTHS, is_chunked).behavior(behavior)
    }),
    ("abort: before the head", 3, |mut builder| {
        let behavior = ClientBehavior::AbortBeforeHead(builder.sample_abort_delay());
        builder.response(ResponseMode::Delayed, SMALL_LENGTHS).behavior(behavior)
    }),
    ("abort: delayed body", 3, |builder| {
        let behavior = ClientBehavior::AbortAfterBytes(1);
        builder.response(ResponseMode::Delayed, MEDIUM_LENGTHS).behavior(behavior)
    }),
    ("abort: large body", 2, |builder| {
        let behavior = ClientBehavior::AbortAfterBytes(100_000);
        builder.response(ResponseMode::Length, LARGE_LENGTHS).behavior(behavior)
    }),
    ("abort: unbounded body", 2, |builder| {
        builder
            .response(ResponseMode::Unbounded, 0..1)
            .behavior(ClientBehavior::AbortAfterBytes(5000))
    }),
    ("origin: close-delimited", 2, |builder| {
        builder.fault(ResponseMode::CloseDelimited, 0..70_000)
    }),
    ("origin: truncated length", 2, |builder| {
        builder.fault(ResponseMode::TruncatedLength, MEDIUM_LENGTHS)
    }),
    ("origin: truncated chunks", 2, |builder| {
        builder.fault(ResponseMode::TruncatedChunked, MEDIUM_LENGTHS)
    }),
];

/// Generates one client's requests, each with a token that is unique in the run.
pub struct RequestGenerator {
    pub random: RandomGenerator,
    last_token: u32,
}

impl RequestGenerator {
    pub fn new(seed: u64, client_index: u32) -> Self {
        let last_token = client_index.strict_mul(1 << SEQUENCE_NUMBER_BITS);
        Self { random: RandomGenerator::new((seed, client_index)), last_token }
    }

    /// Starts with a browser's request for a small page. Browsers and crawlers share addresses, so
    /// an overly broad ban causes a wrong verdict.
    pub fn start_exchange(&mut self, kind: &'static str) -> ExchangeBuilder {
        self.last_token += 1;
        let token = self.last_token;
        let mut random = RandomGenerator::new(self.random.sample_range(0..usize::MAX));
        let address_index = random.sample_range(0..CLIENT_ADDRESS_COUNT) as u32;
        // Unique User-Agents keep each thread's identification cache full.
        let request = get(&format!("/page/{token}?a=b"))
            .user_agent(&format!("{CHROME}.{token}"))
            .forwarded_for(&Ipv4Addr::from_bits(0xc612_0000 + address_index).to_string());
        let body_length = random.sample_range(SMALL_LENGTHS);
        let exchange = Exchange {
            kind,
            request,
            verdict: Verdict::Passed,
            origin: OriginName::Primary,
            plan: ResponsePlan { token, mode: ResponseMode::Length, body_length, upload_length: 0 },
            behavior: ClientBehavior::ReadAll,
        };
        ExchangeBuilder { exchange, random }
    }

    /// Selects a kind from `tables`, in proportion to its frequency.
    pub fn sample_exchange(&mut self, tables: &[&[RequestKind]]) -> Exchange {
        let kinds = tables.iter().copied().flatten();
        let total_frequency = kinds.clone().map(|(_, frequency, _)| frequency).sum();
        let mut weighted_kinds = kinds.flat_map(|kind| std::iter::repeat_n(kind, kind.1));
        let (name, _, modify_request) =
            weighted_kinds.nth(self.random.sample_range(0..total_frequency)).unwrap();
        modify_request(self.start_exchange(name)).build()
    }
}

pub struct ExchangeBuilder {
    exchange: Exchange,
    random: RandomGenerator,
}

impl ExchangeBuilder {
    pub fn get_token(&self) -> u32 {
        self.exchange.plan.token
    }

    fn sample_abort_delay(&mut self) -> Duration {
        let max_microseconds = RESPONSE_DELAY.as_micros() as usize * 3 / 2;
        Duration::from_micros(self.random.sample_range(0..max_microseconds) as u64)
    }

    pub fn map_request(mut self, modify_request: impl FnOnce(Request) -> Request) -> Self {
        self.exchange.request = modify_request(self.exchange.request);
        self
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        self.map_request(|request| request.header(name, value))
    }

    pub fn host(self, host: &str) -> Self {
        self.map_request(|request| request.host(host))
    }

    pub fn user_agent(self, user_agent: &str) -> Self {
        self.map_request(|request| request.user_agent(user_agent))
    }

    pub fn forwarded_for(self, client_address: &str) -> Self {
        self.map_request(|request| request.forwarded_for(client_address))
    }

    pub fn target(self, target: &str) -> Self {
        self.map_request(|request| Request { target: target.to_owned(), ..request })
    }

    fn method(self, method: &str) -> Self {
        self.map_request(|request| Request { method: method.to_owned(), ..request })
    }

    fn disallowed(self) -> Self {
        let target = format!("/private/{}", self.get_token());
        self.target(&target)
    }

    /// Makes the request GPTBot's, for a disallowed URL.
    pub fn violation(self, verdict: Verdict) -> Self {
        self.disallowed().user_agent(GPTBOT).verdict(verdict)
    }

    /// Makes the request a navigation to a disallowed URL on the site with the challenge.
    pub fn navigation(self) -> Self {
        self.disallowed().map_request(|request| {
            let client_address = request.headers.get("x-forwarded-for").unwrap();
            build_navigation(&request.target).host(CHALLENGE_HOST).forwarded_for(client_address)
        })
    }

    pub fn verdict(mut self, verdict: Verdict) -> Self {
        self.exchange.verdict = verdict;
        self
    }

    fn behavior(mut self, behavior: ClientBehavior) -> Self {
        self.exchange.behavior = behavior;
        self
    }

    pub fn response(mut self, mode: ResponseMode, body_lengths: Range<usize>) -> Self {
        self.exchange.plan.mode = mode;
        self.exchange.plan.body_length = self.random.sample_range(body_lengths);
        self
    }

    fn fault(mut self, mode: ResponseMode, body_lengths: Range<usize>) -> Self {
        self.exchange.origin = OriginName::Faulty;
        self.host("faulty.example.com").response(mode, body_lengths)
    }

    fn upload(mut self, lengths: Range<usize>, is_chunked: bool) -> Self {
        self.exchange.plan.upload_length = self.random.sample_range(lengths);
        let body = generate_body(self.get_token(), self.exchange.plan.upload_length);
        if is_chunked {
            self.method("PUT").map_request(|request| request.chunked_body(body))
        } else {
            self.method("POST").map_request(|request| request.body(body))
        }
    }

    pub fn build(mut self) -> Exchange {
        if !self.exchange.verdict.can_forward() {
            self.exchange.plan.mode = ResponseMode::Unreachable;
        }
        let (token, plan) = (self.get_token(), serde_json::to_string(&self.exchange.plan).unwrap());
        self.header("X-Request-Id", &token.to_string()).header(PLAN_HEADER, &plan).exchange
    }
}
