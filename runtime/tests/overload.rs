//! The pipeline with a thread held up or gone. Each test waits for a state, and never for a time.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use onset::pipeline::{self, Counts, Delivery, Pipeline, Source, Stage, Wiring};
use onset::{Detector, HISTORY, Input, Output, SECOND, Time};
use rand::{RngExt, SeedableRng};

const PERIOD: Time = SECOND / 5;
const CHANNELS: u16 = 8;

fn detector() -> Detector {
    Detector::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../models/driving.onset")).unwrap().0
}

fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(30), "never: {what}");
        thread::sleep(Duration::from_micros(100));
    }
}

/// A live source, whose reads are numbered calls of this function.
struct Live<F>(u64, F);

impl<F: FnMut(u64, &mut Vec<Input>) -> bool> Source for Live<F> {
    type Error = Infallible;

    fn read(&mut self, batch: &mut Vec<Input>) -> Result<bool, Infallible> {
        self.0 += 1;
        Ok(self.1(self.0 - 1, batch))
    }

    fn is_live(&self) -> bool {
        true
    }
}

/// A sample of each channel, and then a tick, as a device gives them.
fn round(time: Time) -> impl Iterator<Item = Input> {
    let value = 0.5 + 0.4 * (time as f32 / 3e9).sin();
    (0..CHANNELS)
        .map(move |channel| Input::Sample { time, channel, value })
        .chain([Input::Tick(time)])
}

fn host(
    read: impl FnMut(u64, &mut Vec<Input>) -> bool + Send,
    prepare: impl Fn(Stage) + Sync,
    mut sink: impl FnMut(&Delivery),
) -> Counts {
    let (wiring, stop) = (Wiring { kept_samples: 1 << 15, channels: None }, AtomicBool::new(false));
    let serve = |pipeline: &mut Pipeline| while pipeline.receive(None, &mut sink) {};
    pipeline::host(detector(), wiring, &mut Live(0, read), &stop, &prepare, serve).0
}

#[test]
fn each_sample_is_delivered_or_counted_and_a_loss_is_a_gap() {
    const ROUNDS: u64 = 5000;
    let (has_ended, mut samples, mut breaks) = (AtomicBool::new(false), 0, 0);
    let read = |at, batch: &mut Vec<Input>| {
        batch.extend(round(at as Time * PERIOD / 100).filter(|_| at < ROUNDS));
        has_ended.store(at == ROUNDS, Relaxed);
        at < ROUNDS
    };
    let hold = |stage| {
        wait_until("the source ends", || stage != Stage::Feature || has_ended.load(Relaxed))
    };
    let counts = host(read, hold, |delivery| {
        samples += delivery.samples.len() as u64;
        breaks += u64::from(delivery.frame().is_none());
    });
    assert!(counts.dropped_inputs > 0);
    assert_eq!(samples + counts.dropped_inputs, ROUNDS * u64::from(CHANNELS));
    assert_eq!(breaks, 2, "the gap, and the end");
}

