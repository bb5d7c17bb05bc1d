//! Synthetic input with its expected results, which a detector must reproduce before it is used.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};

use crate::{
    Detector, Error, Fault, HISTORY, Input, Kernel, Manifest, Output, Result, Streams, Time,
    Weights,
};

/// Enough frames to wrap the history.
const FRAMES: usize = HISTORY + 8;

/// The relative error allowed in α. CPU kernels agree exactly; this leaves room for a GPU's order
/// of summation.
const TOLERANCE: f32 = 1e-3;

/// `input` has a row of channels for each slot, or of given features for each frame. `alpha` has a
/// row for each frame.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Golden(pub Weights);

impl Golden {
    pub fn new(manifest: &Manifest, weights: &Weights) -> Result<Self> {
        let [rows, columns] = input_shape(manifest);
        let (centres, sizes): (Vec<f32>, &[f32]) = match manifest.features.statistics() {
            Some((scales, _)) => (vec![0.0; columns], scales),
            None => (weights.values("input.mean").into(), weights.values("input.scale")),
        };
        let mut random = rand_pcg::Pcg64::seed_from_u64(0);
        let (mut input, mut walk) = (Vec::with_capacity(rows * columns), vec![0.0f32; columns]);
        for column in (0..columns).cycle().take(rows * columns) {
            walk[column] = 0.9 * walk[column] + random.random_range(-0.7..0.7);
            let limits = manifest.channels.get(column).and_then(|channel| channel.limits);
            let [low, high] = limits.unwrap_or([f32::MIN, f32::MAX]);
            input.push((centres[column] + sizes[column] * walk[column]).clamp(low, high));
        }
        let alpha =
            run(manifest, &mut Detector::unchecked(manifest, weights, Kernel::best())?, &input);
        let mut tensors = Weights::default();
        tensors.insert("input", &[rows, columns], input);
        tensors.insert("alpha", &[FRAMES, manifest.classes.len()], alpha);
        tensors.insert("tolerance", &[1], vec![TOLERANCE]);
        Ok(Self(tensors))
    }

    pub fn validate(&self, manifest: &Manifest) -> Result<()> {
        self.0.validate(&[
            ("input".into(), input_shape(manifest).into()),
            ("alpha".into(), vec![FRAMES, manifest.classes.len()]),
            ("tolerance".into(), vec![1]),
        ])
    }

    /// Runs the input through `detector`, which is left ready for a recording.
    pub fn check(&self, manifest: &Manifest, detector: &mut Detector) -> Result<()> {
        let (alpha, tolerance) =
            (run(manifest, detector, self.0.values("input")), self.0.values("tolerance")[0]);
        let close = |(at, expected): (usize, &f32)| {
            alpha.get(at).is_some_and(|alpha| (alpha - expected).abs() <= tolerance * expected)
        };
        match self.0.values("alpha").iter().enumerate().position(|pair| !close(pair)) {
            None => Ok(()),
            Some(at) => Err(Error::Golden {
                kernel: detector.runs_on(),
                frame: at / manifest.classes.len(),
            }),
        }
    }
}

fn input_shape(manifest: &Manifest) -> [usize; 2] {
    match manifest.features.statistics() {
        Some(_) => [FRAMES * manifest.framing.slots, manifest.channels.len()],
        None => [FRAMES, manifest.network.features],
    }
}

/// Stands in for a camera, with a sawtooth in each feature.
#[derive(Debug)]
struct Sawtooth {
    period: Time,
}

impl Streams for Sawtooth {
    fn fill(&self, end: Time, features: &mut [f32]) -> Option<Fault> {
        for (at, feature) in (0..).zip(features) {
            *feature = ((7 * at + 3 * (end / self.period)) % 16) as f32 / 64.0;
        }
        None
    }
}

fn run(manifest: &Manifest, detector: &mut Detector, input: &[f32]) -> Vec<f32> {
    let mut alpha = Vec::new();
    let mut keep = |output: Output| {
        if let Output::Frame(frame) = output {
            alpha.extend(frame.evidence.alpha().iter().map(|&alpha| alpha as f32));
        }
    };
    let (period, slots) = (manifest.framing.period, manifest.framing.slots as Time);
    detector.set_camera(Some(Arc::new(Sawtooth { period })));
    let [rows, columns] = input_shape(manifest);
    let rows_at = (0..).zip(input.chunks(columns));
    let samples = |row: Time, values| {
        // The middle of the slot.
        let time = row / slots * period + (2 * (row % slots) + 1) * period / (2 * slots);
        (0..).zip::<&[f32]>(values).map(move |(channel, &value)| Input::Sample {
            time,
            channel,
            value,
        })
    };
    // Single frames and bursts have kernels of their own, and each gets a part.
    for (row, values) in rows_at.clone().take(rows / 3) {
        match manifest.channels.is_empty() {
            true => detector.push_features((row + 1) * period, values, &mut keep),
            false => samples(row, values).for_each(|sample| detector.push(sample, &mut keep)),
        }
    }
    let mut offline = detector.offline(keep);
    for (row, values) in rows_at.skip(rows / 3) {
        match manifest.channels.is_empty() {
            true => offline.push_features((row + 1) * period, values),
            false => samples(row, values).for_each(|sample| offline.push(sample)),
        }
    }
    drop(offline);
    detector.set_camera(None);
    alpha
}
