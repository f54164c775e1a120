//! Arguments, input files and output of `robotgate replay`.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, BufWriter, IsTerminal, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};

use super::{
    comparison::BaselineComparison,
    log_parser::{LogFormat, LogReader},
    render::{render_html, write_text},
    replayer::Replayer,
    report::ReplayReport,
    site_resolver::SiteResolver,
};
use crate::{
    domain::{
        policy::{Enforcement, EnforcementMode, HostPattern, SitePolicy},
        robots::{RobotsTxt, validator::RobotsValidator},
    },
    runtime::{
        config::{Config, RobotsSource},
        loader::load_stateless,
    },
    services::ip_list::{DenyList, IpListItem, IpListRegistry, IpRanges, TrustedProxies},
    support::{fs::read_file, value::ParseValueError},
};

/// Evaluate access logs against a robots.txt, and report violations and would-be rejections
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("policy").required(true))]
pub struct Args {
    /// Access logs of a web server, load balancer or CDN, plain or gzipped, in any order; - is stdin
    #[arg(value_name = "LOG", default_value = "-")]
    logs: Vec<PathBuf>,
    /// The robots.txt to evaluate requests against: a file or a URL
    #[arg(long, value_name = "FILE", group = "policy")]
    robots: Option<RobotsSource>,
    /// The enforcement mode to simulate
    #[arg(long, value_enum, default_value = "block", conflicts_with = "config")]
    enforce: EnforcementMode,
    /// Evaluate against a config, including its sites, exemptions, rate limits and bans
    #[arg(long, value_name = "FILE", group = "policy")]
    config: Option<PathBuf>,
    /// Also list the requests for which this older robots.txt gives a different result
    #[arg(long, value_name = "OLD_ROBOTS")]
    against: Option<RobotsSource>,
    /// Evaluate only requests for this host; lines without a host field are attributed to it
    #[arg(long, value_name = "NAME", value_parser = parse_exact_host)]
    host: Option<String>,
    /// An nginx log_format string, for logs whose format is not detected
    #[arg(long, value_name = "FORMAT", allow_hyphen_values = true)]
    log_format: Option<LogFormat>,
    /// Networks of the proxies whose logged X-Forwarded-For header is trusted
    #[arg(long, value_name = "NETWORKS", value_delimiter = ',', conflicts_with = "config")]
    trusted_proxies: Vec<IpListItem>,
    /// Output format
    #[arg(long, value_enum, default_value = "text")]
    format: ReportFormat,
    /// Also write the report to FILE as a self-contained HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReportFormat {
    /// Human-readable text
    Text,
    /// One JSON object
    Json,
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    if let Some(path) = &args.html {
        validate_html_path(path)?;
    }
    deduplicate_paths(&mut args.logs);
    let report = match (&args.robots, &args.config) {
        (Some(source), _) => replay_with_robots(&args, source)?,
        (None, config_path) => {
            let config_path = config_path.as_deref().context("--robots or --config is required")?;
            let config = load_stateless(&Config::from_file(config_path)?)?;
            replay_with_sites(
                &args,
                config_path.display().to_string(),
                &config,
                &config.trusted_proxies,
            )?
        }
    };
    // Write the HTML first, because a reader such as `head` may close stdout. Defer its error, so
    // that the report of a long run is still printed.
    let html_result = match &args.html {
        Some(path) => fs::write(path, render_html(&report))
            .with_context(|| format!("cannot write {}", path.display())),
        None => Ok(()),
    };
    let mut stdout = BufWriter::new(io::stdout().lock());
    match args.format {
        ReportFormat::Text => write_text(&mut stdout, &report)?,
        ReportFormat::Json => writeln!(stdout, "{}", serde_json::to_string(&report)?)?,
    }
    stdout.flush()?;
    html_result?;
    let mut messages: Vec<_> = report.log_errors.iter().map(ToString::to_string).collect();
    if report.has_only_skipped_lines() {
        messages.push("no log line could be evaluated".into());
    }
    ensure!(messages.is_empty(), "{}", messages.join("; "));
    Ok(ExitCode::SUCCESS)
}

/// Fails if `path` is an existing non-HTML file. Otherwise `--html *.log`, a typo for
/// `--html report.html *.log`, would overwrite a log.
fn validate_html_path(path: &Path) -> anyhow::Result<()> {
    let has_html_extension =
        path.extension().is_some_and(|extension| extension == "html" || extension == "htm");
    let is_empty_or_html =
        || read_file(path).is_ok_and(|content| content.is_empty() || content.starts_with(b"<!"));
    ensure!(
        !path.is_file() || has_html_extension || is_empty_or_html(),
        "--html would overwrite {}, which is not an HTML file\n\
         help: specify a new file, such as report.html",
        path.display()
    );
    Ok(())
}

/// Deduplicates by inode, because overlapping globs and symlinks such as `current.log` refer to
/// the same file.
fn deduplicate_paths(paths: &mut Vec<PathBuf>) {
    let mut seen = HashSet::new();
    paths.retain(|path| {
        let file_id = fs::metadata(path).map(|metadata| (metadata.dev(), metadata.ino()));
        seen.insert(file_id.map_err(|_| path.clone()))
    });
}

