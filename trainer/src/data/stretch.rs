//! An unbroken run of frames from one recording.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use onset::Time;
use onset::features::Extractor;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use onset_io::Array;

use super::classes::Label;

/// What a stretch is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Train,
    Validation,
    Test,
}

impl Part {
    pub const ALL: [Self; 3] = [Self::Train, Self::Validation, Self::Test];

    /// The part that a folder's name stands for.
    pub fn of_folder(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "train" | "training" => Some(Self::Train),
            "validation" | "val" | "valid" => Some(Self::Validation),
            "test" | "testing" => Some(Self::Test),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        ["train", "validation", "test"][self as usize]
    }
}

#[derive(Clone, Debug)]
pub enum Content {
    /// For each slot, each channel's held value, and the slot's label. For each frame, a camera's streams.
    Samples { values: Vec<f32>, labels: Vec<Label>, streams: Vec<f32> },
    /// One file for each stream, read from row `first` on as needed.
    Arrays { streams: Arc<[Array]>, first: usize },
}

#[derive(Clone, Debug)]
pub struct Stretch {
    /// The recording's first file, or its session's name.
    pub recording: String,
    /// Stretches of one group are held out together.
    pub group: String,
    /// The fingerprint of the stretch as it was read, and where in that this one begins.
    pub origin: (String, usize),
    /// Its part, once that is decided.
    pub part: Option<Part>,
    /// Each frame's end, label and health.
    pub times: Vec<Time>,
    pub labels: Vec<Label>,
    pub healthy: Vec<bool>,
    pub content: Content,
    /// Whether the last 5 of every 25 frames are blank, as when a sensor drops out or a view is blocked.
    pub dropouts: bool,
}

impl Stretch {
    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn has_labels(&self) -> bool {
        self.labels.iter().any(|&label| label != Label::IGNORED)
    }

    pub fn slice(&self, frames: Range<usize>) -> Self {
        let part_of = |length: usize| {
            frames.start * (length / self.len())..frames.end * (length / self.len())
        };
        let content = match &self.content {
            Content::Samples { values, labels, streams } => Content::Samples {
                values: values[part_of(values.len())].into(),
                labels: labels[part_of(labels.len())].into(),
                streams: streams[part_of(streams.len())].into(),
            },
            Content::Arrays { streams, first } => {
                Content::Arrays { streams: streams.clone(), first: first + frames.start }
            }
        };
        Self {
            recording: self.recording.clone(),
            group: self.group.clone(),
            origin: (self.origin.0.clone(), self.origin.1 + frames.start),
            part: self.part,
            times: self.times[frames.clone()].into(),
            labels: self.labels[frames.clone()].into(),
            healthy: self.healthy[frames].into(),
            content,
            dropouts: self.dropouts,
        }
    }

    /// A frame's streams, if there is a camera.
    pub fn camera(&self, frame: usize) -> &[f32] {
        let Content::Samples { streams, .. } = &self.content else { return &[] };
        let width = streams.len() / self.len();
        &streams[frame * width..][..width]
    }

    /// The runs of frames that have the same key, with that key.
    pub fn runs<K: PartialEq>(&self, key: impl Fn(usize) -> K) -> Vec<(Range<usize>, K)> {
        let mut runs: Vec<(Range<usize>, K)> = Vec::new();
        for frame in 0..self.len() {
            match (runs.last_mut(), key(frame)) {
                (Some((run, last)), key) if *last == key => run.end += 1,
                (_, key) => runs.push((frame..frame + 1, key)),
            }
        }
        runs
    }

    /// The features of these frames, `count` to a row, as the runtime computes them.
    pub fn features(
        &self,
        frames: Range<usize>,
        extractor: &mut Extractor,
        count: usize,
    ) -> Result<Vec<f32>> {
        let mut features = vec![0.0; frames.len() * count];
        match &self.content {
            Content::Samples { values, .. } => {
                let samples = values.chunks(values.len() / self.len()).skip(frames.start);
                samples
                    .zip(features.chunks_mut(count))
                    .for_each(|(samples, row)| extractor.extract(samples, row));
                for (frame, row) in frames.clone().zip(features.chunks_mut(count)) {
                    row[extractor.stream_range()].copy_from_slice(self.camera(frame));
                }
            }
            Content::Arrays { streams, first } => {
                let mut column = 0;
                for stream in streams.iter() {
                    let values = stream.rows(first + frames.start..first + frames.end)?;
                    for (row, values) in
                        features.chunks_mut(count).zip(values.chunks(stream.columns))
                    {
                        row[column..column + stream.columns].copy_from_slice(values);
                    }
                    column += stream.columns;
                }
            }
        }
        let blank = frames
            .zip(features.chunks_mut(count))
            .filter(|(frame, _)| self.dropouts && frame % 25 >= 20);
        blank.for_each(|(_, row)| row.fill(f32::NAN));
        Ok(features)
    }

    /// Names the signal, so that `eval` knows what a model was trained on whatever its files are called.
    pub fn fingerprint(&self) -> Result<String> {
        let mut hash = Sha256::new();
        let mut add = |values: &[f32]| {
            hash.update(values.iter().flat_map(|v| v.to_le_bytes()).collect::<Vec<_>>())
        };
        match &self.content {
            Content::Samples { values, streams, .. } => {
                values.chunks(4096).chain(streams.chunks(4096)).for_each(add)
            }
            Content::Arrays { streams, first } => {
                for row in [*first, first + self.len() / 2, first + self.len() - 1] {
                    streams.iter().try_for_each(|stream| {
                        stream.rows(row..row + 1).map(|values| add(&values))
                    })?;
                }
            }
        }
        Ok(hex::encode(&hash.finalize()[..6]))
    }
}
