//! Batches for the sentinel, in which signals break as wiring, drivers and configuration break them.

use anyhow::Result;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{Batch, Sampler};
use crate::data::Dataset;
use crate::random::Random;

/// The sentinel's augmentation is stronger than the body's, or it takes a new vehicle for a fault.
const STRENGTH: f32 = 1.75;
/// A fault counts once it has changed some feature by `VISIBLE` in `GRACE` of the last `RECENT` frames.
const VISIBLE: f32 = 0.3;
const GRACE: usize = 8;
const RECENT: usize = 48;
/// The weight of a sound channel, against 1 for a faulty one.
const SOUND: f32 = 1.5;

/// What can be at fault: each channel, or each given feature, or if those are many each stream.
pub struct Suspects {
    /// Each suspect's columns of raw values.
    columns: Vec<Vec<usize>>,
    triples: Vec<[usize; 3]>,
    /// The first this many can be broken. A camera's faults are found from its pictures.
    breakable: usize,
}

impl Suspects {
    pub fn of(data: &Dataset) -> Self {
        let singles = |count: usize| (0..count).map(|column| vec![column]).collect();
        let (columns, triples): (Vec<_>, _) = match data.features.statistics() {
            Some((scales, triples)) => (singles(scales.len()), triples.into()),
            None if data.feature_count() <= 64 => (singles(data.feature_count()), Vec::new()),
            None => {
                let groups = data.features.groups(&[]).into_iter();
                (groups.map(|group| group.features).collect(), Vec::new())
            }
        };
        Self {
            breakable: columns.len() - usize::from(data.features.has_camera()),
            columns,
            triples,
        }
    }

    pub fn len(&self) -> usize {
        self.columns.len()
    }

    /// Breaks rows of raw `values` in one way throughout, and returns the suspects that it broke.
    fn corrupt(&self, values: &mut [f32], random: &mut Random) -> Vec<usize> {
        let width = self.columns.iter().map(Vec::len).sum();
        let one = random.random_range(0..self.breakable);
        let triple = self.triples.iter().find(|triple| triple.contains(&one));
        let kind = random.random_range(0..15);
        if kind < 6 && self.len() == width && self.breakable > 1 {
            // Two axes of one sensor are mixed up more often than other channels.
            let axes: Vec<usize> = triple
                .into_iter()
                .flatten()
                .copied()
                .filter(|&axis| kind < 3 && axis != one)
                .collect();
            let other = axes
                .choose(random)
                .copied()
                .unwrap_or_else(|| (one + random.random_range(1..self.breakable)) % self.breakable);
            values.chunks_mut(width).for_each(|row| row.swap(one, other));
            return vec![one, other];
        }
        // From a factor of 2.7, below km/h for m/s, to 1100.
        let unit = ((1.0 + 6.0 * random.random::<f32>().powi(2))
            * if random.random_bool(0.5) { 1.0 } else { -1.0 })
        .exp();
        // Dead, stuck, turned round, or in the wrong unit.
        let (gain, held) = match kind {
            6 => (0.0, 0.0),
            7 => (0.0, 1.0),
            8 | 9 => (-1.0, 0.0),
            _ => (unit, 0.0),
        };
        let broken = triple.filter(|_| kind == 9 || kind == 10).map_or(vec![one], Vec::from);
        for &column in broken.iter().flat_map(|&suspect| &self.columns[suspect]) {
            let first = values[column];
            values[column..]
                .iter_mut()
                .step_by(width)
                .for_each(|value| *value = *value * gain + first * held);
        }
        broken
    }
}

impl Sampler<'_> {
    /// One shard, half of whose chunks break at some frame. A suspect's target is 1 for a fault,
    /// negative while it is sound, and 0 where its fault is too new or too slight to see.
    pub fn faulty(&self, random: &mut Random) -> Result<Batch> {
        let (count, suspects, mut extractor) =
            (self.data.feature_count(), Suspects::of(self.data), self.data.extractor());
        let (mut frames, mut targets, mut real) = (Vec::new(), Vec::new(), Vec::new());
        let chunks = self.fill(|most| {
            let mut raw =
                self.raw(most, STRENGTH * f32::from(self.augment), &mut extractor, random)?;
            let (sound, length) = (self.standardised(&raw, &mut extractor), raw.labels.len());
            let (seen, broken) = if suspects.breakable > 0 && random.random_bool(0.5) {
                let from = random.random_range(0..length).saturating_sub(length / 2)
                    * (raw.values.len() / length);
                let broken = suspects.corrupt(&mut raw.values[from..], random);
                (self.standardised(&raw, &mut extractor), broken)
            } else {
                (sound.clone(), Vec::new())
            };
            let change = |(a, b): (&[f32], &[f32])| {
                a.iter().zip(b).fold(0.0f32, |most, (a, b)| most.max((a - b).abs()))
            };
            let changes: Vec<f32> =
                sound.chunks(count).zip(seen.chunks(count)).map(change).collect();
            let onset = changes.iter().position(|&change| change > 0.0).unwrap_or(usize::MAX);
            for row in 0..=length {
                let shows = changes[row.saturating_sub(RECENT)..=row]
                    .iter()
                    .filter(|&&change| change > VISIBLE)
                    .count()
                    >= GRACE;
                let target = |suspect| {
                    if row >= onset && broken.contains(&suspect) {
                        f32::from(shows)
                    } else {
                        -SOUND
                    }
                };
                targets.extend((0..suspects.len()).map(target));
                real.push(f32::from(row > 0));
            }
            frames.extend(seen);
            Ok(length + 1)
        })?;
        Ok(Batch { frames, targets, real, chunks })
    }
}
