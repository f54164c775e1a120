//! One request, its expected response, and the comparison with the actual response.

use std::time::Duration;

use super::{
    origin::{ECHO_HEADER, OriginName, ResponseMode, ResponsePlan, format_echo},
    random::verify_body_prefix,
};
use crate::{challenge::client::is_challenge_page, harness::*};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Passed,
    RobotsTxt,
    /// Rejected by the staging site, without an event.
    AccessDenied,
    Challenged,
    /// The redirect that follows a click on the challenge's button.
    PassIssued,
    Logged,
    /// Forwarded while within the rate limit, and otherwise rejected.
    Limited,
    Blocked,
}

impl Verdict {
    pub fn can_forward(self) -> bool {
        matches!(self, Self::Passed | Self::Logged | Self::Limited)
    }

    pub fn is_violation(self) -> bool {
        matches!(self, Self::Logged | Self::Limited | Self::Blocked)
    }
}

/// An abort closes an HTTP/1 connection, or resets an HTTP/2 stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClientBehavior {
    ReadAll,
    /// Waits for this duration between the head and the body.
    ReadSlowly(Duration),
    /// Sends half of the request body, and aborts after this duration.
    AbortUpload(Duration),
    /// Aborts after this duration without reading.
    AbortBeforeHead(Duration),
    /// Aborts once it has read this number of body bytes.
    AbortAfterBytes(usize),
}

pub struct Exchange {
    /// The kind of traffic under which a verified response is counted.
    pub kind: &'static str,
    pub request: Request,
    pub verdict: Verdict,
    pub origin: OriginName,
    pub plan: ResponsePlan,
    pub behavior: ClientBehavior,
}

#[derive(Debug, PartialEq)]
pub enum Termination {
    Complete,
    AbortedByClient,
    /// The server closed the connection or reset the stream.
    Disconnected(String),
    /// A timeout or invalid framing, which is never expected.
    Failed(String),
}

pub struct Received {
    /// The head, and the part of the body that arrived.
    pub response: Option<Response>,
    pub termination: Termination,
}

/// The disruptions that overlapped an exchange.
#[derive(Clone, Copy, Debug)]
pub struct Disruptions {
    pub has_upstream_outage: bool,
    pub has_restart: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Verified,
    OutageFailure,
    RestartFailure,
}

impl Exchange {
    /// Compares `received` with the expected response. An origin outage permits a 502 or a
    /// disconnection. A restart permits only a disconnection before the response starts.
    pub fn verify_response(
        &self,
        Received { response, termination }: &Received,
        Disruptions { has_upstream_outage, has_restart }: Disruptions,
    ) -> Result<Outcome, String> {
        let is_truncated = self.plan.mode.is_truncated();
        if let Some(response) = response {
            self.verify_recipient(response)?;
            if response.status == 502 && self.verdict.can_forward() {
                if is_truncated {
                    return Ok(Outcome::Verified);
                } else if has_upstream_outage && self.origin == OriginName::Primary {
                    return Ok(Outcome::OutageFailure);
                }
            }
            let is_complete = *termination == Termination::Complete;
            if response.headers.get(ECHO_HEADER).is_some() {
                self.verify_origin_response(response, is_complete)?;
            } else {
                self.verify_local_response(response, is_complete)?;
            }
        }
        match termination {
            Termination::Complete | Termination::AbortedByClient => Ok(Outcome::Verified),
            Termination::Disconnected(_) if has_restart && response.is_none() => {
                Ok(Outcome::RestartFailure)
            }
            Termination::Disconnected(_) if is_truncated => Ok(Outcome::Verified),
            Termination::Disconnected(_) if has_upstream_outage => Ok(Outcome::OutageFailure),
            _ => Err("incomplete response".to_owned()),
        }
    }

    fn verify_recipient(&self, response: &Response) -> Result<(), String> {
        for (name, expected) in [
            (ECHO_HEADER, format_echo(self.origin, &self.request)),
            ("X-Request-Id", self.plan.token.to_string()),
        ] {
            if response.headers.get_all(name).iter().any(|actual| *actual != expected) {
                return Err(format!("response for the wrong client: expected {name}: {expected}"));
            }
        }
        Ok(())
    }

    fn verify_origin_response(&self, response: &Response, is_complete: bool) -> Result<(), String> {
        let ResponsePlan { token, mode, body_length, .. } = self.plan;
        if !self.verdict.can_forward() || response.status != mode.get_status() {
            return Err("wrong verdict or status".to_owned());
        }
        verify_body_prefix(token, &response.body)?;
        let has_body = self.request.method != "HEAD" && response.status == 200;
        let expected_length = if has_body { body_length } else { 0 };
        if is_complete
            && (mode == ResponseMode::Unbounded || response.body.len() != expected_length)
        {
            return Err(format!("wrong body length: expected {expected_length}"));
        }
        Ok(())
    }

    fn verify_local_response(&self, response: &Response, is_complete: bool) -> Result<(), String> {
        let is_expected = match (self.verdict, response.status) {
            (Verdict::RobotsTxt, 200) => !is_complete || response.to_text().starts_with(ROBOTS_TXT),
            (Verdict::Challenged, 403) => !is_complete || is_challenge_page(response),
            (Verdict::PassIssued, 303) => {
                response.headers.get("location") == Some(&self.request.target)
            }
            (Verdict::AccessDenied | Verdict::Blocked, 403) | (Verdict::Limited, 429) => {
                response.headers.get("x-request-id").is_some()
            }
            _ => false,
        };
        if is_expected { Ok(()) } else { Err("wrong verdict or status".to_owned()) }
    }

    pub fn describe_failure(&self, Received { response, termination }: &Received) -> String {
        let Self { kind, request, verdict, plan, behavior, .. } = self;
        let actual = response.as_ref().map_or("no response".to_owned(), |response| {
            format!(
                "{} {:?} and {} bytes",
                response.status,
                response.headers.0,
                response.body.len()
            )
        });
        format!(
            "{kind}: {} {} {verdict:?} {plan:?} {behavior:?}; got {actual}, {termination:?}",
            request.method, request.target
        )
    }
}
