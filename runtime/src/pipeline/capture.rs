//! The capture thread, and what the threads tell each other besides their queues.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Instant;

use super::queue::Writer;
use super::sync::{AtomicBool, AtomicI64, AtomicU64};
use super::{BATCH, Counts, Source};
use crate::{Input, Time};

/// An input that changes nothing, and only makes the feature thread look at its orders.
const NUDGE: Input = Input::Tick(Time::MIN);

#[derive(Default)]
pub(super) struct Shared {
    pub is_live: AtomicBool,
    pub is_interrupted: AtomicBool,
    /// Whether the caller has gone, so that no result will be taken.
    pub is_left: AtomicBool,
    /// Whether the caller has sent an order that the feature thread should be woken for.
    has_orders: AtomicBool,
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

    /// Has capture wake the feature thread, for the orders that were sent before this.
    pub fn ask_for_nudge(&self) {
        // Capture asks too, and a plain store of its own would hide the caller's release from it.
        self.has_orders.swap(true, Release);
    }

    /// What can close no frame, once the feature thread has seen `time`.
    fn quiet_after(&self, time: Time) -> Quiet {
        let [period, lateness] = [&self.period, &self.lateness].map(|it| it.load(Relaxed));
        let Some(into) = time.checked_rem_euclid(period) else { return Quiet::default() };
        let until = |length| time..time.saturating_add(length);
        if into < lateness {
            Quiet { samples: 0..0, ticks: until(lateness - into) }
        } else {
            Quiet { samples: until(period - into), ticks: until(period - into + lateness) }
        }
    }
}

/// The times at which an input cannot close a frame. A sample can from the frame's end on, and a
/// tick only once the frame's lateness is over.
#[derive(Default)]
struct Quiet {
    samples: Range<Time>,
    ticks: Range<Time>,
}

impl Quiet {
    fn holds(&self, input: &Input) -> bool {
        match input {
            Input::Sample { time, .. } => self.samples.contains(time),
            Input::Tick(time) => self.ticks.contains(time),
            Input::Gap => false,
        }
    }
}

/// Capture's end of the queue of inputs.
struct Inlet<'a> {
    queue: Writer<'a, Input>,
    shared: &'a Shared,
    /// Whether something was lost since the last input that was passed on.
    owes_gap: bool,
}

impl Inlet<'_> {
    fn pay_gap(&mut self) {
        if std::mem::take(&mut self.owes_gap) {
            self.queue.push(Input::Gap);
        }
    }

    /// Passes on `input`, however long that takes.
    #[inline]
    fn push(&mut self, input: Input) {
        self.pay_gap();
        self.queue.push(input);
    }

    /// Passes on `input`, or drops it and returns false.
    #[inline]
    fn offer(&mut self, input: Input) -> bool {
        // To go on at the first free place would fill the queue with gaps, each of which takes a step.
        if self.owes_gap && !self.queue.is_half_full() {
            self.pay_gap();
        }
        if !self.owes_gap && self.queue.offer(input).is_ok() {
            return true;
        }
        match input {
            Input::Sample { .. } => {
                self.shared.dropped_inputs.fetch_add(1, Relaxed);
                self.owes_gap = true;
            }
            Input::Gap => self.owes_gap = true,
            NUDGE => self.shared.ask_for_nudge(),
            Input::Tick(_) => {}
        }
        false
    }
}

pub(super) fn capture<S: Source>(
    source: &mut S,
    queue: Writer<Input>,
    stop: &AtomicBool,
    shared: &Shared,
    origin: Instant,
) -> Result<(), S::Error> {
    let mut inlet = Inlet { queue, shared, owes_gap: false };
    let mut batch = Vec::with_capacity(BATCH + 1);
    // The feature thread sleeps through the quiet times.
    let mut quiet = Quiet::default();
    loop {
        if stop.load(Relaxed) || shared.is_left.load(Relaxed) || inlet.queue.is_closed() {
            shared.is_interrupted.store(true, Relaxed);
            return Ok(());
        }
        let more = source.read(&mut batch);
        let is_live = source.is_live();
        shared.is_live.store(is_live, Relaxed);
        if shared.has_orders.load(Relaxed) && shared.has_orders.swap(false, Acquire) {
            batch.push(NUDGE);
            // Its time may be a quiet one, as after another nudge.
            quiet = Quiet::default();
        }
        let last = batch.last().and_then(Input::time);
        let wake = !batch.iter().all(|input| quiet.holds(input));
        if wake {
            quiet = last.map(|time| shared.quiet_after(time)).unwrap_or_default();
            let now = origin.elapsed().as_nanos() as u64;
            let _ = shared.read_at.compare_exchange(0, now, Relaxed, Relaxed);
        }
        let last = last.filter(|time| quiet.samples.contains(time));
        source.allow_rest(last.map_or(0, |time| quiet.samples.end - time));
        for input in batch.drain(..) {
            if !is_live {
                inlet.push(input);
            } else if !inlet.offer(input) {
                // It may be the one that was to close a frame.
                quiet = Quiet::default();
            }
        }
        if wake || inlet.queue.is_half_full() {
            inlet.queue.wake();
        }
        if !matches!(more, Ok(true)) {
            inlet.pay_gap();
            // Ctrl-C also ends the program that feeds a pipe, so its end can be seen first.
            shared.is_interrupted.store(stop.load(Relaxed), Relaxed);
            return more.map(drop);
        }
    }
}
