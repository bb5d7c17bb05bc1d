//! The paper's own student, for comparison: a dense mask over a Transformer that sees the whole
//! window, and a Dirichlet whose α is the network's output. Each step recomputes all of its frames,
//! so the runtime does not run it.

use anyhow::Result;
use candle_core::Tensor;
use onset::student::{TrunkShape, layer};

use super::student::class_loss;
use super::teacher::Teacher;
use super::{Plan, last_rows};
use crate::network::{Dropout, Trunk};
use crate::ops::{self, Chunks};
use crate::parameters::Parameters;
use crate::random::Random;
use crate::workshop::SHARDS;

/// The paper's batch.
const WINDOWS: usize = 32;
const MASK_WIDTH: usize = 64;
/// The bounds of ln α, within which 32-bit ln Γ keeps its precision.
pub const LOG_ALPHA: f32 = 9.0;

fn encoder(plan: &Plan) -> TrunkShape {
    TrunkShape {
        dilations: Vec::new(),
        blocks: 2,
        span: plan.shape.body.reach(),
        ..plan.shape.body.clone()
    }
}

pub fn tensors(plan: &Plan, masked: bool) -> Vec<(String, Vec<usize>)> {
    let (encoder, features) = (encoder(plan), plan.shape.features);
    let mut tensors = encoder.tensors("body", features);
    tensors.extend(layer("head", plan.shape.classes, encoder.width));
    tensors.push(("body.position".into(), vec![encoder.span, encoder.width]));
    if masked {
        tensors.extend(layer("mask.hidden", MASK_WIDTH, encoder.span * features));
        tensors.extend(layer("mask.select", encoder.span * features, MASK_WIDTH));
    }
    tensors
}

/// A, from a fully connected network over each whole window.
pub fn mask(parameters: &Parameters, windows: &Tensor, length: usize) -> Result<Tensor> {
    let hidden = ops::silu(
        &parameters.linear("mask.hidden", &windows.reshape((windows.dim(0)? / length, ()))?)?,
    )?;
    Ok(candle_nn::ops::sigmoid(&parameters.linear("mask.select", &hidden)?)?
        .reshape(windows.shape())?)
}

/// ln α for each window.
pub fn logits(plan: &Plan, parameters: &Parameters, windows: &Tensor) -> Result<Tensor> {
    let shape = &encoder(plan);
    let masked = if parameters.has("mask.select.bias") {
        (mask(parameters, windows, shape.span)? * windows)?
    } else {
        windows.clone()
    };
    let chunks =
        &Chunks { lengths: vec![shape.span; windows.dim(0)? / shape.span].into(), wrap: true };
    let summary =
        Trunk { name: "body", shape, parameters, chunks }.apply(&masked, None, Dropout::NONE)?;
    Ok(parameters.linear("head", &last_rows(&summary, shape.span)?)?)
}

/// The paper's equation 8 with its signs put right: Σ ln Γ(α) − ln Γ(α₀) − Σ (α − 1)·E[ln λ].
pub fn dirichlet_loss(logits: &Tensor, mean_log: &[f32], weights: &[f32]) -> Result<Tensor> {
    let alpha = logits.clamp(-LOG_ALPHA, LOG_ALPHA)?.exp()?;
    let each = (ops::ln_gamma(&alpha)?
        - ((&alpha - 1.0)? * ops::matrix(mean_log.into(), logits.dim(1)?)?)?)?;
    let rows = (each.sum_keepdim(1)? - ops::ln_gamma(&alpha.sum_keepdim(1)?)?)?;
    Ok((rows * ops::matrix(weights.into(), 1)?)?.mean_all()?)
}

/// L_ce + λ₂·L_dis on one shard of windows.
pub fn loss(
    plan: &Plan,
    parameters: &Parameters,
    teacher: &Teacher,
    random: &mut Random,
) -> Result<Tensor> {
    let (count, length, classes) = (WINDOWS / SHARDS, plan.shape.body.reach(), plan.shape.classes);
    let (mut frames, mut targets) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let (window, label) = plan.sampler.window(length, random)?;
        frames.extend(window);
        plan.sampler.push_target(label, &mut targets);
    }
    let windows = ops::matrix(frames, plan.shape.features)?;
    let mut opinion = teacher.opinion(&windows, &Chunks::causal(vec![length; count]))?;
    for values in [&mut opinion.mean, &mut opinion.mean_log] {
        *values =
            values.chunks(classes).skip(length - 1).step_by(length).flatten().copied().collect();
    }
    class_loss(plan, &logits(plan, parameters, &windows)?, &targets, &vec![1.0; count], &opinion)
}
