//! From trained weights to a bundle: distances, temperature, precision and thresholds, all measured
//! through the runtime's engine.

mod clusters;
mod density;
mod distance;
mod precision;
mod thresholds;

use anyhow::Result;
use onset::{Manifest, Precision, Shape, Weights};

use crate::batch::augment::{drop_optional, vary};
use crate::data::{Content, Dataset, Part, Stretch};
use crate::random::generator;
use crate::scores::{engine, on_engine, replay};

/// Varied copies of the validation part that event thresholds are also fitted on.
const COPIES: usize = 3;

/// A manifest for `data`, with default thresholds.
pub fn manifest(data: &Dataset, network: &Shape) -> Result<Manifest> {
    Ok(Manifest {
        classes: data.classes.names.clone(),
        channels: data.channels.clone(),
        framing: data.framing,
        features: data.features.clone(),
        reading: serde_json::to_value(&data.reading)?,
        ..Manifest::for_shape(network.clone(), Precision::F32)
    })
}

/// Adds the tensors that `weights` lacks as zeros, which leave the mask and the distance neutral.
pub fn complete(shape: &Shape, weights: &mut Weights) {
    for (name, shape) in shape.tensors() {
        if !weights.0.contains_key(&name) {
            weights.insert(name, &shape, vec![0.0; shape.iter().product()]);
        }
    }
}

/// What [`calibrate`] found out.
pub struct Findings {
    /// Whether the budget of false alarms is kept.
    pub is_within_budget: bool,
    /// The precisions that were compared, if any.
    pub precisions: Vec<precision::Trial>,
}

/// Fits everything that is not trained by gradient descent, for a `budget` of false alarms an hour.
pub fn calibrate(
    data: &Dataset,
    manifest: &mut Manifest,
    weights: &mut Weights,
    budget: Option<f64>,
) -> Result<Findings> {
    let (training, validation) = (data.part(Part::Train), data.part(Part::Validation));
    complete(&manifest.network, weights);
    fit_temperature(data, &validation, manifest, weights)?;

    // An input that lacks optional channels is no more abnormal than one that has them.
    let [thinned_training, thinned_validation] =
        [&training, &validation].map(|stretches| without_optional(data, stretches));
    let usual_training: Vec<_> = training.iter().copied().chain(&thinned_training).collect();
    let usual_validation: Vec<_> = validation.iter().copied().chain(&thinned_validation).collect();
    let fit_distances = |manifest: &Manifest, weights: &mut Weights| {
        distance::fit_densities(data, &usual_training, manifest, weights)?;
        distance::join(data, &usual_training, &usual_validation, manifest, weights)
    };
    let (abnormal, precisions) =
        precision::choose(data, &validation, manifest, weights, fit_distances)?;

    // Thresholds that just suit a few recordings miss actions in others. A budget, though, is a
    // statement about real data.
    let varied = if budget.is_none() { varied(data, &validation) } else { Vec::new() };
    let scores = on_engine(
        data,
        &validation.iter().copied().chain(&varied).collect::<Vec<_>>(),
        &engine(manifest, weights)?,
    )?;
    let is_within_budget;
    (manifest.thresholds, is_within_budget) = thresholds::fit(data, &scores, budget, abnormal);
    Ok(Findings { is_within_budget, precisions })
}

/// Copies of `stretches` with their signals varied as in training.
fn varied(data: &Dataset, stretches: &[&Stretch]) -> Vec<Stretch> {
    let Some((scales, triples)) = data.features.statistics() else { return Vec::new() };
    let mut copies: Vec<Stretch> = stretches.repeat(COPIES).into_iter().cloned().collect();
    for (at, copy) in copies.iter_mut().enumerate() {
        if let Content::Samples { values, .. } = &mut copy.content {
            vary(values, scales, triples, 1.0, &mut generator(0, "varied", at));
        }
    }
    copies
}

/// Copies of `stretches` that lack some optional channels, if there are any.
fn without_optional(data: &Dataset, stretches: &[&Stretch]) -> Vec<Stretch> {
    let thin = |(at, stretch): (usize, &&Stretch)| {
        let mut thinned = (*stretch).clone();
        if let Content::Samples { values, .. } = &mut thinned.content {
            drop_optional(values, &data.channels, &mut generator(0, "optional", at));
        }
        thinned
    };
    let has_optional = data.channels.iter().any(|channel| channel.optional);
    stretches.iter().enumerate().filter(|_| has_optional).map(thin).collect()
}

/// Scales the head's logits by the factor that makes the validation labels likeliest.
fn fit_temperature(
    data: &Dataset,
    validation: &[&Stretch],
    manifest: &Manifest,
    weights: &mut Weights,
) -> Result<()> {
    let found = replay(
        data,
        validation,
        &engine(manifest, weights)?,
        |stretch| (stretch, Vec::new()),
        |(stretch, rows), frame, _, evidence| {
            // α − 1 is proportional to the softmax.
            let logits = evidence.alpha().iter().map(|alpha| (alpha - 1.0).max(1e-12).ln() as f32);
            rows.push((logits.collect::<Vec<_>>(), data.classes.of(stretch.labels[frame])));
        },
    )?;
    let rows: Vec<_> =
        found.iter().flat_map(|found| &found.1).filter(|row| !row.1.is_empty()).collect();
    let loss = |factor: f32| {
        let of_row = |(logits, classes): &&(Vec<f32>, &[usize])| {
            let log_sum = logits.iter().map(|logit| (factor * logit).exp()).sum::<f32>().ln();
            f64::from(
                log_sum
                    - factor * classes.iter().map(|&class| logits[class]).sum::<f32>()
                        / classes.len() as f32,
            )
        };
        rows.iter().step_by(rows.len().div_ceil(50_000)).map(of_row).sum::<f64>()
    };
    // Within these bounds, so that a small validation part that is all right or all wrong does no harm.
    let factors = (-16..=16).map(|step| 2f32.powf(step as f32 / 16.0));
    let (factor, _) = factors
        .map(|factor| (factor, loss(factor)))
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .expect("there are factors");
    let head = weights.0.iter_mut().filter(|(name, _)| name.starts_with("head."));
    head.flat_map(|(_, tensor)| &mut tensor.values).for_each(|value| *value *= factor);
    Ok(())
}

fn quantile(mut values: Vec<f64>, level: f64) -> f64 {
    let at = ((values.len() as f64 * level) as usize).min(values.len() - 1);
    *values.select_nth_unstable_by(at, f64::total_cmp).1
}
