//! The mutual information between each element of a window and the action (the paper's equation 1).

use anyhow::{Context, Result};
use candle_core::{Tensor, Var};
use rand::RngExt;
use rayon::prelude::*;

use super::Plan;
use super::teacher::Teacher;
use crate::ops;
use crate::random::{Random, generator};

/// Windows that are measured, and the most values that they may take up.
const WINDOWS: usize = 2048;
const MOST_VALUES: usize = 1 << 25;
/// Windows in one backward pass.
const GROUP: usize = 8;

/// Iᵢⱼ = H[y | F without element ij] − H[y | F] for windows of this length. Leaving an element out
/// sets it to its mean, zero, so to first order Iᵢⱼ = −Fᵢⱼ·∂H/∂Fᵢⱼ: one backward pass, not T·J passes.
pub fn estimate(teacher: &Teacher, windows: &Tensor, length: usize) -> Result<Vec<f32>> {
    let windows = Var::from_tensor(windows)?;
    let gradients = teacher.entropy(&windows, length)?.sum_all()?.backward()?;
    let slopes = gradients.get(&windows).context("the teacher passed no gradient to its input")?;
    Ok(ops::values(&(slopes * windows.as_detached_tensor())?.neg()?)?)
}

/// Turns one window's information into the mask's target. The paper's σ(I) is within 0.003 of one
/// half almost everywhere, so by default it is σ of the logarithm of |I|, standardised.
fn to_target(information: &mut [f32], as_in_the_paper: bool) {
    let count = information.len() as f32;
    if !as_in_the_paper {
        let floor = 0.01 * information.iter().map(|i| i.abs()).sum::<f32>() / count + 1e-12;
        information.iter_mut().for_each(|i| *i = (i.abs() + floor).ln());
        let mean = information.iter().sum::<f32>() / count;
        let spread =
            (information.iter().map(|i| (i - mean).powi(2)).sum::<f32>() / count).sqrt() + 1e-3;
        information.iter_mut().for_each(|i| *i = (*i - mean) / spread);
    }
    information.iter_mut().for_each(|i| *i = 1.0 / (1.0 + (-*i).exp()));
}

/// Windows of standardised frames, oldest first, each with its mask target.
pub struct Targets {
    features: usize,
    windows: Vec<[Vec<f32>; 2]>,
}

impl Targets {
    pub fn measure(plan: &Plan, teacher: &Teacher) -> Result<Self> {
        let (length, features) = (plan.shape.body.reach(), plan.shape.features);
        let count = WINDOWS.min(MOST_VALUES / (length * features)).min(4 * plan.steps.teacher);
        let group = |group| {
            let random = &mut generator(plan.workshop.seed, "information", group);
            let frames = (0..GROUP)
                .map(|_| Ok(plan.sampler.window(length, random)?.0))
                .collect::<Result<Vec<_>>>()?;
            let mut information =
                estimate(teacher, &ops::matrix(frames.concat(), features)?, length)?;
            let pair = |(frames, information): (Vec<f32>, &mut [f32])| {
                to_target(information, plan.settings.paper_losses);
                [frames, information.into()]
            };
            Ok(frames
                .into_iter()
                .zip(information.chunks_mut(length * features))
                .map(pair)
                .collect::<Vec<_>>())
        };
        let groups =
            (0..count.div_ceil(GROUP)).into_par_iter().map(group).collect::<Result<Vec<_>>>()?;
        Ok(Self { features, windows: groups.into_iter().flatten().collect() })
    }

    /// The frames and the targets of some windows, with a row for each frame.
    pub fn draw(&self, count: usize, random: &mut Random) -> Result<[Tensor; 2]> {
        let chosen: Vec<_> =
            (0..count).map(|_| &self.windows[random.random_range(0..self.windows.len())]).collect();
        let stack = |part: usize| {
            ops::matrix(
                chosen.iter().map(|window| &window[part][..]).collect::<Vec<_>>().concat(),
                self.features,
            )
        };
        Ok([stack(0)?, stack(1)?])
    }
}
