//! A wait-free queue between two threads, whose reader sleeps while it is empty.
//!
//! Waking is `Thread::unpark`: one atomic swap, and a futex call only if the reader is asleep.
//! Its token outlasts a reader that is about to park, so no wake-up is lost.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::sync::{self, AtomicBool, OnceLock, Thread, fence, spsc};

/// How long a writer that may not drop anything sleeps on a full queue.
const FULL_PAUSE: Duration = Duration::from_micros(100);

#[derive(Default)]
struct Link {
    reader: OnceLock<Thread>,
    /// Set when either end is dropped, by a panic too, so that the other never waits for ever.
    closed: AtomicBool,
}

impl Link {
    fn wake(&self) {
        // Pairs with the fence in `Reader::wait`: either this sees the reader, or it sees the items.
        fence(Ordering::SeqCst);
        if let Some(reader) = self.reader.get() {
            reader.unpark();
        }
    }
}

/// Storage for `N - 1` items.
pub(super) struct Queue<T, const N: usize> {
    items: Box<spsc::Queue<T, N>>,
    link: Link,
}

impl<T, const N: usize> Queue<T, N> {
    pub fn new() -> Self {
        // A constant goes straight to the heap, and touches no stack of its size.
        Self { items: Box::new(const { spsc::Queue::new() }), link: Link::default() }
    }

    pub fn split(&mut self) -> (Writer<'_, T>, Reader<'_, T>) {
        let (producer, consumer) = self.items.split();
        (Writer { producer, link: &self.link }, Reader { consumer, link: &self.link })
    }
}

pub(super) struct Writer<'a, T> {
    producer: spsc::Producer<'a, T>,
    link: &'a Link,
}

impl<T> Writer<'_, T> {
    /// Adds `item` if there is room. The reader may not notice before [`Writer::wake`].
    #[inline]
    pub fn offer(&mut self, item: T) -> Result<(), T> {
        self.producer.enqueue(item)
    }

    /// Adds `item`, waiting for room unless the reader is gone.
    #[inline]
    pub fn push(&mut self, mut item: T) {
        while let Err(refused) = self.offer(item) {
            if self.is_closed() {
                return;
            }
            item = refused;
            self.wake();
            sync::sleep(FULL_PAUSE);
        }
    }

    pub fn wake(&self) {
        self.link.wake();
    }

    pub fn is_half_full(&self) -> bool {
        2 * self.producer.len() >= self.producer.capacity()
    }

    pub fn is_closed(&self) -> bool {
        self.link.closed.load(Ordering::Acquire)
    }
}

impl<T> Drop for Writer<'_, T> {
    fn drop(&mut self) {
        self.link.closed.store(true, Ordering::Release);
        self.wake();
    }
}

pub(super) struct Reader<'a, T> {
    consumer: spsc::Consumer<'a, T>,
    link: &'a Link,
}

impl<T> Reader<'_, T> {
    /// The next item, if there is one now.
    #[inline]
    pub fn poll(&mut self) -> Option<T> {
        self.consumer.dequeue()
    }

    /// Sleeps until there is an item. False if none will ever come.
    pub fn wait(&self) -> bool {
        self.wait_until(None)
    }

    /// As [`Reader::wait`], but also returns true at `deadline`.
    pub fn wait_until(&self, deadline: Option<Instant>) -> bool {
        self.link.reader.get_or_init(sync::current);
        fence(Ordering::SeqCst);
        loop {
            // Read first: whatever was added before the close is then visible below.
            let closed = self.is_closed();
            if self.consumer.ready() || closed {
                return self.consumer.ready();
            }
            match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
                None => sync::park(),
                Some(Duration::ZERO) => return true,
                Some(left) => sync::park_timeout(left),
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        self.link.closed.load(Ordering::Acquire)
    }
}

impl<T> Drop for Reader<'_, T> {
    fn drop(&mut self) {
        self.link.closed.store(true, Ordering::Release);
    }
}
