//! The statistics that describe one frame to the network.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{Simd, f32x16, prelude::*};
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::framer::Frame;
use crate::kernel::math::ln;
use crate::kernel::vector::{load, padded, starts};
use crate::kernel::{LANES, Vector};
use crate::{APPEARANCE, CAMERA, Channel, Fault, Health, Kernel, Result, Streams, with_isa};

/// A channel's features, in order.
pub const STATISTICS: [&str; 7] =
    ["mean", "spread", "minimum", "maximum", "change", "roughness", "curvature"];
/// The first of the [`STATISTICS`] are also taken of each triple's magnitude.
const OF_MAGNITUDE: usize = 2;
/// Added before a logarithm, in units of the channel's scale. Less variation than this is noise.
const FLOOR: f32 = 0.003;

/// Where a model's features come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Features {
    /// Statistics of the channels: each channel's [`STATISTICS`], then the mean and spread of each
    /// triple's magnitude, then 1 or 0 for the presence of each optional channel.
    Statistics {
        /// Each channel's usual size, by which it is divided. A triple's three are equal.
        scales: Vec<f32>,
        /// The channels that are the x, y and z of one vector.
        triples: Vec<[usize; 3]>,
    },
    /// Computed elsewhere, as by a video backbone, and joined end to end.
    Given {
        /// Each stream's name and number of features.
        streams: Vec<(String, usize)>,
    },
    /// A camera's streams, with the statistics of any other channels. The last channel is the
    /// [`CAMERA`], which has no statistics. The streams come before the presence flags.
    Camera {
        /// As in [`Features::Statistics`].
        scales: Vec<f32>,
        /// As in [`Features::Statistics`].
        triples: Vec<[usize; 3]>,
        /// Each stream's name and number of features.
        streams: Vec<(String, usize)>,
    },
}

/// Features that come from the same channel, triple or stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    /// What to call it.
    pub name: String,
    /// Its positions among the features.
    pub features: Vec<usize>,
}

impl Features {
    /// The channels' scales and the triples, unless all features are given.
    pub fn statistics(&self) -> Option<(&[f32], &[[usize; 3]])> {
        match self {
            Features::Statistics { scales, triples } | Features::Camera { scales, triples, .. } => {
                Some((scales, triples))
            }
            Features::Given { .. } => None,
        }
    }

    /// Each stream's name and number of features.
    pub fn streams(&self) -> &[(String, usize)] {
        match self {
            Features::Given { streams } | Features::Camera { streams, .. } => streams,
            Features::Statistics { .. } => &[],
        }
    }

    /// How many of the streams' features, the first ones, are a backbone's.
    pub fn appearance(&self) -> usize {
        self.streams().first().filter(|first| first.0 == APPEARANCE).map_or(0, |first| first.1)
    }

    /// Whether the last channel is a camera.
    pub fn has_camera(&self) -> bool {
        matches!(self, Features::Camera { .. })
    }

