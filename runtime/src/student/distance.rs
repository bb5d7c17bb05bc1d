//! How far a frame is from the training data, which decides how much evidence it gets.
//!
//! The terms are the teacher's distilled doubt, the sentinel's fault logit, and the distance to the
//! nearest prototype in each [`Density`]. The distance d is the largest of a few weighted sums of
//! them, and ln n = 9 − d.

use fearless_simd::{f32x16, prelude::*};
use serde::{Deserialize, Serialize};

use super::history::{Cursor, Rows};
use super::trunk::Trunk;
use super::{Shape, TrunkShape, Weights, layer};
use crate::kernel::math::ln;
use crate::kernel::vector::{add, dot, load, padded, starts, store};
use crate::kernel::{Isa, LANES, Matrix, Vector};
use crate::{HISTORY, Precision};

/// ln n at distance zero.
pub const LOG_COUNT: f32 = 9.0;
/// The least and the most that ln n can be.
pub const LOG_COUNT_LIMITS: [f32; 2] = [0.0, 16.0];
/// The weighted sums of which the distance is the largest.
pub const SUMS: usize = 2;
/// The terms before those of the densities: the doubt and the fault logit.
pub const HEADS: usize = 2;

/// What a density is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// The standardised features.
    Frame,
    /// The output of the body's convolutions.
    Memory,
    /// The body's last hidden layer.
    Summary,
}

impl Source {
    #[inline(always)]
    pub(super) fn of<'a>(self, frame: &'a [f32], body: &'a Trunk) -> &'a [f32] {
        match self {
            Source::Frame => frame,
            Source::Memory => &body.memory,
            Source::Summary => &body.summary,
        }
    }

    /// The most frames that it can be averaged over within the history.
    pub(super) fn most_frames(self, body: &TrunkShape) -> usize {
        match self {
            Source::Frame => HISTORY,
            Source::Memory => HISTORY + body.span - body.reach(),
            Source::Summary => HISTORY + 1 - body.reach(),
        }
    }
}

/// Prototypes in a projection of a source's recent mean, y. Its term is
/// asinh(min over k of scale[k]·|y|² + weight[k]·y + bias[k]).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Density {
    /// What is averaged.
    pub source: Source,
    /// The frames that it is averaged over, or as many as there have been.
    pub frames: usize,
    /// The length of the projection.
    pub dimensions: usize,
    /// The number of prototypes.
    pub prototypes: usize,
}

impl Density {
    /// The densities that the trainer fits.
    pub fn usual(features: usize, classes: usize, body: &TrunkShape) -> Vec<Self> {
        vec![
            Self {
                source: Source::Summary,
                frames: 1,
                dimensions: classes.min(body.width),
                prototypes: classes,
            },
            Self {
                source: Source::Memory,
                frames: body.span.min(40),
                dimensions: body.width.min(64),
                prototypes: 64,
            },
            Self {
                source: Source::Frame,
                frames: body.reach().min(16),
                dimensions: features.min(64),
                prototypes: 32,
            },
        ]
    }
}

pub(super) fn tensors(shape: &Shape) -> Vec<(String, Vec<usize>)> {
    let mut tensors = Vec::from(layer("distance", SUMS, HEADS + shape.densities.len()));
    for (at, &Density { source, dimensions, prototypes, .. }) in shape.densities.iter().enumerate()
    {
        let width = if source == Source::Frame { shape.features } else { shape.body.width };
        tensors.extend(layer(&format!("density.{at}.project"), dimensions, width));
        tensors.extend(layer(&format!("density.{at}.prototypes"), prototypes, dimensions));
        tensors.push((format!("density.{at}.prototypes.scale"), vec![prototypes]));
    }
    tensors
}

#[derive(Clone, Debug)]
struct Nearest {
    density: Density,
    project: Matrix,
    prototypes: Matrix,
    scales: Vector,
    recent: Rows,
    mean: Vector,
    scores: Vector,
}

