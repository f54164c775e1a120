//! The HTML report that the admin listener serves.

use askama::Template;
use indicatif::HumanDuration;

use super::{
    chart::Chart,
    formatting,
    live_report::{LiveReport, ServerStatus},
    query::ReportQuery,
};
use crate::{
    domain::limit::{ChallengeActivity, CrawlerBan},
    runtime::stats::{MAX_REFUSALS, Period, Refusal, TrafficSummary},
    support::text::EscapedText,
};

#[derive(Template)]
#[template(path = "live.html", config = "src/runtime/report/askama.toml")]
struct LivePage<'a> {
    summary: &'a TrafficSummary,
    chart: Chart,
    status: &'a ServerStatus,
    query: &'a ReportQuery,
    refusals: &'a [Refusal],
    warnings: Vec<String>,
}

impl LivePage<'_> {
    fn format_remaining_time(&self, ban: &CrawlerBan) -> HumanDuration {
        HumanDuration(ban.expires_at.duration_since(self.status.now.wall))
    }

    fn format_active_time(&self, activity: &ChallengeActivity) -> HumanDuration {
        HumanDuration(self.status.now.monotonic.duration_since(activity.started_at))
    }

    /// The result of a search is not refreshed, because the refusal could be evicted.
    fn is_refreshing(&self) -> bool {
        self.query.refresh_seconds > 0 && self.query.stats.request_id.is_none()
    }

    fn is_selected_site(&self, name: &str) -> bool {
        self.query.stats.site.as_deref() == Some(name)
    }

    /// Returns the value, the label and the selection state of each option.
    fn list_period_options(&self) -> [(&'static str, &'static str, bool); 4] {
        Period::ALL.map(|period| {
            let label = match period {
                Period::Hour => "Last hour",
                Period::Day => "Last 24 hours",
                Period::Week => "Last 7 days",
                Period::Month => "Last 30 days",
            };
            (period.as_str(), label, period == self.query.stats.period)
        })
    }
}

/// Renders a self-contained HTML page with no scripts or external resources.
pub fn render_live_page(report: &LiveReport) -> String {
    let LiveReport { query, snapshot, status } = report;
    let (summary, refusals) = (&snapshot.summary, &snapshot.refusals);
    let chart = Chart::new(&summary.timeline, summary.bucket_width);
    LivePage { summary, chart, status, query, refusals, warnings: report.list_warnings() }
        .to_string()
}

fn describe_refusal(refusal: &Refusal) -> String {
    match (&refusal.rule, refusal.status) {
        (Some(rule), _) => formatting::format_rule(rule),
        (None, 404) => "trap path".into(),
        (None, 429) => "rate limit".into(),
        (None, _) => "access denied".into(),
    }
}

/// Splits `text` into lines, and escapes control and bidirectional characters in each.
fn escape_lines(text: &str) -> impl Iterator<Item = EscapedText<'_>> {
    text.lines().map(EscapedText)
}

#[cfg(test)]
mod tests {
    use std::{net::IpAddr, sync::Arc, time::Duration};

    use super::*;
    use crate::{
        domain::{
            crawler::Identity,
            engine::{DecisionRequest, RequestAttributes, decide},
            limit::{BanSelection, LimitTables},
            policy::{Enforcement, SitePolicy},
            robots::{RobotsTxt, Target},
        },
        runtime::{
            reload_status::ReloadStatus,
            stats::{LiveStats, RequestRecord},
        },
        support::time::Timestamp,
        test_support::{GOOGLEBOT, ROBOTS_TXT, TestDirectory, run_chromium},
    };

    const INJECTED_MARKUP: &str = "<script>alert(1)</script><img/src=x>";

    fn render_page(stats: &LiveStats, status: ServerStatus) -> String {
        let query = ReportQuery::default();
        let snapshot = stats.build_snapshot(&query.stats, status.now.wall);
        render_live_page(&LiveReport { query, snapshot, status })
    }

