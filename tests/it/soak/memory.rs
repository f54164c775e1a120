//! Checks that the memory of one server process does not grow.

use std::fs;

use crate::harness::TestServer;

/// A shorter lifetime ends before the caches and the ban table, whose entries last one minute,
/// reach their steady size.
const MIN_STEADY_STATE_SECONDS: usize = 180;
/// A debug build reaches about 150 MB.
const MAX_RSS_MEGABYTES: f64 = 400.0;

pub fn read_rss_megabytes(server: &TestServer) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.get_pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

fn compute_max(samples: &[f64]) -> f64 {
    samples.iter().copied().fold(0.0, f64::max)
}

fn compute_median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

/// `samples` has the RSS in megabytes for each second of one process.
pub fn verify_memory(samples: &[f64]) {
    let medians =
        Vec::from_iter(samples.rchunks_exact(samples.len() / 5).take(5).rev().map(compute_median));
    let max_rss = compute_max(samples);
    println!(
        "RSS in MB over {} s of the last process, median of each fifth: {medians:.1?}; maximum {max_rss:.1}",
        samples.len()
    );
    assert!(max_rss < MAX_RSS_MEGABYTES);
    if samples.len() >= MIN_STEADY_STATE_SECONDS {
        // The 10% margin covers the allocator, which grows in steps of several megabytes.
        let warm_peak_rss = compute_max(&samples[..samples.len() * 3 / 5]);
        assert!(medians[4] < warm_peak_rss * 1.1, "RSS grew from {warm_peak_rss:.1} MB");
    }
}
