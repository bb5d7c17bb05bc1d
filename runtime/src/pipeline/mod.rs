//! Runs a [`Detector`]'s stages on their own threads, with the same results.
//!
//! ```text
//! source → [capture] → inputs → [feature] → steps → [inference] → steps → caller's thread
//!                                   ↑──────────────── empty steps ─────────────────┘
//! ```
//!
//! [`run`] takes one detector through a source. With [`host`], the caller adds and removes
//! detectors while the source runs; each has a [`Lane`] through the same three threads.
//!
//! All storage is made and freed on the caller's thread. The three threads neither allocate nor
//! lock. While the source is live, whatever does not fit is dropped and counted; otherwise each
//! stage waits for the next.

mod capture;
mod host;
mod lane;
mod queue;
mod stages;
mod sync;

use std::sync::atomic::AtomicBool;

use crate::{Detector, Input, MAX_CHANNELS, Output, Time};
pub use host::{LANES, Pipeline, Stage, host};
pub use lane::{Delivery, Lane, Wiring};

/// The most inputs that one [`Source::read`] may give.
pub const BATCH: usize = 2 * MAX_CHANNELS;
/// The channel numbers that a source may use, for all its lanes together.
pub const SOURCE_CHANNELS: usize = 8 * MAX_CHANNELS;

/// Where inputs come from.
pub trait Source {
    /// Why reading failed.
    type Error;

    /// Appends up to [`BATCH`] inputs, and returns false once there will be no more. It may wait
    /// for data, but returns within a fraction of a second so that a stop is noticed.
    fn read(&mut self, batch: &mut Vec<Input>) -> Result<bool, Self::Error>;

    /// Whether data comes in real time, so that making the source wait would lose some.
    fn is_live(&self) -> bool {
        false
    }

    /// Says that no frame can close for this long after the last input. A live source whose data
    /// carries its own times may then let some gather in its next read, and so be woken less often.
    fn allow_rest(&mut self, _length: Time) {}

    /// Passes every remaining input to `each`, on this thread.
    fn drain(&mut self, mut each: impl FnMut(Input)) -> Result<(), Self::Error>
    where
        Self: Sized,
    {
        let mut batch = Vec::with_capacity(BATCH);
        loop {
            let more = self.read(&mut batch);
            batch.drain(..).for_each(&mut each);
            if !more? {
                return Ok(());
            }
        }
    }
}

/// What a run did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Frames that had a result.
    pub frames: u64,
    /// Samples of a live source that were dropped because the feature thread was behind.
    pub dropped_inputs: u64,
    /// Frames of a live source that were dropped because inference or the caller was behind.
    pub dropped_frames: u64,
    /// Samples that came out of order.
    pub late_samples: u64,
}

/// Runs `source` through `detector` until it ends, fails, or `stop` is set, and passes each output
/// to `sink` on the calling thread. An open action is ended in every case.
///
/// # Panics
/// If any of the threads panics, once the others have ended.
pub fn run<S: Source<Error: Send> + Send>(
    detector: Detector,
    source: &mut S,
    stop: &AtomicBool,
    mut sink: impl FnMut(Output),
) -> (Counts, Result<(), S::Error>) {
    let deliver = |pipeline: &mut Pipeline| {
        while pipeline.receive(None, |delivery| delivery.outputs(&mut sink)) {}
    };
    host(detector, Wiring::default(), source, stop, &|_| {}, deliver)
}