#[test]
fn each_frame_is_delivered_or_counted_and_results_recover() {
    const HELD: u64 = 1000;
    const ROUNDS: u64 = HELD + 4 * HISTORY as u64;
    let (mut plain, mut expected) = (detector(), Vec::new());
    let mut keep = |output: Output| {
        if let Output::Frame(frame) = output {
            expected.push((frame.time, frame.evidence.total));
        }
    };
    let inputs = (0..ROUNDS).flat_map(|at| round(at as Time * PERIOD));
    inputs.for_each(|input| plain.push(input, &mut keep));
    plain.finish(keep);

    // With no stage held, it is the caller.
    for held in [Some(Stage::Inference), None] {
        let ([reads, delivered, newest], mut results) = ([0; 3].map(AtomicU64::new), Vec::new());
        let read = |at, batch: &mut Vec<Input>| {
            reads.store(at, Relaxed);
            thread::sleep(Duration::from_micros(100));
            // From then on it sends one frame for each two that come out, until none is waiting.
            wait_until("the backlog shrinks", || {
                delivered.load(Relaxed) >= 2 * at.saturating_sub(HELD)
                    || newest.load(Relaxed) + 4 >= at
            });
            batch.extend(round(at as Time * PERIOD));
            at + 1 < ROUNDS
        };
        let hold = |who| wait_until("it is let go", || who != held || reads.load(Relaxed) >= HELD);
        let counts = host(
            read,
            |stage| hold(Some(stage)),
            |delivery| {
                hold(None);
                results.extend(delivery.frame().map(|frame| (frame.time, frame.evidence.total)));
                delivered.fetch_add(1, Relaxed);
                newest.store(results.last().map_or(0, |last| (last.0 / PERIOD) as u64), Relaxed);
            },
        );
        assert!(counts.dropped_frames > 0 && counts.dropped_inputs == 0, "{counts:?}");
        assert_eq!(counts.frames + counts.dropped_frames, expected.len() as u64);
        let [last, wanted] = [&results, &expected].map(|results| results[results.len() - 1]);
        assert!(last.0 == wanted.0 && (last.1 - wanted.1).abs() < 1e-4, "{last:?} {wanted:?}");
    }
}

/// The source gives no more until each frame that is due has come, so one missed wake-up stops it.
#[test]
fn no_frame_waits_for_a_later_input() {
    let (mut random, mut plain) = (rand_pcg::Pcg64::seed_from_u64(1), detector());
    let (mut time, mut due, delivered) = (0, 0, AtomicU64::new(0));
    let read = |at, batch: &mut Vec<Input>| {
        wait_until("the frames that are due come", || delivered.load(Relaxed) == due);
        for _ in 0..random.random_range(0..6) {
            time += match random.random_range(0..300) {
                0 => -3 * SECOND,
                1 => SECOND,
                2..10 => -PERIOD / 8,
                _ => random.random_range(0..PERIOD / 12),
            };
            let (channel, value) = (random.random_range(0..=CHANNELS), 0.5);
            let sample = Input::Sample { time, channel, value };
            batch.push(if channel == CHANNELS { Input::Tick(time) } else { sample });
        }
        let mut count = |output: Output| due += u64::from(matches!(output, Output::Frame(_)));
        batch.iter().for_each(|&input| plain.push(input, &mut count));
        at < 6000
    };
    let count = |delivery: &Delivery| {
        delivered.fetch_add(delivery.frame().is_some().into(), Relaxed);
    };
    assert!(host(read, drop, count).frames > 500);
}

/// A source that says nothing, as a pipe whose writer has stopped does.
fn silence(at: u64, _: &mut Vec<Input>) -> bool {
    thread::sleep(Duration::from_millis(1));
    at < 20_000
}

#[test]
fn a_caller_that_leaves_does_not_wait_for_a_silent_source() {
    let (mut source, stop) = (Live(0, silence), AtomicBool::new(false));
    let leave = |pipeline: &mut Pipeline| {
        // By its second return, the feature thread has nothing left to wake for.
        for _ in 0..3 {
            while !pipeline.ping() {
                pipeline.receive(None, |_| {});
            }
        }
        pipeline.receive(None, |_| {});
        thread::sleep(Duration::from_millis(20));
    };
    let _ = pipeline::host(detector(), Wiring::default(), &mut source, &stop, &drop, leave);
    assert!(source.0 < 20_000);
}

#[test]
fn a_panic_in_any_stage_ends_the_others_while_the_source_is_silent() {
    for failing in [Stage::Capture, Stage::Feature, Stage::Inference] {
        let reads = AtomicU64::new(0);
        let read = |at, batch: &mut Vec<Input>| silence(reads.swap(at, Relaxed), batch);
        let fail = |stage| {
            let is_asleep = || failing == Stage::Capture || reads.load(Relaxed) > 20;
            wait_until("the others sleep", || stage != failing || is_asleep());
            assert!(stage != failing, "it fails on purpose");
        };
        assert!(std::panic::catch_unwind(|| host(read, fail, |_| {})).is_err());
        assert!(reads.load(Relaxed) < 20_000, "{failing:?}");
    }
}
