//! What the detector and the pipeline promise, on seeded random streams.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use onset::features::Features;
use onset::framer::Framing;
use onset::pipeline::{self, BATCH, Source};
use onset::*;
use rand::{RngExt, SeedableRng};

const MS: Time = SECOND / 1000;

fn detector(precision: Precision) -> Detector {
    let mut channels: Vec<_> =
        ["x", "y", "z", "gear"].map(|name| Channel::periodic(name, 100.0)).into();
    channels[3] = Channel { timeout: None, optional: true, ..channels[3].clone() };
    let features = Features::Statistics { scales: vec![1.0; 4], triples: vec![[0, 1, 2]] };
    let shape = Shape { features: features.count(&channels), classes: 4, ..Shape::sensor() };
    let manifest = Manifest {
        channels,
        features,
        framing: Framing { period: 200 * MS, lateness: 20 * MS, slots: 20 },
        thresholds: Thresholds {
            start: 0.4,
            start_frames: vec![1; 4],
            end: 0.3,
            end_frames: 1,
            abnormal: 0.01,
        },
        ..Manifest::for_shape(shape.clone(), precision)
    };
    Detector::new(&Bundle::new(manifest, shape.random_weights(5)).unwrap()).unwrap()
}

/// Samples in order of time, with silences, restarts, gaps and values that are not finite.
fn stream(seed: u64, length: usize) -> Vec<Input> {
    let (mut random, mut time) = (rand_pcg::Pcg64::seed_from_u64(seed), 0);
    let input = |at: usize| {
        time += random.random_range(0..6 * MS);
        let (channel, value) =
            (random.random_range(0..4), (at as f32 / 700.0).sin() * random.random_range(0.0..4.0));
        match random.random_range(0..20_000) {
            0 => time += 60 * SECOND,
            1..4 => time += 2 * SECOND,
            4 => return Input::Gap,
            5..8 => return Input::Sample { time, channel, value: f32::NAN },
            8..99 => return Input::Tick(time),
            _ => {}
        }
        Input::Sample { time, channel, value }
    };
    (0..length).map(input).collect()
}

#[derive(Debug, PartialEq)]
enum Kept {
    /// Without the features, whose NaNs would never compare equal.
    Frame(Time, Evidence, bool, Health),
    Event(Event),
}

fn keep(output: Output) -> Kept {
    match output {
        Output::Frame(frame) => {
            Kept::Frame(frame.time, frame.evidence.clone(), frame.abnormal, frame.health.clone())
        }
        Output::Event(event) => Kept::Event(event.clone()),
    }
}

fn plain(detector: &mut Detector, inputs: &[Input]) -> Vec<Kept> {
    let mut kept = Vec::new();
    inputs.iter().for_each(|&input| detector.push(input, |output| kept.push(keep(output))));
    detector.finish(|output| kept.push(keep(output)));
    kept
}

/// Gives its inputs in batches, and calls `on_read` with the number that are left.
struct Replay<'a, F> {
    inputs: &'a [Input],
    batch: usize,
    live: bool,
    on_read: F,
}

impl<F: FnMut(usize)> Source for Replay<'_, F> {
    type Error = Infallible;

    fn read(&mut self, batch: &mut Vec<Input>) -> std::result::Result<bool, Infallible> {
        batch.extend(self.inputs.split_off(..self.batch.min(self.inputs.len())).unwrap());
        (self.on_read)(self.inputs.len());
        Ok(!self.inputs.is_empty())
    }

    fn is_live(&self) -> bool {
        self.live
    }
}

/// Whether every start has its end before the next.
fn events_pair_up(kept: &[Kept]) -> bool {
    let edges: Vec<_> = kept
        .iter()
        .filter_map(|kept| match kept {
            Kept::Event(Event { change: Change::Start { class, .. }, .. }) => Some((true, *class)),
            Kept::Event(Event { change: Change::End { class, .. }, .. }) => Some((false, *class)),
            _ => None,
        })
        .collect();
    !edges.is_empty()
        && edges.chunks(2).all(|pair| matches!(pair, [(true, a), (false, b)] if a == b))
}

