//! Draws training batches, with fresh augmentation each time.

pub mod augment;
mod faults;
mod scene;
mod standard;

use anyhow::Result;
use candle_core::Tensor;
use onset::features::Extractor;
use rand::RngExt;

use crate::data::{Content, Dataset, Label, Part, Stretch};
use crate::ops::{self, Chunks};
use crate::random::{Random, factor};
pub use faults::Suspects;
pub use standard::Standard;

/// The rows of one shard, and of its longest chunk for a history of 64 frames.
pub const ROWS: usize = 512;
const CHUNK: usize = 128;

/// Chunks of consecutive frames. Each begins with a mean frame, which stands for a fresh history.
pub struct Batch {
    /// Standardised features.
    pub frames: Vec<f32>,
    /// A weight for each class, summing to at most one.
    pub targets: Vec<f32>,
    /// 1 for a frame of a recording, and 0 for a mean frame.
    pub real: Vec<f32>,
    pub chunks: Chunks,
}

impl Batch {
    pub fn tensor(&self) -> candle_core::Result<Tensor> {
        ops::matrix(self.frames.clone(), self.frames.len() / self.real.len())
    }
}

/// Consecutive frames before their features are taken: held samples, or given features.
#[derive(Clone)]
struct Raw {
    values: Vec<f32>,
    labels: Vec<Label>,
    /// Each frame's streams, if there is a camera.
    streams: Vec<f32>,
}

pub struct Sampler<'a> {
    pub data: &'a Dataset,
    pub standard: Standard,
    augment: bool,
    chunk: usize,
    stretches: Vec<&'a Stretch>,
    /// The frames up to the end of each stretch.
    ends: Vec<usize>,
}

impl<'a> Sampler<'a> {
    /// Draws from the whole training part.
    pub fn new(data: &'a Dataset, standard: Standard, augment: bool, history: usize) -> Self {
        let all = Self {
            data,
            standard,
            augment,
            chunk: CHUNK.max(2 * history),
            stretches: Vec::new(),
            ends: Vec::new(),
        };
        all.only(data.part(Part::Train))
    }

    /// Draws only from the stretches that have labels.
    pub fn labelled(&self) -> Self {
        self.only(self.stretches.iter().copied().filter(|stretch| stretch.has_labels()).collect())
    }

    pub fn only(&self, stretches: Vec<&'a Stretch>) -> Self {
        let ends = stretches.iter().scan(0, |end, stretch| {
            *end += stretch.len();
            Some(*end)
        });
        Self { ends: ends.collect(), stretches, standard: self.standard.clone(), ..*self }
    }

