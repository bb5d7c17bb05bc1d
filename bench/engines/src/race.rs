//! Checks each engine against Onset in f32, and times them all in turns.

use std::hint::black_box;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cpu_time::ProcessTime;
use onset::{Bundle, HISTORY, Precision};
use serde::{Deserialize, Serialize};

use crate::engine::{Engine, Frames};
use crate::peers::Peer;
use crate::student::{Onset, PRECISIONS};

/// The frames that are run for the check. Those before a history is full are not compared.
const CHECKED: usize = 2 * HISTORY;
/// The least seconds between two readings of the clock, which takes a system call.
const LAP: f64 = 0.5e-3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Race {
    bundle: PathBuf,
    peers: Vec<Peer>,
    /// The length of the recording, which is run again and again.
    frames: usize,
    /// The frames that Onset takes in one call.
    batch: usize,
    rounds: usize,
    /// The least length of an engine's turn in a round.
    seconds: f64,
}

#[derive(Serialize)]
pub struct Figures {
    /// The median of the rounds' medians, for each frame judged.
    microseconds: f64,
    /// The largest relative difference in α.
    alpha_error: f32,
    /// The largest difference in a probability.
    p_error: f32,
}

#[derive(Serialize)]
pub struct Results {
    onset: Vec<(Precision, Figures)>,
    /// In the order that they were asked for.
    peers: Vec<Figures>,
}

impl Race {
    pub fn run(&self) -> Result<Results> {
        let bundle = Bundle::open(&self.bundle)?;
        let shape = &bundle.manifest().network;
        let recording = recording(&bundle, self.frames);
        let runner =
            |engine| Runner { engine, recording: &recording, width: shape.features, at: 0 };
        let expected = runner(Box::new(Onset::new(&bundle, Precision::F32, 1)?)).first_alphas()?;

        let mut runners = Vec::new();
        for &precision in PRECISIONS {
            runners.push(runner(Box::new(Onset::new(&bundle, precision, self.batch)?)));
        }
        for peer in &self.peers {
            runners.push(runner(peer.load().with_context(|| format!("{peer:?}"))?));
        }
        let alphas = runners.iter_mut().map(Runner::first_alphas).collect::<Result<Vec<_>>>()?;

        let mut times = vec![Vec::new(); runners.len()];
        for _ in 0..self.rounds {
            for (runner, times) in runners.iter_mut().zip(&mut times) {
                times.push(runner.turn(self.seconds)?);
            }
        }
        let mut figures = alphas.iter().zip(times).map(|(alpha, times)| {
            let shares = [alpha, &expected].map(|alpha| probabilities(alpha, shape.classes));
            Figures {
                microseconds: 1e6 * median(times),
                alpha_error: largest(alpha.iter().zip(&expected).map(|(a, b)| a / b - 1.0)),
                p_error: largest(shares[0].iter().zip(&shares[1]).map(|(p, q)| p - q)),
            }
        });
        let onset = PRECISIONS.iter().copied().zip(&mut figures).collect();
        Ok(Results { onset, peers: figures.collect() })
    }
}

/// An engine, and its place in the recording.
struct Runner<'a> {
    engine: Box<dyn Engine>,
    recording: &'a [f32],
    /// The features in a frame.
    width: usize,
    /// The first frame of the next call.
    at: usize,
}

impl Runner<'_> {
    fn call(&mut self) -> Result<()> {
        let Frames { read, judged } = self.engine.frames();
        if (self.at + read) * self.width > self.recording.len() {
            self.at = 0;
        }
        let features = &self.recording[self.at * self.width..][..read * self.width];
        self.at += judged;
        self.engine.call(black_box(features))
    }

    /// α from frame `HISTORY` to frame `CHECKED`. No engine's first history reaches that far.
    fn first_alphas(&mut self) -> Result<Vec<f32>> {
        let Frames { read, judged } = self.engine.frames();
        let (first, mut alpha) = (read - judged, Vec::new());
        ensure!((CHECKED + read) * self.width <= self.recording.len(), "too few frames to check");
        while first + self.at < CHECKED {
            self.call()?;
            alpha.extend(self.engine.alpha()?);
        }
        ensure!(alpha.iter().all(|alpha| alpha.is_finite()), "an engine's α is not finite");
        let classes = alpha.len() / self.at;
        Ok(alpha[(HISTORY - first) * classes..(CHECKED - first) * classes].into())
    }

    /// The median seconds for each frame judged.
    fn turn(&mut self, seconds: f64) -> Result<f64> {
        // The first call brings back the weights that the other engines pushed out of the caches.
        self.call()?;
        let (end, mut calls, mut laps) = (cpu_seconds() + seconds, 1, Vec::new());
        while laps.is_empty() || cpu_seconds() < end {
            let start = cpu_seconds();
            (0..calls).try_for_each(|_| self.call())?;
            match cpu_seconds() - start {
                lap if lap < LAP => calls *= 2,
                lap => laps.push(lap / (calls * self.engine.frames().judged) as f64),
            }
        }
        Ok(median(laps))
    }
}

/// Frames that vary as much as the training data did.
fn recording(bundle: &Bundle, frames: usize) -> Vec<f32> {
    let [mean, scale] = ["input.mean", "input.scale"].map(|name| bundle.weights().values(name));
    let value = |frame: usize, at: usize| {
        mean[at] + 1.4 * scale[at] * ((frame * 131 + at * at) as f32).sin()
    };
    (0..frames).flat_map(|frame| (0..mean.len()).map(move |at| value(frame, at))).collect()
}

/// The whole process's, so that work on a second thread would count.
fn cpu_seconds() -> f64 {
    ProcessTime::now().as_duration().as_secs_f64()
}

fn probabilities(alpha: &[f32], classes: usize) -> Vec<f32> {
    let rows = alpha.chunks(classes).map(|row| (row, row.iter().sum::<f32>()));
    rows.flat_map(|(row, strength)| row.iter().map(move |alpha| alpha / strength)).collect()
}

fn largest(differences: impl Iterator<Item = f32>) -> f32 {
    differences.map(f32::abs).fold(0.0, f32::max)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
