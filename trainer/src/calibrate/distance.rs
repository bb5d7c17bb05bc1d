//! Fits the densities on training data, and joins the distance terms on validation data.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use faer::Mat;
use onset::features::STATISTICS;
use onset::student::distance::{FAULT, LOG_COUNT, PIECES, SUMS, SURPRISE};
use onset::student::{Density, Form, Source, Student};
use onset::{Evidence, Manifest, Weights};

use super::{density, quantile};
use crate::data::{Dataset, Stretch};
use crate::ops;
use crate::scores::{engine, replay};

/// Training frames that each density is fitted to.
const POINTS: usize = 12_000;

/// The weight of each term's surprise: the doubt, the fault logit, and the [`Density::usual`] five.
const SHARES: [f64; 7] = [0.25, 0.5, 1.0, 1.0, 1.5, 1.0, 0.5];
/// The distance at which frames become abnormal. The median frame's is zero.
const EDGE: f64 = 2.5;
/// The edge of novelty is this many times as far from validation's median as its 99.7th percentile.
/// New people and vehicles lie further out than a few validation recordings suggest.
const MARGIN: f64 = 1.5;
/// The distance that each unit of the fault logit adds.
const FAULT_SLOPE: f64 = 1.25;

/// Fits each density to the recent means of its source, as the engine computes them.
pub fn fit_densities(
    data: &Dataset,
    stretches: &[&Stretch],
    manifest: &Manifest,
    weights: &mut Weights,
) -> Result<()> {
    let student = engine(manifest, weights)?;
    let densities = &manifest.network.densities;
    let points = points(data, stretches, &student, densities)?;
    for (at, (density, points)) in densities.iter().zip(points).enumerate() {
        let (rows, classes): (Vec<_>, Vec<_>) = points.into_iter().unzip();
        ensure!(
            !rows.is_empty(),
            "no action in the training part is labelled while its channels are healthy"
        );
        // Extremes and slopes mostly repeat the means and spreads, with more noise.
        let is_skipped = |at: usize| {
            let statistic = STATISTICS[at % STATISTICS.len()];
            let is_statistic = density.source == Source::Frame
                && !data.features.stream_range(&data.channels).contains(&at);
            is_statistic
                && (at >= data.features.sensors(&data.channels).len() * STATISTICS.len()
                    || ["minimum", "maximum", "change"].contains(&statistic))
        };
        let skipped: Vec<bool> = (0..rows[0].len()).map(is_skipped).collect();
        let rows = Mat::from_fn(rows.len(), skipped.len(), |row, at| {
            if skipped[at] { 0.0 } else { rows[row][at].into() }
        });
        density::fit(density, rows.as_ref(), &classes, &format!("density.{at}"), weights)?;
    }
    Ok(())
}

/// The recent mean of a density's source at one frame, and that frame's class.
type Point = (Vec<f32>, usize);

/// Takes evenly spaced points for one density from one stretch.
#[derive(Default)]
struct Gatherer {
    recent: VecDeque<Vec<f32>>,
    usable: usize,
    points: Vec<Point>,
}

impl Gatherer {
    fn push(&mut self, source: &[f32], class: Option<usize>, frames: usize, stride: usize) {
        self.recent.truncate(frames - 1);
        self.recent.push_front(source.to_vec());
        let Some(class) = class else { return };
        if self.usable.is_multiple_of(stride) {
            let mut mean = ops::sum(self.recent.iter().cloned()).unwrap_or_default();
            mean.iter_mut().for_each(|sum| *sum /= self.recent.len() as f32);
            self.points.push((mean, class));
        }
        self.usable += 1;
    }
}

/// The points of each density, from one pass.
fn points(
    data: &Dataset,
    stretches: &[&Stretch],
    student: &Student,
    densities: &[Density],
) -> Result<Vec<Vec<Point>>> {
    // The background is whatever nobody labelled, unseen actions too, so it has no place in the
    // prototypes of what has been going on lately.
    let class_of = |density: &Density, stretch: &Stretch, frame: usize| {
        let class = data.classes.of(stretch.labels[frame]).last().copied();
        class.filter(|&class| {
            stretch.healthy[frame]
                && ((density.source, density.form) != (Source::Memory, Form::Spheres)
                    || Some(class) != data.classes.background())
        })
    };
    let stride = |density: &Density| {
        let usable = |stretch: &&Stretch| {
            (0..stretch.len()).filter_map(|frame| class_of(density, stretch, frame)).count()
        };
        let most = POINTS.min((1 << 24) / student.source(density.source).len());
        stretches.iter().map(usable).sum::<usize>().div_ceil(most).max(1)
    };
    let strides: Vec<usize> = densities.iter().map(stride).collect();
    let new = |stretch| (stretch, Vec::from_iter(densities.iter().map(|_| Gatherer::default())));
    let found =
        replay(data, stretches, student, new, |(stretch, gatherers), frame, student, _| {
            for ((gatherer, density), &stride) in gatherers.iter_mut().zip(densities).zip(&strides)
            {
                let class = class_of(density, stretch, frame);
                gatherer.push(student.source(density.source), class, density.frames, stride);
                // Every stretch's gatherers are kept to the end, but their histories need not be.
                if frame + 1 == stretch.len() {
                    gatherer.recent.clear();
                }
            }
        })?;
    let mut points = vec![Vec::new(); densities.len()];
    for (_, gatherers) in found {
        points.iter_mut().zip(gatherers).for_each(|(all, gatherer)| all.extend(gatherer.points));
    }
    Ok(points)
}