    /// The channels that have statistics: all but a camera.
    pub fn sensors<'a>(&self, channels: &'a [Channel]) -> &'a [Channel] {
        &channels[..channels.len().saturating_sub(self.has_camera().into())]
    }

    /// Where the streams lie among the features.
    pub fn stream_range(&self, channels: &[Channel]) -> Range<usize> {
        let start =
            self.sensors(channels).len() * STATISTICS.len() + self.triples().len() * OF_MAGNITUDE;
        start..self.streams().iter().fold(start, |end, stream| end.saturating_add(stream.1))
    }

    fn triples(&self) -> &[[usize; 3]] {
        self.statistics().unwrap_or_default().1
    }

    /// The number of features in a frame.
    pub fn count(&self, channels: &[Channel]) -> usize {
        let optional = channels.iter().filter(|channel| channel.optional).count();
        self.stream_range(channels).end.saturating_add(optional)
    }

    /// Every feature but the presence flags, by origin. The channels come first, in order.
    pub fn groups(&self, channels: &[Channel]) -> Vec<Group> {
        let magnitude = |triple: &[usize; 3]| {
            let names = triple.map(|channel| channels[channel].name.as_str());
            (format!("|{}|", names.join(" ")), OF_MAGNITUDE)
        };
        let single =
            self.sensors(channels).iter().map(|channel| (channel.name.clone(), STATISTICS.len()));
        let sizes = single.chain(self.triples().iter().map(magnitude));
        let mut positions = 0..;
        let group =
            |(name, size)| Group { name, features: positions.by_ref().take(size).collect() };
        sizes.chain(self.streams().iter().cloned()).map(group).collect()
    }

    pub(crate) fn validate(&self, channels: &[Channel]) -> Result<()> {
        let Some((scales, triples)) = self.statistics() else {
            require!(channels.is_empty(), "a model of given features has no channels");
            return Ok(());
        };
        let positive = scales.iter().all(|scale| scale.is_normal() && *scale > 0.0);
        require!(positive && scales.len() == channels.len(), "each channel needs a scale");
        let known = triples.iter().flatten().all(|&at| at < self.sensors(channels).len());
        require!(known, "a triple names a channel that does not exist");
        require!(
            !self.has_camera() || channels.last().is_some_and(|last| last.name == CAMERA),
            "the last channel of a camera's model must be {CAMERA:?}"
        );
        Ok(())
    }
}

/// Computes the statistics of a frame, and asks a camera for its streams.
#[derive(Clone, Debug)]
pub struct Extractor {
    kernel: Kernel,
    factors: Vec<f32>,
    /// The channels that have statistics.
    sensors: usize,
    triples: Vec<[usize; 3]>,
    optional: Vec<usize>,
    streams: Range<usize>,
    pub(crate) camera: Option<Arc<dyn Streams>>,
    /// For each slot, the scaled channels and then the magnitudes, padded to whole vectors.
    signals: Vector,
}

impl Extractor {
    /// An extractor for frames of `slots` held samples.
    pub fn new(features: &Features, channels: &[Channel], slots: usize, kernel: Kernel) -> Self {
        let (scales, triples) = features.statistics().unwrap_or_default();
        Self {
            kernel,
            factors: scales.iter().map(|scale| scale.recip()).collect(),
            sensors: features.sensors(channels).len(),
            triples: triples.into(),
            optional: (0..channels.len()).filter(|&channel| channels[channel].optional).collect(),
            streams: features.stream_range(channels),
            camera: None,
            signals: Vector::zeros(slots * padded(scales.len() + triples.len())),
        }
    }

    /// Where the streams lie among the features.
    pub fn stream_range(&self) -> Range<usize> {
        self.streams.clone()
    }

    /// Computes all of a frame's features, and its health.
    #[inline]
    pub(crate) fn describe(&mut self, frame: &Frame, features: &mut [f32], health: &mut Health) {
        self.extract(&frame.samples, features);
        health.clone_from(&frame.health);
        if self.sensors < self.factors.len() {
            match &self.camera {
                Some(camera) => {
                    *health =
                        camera.complete(frame, self.sensors, &mut features[self.streams.clone()])
                }
                None if health.is_ok() => health.report(self.sensors, Fault::Missing),
                None => {}
            }
        }
    }

    /// Computes the features of [`Frame::samples`]. Those of an absent channel, and of a camera,
    /// are NaN, which the student reads as the training mean.
    pub fn extract(&mut self, samples: &[f32], features: &mut [f32]) {
        with_isa!(self.kernel, isa => self.extract_with(isa, samples, features));
    }