#[test]
fn threads_and_the_plain_detector_agree_exactly() {
    for (seed, batch, precision) in
        [(0, 1, Precision::F32), (1, 37, Precision::Int8), (2, BATCH, Precision::F32)]
    {
        let (inputs, mut kept) = (&stream(seed, 100_000), Vec::new());
        let mut source = Replay { inputs, batch, live: false, on_read: drop };
        let (counts, _) =
            pipeline::run(detector(precision), &mut source, &AtomicBool::new(false), |output| {
                kept.push(keep(output))
            });
        assert_eq!((counts.dropped_inputs, counts.dropped_frames), (0, 0));
        assert!(kept == plain(&mut detector(precision), inputs) && events_pair_up(&kept));
    }
}

#[test]
fn offline_and_the_plain_detector_agree_exactly() {
    let mut detector = detector(Precision::F32);
    for seed in 0..2 {
        let (inputs, mut kept) = (stream(seed, 60_000), Vec::new());
        let mut offline = detector.offline(|output| kept.push(keep(output)));
        inputs.iter().for_each(|&input| offline.push(input));
        drop(offline);
        assert!(kept == plain(&mut detector, &inputs) && events_pair_up(&kept));
    }
}

#[test]
fn later_samples_never_change_an_earlier_result() {
    let (inputs, mut detector) = (stream(3, 30_000), detector(Precision::F32));
    let whole = plain(&mut detector, &inputs);
    for cut in (500..inputs.len()).step_by(1499) {
        let from = inputs[cut..].iter().find_map(Input::time).unwrap();
        let mut altered = inputs.clone();
        for input in &mut altered[cut..] {
            if let Input::Sample { value, .. } = input {
                *value = if cut % 2 == 0 { 50.0 } else { f32::INFINITY };
            }
        }
        let earlier = whole
            .iter()
            .take_while(|kept| !matches!(kept, Kept::Frame(time, ..) if *time > from))
            .count();
        let altered = plain(&mut detector, &altered);
        assert!(altered[..earlier] == whole[..earlier] && altered[earlier..] != whole[earlier..]);
    }
}

#[test]
fn every_result_is_a_number_whatever_the_samples_are() {
    let mut inputs = stream(4, 20_000);
    for (at, input) in inputs.iter_mut().enumerate() {
        if let Input::Sample { value, .. } = input {
            *value = [f32::MAX, 9e14, -9e14, 1e-40, 0.0, f32::NEG_INFINITY][at / 7 % 6];
        }
    }
    for kept in plain(&mut detector(Precision::Int8), &inputs) {
        if let Kept::Frame(_, evidence, ..) = kept {
            assert!((evidence.probabilities().iter().sum::<f64>() - 1.0).abs() < 1e-9);
            assert!(
                evidence.epistemic > 0.0
                    && evidence.aleatoric > 0.0
                    && evidence.total < 4f64.ln() + 1e-9
            );
        }
    }
}

#[test]
fn a_stalled_consumer_never_stalls_a_live_source() {
    let (inputs, finished, mut kept) = (&stream(5, 200_000), &AtomicBool::new(false), Vec::new());
    let on_read = |left| {
        std::thread::sleep(Duration::from_micros(50));
        finished.store(left == 0, Ordering::Relaxed);
    };
    let mut source = Replay { inputs, batch: 200, live: true, on_read };
    let (counts, _) =
        pipeline::run(detector(Precision::F32), &mut source, &AtomicBool::new(false), |output| {
            while !finished.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_millis(1));
            }
            kept.push(keep(output));
        });
    let all = plain(&mut detector(Precision::F32), inputs)
        .iter()
        .filter(|kept| matches!(kept, Kept::Frame(..)))
        .count() as u64;
    assert!(counts.dropped_frames > 0 && events_pair_up(&kept));
    assert!(counts.frames + counts.dropped_frames == all || counts.dropped_inputs > 0);
}

#[test]
fn a_panic_in_any_thread_reaches_the_caller() {
    for in_source in [true, false] {
        let outcome = std::panic::catch_unwind(|| {
            let on_read =
                |left| assert!(!in_source || left > 50_000, "the source fails on purpose");
            let mut source =
                Replay { inputs: &stream(6, 100_000), batch: 100, live: false, on_read };
            pipeline::run(detector(Precision::F32), &mut source, &AtomicBool::new(false), |_| {
                assert!(in_source, "the sink fails on purpose")
            })
        });
        assert!(outcome.is_err());
    }
}
