//! A bundle that is ready to run.

use std::sync::Arc;

use onset::pipeline::Wiring;
use onset::{Detector, Fallback, Manifest, seconds};
use onset_store::Installed;

use crate::config::Config;

/// The rate up to which all of each channel's samples are kept for clips, unless it had more in training.
const KEPT_RATE: f64 = 2000.0;

/// What is known of a bundle while it runs.
pub struct Model {
    pub installed: Installed,
    /// With the timeouts of this vehicle.
    pub manifest: Manifest,
    pub runs_on: &'static str,
    pub fallback: Fallback,
    /// Its clips need it even after a rollback.
    pub file: std::fs::File,
}

pub struct Loaded {
    pub model: Arc<Model>,
    pub detector: Detector,
    pub wiring: Wiring,
}

impl Loaded {
    /// `channels` is the source's number for each of the model's.
    pub fn new(
        model: Model,
        mut detector: Detector,
        channels: Option<Vec<u16>>,
        config: &Config,
    ) -> Self {
        let manifest = &model.manifest;
        detector.set_timeouts(&manifest.channels);
        let rate: f64 =
            manifest.channels.iter().map(|channel| (2.0 * channel.rate).max(KEPT_RATE)).sum();
        let kept_samples = ((rate * seconds(manifest.framing.period)) as usize)
            .clamp(16 * manifest.channels.len(), 1 << 16);
        let kept_samples = if config.recorder.folder.is_some() { kept_samples } else { 0 };
        Self { model: model.into(), detector, wiring: Wiring { channels, kept_samples } }
    }
}
