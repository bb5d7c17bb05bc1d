//! The method: teacher, Laplace, mutual information, mask and student.

mod information;
pub mod laplace;
pub mod paper;
pub mod sentinel;
pub mod student;
mod teacher;
#[cfg(test)]
mod tests;
mod trials;

use anyhow::{Result, ensure};
use candle_core::Tensor;
use onset::{Shape, Weights};

use crate::batch::{Batch, Sampler, Standard, Suspects};
use crate::data::Dataset;
use crate::ops;
use crate::parameters::Parameters;
use crate::settings::{Information, Schedule, Settings};
use crate::workshop::Workshop;
use information::Targets;
use teacher::Teacher;

/// The weight of predicting the next frame, which teaches what the labels alone do not.
const FORECAST_WEIGHT: f32 = 2.0;

/// The steps of each stage.
#[derive(Clone, Copy, Debug)]
pub struct Steps {
    teacher: usize,
    mask: usize,
    student: usize,
    sentinel: usize,
}

impl Steps {
    fn of(teacher: usize, sentinel: usize, settings: &Settings) -> Self {
        let student = if settings.paper_student { teacher } else { teacher + teacher / 2 };
        Self { teacher, mask: teacher.div_ceil(8), student, sentinel }
    }
}

/// Everything that the stages of one fit share.
pub struct Plan<'a> {
    pub settings: &'a Settings,
    pub shape: Shape,
    pub sampler: Sampler<'a>,
    pub workshop: &'a Workshop,
    steps: Steps,
}

impl<'a> Plan<'a> {
    /// The time of each stage's step, relative to the others', for the progress bar.
    const TEACHER_COST: u64 = 10;
    const MASK_COST: u64 = 3;
    const SENTINEL_COST: u64 = 7;

    pub fn new(data: &'a Dataset, settings: &'a Settings, workshop: &'a Workshop) -> Result<Self> {
        let sampler = Sampler::new(data, Standard::fit(data)?, settings.augment, settings.history);
        ensure!(sampler.labelled().frame_count() > 0, "no training frame has a label");
        let teacher = settings.teacher_steps(sampler.labelled().frame_count());
        // With only a camera, the sentinel has no fault to learn but that there is none.
        let is_camera_alone = data.features.has_camera() && data.channels.len() == 1;
        let sentinel = if is_camera_alone { 60 } else { 3 * teacher };
        let steps = Steps::of(teacher, sentinel, settings);
        Ok(Self {
            settings,
            shape: settings.shape(
                data.feature_count(),
                data.classes.names.len(),
                Suspects::of(data).len(),
            ),
            sampler,
            workshop,
            steps,
        })
    }

    fn student_cost(&self) -> u64 {
        Self::TEACHER_COST + 2 + 4 * self.settings.teachers as u64
    }

    /// The work of [`distil`], and of the sentinel if it is trained too.
    pub fn work(&self, with_sentinel: bool) -> u64 {
        let Steps { teacher, mask, student, sentinel } = self.steps;
        let has_mask_stage = self.settings.information != Information::None
            && self.settings.schedule != Schedule::Joint;
        (self.settings.teachers * teacher) as u64 * Self::TEACHER_COST
            + u64::from(has_mask_stage) * mask as u64 * Self::MASK_COST
            + student as u64 * self.student_cost()
            + u64::from(with_sentinel) * sentinel as u64 * Self::SENTINEL_COST
    }
}

/// The student's weights, with the features' means and scales.
pub fn distil(plan: &Plan) -> Result<Weights> {
    let members = teacher::train(plan)?;
    plan.workshop.announce("Laplace");
    let teacher = Teacher::bayesian(plan, &members)?;
    plan.workshop.announce("information");
    let targets = match plan.settings.information {
        Information::None => None,
        Information::Plain => Some(Targets::measure(plan, &Teacher::plain(plan, &members)?)?),
        Information::Bayesian => Some(Targets::measure(plan, &teacher)?),
    };
    let mut weights = student::train(plan, &teacher, targets.as_ref())?;
    weights.0.retain(|name, _| !name.starts_with("next."));
    plan.sampler.standard.store(&mut weights);
    Ok(weights)
}

/// The last row of each chunk of this length.
fn last_rows(rows: &Tensor, length: usize) -> candle_core::Result<Tensor> {
    rows.reshape(((), length, rows.dim(1)?))?.narrow(1, length - 1, 1)?.squeeze(1)
}

/// The error of predicting each frame's successor from its `summary`. The paper has no such loss.
fn forecast_loss(
    plan: &Plan,
    parameters: &Parameters,
    summary: &Tensor,
    batch: &Batch,
) -> candle_core::Result<Tensor> {
    let (features, weight) =
        (plan.shape.features, if plan.settings.paper_student { 0.0 } else { FORECAST_WEIGHT });
    let next = [&batch.frames[features..], &batch.frames[..features]].concat();
    let weights: Vec<f32> =
        batch.real.windows(2).map(|pair| weight * pair[0] * pair[1]).chain([0.0]).collect();
    ops::huber(&parameters.linear("next", summary)?, &next, &weights)
}
