//! Distils the teacher into the streaming student, in the paper's two stages.

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::ops::sigmoid;
use onset::Weights;
use onset::student::layer;

use super::information::Targets;
use super::teacher::{Opinion, Teacher};
use super::{Plan, forecast_loss, last_rows, paper};
use crate::batch::Batch;
use crate::network::{self, Dropout};
use crate::ops::{self, Chunks};
use crate::optimiser::Optimiser;
use crate::parameters::{Parameters, initial};
use crate::random::{Random, generator};
use crate::settings::Schedule;
use crate::workshop::Stage;

/// The weight of the doubt head's loss, and what is added to the epistemic figure before its logarithm.
const DOUBT_WEIGHT: f32 = 0.3;
const DOUBT_FLOOR: f32 = 1e-3;
/// Windows in one shard of the mask's loss, alone and beside the other losses.
const MASK_WINDOWS: [usize; 2] = [8, 2];

pub fn tensors(plan: &Plan, masked: bool) -> Vec<(String, Vec<usize>)> {
    if plan.settings.paper_student {
        return paper::tensors(plan, masked);
    }
    let mask = if masked { plan.shape.mask_tensors() } else { Vec::new() };
    [
        mask,
        plan.shape.body_tensors(),
        layer("next", plan.shape.features, plan.shape.body.width).into(),
    ]
    .concat()
}

/// A[i, j] for windows of this length, with a row for each frame, oldest first.
pub fn mask(parameters: &Parameters, windows: &Tensor, length: usize) -> Result<Tensor> {
    let mask = network::mask(
        parameters,
        windows,
        &Chunks::causal(vec![length; windows.dim(0)? / length]),
    )?;
    let gate = last_rows(&mask.gate, length)?
        .narrow(1, 0, length)?
        .contiguous()?
        .flip(&[1])?
        .reshape(((), 1))?;
    Ok(sigmoid(&mask.select)?.broadcast_mul(&sigmoid(&gate)?)?)
}

/// L_att of the paper's equation 7.
fn attention_loss(
    plan: &Plan,
    parameters: &Parameters,
    targets: &Targets,
    count: usize,
    random: &mut Random,
) -> Result<Tensor> {
    let ([windows, targets], length) = (targets.draw(count, random)?, plan.shape.body.reach());
    let mask = if plan.settings.paper_student { paper::mask } else { mask };
    Ok(candle_nn::loss::mse(&mask(parameters, &windows, length)?, &targets)?)
}

/// L_ce + λ₂·L_dis, with the losses of the other heads.
fn streaming_loss(
    plan: &Plan,
    parameters: &Parameters,
    teacher: &Teacher,
    batch: &Batch,
) -> Result<Tensor> {
    let frames = batch.tensor()?;
    let opinion = teacher.opinion(&frames, &batch.chunks)?;
    let summary =
        network::summarise(&plan.shape.body, parameters, &frames, &batch.chunks, Dropout::NONE)?;
    let doubts: Vec<f32> =
        opinion.epistemic.iter().map(|epistemic| (epistemic + DOUBT_FLOOR).ln()).collect();
    let doubt = (ops::huber(&parameters.linear("doubt", &summary)?, &doubts, &batch.real)?
        * f64::from(DOUBT_WEIGHT))?;
    let classes = class_loss(
        plan,
        &parameters.linear("head", &summary)?,
        &batch.targets,
        &batch.real,
        &opinion,
    )?;
    Ok(((classes + doubt)? + forecast_loss(plan, parameters, &summary, batch)?)?)
}

/// L_ce + λ₂·L_dis. Frames with no label still learn from the teacher.
pub fn class_loss(
    plan: &Plan,
    logits: &Tensor,
    targets: &[f32],
    real: &[f32],
    opinion: &Opinion,
) -> Result<Tensor> {
    let (weight, classes) = (plan.settings.distillation_weight, plan.shape.classes);
    if plan.settings.paper_losses {
        let distilled = paper::dirichlet_loss(logits, &opinion.mean_log, real)?;
        return Ok((ops::cross_entropy(logits, targets)? + (distilled * f64::from(weight))?)?);
    }
    // KL from the teacher's p is its cross-entropy, less a constant.
    let blend = |(at, (label, p)): (usize, (&f32, &f32))| label + weight * real[at / classes] * p;
    Ok(ops::cross_entropy(
        logits,
        &targets.iter().zip(&opinion.mean).enumerate().map(blend).collect::<Vec<_>>(),
    )?)
}

/// The paper's equation 9, on one shard.
pub fn loss(
    plan: &Plan,
    parameters: &Parameters,
    teacher: &Teacher,
    targets: Option<&Targets>,
    random: &mut Random,
) -> Result<Tensor> {
    let loss = match plan.settings.paper_student {
        true => paper::loss(plan, parameters, teacher, random)?,
        false => streaming_loss(plan, parameters, teacher, &plan.sampler.batch(random)?)?,
    };
    let Some(targets) = targets else { return Ok(loss) };
    let attention = attention_loss(plan, parameters, targets, MASK_WINDOWS[1], random)?;
    Ok((loss + (attention * f64::from(plan.settings.attention_weight))?)?)
}

pub fn train(plan: &Plan, teacher: &Teacher, targets: Option<&Targets>) -> Result<Weights> {
    let (settings, is_mask) = (plan.settings, |name: &str| name.starts_with("mask."));
    let mut weights = initial(
        &tensors(plan, targets.is_some()),
        &mut generator(plan.workshop.seed, "student weights", 0),
    );
    let recipe = &format!(
        "{:?}",
        (
            crate::settings::Settings { false_alarms_per_hour: None, ..settings.clone() },
            &plan.steps
        )
    );
    // The teacher's soft targets already regularise.
    let decay = if settings.optimiser.scheduled { 0.5 } else { 1.0 };
    let optimiser =
        Optimiser { weight_decay: decay * settings.optimiser.weight_decay, ..settings.optimiser };
    if let Some(targets) = targets.filter(|_| settings.schedule != Schedule::Joint) {
        // The stage is short, and a lag's bias has far to go.
        let optimiser = Optimiser {
            adam_rate: if optimiser.scheduled { 10.0 } else { 1.0 } * optimiser.adam_rate,
            ..optimiser
        };
        let stage = Stage {
            name: "mask",
            recipe,
            steps: plan.steps.mask,
            cost: Plan::MASK_COST,
            optimiser,
            is_trained: &is_mask,
        };
        weights = plan.workshop.descend(&stage, weights, |parameters, random| {
            attention_loss(plan, parameters, targets, MASK_WINDOWS[0], random)
        })?;
    }
    let is_trained = &|name: &str| settings.schedule != Schedule::Separate || !is_mask(name);
    let stage = Stage {
        name: "student",
        recipe,
        steps: plan.steps.student,
        cost: plan.student_cost(),
        optimiser,
        is_trained,
    };
    plan.workshop.descend(&stage, weights, |parameters, random| {
        loss(plan, parameters, teacher, targets, random)
    })
}
