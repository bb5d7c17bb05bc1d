//! A model's results on stretches of data.

use anyhow::Result;
use candle_core::Tensor;
use onset::kernel::Vector;
use onset::kernel::vector::exponentiate;
use onset::student::Student;
use onset::student::distance::LOG_COUNT;
use onset::{Evidence, Kernel, Manifest, Weights, with_isa};
use rayon::prelude::*;

use crate::data::{Dataset, Stretch};
use crate::method::{Plan, paper};
use crate::network::{self, Dropout};
use crate::ops::{self, Chunks};
use crate::parameters::Parameters;

/// The results on one stretch, from a fresh history.
pub struct Scores<'a> {
    pub stretch: &'a Stretch,
    classes: usize,
    probabilities: Vec<f64>,
    /// Total, aleatoric and epistemic.
    pub uncertainties: Vec<[f64; 3]>,
}

impl<'a> Scores<'a> {
    pub fn new(stretch: &'a Stretch, classes: usize) -> Self {
        Self { stretch, classes, probabilities: Vec::new(), uncertainties: Vec::new() }
    }

    pub fn push(&mut self, evidence: &Evidence) {
        self.probabilities.extend(evidence.probabilities());
        self.uncertainties.push([evidence.total, evidence.aleatoric, evidence.epistemic]);
    }

    pub fn p(&self, frame: usize) -> &[f64] {
        &self.probabilities[frame * self.classes..][..self.classes]
    }

    pub fn epistemic(&self, frame: usize) -> f64 {
        self.uncertainties[frame][2]
    }
}

/// The runtime's student for these weights.
pub fn engine(manifest: &Manifest, weights: &Weights) -> Result<Student> {
    Ok(Student::new(&manifest.network, weights, manifest.precision, Kernel::best())?)
}

/// Steps `student` through each stretch from a fresh history, in parallel, and folds what it finds into `new`.
pub fn replay<'a, T: Send>(
    data: &Dataset,
    stretches: &[&'a Stretch],
    student: &Student,
    new: impl Fn(&'a Stretch) -> T + Sync,
    each: impl Fn(&mut T, usize, &Student, &Evidence) + Sync,
) -> Result<Vec<T>> {
    let replay = |&stretch: &&'a Stretch| {
        let (mut student, mut evidence, mut found) =
            (student.clone(), Evidence::new(data.classes.names.len()), new(stretch));
        student.reset();
        data.each_block(stretch, |mut frame, features| {
            student.steps(&features, &mut evidence, |student, evidence| {
                each(&mut found, frame, student, evidence);
                frame += 1;
            });
        })?;
        Ok(found)
    };
    stretches.par_iter().map(replay).collect()
}

/// The results of the runtime's own engine.
pub fn on_engine<'a>(
    data: &Dataset,
    stretches: &[&'a Stretch],
    student: &Student,
) -> Result<Vec<Scores<'a>>> {
    let new = |stretch| Scores::new(stretch, data.classes.names.len());
    replay(data, stretches, student, new, |scores, _, _, evidence| scores.push(evidence))
}

/// The results of a research variant that the engine cannot run. They have no distance terms.
pub fn in_trainer<'a>(
    plan: &Plan,
    stretches: &[&'a Stretch],
    weights: &Weights,
) -> Result<Vec<Scores<'a>>> {
    const BLOCK: usize = 256;
    let (parameters, data) = (Parameters::fixed(weights)?, plan.sampler.data);
    let onset::Shape { features, classes, ref body, .. } = plan.shape;
    let before = body.reach() - 1;
    let logits = |frames: Vec<f32>| -> Result<Tensor> {
        if plan.settings.paper_student {
            let windows = frames
                .windows(body.reach() * features)
                .step_by(features)
                .flatten()
                .copied()
                .collect();
            return paper::logits(plan, &parameters, &ops::matrix(windows, features)?);
        }
        let rows = frames.len() / features;
        let summary = network::summarise(
            body,
            &parameters,
            &ops::matrix(frames, features)?,
            &Chunks::causal([rows]),
            Dropout::NONE,
        )?;
        Ok(parameters.linear("head", &summary.narrow(0, before, rows - before)?)?)
    };
    let score = |&stretch: &&'a Stretch| {
        let (mut scores, mut evidence) = (Scores::new(stretch, classes), Evidence::new(classes));
        for first in (0..stretch.len()).step_by(BLOCK) {
            let real = stretch.features(
                first.saturating_sub(before)..stretch.len().min(first + BLOCK),
                &mut data.extractor(),
                features,
            )?;
            let mut frames =
                [vec![f32::NAN; before.saturating_sub(first) * features], real].concat();
            plan.sampler.standard.apply(&mut frames);
            for logits in ops::values(&logits(frames)?)?.chunks(classes) {
                if plan.settings.paper_losses {
                    let alpha = logits.iter().map(|logit| {
                        f64::from(logit.clamp(-paper::LOG_ALPHA, paper::LOG_ALPHA)).exp()
                    });
                    with_isa!(Kernel::best(), isa => evidence.set_alpha(isa, alpha));
                } else {
                    let mut softmax = Vector::new(logits);
                    softmax[classes..].fill(f32::MIN);
                    with_isa!(Kernel::best(), isa => {
                        let (_, sum) = exponentiate(isa, &mut softmax);
                        softmax.iter_mut().for_each(|p| *p /= sum);
                        evidence.set(isa, &softmax, LOG_COUNT);
                    });
                }
                scores.push(&evidence);
            }
        }
        Ok(scores)
    };
    stretches.par_iter().map(score).collect()
}
