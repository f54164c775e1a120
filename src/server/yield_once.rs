//! Cooperative yielding that batches work across connections.

use std::task::{Context, Poll};

/// Yields to the thread's other ready tasks. A busy thread then batches its reads, its decisions
/// and its writes, which improves CPU cache locality and wakes peers less often. Unlike Tokio's
/// `yield_now`, it makes no system call on an idle thread.
#[derive(Default)]
pub struct YieldOnce {
    has_yielded: bool,
}

impl YieldOnce {
    /// Alternates between `Pending` and `Ready`.
    pub fn poll(&mut self, cx: &mut Context) -> Poll<()> {
        self.has_yielded = !self.has_yielded;
        if !self.has_yielded {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

pub async fn yield_once() {
    let mut state = YieldOnce::default();
    std::future::poll_fn(|cx| state.poll(cx)).await;
}