    #[inline(always)]
    fn extract_with<S: Simd>(&mut self, simd: S, samples: &[f32], features: &mut [f32]) {
        let channels = self.factors.len();
        let signals = channels + self.triples.len();
        let stride = padded(signals);
        for (row, slot) in self.signals.chunks_exact_mut(stride).zip(samples.chunks_exact(channels))
        {
            for ((scaled, value), factor) in row.iter_mut().zip(slot).zip(&self.factors) {
                // Bounded, so that a tiny scale cannot make a square overflow.
                *scaled = (value * factor).clamp(-1e15, 1e15);
            }
            for (index, &[x, y, z]) in self.triples.iter().enumerate() {
                row[channels + index] =
                    (row[x] * row[x] + row[y] * row[y] + row[z] * row[z]).sqrt();
            }
        }
        let mut next = 0;
        for first in starts(stride) {
            let statistics = statistics(simd, &self.signals, first, stride);
            let all = first..signals.min(first + LANES);
            for signal in all.filter(|signal| !(self.sensors..channels).contains(signal)) {
                let count = if signal < channels { STATISTICS.len() } else { OF_MAGNITUDE };
                let absent = self.signals[signal].is_nan();
                for (feature, statistic) in features[next..next + count].iter_mut().zip(&statistics)
                {
                    *feature = if absent { f32::NAN } else { statistic[signal - first] };
                }
                next += count;
            }
        }
        features[self.streams.clone()].fill(f32::NAN);
        for (presence, &channel) in features[self.streams.end..].iter_mut().zip(&self.optional) {
            *presence = f32::from(!samples[channel].is_nan());
        }
    }
}

/// The [`STATISTICS`] of the 16 signals from `first` on, in rows that are `stride` long.
#[inline(always)]
fn statistics<S: Simd>(simd: S, rows: &[f32], first: usize, stride: usize) -> [f32x16<S>; 7] {
    let slots = rows.len() / stride;
    let (start, zero) = (load(simd, rows, first), f32x16::splat(simd, 0.0));
    let (mut low, mut high, mut last, mut last_step) = (start, start, start, zero);
    let (mut sum, mut squares, mut steps, mut bends) = (zero, zero, zero, zero);
    for slot in 1..slots {
        let value = load(simd, rows, slot * stride + first);
        // Measured from the first sample, so that a large offset costs the variance no precision.
        let (deviation, step) = (value - start, value - last);
        sum += deviation;
        squares = deviation.mul_add_precise(deviation, squares);
        (low, high) = (low.min(value), high.max(value));
        steps += step.abs();
        if slot > 1 {
            bends += (step - last_step).abs();
        }
        (last, last_step) = (value, step);
    }
    let count = slots as f32;
    let mean = sum / count;
    let spread = (squares / count - mean * mean).max(0.0).sqrt();
    let roughness = ln(steps / (count - 1.0).max(1.0) + FLOOR);
    let curvature = ln(bends / (count - 2.0).max(1.0) + FLOOR);
    [start + mean, ln(spread + FLOOR), low, high, last - start, roughness, curvature]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn features_match_hand_computed_values_on_every_kernel() {
        let mut channels: Vec<_> =
            (0..18).map(|n| Channel::periodic(n.to_string(), 20.0)).collect();
        channels[3].optional = true;
        let recipe = Features::Statistics { scales: vec![2.0; 18], triples: vec![[0, 1, 2]] };
        let mut samples = [0.0; 4 * 18];
        for (slot, value) in samples.chunks_mut(18).zip([2.0, 6.0, 4.0, 12.0]) {
            slot[..4].copy_from_slice(&[6.0, 0.0, 8.0, f32::NAN]);
            slot[17] = value;
        }
        let log = |value: f32| (value + FLOOR).ln();
        let varying = [3.0, log(3.5f32.sqrt()), 1.0, 6.0, 5.0, log(7.0 / 3.0), log(4.0)];
        let expected = [&varying[..], &[5.0, log(0.0)], &[0.0]].concat();
        for kernel in Kernel::available() {
            let mut features = vec![0.0; recipe.count(&channels)];
            Extractor::new(&recipe, &channels, 4, kernel).extract(&samples, &mut features);
            for (feature, expected) in features[17 * 7..].iter().zip(&expected) {
                assert!((feature - expected).abs() < 1e-5, "{feature} is not {expected}");
            }
            assert!(recipe.groups(&channels)[3].features.iter().all(|&at| features[at].is_nan()));
        }
    }
}
