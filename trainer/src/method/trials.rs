//! Chooses how long to train on a few videos. A backbone's features tell every clip from every
//! other, so a network soon learns the clips by heart.

use anyhow::Result;
use onset::Thresholds;

use super::{Plan, Steps, teacher};
use crate::data::Part;
use crate::metrics::{Evaluation, percent};
use crate::scores;
use crate::settings::Settings;
use crate::workshop::Workshop;

/// The first trial's steps. Each next has three times as many.
const FIRST: usize = 20;
/// Data that is usually given more steps than this is large enough for them.
const MOST: usize = 1000;
/// A longer training is taken unless it loses more mAP than this, since it is better calibrated.
const TOLERANCE: f64 = 0.01;

impl Plan<'_> {
    /// For a camera with no stated steps: trains one teacher for longer and longer, and shortens the
    /// plan once that does worse on the validation part.
    pub fn shorten_by_trials(&mut self) -> Result<()> {
        let (data, usual) = (self.sampler.data, self.steps.teacher);
        let is_open = self.settings.steps.is_none() && !self.settings.paper_student;
        if !(data.features.has_camera() && is_open && usual <= MOST) {
            return Ok(());
        }
        let (workshop, mut best, mut chosen) = (Workshop::new(self.workshop.seed), 0.0, usual);
        let shorter =
            (0..).map(|trial| FIRST * 3usize.pow(trial)).take_while(|&steps| 2 * steps <= usual);
        for steps in shorter.chain([usual]) {
            let settings = Settings { steps: Some(steps), teachers: 1, ..self.settings.clone() };
            let trial = Plan::new(data, &settings, &workshop)?;
            let scores = scores::in_trainer(
                &trial,
                &data.part(Part::Validation),
                &teacher::train(&trial)?[0],
            )?;
            let thresholds = Thresholds::usual(data.classes.names.len());
            let Some(map) = Evaluation::new(data, &scores, &thresholds).map else { break };
            eprintln!("Trial of {steps} steps: validation mAP {}", percent(Some(map)));
            if map < best - TOLERANCE {
                break;
            }
            (best, chosen) = (map.max(best), steps);
        }
        self.steps = Steps::of(chosen, self.steps.sentinel, self.settings);
        Ok(())
    }
}
