//! Runs a [`Detector`]'s stages on their own threads, with the same results.
//!
//! ```text
//! source → [capture] → inputs → [feature] → steps → [inference] → steps → caller's thread
//!                                   ↑──────────────── empty steps ─────────────────┘
//! ```
//!
//! All storage is made before the first read. After that, the three threads neither allocate nor
//! lock. While the source is live, whatever does not fit is dropped and counted; otherwise each
//! stage waits for the next.

mod queue;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::detector::{Inference, Step};
use crate::features::Extractor;
use crate::framer::{Framed, Framer, Framing};
use crate::{Detector, EndReason, Input, MAX_CHANNELS, Output, Time};
use queue::{Queue, Reader, Writer};

/// The most inputs that one [`Source::read`] may give.
pub const BATCH: usize = 2 * MAX_CHANNELS;
/// Inputs between capture and features: two seconds of a saturated CAN bus.
const INPUTS: usize = 16_384;
/// Frames between features and the caller: 51 seconds at 5 frames a second.
const STEPS: usize = 256;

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
    /// Inputs of a live source that were dropped because the feature thread was behind.
    pub dropped_inputs: u64,
    /// Frames of a live source that were dropped because inference or the caller was behind.
    pub dropped_frames: u64,
    /// Samples that came out of order.
    pub late_samples: u64,
}

/// What capture tells the feature thread besides inputs.
#[derive(Default)]
struct Signals {
    live: AtomicBool,
    interrupted: AtomicBool,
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
    let Detector { framing, framer, extractor, inference, step } = detector;
    let mut inputs = Queue::<Input, INPUTS>::new();
    let [mut empty, mut extracted, mut decided] =
        [(); 3].map(|()| Queue::<Box<Step>, { STEPS + 1 }>::new());
    let (input_writer, input_reader) = inputs.split();
    let (empty_writer, empty_reader) = empty.split();
    let (extracted_writer, extracted_reader) = extracted.split();
    let (decided_writer, decided_reader) = decided.split();
    let signals = &Signals::default();

    thread::scope(|scope| {
        // Moved in here so that a panic in `sink` closes them, which ends the other threads.
        let (mut empty_writer, mut decided_reader) = (empty_writer, decided_reader);
        (0..STEPS).for_each(|_| empty_writer.push(Box::new(step.clone())));
        let named = |name: &str| thread::Builder::new().name(name.into());
        let pool = Pool {
            empty: empty_reader,
            full: extracted_writer,
            signals,
            lost: false,
            fresh: false,
            dropped: 0,
        };
        let started = "the system can start a thread";
        let capture = named("capture")
            .spawn_scoped(scope, move || capture(source, input_writer, framing, stop, signals))
            .expect(started);
        let feature = named("feature")
            .spawn_scoped(scope, move || extract(input_reader, framer, extractor, pool))
            .expect(started);
        let inference = named("inference")
            .spawn_scoped(scope, move || infer(extracted_reader, inference, decided_writer))
            .expect(started);

        let mut frames = 0;
        while decided_reader.wait() {
            while let Some(step) = decided_reader.poll() {
                frames += u64::from(step.cut.is_none());
                step.deliver(&mut sink);
                empty_writer.push(step);
            }
            empty_writer.wake();
        }
        drop(empty_writer);

        join(inference);
        let (dropped_frames, late_samples) = join(feature);
        let (dropped_inputs, outcome) = join(capture);
        (Counts { frames, dropped_inputs, dropped_frames, late_samples }, outcome)
    })
}

fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// The capture thread. Returns the number of inputs dropped.
fn capture<S: Source>(
    source: &mut S,
    mut queue: Writer<Input>,
    framing: Framing,
    stop: &AtomicBool,
    signals: &Signals,
) -> (u64, Result<(), S::Error>) {
    let mut batch = Vec::with_capacity(BATCH);
    let (mut dropped, mut owes_gap) = (0, false);
    // Times at which no frame can close. The feature thread sleeps through them.
    let mut quiet: std::ops::Range<Time> = 0..0;
    loop {
        if stop.load(Ordering::Relaxed) || queue.is_closed() {
            signals.interrupted.store(true, Ordering::Relaxed);
            return (dropped, Ok(()));
        }
        let more = source.read(&mut batch);
        let live = source.is_live();
        signals.live.store(live, Ordering::Relaxed);
        let is_quiet = |input: &Input| input.time().is_some_and(|time| quiet.contains(&time));
        let wake = !batch.iter().all(is_quiet);
        if let Some(time) = batch.last().and_then(Input::time).filter(|_| wake) {
            let start = time.saturating_sub(time.rem_euclid(framing.period));
            let settled = time - start >= framing.lateness;
            quiet = if settled { time..start.saturating_add(framing.period) } else { 0..0 };
        }
        for input in batch.drain(..) {
            owes_gap = owes_gap && queue.offer(Input::Gap).is_err();
            if !live {
                queue.push(input);
            } else if owes_gap || queue.offer(input).is_err() {
                (dropped, owes_gap) = (dropped + 1, true);
            }
        }
        if wake || queue.is_half_full() {
            queue.wake();
        }
        if !matches!(more, Ok(true)) {
            // Ctrl-C also ends the program that feeds a pipe, so its end can be seen first.
            signals.interrupted.store(stop.load(Ordering::Relaxed), Ordering::Relaxed);
            return (dropped, more.map(drop));
        }
    }
}

/// The feature thread's ends of the circle of steps.
struct Pool<'a> {
    empty: Reader<'a, Box<Step>>,
    full: Writer<'a, Box<Step>>,
    signals: &'a Signals,
    /// Whether something was dropped since the last step that was sent.
    lost: bool,
    /// Whether a frame was dropped since the last one that was sent, which breaks the history.
    fresh: bool,
    dropped: u64,
}

impl Pool<'_> {
    fn send(&mut self, framed: Framed, extractor: &mut Extractor) {
        self.lost = self.lost && !self.try_send(Framed::Cut(EndReason::Gap), extractor);
        self.lost = self.lost || !self.try_send(framed, extractor);
        if let Framed::Frame(_) = framed {
            self.fresh = self.lost;
            self.dropped += u64::from(self.lost);
        }
    }

    fn try_send(&mut self, framed: Framed, extractor: &mut Extractor) -> bool {
        let step = self.empty.poll().or_else(|| {
            self.full.wake();
            let waits = !self.signals.live.load(Ordering::Relaxed);
            (waits && self.empty.wait()).then(|| self.empty.poll())?
        });
        let Some(mut step) = step else { return false };
        step.fill(framed, extractor);
        step.result.fresh |= self.fresh;
        self.full.push(step);
        true
    }
}

/// The feature thread. Returns the numbers of frames dropped and of late samples.
fn extract(
    mut inputs: Reader<Input>,
    mut framer: Framer,
    mut extractor: Extractor,
    mut pool: Pool,
) -> (u64, u64) {
    while !pool.empty.is_closed() && inputs.wait() {
        let mut sent = false;
        // Bounded, so that inference is woken even while inputs never run out.
        for input in std::iter::from_fn(|| inputs.poll()).take(BATCH) {
            framer.push(input, &mut |framed| {
                pool.send(framed, &mut extractor);
                sent = true;
            });
        }
        if sent {
            pool.full.wake();
        }
    }
    // The end of the open action is never dropped.
    pool.signals.live.store(false, Ordering::Relaxed);
    let interrupted = pool.signals.interrupted.load(Ordering::Relaxed);
    let reason = if interrupted { EndReason::Interrupted } else { EndReason::EndOfInput };
    framer.finish(reason, &mut |framed| pool.send(framed, &mut extractor));
    (pool.dropped, framer.late_samples())
}

/// The inference thread.
fn infer(mut steps: Reader<Box<Step>>, mut inference: Inference, mut decided: Writer<Box<Step>>) {
    while steps.wait() {
        for mut step in std::iter::from_fn(|| steps.poll()).take(STEPS / 8) {
            inference.decide(&mut step);
            decided.push(step);
        }
        decided.wake();
    }
}
