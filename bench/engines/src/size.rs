//! The sizes of student that can be asked for.

use onset::features::STATISTICS;
use onset::student::{Density, TrunkShape};
use onset::{HISTORY, Shape};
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
    pub fn shape(self) -> Shape {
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
