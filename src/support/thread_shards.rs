//! Mutable state that request threads update without writing to a common cache line.

use parking_lot::{Mutex, MutexGuard};
use thread_local::ThreadLocal;

/// One `T` for each thread that uses it. A shard outlives its thread, and a later thread reuses it.
#[derive(Debug, Default)]
pub struct ThreadShards<T: Send>(ThreadLocal<Shard<T>>);

/// Aligned to two cache lines, because some processors fetch them in pairs.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Shard<T>(Mutex<T>);

impl<T: Default + Send> ThreadShards<T> {
    /// Locks the calling thread's shard. Only [`Self::iter_locked`] can contend for it.
    #[inline]
    pub fn lock_local(&self) -> MutexGuard<'_, T> {
        self.0.get_or_default().0.lock()
    }

    /// Locks each shard in turn. Its thread may block until the guard is dropped.
    pub fn iter_locked(&self) -> impl Iterator<Item = MutexGuard<'_, T>> {
        self.0.iter().map(|shard| shard.0.lock())
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn each_thread_has_its_own_shard_that_outlives_it() {
        let shards = ThreadShards::<u32>::default();
        *shards.lock_local() += 1;
        thread::scope(|scope| scope.spawn(|| *shards.lock_local() += 10).join().unwrap());
        *shards.lock_local() += 1;
        let mut values = Vec::from_iter(shards.iter_locked().map(|value| *value));
        values.sort_unstable();
        assert_eq!(values, [2, 10]);
    }
}
