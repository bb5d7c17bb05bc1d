//! The sizes of student that can be asked for.

use anyhow::Result;
use onset::features::STATISTICS;
use onset::student::{Density, TrunkShape};
use onset::{Bundle, HISTORY, Manifest, Precision, Shape};
use serde::Deserialize;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    Sensor,
    Paper,
    /// What the trainer makes by default.
    #[serde(untagged)]
    Fitted {
        channels: usize,
        classes: usize,
    },
}

impl Size {
    /// With random weights, in f32.
    pub fn bundle(self) -> Result<Bundle> {
        let shape = self.shape();
        let mut weights = shape.random_weights(0);
        // At their full distance large models have no evidence, and α ≈ 1 would hide any error.
        let sum = weights.0.get_mut("distance.sum.weight").expect("every student has it");
        sum.values.iter_mut().for_each(|weight| *weight *= 0.25);
        Ok(Bundle::new(Manifest::for_shape(shape, Precision::F32), weights)?)
    }

    fn shape(self) -> Shape {
        match self {
            Size::Sensor => Shape::sensor(),
            Size::Paper => Shape::paper(),
            Size::Fitted { channels, classes } => fitted(channels, classes),
        }
    }
}

/// Follows the trainer's `Settings::shape`, which cannot be had without building candle.
fn fitted(channels: usize, classes: usize) -> Shape {
    // The first six channels are an IMU's two triples, with two features for each magnitude.
    let features = channels * STATISTICS.len() + 2 * (channels / 3).min(2);
    let width = (features / 512 * 64).clamp(64, 256);
    let dilations = vec![1, 1, 2, 4];
    let span = HISTORY - 2 * dilations.iter().sum::<usize>();
    let body = TrunkShape { width, dilations, blocks: 1, heads: 4, span, hidden: 2 * width };
    Shape {
        features,
        classes,
        mask_width: width / 4,
        densities: Density::usual(features, classes, &body),
        suspects: channels,
        sentinel: TrunkShape { width: 48, heads: 3, hidden: 96, ..body.clone() },
        body,
    }
}
