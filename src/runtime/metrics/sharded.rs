//! Counters and histograms that each thread updates in its own shard. A scrape adds the shards.

use std::{fmt, sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus_client::{
    encoding::{EncodeMetric, MetricEncoder, NoLabelSet},
    metrics::{MetricType, counter::ConstCounter},
};

use super::labels::Labels;
use crate::support::thread_shards::ThreadShards;

/// The inclusive upper bound of each bucket.
const LATENCY_BUCKET_SECONDS: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 10., 60., f64::INFINITY];

/// Identifies a series in the [`CounterFamily`] that returned it.
#[derive(Clone, Copy, Debug)]
pub struct SeriesIndex(usize);

/// Counters with `N` labels. A series takes eight bytes per thread. Clones share their values.
#[derive(Clone, Debug, Default)]
pub struct CounterFamily<const N: usize> {
    series: Arc<Mutex<HashMap<Labels<N>, SeriesIndex>>>,
    /// Indexed by [`SeriesIndex`].
    counts: Arc<ThreadShards<Vec<u64>>>,
}

impl<const N: usize> CounterFamily<N> {
    /// Finds or creates a series. Takes a process-wide lock, so callers cache the result.
    pub fn register_series(&self, labels: Labels<N>) -> SeriesIndex {
        let mut series = self.series.lock();
        let next_index = SeriesIndex(series.len());
        *series.entry(labels).or_insert(next_index)
    }

    pub fn increment_series(&self, SeriesIndex(index): SeriesIndex) {
        let mut counts = self.counts.lock_local();
        if counts.len() <= index {
            counts.resize(index + 1, 0);
        }
        counts[index] += 1;
    }
}

impl<const N: usize> EncodeMetric for CounterFamily<N> {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let series = self.series.lock().clone();
        let mut totals = vec![0; series.len()];
        for counts in self.counts.iter_locked() {
            add_counts(&mut totals, &counts);
        }
        for (labels, &SeriesIndex(index)) in &series {
            ConstCounter::new(totals[index]).encode(encoder.encode_family(labels)?)?;
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Counter
    }
}

/// A histogram with the buckets of `LATENCY_BUCKET_SECONDS`. Clones share their values.
#[derive(Clone, Debug, Default)]
pub struct LatencyHistogram(Arc<ThreadShards<Observations>>);

#[derive(Debug, Default)]
struct Observations {
    total_seconds: f64,
    /// Not cumulative.
    bucket_counts: [u64; LATENCY_BUCKET_SECONDS.len()],
}

impl LatencyHistogram {
    pub fn record_latency(&self, latency: Duration) {
        let seconds = latency.as_secs_f64();
        let index = LATENCY_BUCKET_SECONDS.partition_point(|&bound| bound < seconds);
        let mut observations = self.0.lock_local();
        observations.total_seconds += seconds;
        observations.bucket_counts[index] += 1;
    }
}

impl EncodeMetric for LatencyHistogram {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let Observations { mut total_seconds, mut bucket_counts } = Observations::default();
        for observations in self.0.iter_locked() {
            total_seconds += observations.total_seconds;
            add_counts(&mut bucket_counts, &observations.bucket_counts);
        }
        let buckets = Vec::from_iter(LATENCY_BUCKET_SECONDS.into_iter().zip(bucket_counts));
        let total_count = bucket_counts.iter().sum();
        encoder.encode_histogram::<NoLabelSet>(total_seconds, total_count, &buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}

fn add_counts(totals: &mut [u64], counts: &[u64]) {
    for (total, count) in totals.iter_mut().zip(counts) {
        *total += count;
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Barrier, thread};

    use prometheus_client::{
        encoding::text,
        metrics::{counter::Counter, family::Family, histogram::Histogram},
        registry::{Metric, Registry},
    };

    use super::*;
    use crate::runtime::metrics::labels::build_label;

    const THREAD_COUNT: usize = 4;

    /// Calls `record` with the index of each of `THREAD_COUNT` threads that exist at the same time.
    fn record_concurrently(record: impl Fn(usize) + Sync) {
        let (barrier, record) = (&Barrier::new(THREAD_COUNT), &record);
        thread::scope(|scope| {
            for thread_index in 0..THREAD_COUNT {
                scope.spawn(move || {
                    record(thread_index);
                    barrier.wait();
                });
            }
        });
    }

    fn render_lines(metric: impl Metric) -> Vec<String> {
        let (mut registry, mut output) = (Registry::default(), String::new());
        registry.register("name", "Help", metric);
        text::encode(&mut output, &registry).unwrap();
        output.lines().map(String::from).collect()
    }

    #[test]
    fn counters_render_like_those_of_prometheus_client() {
        let (actual, expected) = (CounterFamily::default(), Family::<_, Counter>::default());
        record_concurrently(|thread_index| {
            for index in 0..500 {
                let site = format!("\"{}", index % (3 + 5 * thread_index));
                let labels = [build_label("site", &site)];
                expected.get_or_create(&labels).inc();
                actual.increment_series(actual.register_series(labels));
            }
        });
        let mut outputs = [render_lines(actual), render_lines(expected)];
        for lines in &mut outputs {
            lines.sort_unstable();
        }
        assert_eq!(outputs[0], outputs[1]);
    }

    #[test]
    fn histogram_renders_like_that_of_prometheus_client() {
        let create_pair = || (LatencyHistogram::default(), Histogram::new(LATENCY_BUCKET_SECONDS));
        // Sums of these values are exact in any order.
        let (actual, expected) = create_pair();
        record_concurrently(|thread_index| {
            for seconds in [0., 0.125, 0.25, 1., 2.5, 60., 61., thread_index as f64] {
                actual.record_latency(Duration::from_secs_f64(seconds));
                expected.observe(seconds);
            }
        });
        assert_eq!(render_lines(actual), render_lines(expected));

        let (actual, expected) = create_pair();
        for latency in [999, 1000, 1001, 2500, 5000, 10_001, 50_000].map(Duration::from_micros) {
            actual.record_latency(latency);
            expected.observe(latency.as_secs_f64());
        }
        assert_eq!(render_lines(actual), render_lines(expected));
    }
}
