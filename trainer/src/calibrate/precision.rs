//! Picks the fewest bits that cost a model nothing that matters on validation data.

use anyhow::Result;
use onset::student::{Student, is_rounded};
use onset::{Evidence, Manifest, Precision, Thresholds, Weights};
use rayon::prelude::*;
use serde::Serialize;

use crate::data::{Dataset, Stretch};
use crate::metrics::{Evaluation, Ranking};
use crate::scores::{engine, on_engine};

/// Each precision, fewest bits first, with the parameters above which it is tried: there the next
/// wider one no longer fits a board's caches.
const CANDIDATES: [(Precision, usize); 2] =
    [(Precision::Int4, 2_000_000), (Precision::Int8, 250_000)];
/// The most that rounding may cost.
const MAP_LOSS: f64 = 0.003;
const NOVELTY_LOSS: f64 = 0.01;

/// A precision's scores on validation data.
#[derive(Clone, Copy, Serialize)]
pub struct Trial {
    precision: Precision,
    map: f64,
    /// The AUROC of the epistemic uncertainty for spliced frames.
    novelty: f64,
}

impl Trial {
    fn new(
        data: &Dataset,
        stretches: &[&Stretch],
        manifest: &Manifest,
        weights: &Weights,
    ) -> Result<Self> {
        let student = engine(manifest, weights)?;
        let scores = on_engine(data, stretches, &student)?;
        let map = Evaluation::new(data, &scores, &Thresholds::usual(manifest.classes.len())).map;
        let usual = scores.iter().flat_map(|scores| &scores.uncertainties);
        let usual = usual.map(|&[_, _, epistemic]| (epistemic as f32, false));
        let novel = stretches.par_iter().map(|stretch| spliced(data, stretch, student.clone()));
        let novel = novel.collect::<Result<Vec<_>>>()?.concat();
        let novelty = Ranking::new(usual.chain(novel.into_iter().map(|it| (it, true)))).auroc();
        let [map, novelty] = [map, novelty].map(Option::unwrap_or_default);
        Ok(Self { precision: manifest.precision, map, novelty })
    }

    fn is_as_good_as(&self, exact: &Self) -> bool {
        exact.map - self.map <= MAP_LOSS && exact.novelty - self.novelty <= NOVELTY_LOSS
    }
}

/// Each frame's epistemic uncertainty once the later half of its features comes from another moment.
/// Validation data has no unseen actions, and these unseen mixtures of seen signals stand in for them.
fn spliced(data: &Dataset, stretch: &Stretch, mut student: Student) -> Result<Vec<f32>> {
    let (width, mut found) = (data.feature_count(), Vec::new());
    let mut evidence = Evidence::new(data.classes.names.len());
    data.each_block(stretch, |_, mut features| {
        let frames = features.len() / width;
        let (early, late) = features.split_at_mut(frames / 2 * width);
        for (early, late) in early.chunks_mut(width).zip(late.chunks_mut(width)) {
            early[width / 2..].swap_with_slice(&mut late[width / 2..]);
        }
        student.steps(&features, &mut evidence, |_, it| found.push(it.epistemic as f32));
    })?;
    Ok(found)
}

/// Sets the manifest's precision, with the distances that `fit_distances` fits in it. Returns what
/// that gave, and the trials.
pub fn choose<T>(
    data: &Dataset,
    validation: &[&Stretch],
    manifest: &mut Manifest,
    weights: &mut Weights,
    fit_distances: impl Fn(&Manifest, &mut Weights) -> Result<T>,
) -> Result<(T, Vec<Trial>)> {
    let (exact, mut trials) = (fit_distances(manifest, weights)?, Vec::new());
    let parameters = manifest.network.parameters();
    for (precision, _) in CANDIDATES.into_iter().filter(|&(_, least)| parameters > least) {
        if trials.is_empty() {
            trials.push(Trial::new(data, validation, manifest, weights)?);
        }
        let (tried, mut clipped) = (Manifest { precision, ..manifest.clone() }, weights.clone());
        clip(&mut clipped, precision);
        let fitted = fit_distances(&tried, &mut clipped)?;
        let trial = Trial::new(data, validation, &tried, &clipped)?;
        trials.push(trial);
        if trial.is_as_good_as(&trials[0]) {
            (*manifest, *weights) = (tried, clipped);
            return Ok((fitted, trials));
        }
    }
    Ok((exact, trials))
}

/// Limits each row that gets four bits to where rounding it errs least. The runtime spreads a row's 15
/// levels up to its largest weight, which would leave few for the many small ones.
fn clip(weights: &mut Weights, precision: Precision) {
    for (name, tensor) in &mut weights.0 {
        if let [rows, columns] = tensor.shape[..]
            && is_rounded(name)
            && precision.of_matrix(rows, columns) == Precision::Int4
        {
            tensor.values.par_chunks_mut(columns).for_each(clip_row);
        }
    }
}

fn clip_row(row: &mut [f32]) {
    let largest = row.iter().fold(0.0, |largest: f32, weight| largest.max(weight.abs()));
    let limits = (6..=20).map(|twentieths| largest * twentieths as f32 / 20.0);
    let clipped = |limit: f32| row.iter().map(|weight| weight.clamp(-limit, limit)).collect();
    let scored =
        limits.map(clipped).map(|clipped: Vec<f32>| (rounding_error(&clipped, row), clipped));
    let (_, best) = scored.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are limits");
    row.copy_from_slice(&best);
}

/// The sum of squares by which `stored`, in four bits, differs from `exact`.
fn rounding_error(stored: &[f32], exact: &[f32]) -> f32 {
    let mut bytes = vec![0; stored.len()];
    let scale = Precision::Int4.round(stored, &mut bytes);
    bytes.iter().zip(exact).map(|(&byte, exact)| (f32::from(byte) * scale - exact).powi(2)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_lowers_the_error_of_a_row_with_an_outlier() {
        let mut exact: Vec<f32> = (0..768).map(|at| (at as f32).sin()).collect();
        exact[5] = 4.0;
        let mut stored = exact.clone();
        clip_row(&mut stored);
        assert!(rounding_error(&stored, &exact) < 0.6 * rounding_error(&exact, &exact));
    }

    #[test]
    fn a_loss_of_either_score_is_refused() {
        let trial = |map, novelty| Trial { precision: Precision::Int4, map, novelty };
        let verdicts = [(0.898, 0.792), (0.896, 0.8), (0.9, 0.789)]
            .map(|(map, novelty)| trial(map, novelty).is_as_good_as(&trial(0.9, 0.8)));
        assert_eq!(verdicts, [true, false, false]);
    }
}
