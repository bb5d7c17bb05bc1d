//! The Bayesian teacher: an ensemble of Transformers, each with a Laplace posterior.

use anyhow::Result;
use candle_core::Tensor;
use faer::Mat;
use fearless_simd::prelude::*;
use onset::kernel::math::ln;
use onset::kernel::vector::{load, padded, starts, store};
use onset::student::{TrunkShape, layer};
use onset::{Kernel, Weights, with_isa};
use rand::distr::{Distribution, weighted::WeightedIndex};
use rayon::prelude::*;

use super::laplace::{FULL_LIMIT, Posterior, prior_precision};
use super::{Plan, forecast_loss};
use crate::batch::{Batch, Sampler};
use crate::network::{self, Dropout, EXCLUDED};
use crate::ops::{self, Chunks};
use crate::parameters::{Parameters, initial};
use crate::random::{Random, generator, normal};
use crate::settings::Laplace;
use crate::workshop::{Stage, gradients};

const DROPOUT: f32 = 0.1;
/// Last layers drawn from the posterior, over all members.
const DRAWS: usize = 32;
/// Whole networks drawn for each member when all layers have a posterior.
const NETWORKS: usize = 4;
/// Shards whose frames the last layer's curvature is measured on.
const CURVATURE_SHARDS: usize = 24;
/// Windows that the curvature of all layers is measured on.
const CURVATURE_WINDOWS: usize = 1024;

/// One body, with some last layers stacked into one, each padded to whole vectors.
struct Member {
    body: Parameters,
    weight: Tensor,
    bias: Tensor,
}

pub struct Teacher {
    shape: TrunkShape,
    classes: usize,
    members: Vec<Member>,
}

/// What the posterior says of each frame of a batch.
pub struct Opinion {
    /// p = (1/K) Σ pₖ, and (1/K) Σ ln pₖ.
    pub mean: Vec<f32>,
    pub mean_log: Vec<f32>,
    /// H[p] − (1/K) Σ H[pₖ]
    pub epistemic: Vec<f32>,
}

pub fn tensors(plan: &Plan) -> Vec<(String, Vec<usize>)> {
    let onset::Shape { features, classes, ref body, .. } = plan.shape;
    [
        body.tensors("body", features),
        layer("head", classes, body.width).into(),
        layer("next", features, body.width).into(),
    ]
    .concat()
}

pub fn loss(
    plan: &Plan,
    parameters: &Parameters,
    batch: &Batch,
    random: &mut Random,
) -> Result<Tensor> {
    let summary = network::summarise(
        &plan.shape.body,
        parameters,
        &batch.tensor()?,
        &batch.chunks,
        Dropout(DROPOUT, Some(random)),
    )?;
    let labels = ops::cross_entropy(&parameters.linear("head", &summary)?, &batch.targets)?;
    Ok((labels + forecast_loss(plan, parameters, &summary, batch)?)?)
}

/// The point estimate of each member.
pub fn train(plan: &Plan) -> Result<Vec<Weights>> {
    let (sampler, settings) = (plan.sampler.labelled(), plan.settings);
    let recipe = format!(
        "{:?}",
        (
            &plan.shape.body,
            plan.steps.teacher,
            settings.optimiser,
            settings.augment,
            settings.paper_student
        )
    );
    let member = |member| {
        let name = &format!("teacher {}", member + 1);
        let stage = Stage {
            name,
            recipe: &recipe,
            steps: plan.steps.teacher,
            cost: Plan::TEACHER_COST,
            optimiser: settings.optimiser,
            is_trained: &|_| true,
        };
        let weights =
            initial(&tensors(plan), &mut generator(plan.workshop.seed, "teacher weights", member));
        plan.workshop.descend(&stage, weights, |parameters, random| {
            loss(plan, parameters, &sampler.batch(random)?, random)
        })
    };
    (0..settings.teachers).map(member).collect()
}

/// The last layer as one matrix, with the bias as its last column.
fn last_layer(weights: &Weights) -> Mat<f64> {
    let [weight, bias] = ["head.weight", "head.bias"].map(|name| weights.values(name));
    let width = weight.len() / bias.len();
    Mat::from_fn(bias.len(), width + 1, |class, at| {
        if at < width { weight[class * width + at] } else { bias[class] }.into()
    })
}

