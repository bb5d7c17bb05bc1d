//! Fits the densities on training data, and joins the distance terms on validation data.

use std::collections::VecDeque;

use anyhow::Result;
use faer::Mat;
use onset::student::distance::SUMS;
use onset::{Manifest, Weights};

use super::density::{self, Points};
use super::quantile;
use crate::data::{Dataset, Stretch};
use crate::scores::{engine, replay};

/// Training frames that the densities are fitted to.
const POINTS: usize = 12_000;

/// Fits each density to the recent means of its source, as the engine computes them.
pub fn fit_densities(
    data: &Dataset,
    stretches: &[&Stretch],
    manifest: &Manifest,
    weights: &mut Weights,
) -> Result<()> {
    let student = engine(manifest, weights)?;
    let frames: usize = stretches.iter().map(|stretch| stretch.len()).sum();
    for (at, density) in manifest.network.densities.iter().enumerate() {
        let width = student.source(density.source).len();
        let stride = frames.div_ceil(POINTS.min((1 << 24) / width));
        let found = replay(
            data,
            stretches,
            &student,
            |stretch| (stretch, VecDeque::new(), Vec::new(), 0),
            |(stretch, recent, points, seen), frame, student, _| {
                recent.truncate(density.frames - 1);
                recent.push_front(student.source(density.source).to_vec());
                if let Some(&class) = data
                    .classes
                    .of(stretch.labels[frame])
                    .first()
                    .filter(|_| stretch.healthy[frame])
                {
                    if *seen % stride == 0 {
                        let mean = |at: usize| {
                            recent.iter().map(|row| row[at]).sum::<f32>() / recent.len() as f32
                        };
                        points.push(((0..width).map(mean).collect::<Vec<f32>>(), class));
                    }
                    *seen += 1;
                }
            },
        )?;
        let (rows, classes): (Vec<_>, Vec<_>) = found.into_iter().flat_map(|found| found.2).unzip();
        anyhow::ensure!(!rows.is_empty(), "no training frame is both labelled and healthy");
        let points = Points {
            rows: Mat::from_fn(rows.len(), width, |row, at| rows[row][at].into()),
            classes,
        };
        density::fit(density, &points, &format!("density.{at}"), weights)?;
    }
    Ok(())
}

/// The weights of the standardised terms in the two sums: doubt, fault, then each density.
const NOVELTY: [f64; 5] = [0.25, 0.5, 1.0, 0.5, 0.0];
const FAULT: [f64; 5] = [0.0, 1.0, 0.0, 0.0, 0.5];

/// Sets the weighted sums. Each has unit spread on validation data.
pub fn join(
    data: &Dataset,
    stretches: &[&Stretch],
    manifest: &Manifest,
    weights: &mut Weights,
) -> Result<()> {
    let found = replay(
        data,
        stretches,
        &engine(manifest, weights)?,
        |stretch| (stretch, Vec::new()),
        |(stretch, rows), frame, student, _| {
            rows.extend(stretch.healthy[frame].then(|| student.distance_terms().to_vec()));
        },
    )?;
    let rows: Vec<Vec<f32>> = found.into_iter().flat_map(|found| found.1).collect();
    anyhow::ensure!(!rows.is_empty(), "no validation frame is healthy");
    let spreads: Vec<f64> = (0..NOVELTY.len())
        .map(|term| {
            mean_and_spread(&rows.iter().map(|row| row[term].into()).collect::<Vec<_>>())[1]
        })
        .collect();
    let line = |shares: [f64; 5]| {
        let slopes: Vec<f64> =
            shares.iter().zip(&spreads).map(|(share, spread)| share / spread).collect();
        let sums: Vec<f64> = rows
            .iter()
            .map(|row| row.iter().zip(&slopes).map(|(&term, slope)| f64::from(term) * slope).sum())
            .collect();
        let [mean, spread] = mean_and_spread(&sums);
        let sums: Vec<f64> = sums.iter().map(|sum| (sum - mean) / spread).collect();
        (
            slopes.iter().map(|slope| (slope / spread) as f32).collect::<Vec<_>>(),
            -mean / spread,
            sums,
        )
    };
    let (novelty, novelty_offset, novelty_sums) = line(NOVELTY);
    let (fault, fault_offset, fault_sums) = line(FAULT);
    // Faults get most of the frames that may be flagged, and novelty ranks all the others.
    let lift = quantile(novelty_sums, 0.997) - quantile(fault_sums, 0.99);
    // More classes need more evidence to outweigh the prior.
    let more_classes = (manifest.classes.len() as f64 / 12.0).ln().max(0.0);
    weights.insert("distance.weight", &[SUMS, NOVELTY.len()], [novelty, fault].concat());
    weights.insert(
        "distance.bias",
        &[SUMS],
        [novelty_offset, fault_offset + lift]
            .map(|offset| (offset - 1.0 - more_classes) as f32)
            .into(),
    );
    Ok(())
}

fn mean_and_spread(values: &[f64]) -> [f64; 2] {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    [
        mean,
        (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64)
            .sqrt()
            .max(0.05),
    ]
}
