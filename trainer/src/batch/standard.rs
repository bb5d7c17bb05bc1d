//! The features' means and scales in the training part.

use anyhow::Result;
use onset::Weights;
use onset::student::FEATURE_LIMIT;

use crate::data::{Dataset, Part};

/// Statistics are in units of their channel's scale, so less spread than this is only noise.
const LEAST_SCALE: f32 = 0.05;

/// A camera's stream of more features than this weighs as much as one of this many.
const STREAM_WEIGHT: f32 = 64.0;

/// Keeps a camera's stream from drowning the others, and its rare features from being amplified.
fn balance(scales: &mut [f32]) {
    let mut sorted = scales.to_vec();
    sorted.sort_by(f32::total_cmp);
    let Some(&median) = sorted.get(sorted.len() / 2) else { return };
    let factor = (scales.len() as f32 / STREAM_WEIGHT).max(1.0).sqrt();
    scales.iter_mut().for_each(|scale| *scale = scale.max(median) * factor);
}

#[derive(Clone, Debug)]
pub struct Standard {
    mean: Vec<f32>,
    scale: Vec<f32>,
}

impl Standard {
    pub fn fit(data: &Dataset) -> Result<Self> {
        // Count, mean and summed squares, by Welford's update.
        let mut moments = vec![[0.0f64; 3]; data.feature_count()];
        for stretch in data.part(Part::Train) {
            data.each_frame(stretch, |_, features| {
                for ([count, mean, squares], &feature) in
                    moments.iter_mut().zip(features).filter(|pair| pair.1.is_finite())
                {
                    *count += 1.0;
                    let deviation = f64::from(feature) - *mean;
                    *mean += deviation / *count;
                    *squares += deviation * (f64::from(feature) - *mean);
                }
            })?;
        }
        let streams = data.features.stream_range(&data.channels);
        let spread = |(at, [count, _, squares]): (usize, &[f64; 3])| {
            let least = if streams.contains(&at) { 0.0 } else { LEAST_SCALE };
            let spread = (squares / count.max(1.0)).sqrt() as f32;
            if spread > 1e-12 { spread.max(least) } else { 1.0 }
        };
        let mut scale: Vec<f32> = moments.iter().enumerate().map(spread).collect();
        if data.features.has_camera() {
            let (appearance, motion) = scale[streams].split_at_mut(data.features.appearance());
            [appearance, motion].into_iter().for_each(balance);
        }
        // The presence flags, which augmentation varies far more than the data does.
        let measured =
            data.features.groups(&data.channels).iter().map(|group| group.features.len()).sum();
        scale[measured..].fill(1.0);
        Ok(Self { mean: moments.iter().map(|moments| moments[1] as f32).collect(), scale })
    }

    pub fn of(weights: &Weights) -> Self {
        Self {
            mean: weights.values("input.mean").into(),
            scale: weights.values("input.scale").into(),
        }
    }

    /// Standardises rows of features as the runtime's student does.
    pub fn apply(&self, rows: &mut [f32]) {
        for row in rows.chunks_mut(self.mean.len()) {
            for ((feature, mean), scale) in row.iter_mut().zip(&self.mean).zip(&self.scale) {
                let value = (*feature - mean) / scale;
                *feature =
                    if value.is_nan() { 0.0 } else { value.clamp(-FEATURE_LIMIT, FEATURE_LIMIT) };
            }
        }
    }

    pub fn store(&self, weights: &mut Weights) {
        weights.insert("input.mean", &[self.mean.len()], self.mean.clone());
        weights.insert("input.scale", &[self.scale.len()], self.scale.clone());
    }
}
