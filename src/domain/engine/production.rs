//! Decisions for production sites. Checks run in order: exemptions, ban, impostor, trap, rules,
//! Crawl-delay, challenge, `rate_limits`.

use std::time::Duration;

use super::{
    asset::is_asset_request,
    context::DecisionContext,
    decision::{Basis, Decision, Outcome, Violation, ViolationAction, ViolationReason},
    request::DecisionRequest,
    selector::{GroupMatch, GroupSelector},
};
use crate::domain::{
    crawler::{CrawlDelaySupport, Identity, Kind, Purpose},
    limit::{BanRule, CrawlerBan, CrawlerKey, NameHash, Quota, RateLimitKey},
    policy::{Enforcement, EnforcementMode, ImpostorMode, ListHistory},
    robots::{RobotsPart, RobotsTxt},
};
use crate::support::time::{ClockReading, Timestamp};

/// The name under which all uncatalogued clients share one crawler quota, because a client can
/// generate a new name for each request. It is not a valid catalogue name.
const UNCATALOGUED_NAME: &str = "*";

impl<'a> DecisionContext<'a, '_> {
    pub(super) fn decide_production(&self, enforcement: &'a Enforcement) -> Decision<'a> {
        let mut decision = self.enforce_robots(enforcement);
        // A headless browser can violate a rule that is only logged. That violation remains the
        // basis unless the challenge refuses the request.
        let is_logged_violation =
            matches!(decision, Decision { outcome: Outcome::Pass, basis: Basis::Violation(_) });
        if (is_logged_violation || matches!(decision.basis, Basis::Browser | Basis::Allowed(_)))
            && let Some((outcome, challenge_match)) = self.decide_challenge(enforcement)
            && !(is_logged_violation && matches!(outcome, Outcome::Pass))
        {
            decision = Decision { outcome, basis: Basis::Challenge(challenge_match) };
        }
        self.apply_rate_limits(&enforcement.rate_limits, decision)
    }

    fn enforce_robots(&self, enforcement: &Enforcement) -> Decision<'a> {
        let DecisionRequest { target, agent, .. } = self.request;
        let is_impostor = self.attributes.identity == Identity::Impostor;
        let is_trap = enforcement.is_trap(target);
        if agent.kind() == Kind::Browser && !is_trap {
            return Decision::from_pass_basis(Basis::Browser);
        }
        if self.is_exempt(enforcement) {
            return Decision::from_pass_basis(Basis::Exempt);
        }
        let ban_rule = enforcement.ban_rule.as_ref().filter(|_| self.is_bannable());
        if let Some(expires_at) = self.find_ban_expiry(ban_rule.is_some()) {
            let violation = self.build_violation(ViolationReason::Ban, Outcome::Forbid);
            return build_ban_decision(violation, expires_at.duration_since(self.now));
        }
        if is_impostor && enforcement.impostors == ImpostorMode::Block {
            return self.build_violation_decision(ViolationReason::Impostor, Outcome::Forbid);
        }
        if is_trap && self.request.is_incidental {
            return Decision { outcome: Outcome::NotFound, basis: Basis::IncidentalTrap };
        }
        if is_trap {
            self.record_trapped_address(enforcement);
        }

        let is_wildcard_extended = enforcement.wildcard_kinds.contains(&agent.kind());
        let selector = GroupSelector { agent: *agent, is_wildcard_extended, is_impostor };
        let group_match = selector.match_target(self.policy.robots(), target);
        if group_match.is_allowed() {
            return self.decide_allowed_target(enforcement, &selector, group_match, is_trap);
        }
        let (reason, (outcome, exceeds_crawl_delay)) = if is_trap {
            (ViolationReason::Trap, (Outcome::NotFound, false))
        } else if get_part(group_match) == Some(&RobotsPart::Block) {
            (ViolationReason::Disallowed, (Outcome::Forbid, false))
        } else {
            (ViolationReason::Disallowed, self.enforce_disallowed_target(enforcement, &selector))
        };
        let has_grace = self.could_be_compliant(&selector, group_match)
            || self.has_missing_list_version(group_match);
        let violation = Violation {
            group_match,
            has_grace,
            exceeds_crawl_delay,
            ..self.build_violation(reason, outcome)
        };
        match ban_rule {
            Some(rule) if !has_grace && self.record_strike(rule) => {
                build_ban_decision(violation, rule.duration)
            }
            _ => Decision { outcome, basis: Basis::Violation(violation) },
        }
    }

    /// Decides a request that robots.txt allows for this client. Never records a strike.
    fn decide_allowed_target(
        &self,
        enforcement: &Enforcement,
        selector: &GroupSelector,
        group_match: GroupMatch<'a>,
        is_trap: bool,
    ) -> Decision<'a> {
        if is_trap {
            // No rule disallows the trap for this crawler, for example because it ignores `*`.
            let has_grace = selector.agent.kind() == Kind::Crawler && !selector.is_impostor;
            let violation = Violation {
                has_grace,
                ..self.build_violation(ViolationReason::Trap, Outcome::NotFound)
            };
            Decision { outcome: Outcome::NotFound, basis: Basis::Violation(violation) }
        } else if let Err(CrawlDelayError { retry_after, crawl_delay }) =
            self.check_crawl_delay(enforcement, selector)
        {
            let outcome = Outcome::Throttle(retry_after);
            let has_shorter_delay = |previous: &RobotsTxt| {
                selector
                    .find_crawl_delay(previous)
                    .is_none_or(|previous_delay| previous_delay < crawl_delay)
            };
            let has_grace = self.any_cacheable_version(has_shorter_delay);
            let violation = Violation {
                has_grace,
                exceeds_crawl_delay: true,
                ..self.build_violation(ViolationReason::CrawlDelay, outcome)
            };
            Decision { outcome, basis: Basis::Violation(violation) }
        } else if selector.is_impostor {
            self.build_violation_decision(ViolationReason::Impostor, Outcome::Pass)
        } else {
            Decision::from_pass_basis(Basis::Allowed(group_match))
        }
    }

    /// Returns whether a list's rule matched, and another replica served lists that this one never
    /// loaded.
    fn has_missing_list_version(&self, group_match: GroupMatch) -> bool {
        let key = ListHistory::derive_version_key(self.policy.key());
        matches!(get_part(group_match), Some(RobotsPart::List(_)))
            && self.tables.versions.has_missing_version(key, self.now)
    }

    /// Applies the enforcement mode, and then Crawl-delay, to a disallowed target. Returns the
    /// outcome, and whether Crawl-delay caused it.
    fn enforce_disallowed_target(
        &self,
        enforcement: &Enforcement,
        selector: &GroupSelector,
    ) -> (Outcome, bool) {
        let limit_result = match enforcement.select_mode(
            selector.agent,
            selector.is_impostor,
            &self.request.target,
        ) {
            EnforcementMode::Block => return (Outcome::Forbid, false),
            EnforcementMode::Limit => self.acquire_violation_quota(enforcement.quota),
            EnforcementMode::Log => Ok(()),
        };
        match limit_result.map(|()| self.check_crawl_delay(enforcement, selector)) {
            Err(retry_after) => (Outcome::Throttle(retry_after), false),
            Ok(Err(error)) => (Outcome::Throttle(error.retry_after), true),
            Ok(Ok(())) => (Outcome::Pass, false),
        }
    }

    fn acquire_violation_quota(&self, quota: Quota) -> Result<(), Duration> {
        let CrawlerKey { site, client, .. } = self.build_crawler_key();
        let catalogue_name = self.request.agent.entry().map(|entry| entry.name.as_str());
        let crawler = NameHash::from_name(catalogue_name.unwrap_or(UNCATALOGUED_NAME));
        let crawler_limit_key =
            RateLimitKey::Crawler { site, crawler, identity: self.attributes.identity };
        let crawler_quota = quota.scale_by(Enforcement::CRAWLER_QUOTA_FACTOR);
        self.tables.rates.try_acquire(
            [(RateLimitKey::Client { site, client }, quota), (crawler_limit_key, crawler_quota)],
            self.monotonic_now,
        )
    }

    /// Enforces Crawl-delay if the site enables it and the crawler supports the directive.
    fn check_crawl_delay(
        &self,
        enforcement: &Enforcement,
        selector: &GroupSelector,
    ) -> Result<(), CrawlDelayError> {
        if !enforcement.enforces_crawl_delay {
            return Ok(());
        }
        let max_delay = match selector.agent.entry().map(|entry| entry.crawl_delay) {
            Some(CrawlDelaySupport::Ignored) if !selector.is_impostor => return Ok(()),
            Some(CrawlDelaySupport::PagesOnly)
                if !selector.is_impostor && is_asset_request(self.request) =>
            {
                return Ok(());
            }
            Some(CrawlDelaySupport::Capped(max_delay)) => max_delay,
            _ => Duration::MAX,
        };
        let Some(crawl_delay) = selector.find_crawl_delay(self.policy.robots()) else {
            return Ok(());
        };
        // The tolerance absorbs network jitter.
        let interval = crawl_delay.min(max_delay);
        let quota = Quota { interval, tolerance: interval / 4 };
        let result = self.tables.rates.try_acquire(
            [(RateLimitKey::CrawlDelay(self.build_identity_key()), quota)],
            self.monotonic_now,
        );
        result.map_err(|retry_after| CrawlDelayError {
            retry_after: retry_after.saturating_add(quota.tolerance),
            crawl_delay,
        })
    }

    /// Returns whether a compliant crawler could have sent this request, either by following a
    /// recent robots.txt version or by not normalizing a crafted link.
    fn could_be_compliant(&self, selector: &GroupSelector, refusal: GroupMatch<'a>) -> bool {
        let (robots, target) = (self.policy.robots(), &self.request.target);
        selector.allows_refused_raw_target(robots, target, refusal)
            || self.any_cacheable_version(|previous| {
                selector.allows_raw_target(previous, target)
                    || selector.match_target(previous, target).is_allowed()
            })
    }

    /// Returns whether a version that a crawler may have cached from any replica could satisfy
    /// `predicate`.
    fn any_cacheable_version(&self, predicate: impl Fn(&RobotsTxt) -> bool) -> bool {
        self.policy.history().any_cacheable_version(self.now, predicate)
            || self.policy.history().lists.has_grace(self.request.agent, self.now)
            || self.tables.versions.has_missing_version(self.policy.key(), self.now)
    }

    /// A manual ban needs no ban rule, and also applies to an unverified search crawler.
    fn find_ban_expiry(&self, has_automatic_bans: bool) -> Option<Timestamp> {
        if has_automatic_bans {
            return self.tables.bans.find_expiry(&self.build_crawler_key(), self.now);
        }
        if self.attributes.identity == Identity::Verified
            || self.attributes.is_proxy
            || self.request.agent.kind() == Kind::Browser
        {
            return None;
        }
        self.tables.bans.find_manual_expiry(|| self.build_crawler_key(), self.now)
    }

    fn is_bannable(&self) -> bool {
        let agent = self.request.agent;
        let is_protected = match self.attributes.identity {
            Identity::Verified => true,
            Identity::Unverified => agent.purpose() == Purpose::Search,
            Identity::Impostor => false,
        };
        !is_protected && !self.attributes.is_proxy && agent.kind() != Kind::Browser
    }

    /// Records a strike and returns whether it resulted in a ban.
    fn record_strike(&self, rule: &BanRule) -> bool {
        let crawler_key = self.build_crawler_key();
        let build_ban = || CrawlerBan {
            site: self.policy.name().to_string(),
            client: crawler_key.client,
            crawler: self.get_crawler_name().into(),
            expires_at: self.now + rule.duration,
        };
        let now = ClockReading { wall: self.now, monotonic: self.monotonic_now };
        self.tables.record_strike(crawler_key, rule, now, build_ban)
    }
}

/// A request arrived `retry_after` before the end of the `crawl_delay` in robots.txt.
struct CrawlDelayError {
    retry_after: Duration,
    crawl_delay: Duration,
}

fn get_part(group_match: GroupMatch<'_>) -> Option<&RobotsPart> {
    group_match.rule?.part.as_deref()
}

fn build_ban_decision(violation: Violation, remaining_time: Duration) -> Decision {
    let violation = Violation {
        action: ViolationAction::Banned,
        remaining_ban_time: Some(remaining_time),
        ..violation
    };
    Decision { outcome: Outcome::Forbid, basis: Basis::Violation(violation) }
}
