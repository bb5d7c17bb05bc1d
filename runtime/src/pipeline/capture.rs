//! The capture thread, and what the threads tell each other besides their queues.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::time::Instant;

use super::queue::Writer;
use super::{BATCH, Counts, Source};
use crate::{Input, Time};

/// An input that changes nothing, and only makes the feature thread look at its orders.
pub(super) const NUDGE: Input = Input::Tick(Time::MIN);

#[derive(Default)]
pub(super) struct Shared {
    pub is_live: AtomicBool,
    pub is_interrupted: AtomicBool,
    /// Whether the caller has sent an order that the feature thread should be woken for.
    pub has_orders: AtomicBool,
    /// The period and lateness of all lanes' frames. The period is zero if they differ.
    pub period: AtomicI64,
    pub lateness: AtomicI64,
    /// When capture first read inputs that the feature thread has not begun on, or zero.
    pub read_at: AtomicU64,
    pub dropped_inputs: AtomicU64,
    pub dropped_frames: AtomicU64,
    pub late_samples: AtomicU64,
}

impl Shared {
    pub fn counts(&self, frames: u64) -> Counts {
        let [dropped_inputs, dropped_frames, late_samples] =
            [&self.dropped_inputs, &self.dropped_frames, &self.late_samples]
                .map(|count| count.load(Relaxed));
        Counts { frames, dropped_inputs, dropped_frames, late_samples }
    }

    /// The times from `time` on at which no frame can close.
    fn quiet_after(&self, time: Time) -> Range<Time> {
        let period = self.period.load(Relaxed);
        let into =
            time.checked_rem_euclid(period).filter(|&into| into >= self.lateness.load(Relaxed));
        into.map_or(0..0, |into| time..time.saturating_add(period - into))
    }
}

pub(super) fn capture<S: Source>(
    source: &mut S,
    mut queue: Writer<Input>,
    stop: &AtomicBool,
    shared: &Shared,
    origin: Instant,
) -> Result<(), S::Error> {
    let mut batch = Vec::with_capacity(BATCH + 1);
    // The feature thread sleeps through the quiet times.
    let (mut owes_gap, mut quiet) = (false, 0..0);
    loop {
        if stop.load(Relaxed) || queue.is_closed() {
            shared.is_interrupted.store(true, Relaxed);
            return Ok(());
        }
        let more = source.read(&mut batch);
        let is_live = source.is_live();
        shared.is_live.store(is_live, Relaxed);
        if shared.has_orders.load(Relaxed)
            && shared.has_orders.swap(false, std::sync::atomic::Ordering::Acquire)
        {
            batch.push(NUDGE);
        }
        let wake =
            !batch.iter().all(|input| input.time().is_some_and(|time| quiet.contains(&time)));
        if wake {
            quiet =
                batch.last().and_then(Input::time).map_or(0..0, |time| shared.quiet_after(time));
            let _ = shared.read_at.compare_exchange(
                0,
                origin.elapsed().as_nanos() as u64,
                Relaxed,
                Relaxed,
            );
        }
        for input in batch.drain(..) {
            owes_gap = owes_gap && queue.offer(Input::Gap).is_err();
            if !is_live {
                queue.push(input);
            } else if (owes_gap || queue.offer(input).is_err()) && input != NUDGE {
                shared.dropped_inputs.fetch_add(1, Relaxed);
                owes_gap = true;
            }
        }
        if wake || queue.is_half_full() {
            queue.wake();
        }
        if !matches!(more, Ok(true)) {
            // Ctrl-C also ends the program that feeds a pipe, so its end can be seen first.
            shared.is_interrupted.store(stop.load(Relaxed), Relaxed);
            return more.map(drop);
        }
    }
}
