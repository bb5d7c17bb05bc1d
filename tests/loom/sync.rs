//! `runtime/src/pipeline/sync.rs` on loom. What loom lacks is modelled here, with no more ordering
//! than the real thing promises.

use std::sync::Arc;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};
use std::time::Duration;

pub use loom::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use loom::sync::{Condvar, Mutex};

use crate::sabotage::is_left_out;

#[track_caller]
pub fn fence(order: Ordering) {
    if !is_left_out() {
        loom::sync::atomic::fence(order);
    }
}

/// A thread's token. Loom's own `unpark` orders memory even for a thread that never parks.
#[derive(Clone, Default)]
pub struct Thread(Arc<(Mutex<bool>, Condvar)>);

impl Thread {
    #[track_caller]
    pub fn unpark(&self) {
        if !is_left_out() {
            *self.0.0.lock().unwrap() = true;
            self.0.1.notify_one();
        }
    }
}

pub fn current() -> Thread {
    loom::thread_local!(static CURRENT: Thread = Thread::default());
    CURRENT.with(Thread::clone)
}

pub fn park() {
    let (token, changed) = &*current().0;
    let mut token = token.lock().unwrap();
    while !std::mem::take(&mut *token) {
        token = changed.wait(token).unwrap();
    }
}

/// No time passes in a model, so a deadline cannot hide a lost wake-up.
pub fn park_timeout(_: Duration) {
    park();
}

pub fn sleep(_: Duration) {
    loom::thread::yield_now();
}

#[derive(Default)]
pub struct OnceLock<T> {
    is_set: AtomicBool,
    value: std::sync::OnceLock<T>,
}

impl<T> OnceLock<T> {
    pub fn get(&self) -> Option<&T> {
        self.is_set.load(Acquire).then(|| self.value.get())?
    }

    /// For one thread only, as a queue has one reader.
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let is_new = self.value.get().is_none();
        let value = self.value.get_or_init(make);
        if is_new {
            self.is_set.store(true, Release);
        }
        value
    }
}

/// `heapless::spsc`, whose atomics loom cannot see. Each end publishes its count.
pub mod spsc {
    use std::collections::VecDeque;
    use std::sync::Mutex;

    use loom::sync::atomic::AtomicUsize;

    use super::{Acquire, Relaxed, Release};

    pub struct Ring<T> {
        /// Behind a lock that loom does not know, so that it orders nothing.
        items: Mutex<VecDeque<T>>,
        added: AtomicUsize,
        taken: AtomicUsize,
        capacity: usize,
    }

    pub struct Queue<T, const N: usize>(Option<Ring<T>>);
    pub struct Producer<'a, T>(&'a Ring<T>);
    pub struct Consumer<'a, T>(&'a Ring<T>);

    impl<T, const N: usize> Queue<T, N> {
        pub const fn new() -> Self {
            Self(None)
        }

        pub fn split(&mut self) -> (Producer<'_, T>, Consumer<'_, T>) {
            let (items, added, taken) = Default::default();
            let ring = self.0.insert(Ring { items, added, taken, capacity: N - 1 });
            (Producer(ring), Consumer(ring))
        }
    }

    impl<T> Producer<'_, T> {
        pub fn enqueue(&mut self, item: T) -> Result<(), T> {
            let added = self.0.added.load(Relaxed);
            if added - self.0.taken.load(Acquire) == self.0.capacity {
                return Err(item);
            }
            self.0.items.lock().unwrap().push_back(item);
            self.0.added.store(added + 1, Release);
            Ok(())
        }

        pub fn len(&self) -> usize {
            self.0.added.load(Relaxed) - self.0.taken.load(Relaxed)
        }

        pub fn capacity(&self) -> usize {
            self.0.capacity
        }
    }

    impl<T> Consumer<'_, T> {
        pub fn dequeue(&mut self) -> Option<T> {
            let taken = self.0.taken.load(Relaxed);
            if taken == self.0.added.load(Acquire) {
                return None;
            }
            let item = self.0.items.lock().unwrap().pop_front();
            self.0.taken.store(taken + 1, Release);
            item
        }

        pub fn ready(&self) -> bool {
            self.0.taken.load(Relaxed) != self.0.added.load(Relaxed)
        }
    }
}