/// One healthy frame's terms, and its softmax.
struct Row {
    terms: Vec<f64>,
    p: Vec<f64>,
}

impl Row {
    fn new(student: &Student, evidence: &Evidence) -> Self {
        let terms = student.distance_terms().iter().map(|&term| term.into()).collect();
        Self { terms, p: evidence.softmax().collect() }
    }

    fn expected(&self, by_class: &[f64]) -> f64 {
        self.p.iter().zip(by_class).map(|(p, value)| p * value).sum()
    }
}

fn rows(data: &Dataset, stretches: &[&Stretch], student: &Student) -> Result<Vec<Row>> {
    let stride = stretches.iter().map(|stretch| stretch.len()).sum::<usize>().div_ceil(100_000);
    let found = replay(
        data,
        stretches,
        student,
        |stretch| (stretch, Vec::new()),
        |(stretch, rows), frame, student, evidence| {
            rows.extend(
                (stretch.healthy[frame] && frame % stride == 0)
                    .then(|| Row::new(student, evidence)),
            );
        },
    )?;
    let rows: Vec<Row> = found.into_iter().flat_map(|found| found.1).collect();
    ensure!(!rows.is_empty(), "the training or validation part has no healthy frame");
    Ok(rows)
}

/// Each class's mean of `value`, weighted by its probability and drawn towards the mean of all.
fn by_class(rows: &[Row], value: impl Fn(&Row) -> f64) -> Vec<f64> {
    let (prior, overall) =
        (0.005 * rows.len() as f64, rows.iter().map(&value).sum::<f64>() / rows.len() as f64);
    let mut sums = vec![[prior * overall, prior]; rows[0].p.len()];
    for row in rows {
        let value = value(row);
        sums.iter_mut()
            .zip(&row.p)
            .for_each(|([sum, weight], p)| (*sum, *weight) = (*sum + p * value, *weight + p));
    }
    sums.iter().map(|[sum, weight]| sum / weight).collect()
}

/// Sets the `distance` tensors, which turn the terms into one distance. Returns the epistemic
/// uncertainty above which a frame is abnormal.
pub fn join(
    data: &Dataset,
    training: &[&Stretch],
    validation: &[&Stretch],
    manifest: &Manifest,
    weights: &mut Weights,
) -> Result<f64> {
    let (student, classes, terms) =
        (engine(manifest, weights)?, manifest.classes.len(), SHARES.len());
    let (training, validation) =
        (rows(data, training, &student)?, rows(data, validation, &student)?);
    let (mut means, mut variances) =
        (vec![vec![0.0; classes]; terms], vec![vec![1.0; classes]; terms]);
    // A mixture's scale differs much between classes.
    for (term, _) in (FAULT + 1..)
        .zip(&manifest.network.densities)
        .filter(|(_, density)| density.form == Form::Ellipsoids)
    {
        means[term] = by_class(&training, |row| row.terms[term]);
        variances[term] = by_class(&training, |row| {
            (row.terms[term] - row.expected(&means[term])).powi(2) + 1e-4
        });
    }

    let (mut knots, mut sums) = (Vec::new(), vec![0.0; validation.len()]);
    for (term, share) in SHARES.iter().enumerate() {
        let standard = |row: &Row| {
            (row.terms[term] - row.expected(&means[term])) / row.expected(&variances[term]).sqrt()
        };
        let values: Vec<f64> = validation.iter().map(standard).collect();
        let level = |knot: usize| 1.0 - (-f64::from(SURPRISE) * knot as f64).exp();
        let table: Vec<f64> =
            (0..=PIECES).map(|knot| quantile(values.clone(), level(knot))).collect();
        for (sum, value) in sums.iter_mut().zip(values) {
            let pieces: f64 = table
                .windows(2)
                .map(|ends| ((value - ends[0]) / (ends[1] - ends[0]).max(1e-4)).clamp(0.0, 1.0))
                .sum();
            *sum += share * f64::from(SURPRISE) * pieces;
        }
        knots.push(table);
    }

    let median = quantile(sums.clone(), 0.5);
    let slope = EDGE / (MARGIN * (quantile(sums, 0.997) - median).max(4.0));
    // The sentinel's edge is where a fault is likelier than not, unless sound frames often get there.
    let fault_edge =
        quantile(validation.iter().map(|row| row.terms[FAULT]).collect(), 0.995).max(0.0);
    let lines = [
        [&SHARES.map(|share| slope * share)[..], &[0.0]].concat(),
        [vec![0.0; terms], vec![FAULT_SLOPE]].concat(),
    ];
    // More classes need more evidence to outweigh the prior.
    let more = (classes as f64 / 12.0).ln().max(0.0);
    let offsets = [-slope * median - more, EDGE - FAULT_SLOPE * fault_edge - more];

    let mut store = |name: &str, shape: &[usize], values: Vec<f64>| {
        weights.insert(
            format!("distance.{name}"),
            shape,
            values.into_iter().map(|value| value as f32).collect(),
        );
    };
    store("mean.weight", &[terms, classes], means.concat());
    store("variance.weight", &[terms, classes], variances.concat());
    store(
        "knots",
        &[PIECES + 1, terms],
        (0..=PIECES).flat_map(|knot| knots.iter().map(move |table| table[knot])).collect(),
    );
    store("sum.weight", &[SUMS, terms + 1], lines.concat());
    store("sum.bias", &[SUMS], offsets.into());
    // Each class but one adds between 0.42/n, if it has no evidence, and 0.5/n.
    Ok(0.45 * (classes - 1) as f64 / (f64::from(LOG_COUNT) + more - EDGE).exp())
}