/// Accepts any content from `source`, and reports validation errors as warnings.
fn replay_with_robots(args: &Args, source: &RobotsSource) -> anyhow::Result<ReplayReport> {
    let robots = Arc::new(read_robots(source)?);
    let validation_errors = RobotsValidator::default().find_errors(&robots);
    let no_groups_warning = build_no_groups_warning(source, &robots);
    let enforcement = Enforcement { default_mode: args.enforce, ..Enforcement::default() };
    let site = SitePolicy::new_dry_run(robots, enforcement);
    let trusted_proxies =
        TrustedProxies::new(&args.trusted_proxies, Path::new(""), &IpListRegistry::default())
            .context("invalid --trusted-proxies")?;
    let mut report = replay_with_sites(args, source.to_string(), &site, &trusted_proxies)?;
    report.warnings.extend(no_groups_warning);
    for error in validation_errors {
        report.warnings.push(format!("`serve` would reject {source}: {error}."));
    }
    if let [first_host, second_host] = report.sample_hosts.as_slice() {
        report.warnings.push(format!(
            "The logs contain multiple hosts, such as {first_host} and {second_host}, and all were \
             evaluated against one robots.txt. Select one with --host."
        ));
    }
    Ok(report)
}

fn replay_with_sites(
    args: &Args,
    policy_name: String,
    sites: &dyn SiteResolver,
    trusted_proxies: &TrustedProxies,
) -> anyhow::Result<ReplayReport> {
    let host = args.host.as_deref();
    if let Some(host) = host {
        ensure!(sites.resolve_host(host).is_some(), "no site in {policy_name} matches host {host}");
    }
    ensure!(
        args.against.is_none() || host.is_some() || sites.get_single_site().is_some(),
        "{policy_name} has multiple sites\nhelp: select the site for --against with --host"
    );
    let (mut comparison, mut no_groups_warning) = (None, None);
    if let Some(baseline_source) = &args.against {
        let baseline = read_robots(baseline_source)?;
        no_groups_warning = build_no_groups_warning(baseline_source, &baseline);
        comparison = Some(BaselineComparison::new(baseline_source.to_string(), baseline));
    }
    let ip_list_warnings = download_ip_lists(trusted_proxies, sites);
    let progress_bar = create_progress_bar(&args.logs)?;
    // The merge keeps every log open. If the limit is still too low, `open_log` reports the error.
    let _ = getrlimit(RLIMIT_NOFILE)
        .and_then(|(_, hard_limit)| setrlimit(RLIMIT_NOFILE, hard_limit, hard_limit));
    let mut readers = Vec::new();
    for path in &args.logs {
        readers.push_mut(open_log(path, &progress_bar)?).set_log_format(args.log_format.clone());
    }
    let replayer = Replayer::new(sites, trusted_proxies, host, comparison);
    let mut report = replayer.replay_logs(policy_name, readers)?;
    report.warnings.extend(ip_list_warnings);
    report.warnings.extend(no_groups_warning);
    Ok(report)
}

/// Waits for the lists that are URLs. Returns a warning for each key whose list does not load.
fn download_ip_lists(trusted_proxies: &TrustedProxies, sites: &dyn SiteResolver) -> Vec<String> {
    let deny_ranges = Vec::from_iter(sites.list_deny_lists().into_iter().map(DenyList::as_ranges));
    IpRanges::wait_until_loaded(&[&deny_ranges[..], &[trusted_proxies.as_ranges()]].concat());
    let format_warning = |list: &str, effect: &str| {
        format!(
            "{list} did not load within {:?}, so its addresses were {effect}. Save the list, and \
             refer to it as file:PATH.",
            IpRanges::LOAD_TIMEOUT
        )
    };
    let mut warnings = Vec::new();
    if !trusted_proxies.is_loaded() {
        warnings.push(format_warning("A list of trusted proxies", "treated as clients"));
    }
    if !deny_ranges.iter().all(|ranges| ranges.is_loaded()) {
        warnings.push(format_warning("A `deny` list", "not refused"));
    }
    warnings
}

/// The bar counts bytes before decompression, and is drawn only if stderr is a terminal.
fn create_progress_bar(paths: &[PathBuf]) -> anyhow::Result<ProgressBar> {
    let file_sizes = paths.iter().map(|path| {
        fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|metadata| metadata.len())
    });
    let (bar, template) = match file_sizes.sum() {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes} read"),
    };
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}

fn open_log(path: &Path, progress_bar: &ProgressBar) -> anyhow::Result<LogReader> {
    if path == Path::new("-") {
        ensure!(
            !io::stdin().is_terminal(),
            "no access log to read\nhelp: pass a file, or pipe a log to stdin"
        );
        return LogReader::new("stdin".into(), progress_bar.wrap_read(io::stdin()))
            .context("cannot read stdin");
    }
    File::open(path)
        .and_then(|file| LogReader::new(path.display().to_string(), progress_bar.wrap_read(file)))
        .with_context(|| format!("cannot read {}", path.display()))
}

fn read_robots(source: &RobotsSource) -> anyhow::Result<RobotsTxt> {
    let bytes = match source {
        RobotsSource::File(path) => {
            read_file(path).with_context(|| format!("cannot read {source}"))?
        }
        RobotsSource::Url(_) => source.read_bytes()?,
    };
    Ok(RobotsTxt::from_bytes(&bytes))
}

/// Any text parses as a robots.txt, so a wrong `source` would otherwise silently report no violations.
fn build_no_groups_warning(source: &RobotsSource, robots: &RobotsTxt) -> Option<String> {
    let help = "so it allows everything. Check that it is a robots.txt.";
    (robots.groups().iter().len() == 0)
        .then(|| format!("{source} has no `User-agent` group, {help}"))
}

fn parse_exact_host(text: &str) -> Result<String, ParseValueError> {
    match text.parse() {
        Ok(HostPattern::Exact(name)) => Ok(name),
        _ => Err(ParseValueError::new("expected one host name, such as www.example.com")),
    }
}