    fn render_page_with_ban_and_reload_error() -> String {
        let now = Timestamp(1_772_323_200_000_000_000);
        let ban = CrawlerBan {
            site: "shop".into(),
            client: "2001:db8::1".parse::<IpAddr>().unwrap().into(),
            crawler: INJECTED_MARKUP.into(),
            expires_at: now + Duration::from_mins(30),
        };
        let error =
            format!("robots.txt:2: {INJECTED_MARKUP}\x1b\nhelp: {}", "long-word".repeat(40));
        let reload = ReloadStatus {
            timestamp: now,
            errors: vec![error],
            keys_requiring_restart: vec!["listen", "threads"],
        };
        let status = ServerStatus {
            bans: BanSelection { latest: vec![ban], total_count: 1 },
            reload,
            now: now.into(),
            ..Default::default()
        };
        render_page(&LiveStats::new(None), status)
    }

    #[test]
    fn escapes_untrusted_text_and_loads_no_resources() {
        let page = render_page_with_ban_and_reload_error();
        assert!(page.contains("alert(1)"));
        for forbidden in ["<script", "<img", "\x1b", "://", "url(", "@import"] {
            assert!(!page.contains(forbidden), "unexpected {forbidden} in {page}");
        }
    }

    #[test]
    fn shows_bans_and_last_reload() {
        let page = render_page_with_ban_and_reload_error();
        for expected in
            ["2001:db8::/64", "30 minutes", "1 Mar 2026 00:00 UTC was rejected", "robots.txt:2"]
        {
            assert!(page.contains(expected), "expected {expected} in {page}");
        }
        let empty_page = render_page(&LiveStats::new(None), ServerStatus::default());
        assert!(empty_page.contains("without errors") && empty_page.contains("No violations"));
    }

    #[test]
    fn excludes_impostor_and_grace_violations_from_compliance() {
        let robots = Arc::new(RobotsTxt::new(ROBOTS_TXT));
        let site = SitePolicy::new_dry_run(robots, Enforcement::default());
        let (tables, stats) = (LimitTables::default(), LiveStats::new(None));
        for (url, identity) in
            [("/x/../private", Identity::Verified), ("/private", Identity::Impostor)]
        {
            let request = DecisionRequest {
                target: Target::from_url(url),
                agent: site.catalogue().identify_agent(GOOGLEBOT.as_bytes()),
                client_address: [192, 0, 2, 1].into(),
                is_incidental: false,
            };
            let attributes = RequestAttributes { identity, ..RequestAttributes::default() };
            let decision = decide(&site, &request, attributes, &tables, Timestamp(0));
            stats.record_request(&RequestRecord {
                timestamp: Timestamp(0),
                site: &site,
                request: &request,
                decision: &decision,
                response_bytes: 0,
                logged_client: None,
            });
        }
        let page = render_page(&stats, ServerStatus::default());
        let rows: Vec<_> = page.split(r#"<th scope="row">Googlebot"#).skip(1).collect();
        assert!(rows[0].contains("impostors") && rows[0].contains("<b>0%</b>"), "{page}");
        assert!(rows[1].contains("1 with grace") && rows[1].contains("<b>100%</b>"), "{page}");
    }

    #[test]
    #[ignore = "needs chromium; .ci/run runs it"]
    fn fits_phone_and_desktop_widths_in_light_and_dark_mode() {
        let page = render_page_with_ban_and_reload_error();
        let directory = TestDirectory::with_files(&[("report.html", &page)]);
        let path =
            directory.write("frames.html", include_str!("../../../tests/it/report_layout.html"));
        for (color_scheme, background) in [(1, "rgb(245, 246, 248)"), (0, "rgb(14, 17, 22)")] {
            let scheme_flag = format!("--blink-settings=preferredColorScheme={color_scheme}");
            let flags = ["--allow-file-access-from-files", &scheme_flag];
            let measurements = run_chromium(&format!("file://{}", path.display()), &flags);
            for width in [340, 1280] {
                let expected = format!("{width} fits escaped {background} empty");
                assert!(measurements.contains(&expected), "expected {expected} in {measurements}");
            }
        }
    }
}