impl Nearest {
    fn new(density: Density, weights: &Weights, name: &str) -> Self {
        Self {
            density,
            project: weights.matrix(&format!("{name}.project"), Precision::F32),
            prototypes: weights.matrix(&format!("{name}.prototypes"), Precision::F32),
            scales: Vector::new(weights.values(&format!("{name}.prototypes.scale"))),
            recent: Rows::new(density.frames, padded(density.dimensions)),
            mean: Vector::zeros(density.dimensions),
            scores: Vector::zeros(density.prototypes),
        }
    }

    #[inline(always)]
    fn step<I: Isa>(&mut self, isa: I, cursor: Cursor, source: &[f32]) -> f32 {
        // The projection is linear, so it can come before the mean and keep the history small.
        self.project.apply(isa, source, &mut self.mean);
        self.recent.push(isa, cursor, &self.mean);
        let frames = cursor.frames.clamp(1, self.density.frames);
        for lag in 1..frames {
            add(isa, &mut self.mean, self.recent.row(cursor, lag));
        }
        for at in starts(self.mean.len()) {
            store(load(isa, &self.mean, at) / frames as f32, &mut self.mean, at);
        }
        let length = dot(isa, &self.mean, &self.mean);
        self.prototypes.apply(isa, &self.mean, &mut self.scores);
        let (mut least, mut lane) =
            (f32x16::splat(isa, 1e15), f32x16::from_fn(isa, |lane| lane as f32));
        for at in starts(self.scores.len()) {
            let score =
                load(isa, &self.scales, at).mul_add_precise(length, load(isa, &self.scores, at));
            least = lane.simd_lt(self.density.prototypes as f32).select(score.min(least), least);
            lane += LANES as f32;
        }
        least.reduce_min()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Distance {
    doubt: Matrix,
    sentinel: Trunk,
    fault: Matrix,
    densities: Vec<Nearest>,
    sums: Matrix,
    terms: Vector,
    output: Vector,
}

impl Distance {
    pub fn new(shape: &Shape, weights: &Weights, precision: Precision) -> Self {
        let nearest = |(at, &density)| Nearest::new(density, weights, &format!("density.{at}"));
        Self {
            doubt: weights.matrix("doubt", Precision::F32),
            sentinel: Trunk::new(&shape.sentinel, weights, precision, "sentinel"),
            fault: weights.matrix("fault", Precision::F32),
            densities: shape.densities.iter().enumerate().map(nearest).collect(),
            sums: weights.matrix("distance", Precision::F32),
            terms: Vector::zeros(HEADS + shape.densities.len()),
            output: Vector::zeros(LANES),
        }
    }

    pub fn terms(&self) -> &[f32] {
        &self.terms[..HEADS + self.densities.len()]
    }

    /// ln n for the newest frame.
    #[inline(always)]
    pub fn step<I: Isa>(&mut self, isa: I, cursor: Cursor, frame: &[f32], body: &Trunk) -> f32 {
        for (term, nearest) in self.terms[HEADS..].iter_mut().zip(&mut self.densities) {
            *term = nearest.step(isa, cursor, nearest.density.source.of(frame, body));
        }
        for at in starts(self.terms.len()) {
            // asinh, so that a manoeuvre far stronger than any in training keeps some evidence.
            let x = load(isa, &self.terms, at);
            store(ln(x.abs() + (x * x + 1.0).sqrt()).copysign(x), &mut self.terms, at);
        }
        self.doubt.apply(isa, &body.summary, &mut self.output);
        self.terms[0] = self.output[0];
        self.sentinel.step(isa, cursor, frame, &[f32x16::splat(isa, 1.0); HISTORY / LANES]);
        self.fault.apply(isa, &self.sentinel.summary, &mut self.output);
        self.terms[1] = self.output[0];

        self.sums.apply(isa, &self.terms, &mut self.output);
        let distance = self.output[..SUMS].iter().copied().fold(f32::MIN, f32::max);
        (LOG_COUNT - distance).clamp(LOG_COUNT_LIMITS[0], LOG_COUNT_LIMITS[1])
    }
}