impl Member {
    fn new(weights: &Weights, layers: &[Mat<f64>]) -> Result<Self> {
        let (classes, width) = (layers[0].nrows(), layers[0].ncols() - 1);
        let rows = || {
            layers.iter().flat_map(|layer| {
                (0..padded(classes)).map(move |class| (class < classes).then(|| layer.row(class)))
            })
        };
        let weight =
            rows().flat_map(|row| (0..width).map(move |at| row.map_or(0.0, |row| row[at] as f32)));
        let bias = rows().map(|row| row.map_or(EXCLUDED, |row| row[width] as f32));
        let (weight, bias) =
            (ops::matrix(weight.collect(), width)?, ops::matrix(bias.collect(), 1)?.flatten_all()?);
        Ok(Self { body: Parameters::fixed(weights)?, weight, bias })
    }
}

impl Teacher {
    /// The point estimates alone, with no posterior.
    pub fn plain(plan: &Plan, members: &[Weights]) -> Result<Self> {
        let members = members
            .iter()
            .map(|weights| Member::new(weights, &[last_layer(weights)]))
            .collect::<Result<_>>()?;
        Ok(Self { shape: plan.shape.body.clone(), classes: plan.shape.classes, members })
    }

    /// Draws from the Laplace posterior around each point estimate.
    pub fn bayesian(plan: &Plan, members: &[Weights]) -> Result<Self> {
        let sampler = plan.sampler.labelled();
        let draw = |(at, weights): (usize, &Weights)| {
            let (alone, random) = (
                Self::plain(plan, std::slice::from_ref(weights))?,
                &mut generator(plan.workshop.seed, "laplace", at),
            );
            if plan.settings.laplace == Laplace::AllLayers {
                return alone.draw_networks(weights, &sampler, random);
            }
            let posterior = alone.last_layer_posterior(weights, &sampler, random)?;
            let layers: Vec<_> =
                (0..DRAWS.div_ceil(members.len())).map(|_| posterior.draw(random)).collect();
            Ok(vec![Member::new(weights, &layers)?])
        };
        let drawn = members.par_iter().enumerate().map(draw).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            shape: plan.shape.body.clone(),
            classes: plan.shape.classes,
            members: drawn.into_iter().flatten().collect(),
        })
    }

    fn last_layer_posterior(
        &self,
        weights: &Weights,
        sampler: &Sampler,
        random: &mut Random,
    ) -> Result<Posterior> {
        let (mut inputs, mut p, width) = (Vec::new(), Vec::new(), self.shape.width);
        for _ in 0..CURVATURE_SHARDS {
            let batch = sampler.clean(random)?;
            let summary = network::summarise(
                &self.shape,
                &self.members[0].body,
                &batch.tensor()?,
                &batch.chunks,
                Dropout::NONE,
            )?;
            let (summary, opinion) =
                (ops::values(&summary)?, self.opinion(&batch.tensor()?, &batch.chunks)?);
            for row in (0..batch.real.len()).filter(|&row| batch.real[row] > 0.0) {
                inputs.extend(
                    summary[row * width..][..width]
                        .iter()
                        .chain(&[1.0])
                        .map(|&value| f64::from(value)),
                );
                p.extend(
                    opinion.mean[row * self.classes..][..self.classes]
                        .iter()
                        .map(|&value| f64::from(value)),
                );
            }
        }
        let rows = p.len() / self.classes;
        let [inputs, p] = [&inputs, &p]
            .map(|values| faer::MatRef::from_row_major_slice(values, rows, values.len() / rows));
        Posterior::fit(
            last_layer(weights),
            inputs,
            p,
            sampler.frame_count() as f64 / rows as f64,
            FULL_LIMIT,
        )
    }

    /// Whole networks from a diagonal posterior. Its curvature is the Fisher information: the mean
    /// squared gradient for labels that the network itself draws.
    fn draw_networks(
        &self,
        weights: &Weights,
        sampler: &Sampler,
        random: &mut Random,
    ) -> Result<Vec<Member>> {
        let (parameters, length) = (Parameters::tracked(weights, |_| true)?, self.shape.reach());
        let mut curvatures: Vec<Vec<f64>> =
            weights.0.values().map(|tensor| vec![0.0; tensor.values.len()]).collect();
        let weight = sampler.frame_count() as f64 / CURVATURE_WINDOWS as f64;
        for _ in 0..CURVATURE_WINDOWS {
            let frames =
                ops::matrix(sampler.window(length, random)?.0, sampler.data.feature_count())?;
            let summary = network::summarise(
                &self.shape,
                &parameters,
                &frames,
                &Chunks::causal([length]),
                Dropout::NONE,
            )?;
            let log_p = candle_nn::ops::log_softmax(
                &parameters.linear("head", &summary.narrow(0, length - 1, 1)?)?,
                1,
            )?
            .flatten_all()?;
            let class = WeightedIndex::new(ops::values(&log_p.exp()?)?)?.sample(random);
            for (curvatures, gradient) in
                curvatures.iter_mut().zip(gradients(&parameters, &log_p.get(class)?)?)
            {
                curvatures
                    .iter_mut()
                    .zip(gradient.unwrap_or_default())
                    .for_each(|(sum, g)| *sum += weight * f64::from(g * g));
            }
        }
        let squared_length =
            weights.0.values().flat_map(|tensor| &tensor.values).map(|&w| f64::from(w * w)).sum();
        let prior = prior_precision(&curvatures.concat(), squared_length);
        let draw = |_| {
            let mut drawn = weights.clone();
            for (tensor, curvatures) in drawn.0.values_mut().zip(&curvatures) {
                tensor
                    .values
                    .iter_mut()
                    .zip(curvatures)
                    .for_each(|(w, e)| *w += normal(random) / (e + prior).sqrt() as f32);
            }
            Member::new(&drawn, &[last_layer(&drawn)])
        };
        (0..NETWORKS).map(draw).collect()
    }

    /// For each member, the probabilities under each of its last layers, side by side and padded.
    /// With `last_of`, only for the last frame of each chunk of that length.
    fn draws(
        &self,
        frames: &Tensor,
        chunks: &Chunks,
        last_of: Option<usize>,
    ) -> Result<Vec<Tensor>> {
        let draws = |member: &Member| {
            let mut summary =
                network::summarise(&self.shape, &member.body, frames, chunks, Dropout::NONE)?;
            if let Some(length) = last_of {
                summary = super::last_rows(&summary, length)?;
            }
            Ok(ops::softmax(
                &ops::linear(&summary, &member.weight, &member.bias)?,
                padded(self.classes),
                None,
            )?)
        };
        self.members.iter().map(draws).collect()
    }

    /// H[y | F] of the paper's equation 2 for each window of this length, with its gradient.
    pub fn entropy(&self, windows: &Tensor, length: usize) -> Result<Tensor> {
        let count = windows.dim(0)? / length;
        let draws = Tensor::cat(
            &self.draws(windows, &Chunks::causal(vec![length; count]), Some(length))?,
            1,
        )?;
        let p = draws.reshape((count, (), padded(self.classes)))?.mean(1)?;
        Ok((&p * (&p + 1e-12)?.log()?)?.sum(1)?.neg()?)
    }

    pub fn opinion(&self, frames: &Tensor, chunks: &Chunks) -> Result<Opinion> {
        let (rows, width) = (frames.dim(0)?, padded(self.classes));
        let draws = self
            .draws(frames, chunks, None)?
            .iter()
            .map(ops::values)
            .collect::<candle_core::Result<Vec<_>>>()?;
        let share = (rows * width) as f32 / draws.iter().map(Vec::len).sum::<usize>() as f32;
        let mut opinion = Opinion { mean: Vec::new(), mean_log: Vec::new(), epistemic: Vec::new() };
        let (mut mean, mut mean_log) = (vec![0.0; width], vec![0.0; width]);
        with_isa!(Kernel::best(), isa => for row in 0..rows {
            let mut information = 0.0;
            for at in starts(width) {
                let zero = fearless_simd::f32x16::splat(isa, 0.0);
                let (mut p, mut log_p, mut p_log_p) = (zero, zero, zero);
                for member in &draws {
                    let stride = member.len() / rows;
                    for draw in member[row * stride..][..stride].chunks(width) {
                        let draw = load(isa, draw, at);
                        let log = ln(draw + 1e-12);
                        (p, log_p, p_log_p) = (p + draw, log_p + log, p_log_p + draw * log);
                    }
                }
                information += ((p_log_p - p * ln(p * share + 1e-12)) * share).reduce_sum();
                store(p * share, &mut mean, at);
                store(log_p * share, &mut mean_log, at);
            }
            opinion.mean.extend(&mean[..self.classes]);
            opinion.mean_log.extend(&mean_log[..self.classes]);
            opinion.epistemic.push(f32::max(information, 0.0));
        });
        Ok(opinion)
    }
}