    pub fn frame_count(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// A stretch and a frame of it. Every frame is as likely.
    fn anchor(&self, random: &mut Random) -> (&'a Stretch, usize) {
        let frame = random.random_range(0..self.frame_count());
        let index = self.ends.partition_point(|&end| end <= frame);
        (self.stretches[index], frame + self.stretches[index].len() - self.ends[index])
    }

    /// Up to `most` frames around a random one, varied with this strength.
    fn raw(
        &self,
        most: usize,
        strength: f32,
        extractor: &mut Extractor,
        random: &mut Random,
    ) -> Result<Raw> {
        let (stretch, anchor) = self.anchor(random);
        let (Content::Samples { values, labels, .. }, Some((scales, triples))) =
            (&stretch.content, self.data.features.statistics())
        else {
            let length = most.min(stretch.len());
            let first =
                anchor.saturating_sub(random.random_range(0..length)).min(stretch.len() - length);
            let values =
                stretch.features(first..first + length, extractor, self.data.feature_count())?;
            return Ok(Raw {
                values,
                labels: stretch.labels[first..first + length].into(),
                streams: Vec::new(),
            });
        };
        // Positions count slots. The nearest sample is taken, since interpolating would smooth it.
        let (slots, channels) = (self.data.framing.slots, scales.len());
        let pace = f64::from(factor(random, strength * augment::PACE));
        let length = (((stretch.len() - 1) as f64 / pace) as usize).clamp(1, most);
        let (span, shift) = ((length * slots) as f64 * pace, random.random::<f64>());
        let start = ((anchor * slots) as f64 - shift * span)
            .min(labels.len() as f64 - span)
            .max(shift * slots as f64);
        let source = |slot: usize| ((start + slot as f64 * pace) as usize).min(labels.len() - 1);
        let mut samples = Vec::with_capacity(length * slots * channels);
        (0..length * slots).for_each(|slot| {
            samples.extend_from_slice(&values[source(slot) * channels..][..channels])
        });
        if strength > 0.0 {
            augment::vary(&mut samples, scales, triples, strength, random);
        }
        augment::drop_optional(&mut samples, &self.data.channels, random);
        let ends = (1..=length).map(|frame| source(frame * slots - 1));
        if !self.data.features.has_camera() {
            return Ok(Raw {
                values: samples,
                labels: ends.map(|slot| labels[slot]).collect(),
                streams: Vec::new(),
            });
        }
        // A camera has features only at the frames' own ends, so the nearest is taken, with its label.
        let frames = ends.map(|slot| ((slot + 1 + slots / 2) / slots).clamp(1, stretch.len()) - 1);
        let mut streams: Vec<f32> =
            frames.clone().flat_map(|frame| stretch.camera(frame)).copied().collect();
        if strength > 0.0 {
            let others =
                [(); 2].map(|()| self.anchor(random)).map(|(other, frame)| other.camera(frame));
            let appearance = self.data.features.appearance();
            let may_be_absent = appearance < self.data.feature_count();
            scene::vary(&mut streams, appearance, others, may_be_absent, strength, random);
        }
        let label = |frame: usize| {
            if stretch.healthy[frame] { stretch.labels[frame] } else { Label::IGNORED }
        };
        Ok(Raw { values: samples, labels: frames.map(label).collect(), streams })
    }

    /// A mean frame, and then the standardised features of `raw`.
    fn standardised(&self, raw: &Raw, extractor: &mut Extractor) -> Vec<f32> {
        let count = self.data.feature_count();
        let mut frames = vec![f32::NAN; (raw.labels.len() + 1) * count];
        for (row, values) in frames[count..]
            .chunks_mut(count)
            .zip(raw.values.chunks(raw.values.len() / raw.labels.len()))
        {
            match self.data.features.statistics() {
                Some(_) => extractor.extract(values, row),
                None => row.copy_from_slice(values),
            }
        }
        let streams = raw.streams.chunks(extractor.stream_range().len().max(1));
        for (row, streams) in frames[count..].chunks_mut(count).zip(streams) {
            row[extractor.stream_range()].copy_from_slice(streams);
        }
        self.standard.apply(&mut frames);
        frames
    }

    /// Appends a label as weights of the classes. Several classes at once share the weight.
    pub fn push_target(&self, label: Label, targets: &mut Vec<f32>) {
        let (classes, start) = (self.data.classes.of(label), targets.len());
        targets.resize(start + self.data.classes.names.len(), 0.0);
        classes.iter().for_each(|&class| targets[start + class] = 1.0 / classes.len() as f32);
    }

    /// Calls `add` with each chunk's most frames until the rows that it reports make up a shard.
    fn fill(&self, mut add: impl FnMut(usize) -> Result<usize>) -> Result<Chunks> {
        let (mut lengths, mut left) = (Vec::new(), ROWS);
        while left >= 8 {
            let length = add(self.chunk.min(left) - 1)?;
            lengths.push(length);
            left -= length;
        }
        Ok(Chunks::causal(lengths))
    }

    /// One shard as it was recorded, but for each chunk's phase.
    pub fn clean(&self, random: &mut Random) -> Result<Batch> {
        self.draw(0.0, random)
    }

    /// One shard to train on.
    pub fn batch(&self, random: &mut Random) -> Result<Batch> {
        let mut batch = self.draw(f32::from(self.augment), random)?;
        if self.augment {
            mix(&mut batch, random);
        }
        Ok(batch)
    }

    /// One shard whose raw signals are varied with this strength, 1 being the usual.
    pub fn draw(&self, strength: f32, random: &mut Random) -> Result<Batch> {
        let (mut frames, mut targets, mut real, mut extractor) =
            (Vec::new(), Vec::new(), Vec::new(), self.data.extractor());
        let chunks = self.fill(|most| {
            let raw = self.raw(most, strength, &mut extractor, random)?;
            frames.extend(self.standardised(&raw, &mut extractor));
            [Label::IGNORED]
                .iter()
                .chain(&raw.labels)
                .for_each(|&label| self.push_target(label, &mut targets));
            real.extend((0..=raw.labels.len()).map(|row| f32::from(row > 0)));
            Ok(raw.labels.len() + 1)
        })?;
        Ok(Batch { frames, targets, real, chunks })
    }

    /// The `length` standardised frames up to a random one, oldest first, and that frame's label.
    pub fn window(&self, length: usize, random: &mut Random) -> Result<(Vec<f32>, Label)> {
        let ((stretch, last), count) = (self.anchor(random), self.data.feature_count());
        let real = stretch.features(
            (last + 1).saturating_sub(length)..last + 1,
            &mut self.data.extractor(),
            count,
        )?;
        let mut frames = [vec![f32::NAN; length * count - real.len()], real].concat();
        self.standard.apply(&mut frames);
        Ok((frames, stretch.labels[last]))
    }
}

/// Mixup: blends half of the chunks, with their targets, part of the way to the next chunk.
fn mix(batch: &mut Batch, random: &mut Random) {
    let ranges: Vec<_> = batch.chunks.ranges().collect();
    let shares: Vec<f32> =
        ranges.iter().map(|_| random.random_range(-0.5..0.5f32).max(0.0)).collect();
    for values in [&mut batch.frames, &mut batch.targets] {
        let (width, before) = (values.len() / batch.real.len(), values.clone());
        for (at, (rows, share)) in
            ranges.iter().zip(&shares).enumerate().filter(|chunk| *chunk.1.1 > 0.0)
        {
            let other = &ranges[(at + 1) % ranges.len()];
            let partner = before[other.start * width..other.end * width]
                .iter()
                .chain(std::iter::repeat(&0.0));
            for (value, partner) in
                values[rows.start * width..rows.end * width].iter_mut().zip(partner)
            {
                *value += share * (partner - *value);
            }
        }
    }
}
