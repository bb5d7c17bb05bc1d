//! How far a frame is from the training data, which decides how much evidence it gets.
//!
//! 1. The *terms* are the teacher's distilled doubt, the sentinel's fault logit, and asinh of the
//!    distance in each density.
//! 2. Each is standardised for the classes that the frame is likely to be, and a table turns it into
//!    a *surprise*: −ln of the share of validation frames that were further. It is bounded, so a
//!    manoeuvre far stronger than any in training keeps some evidence.
//! 3. The distance d is the larger of a weighted sum of the surprises and a line in the fault logit
//!    itself, which is not bounded. Then ln n = 9 − d.

use fearless_simd::{f32x16, prelude::*};

use super::density::Nearest;
use super::history::Cursor;
use super::trunk::Trunk;
use super::{Shape, Weights, layer};
use crate::kernel::math::ln;
use crate::kernel::vector::{exponentiate, load, store};
use crate::kernel::{Isa, LANES, Matrix, Vector};
use crate::{HISTORY, Precision};

/// ln n at distance zero.
pub const LOG_COUNT: f32 = 9.0;
/// The least and the most that ln n can be.
const LOG_COUNT_LIMITS: [f32; 2] = [0.0, 16.0];
/// The position of the fault logit among the terms. The doubt comes before it, the densities after.
pub const FAULT: usize = 1;
/// The most densities, so that all terms and the fault logit fit one vector.
pub(super) const MAX_DENSITIES: usize = LANES - FAULT - 2;
/// The weighted sums of which the distance is the largest.
pub const SUMS: usize = 2;
/// The straight pieces of each term's table.
pub const PIECES: usize = 16;
/// What each piece adds to the surprise.
pub const SURPRISE: f32 = 0.375;

pub(super) fn tensors(shape: &Shape) -> Vec<(String, Vec<usize>)> {
    let terms = FAULT + 1 + shape.densities.len();
    let densities = shape
        .densities
        .iter()
        .enumerate()
        .flat_map(|(at, density)| density.tensors(&format!("density.{at}"), shape));
    let layers = [
        layer("distance.mean", terms, shape.classes),
        layer("distance.variance", terms, shape.classes),
        layer("distance.sum", SUMS, terms + 1),
    ];
    densities
        .chain(layers.into_iter().flatten())
        .chain([("distance.knots".into(), vec![PIECES + 1, terms])])
        .collect()
}

#[derive(Clone, Debug)]
pub(super) struct Distance {
    doubt: Matrix,
    sentinel: Trunk,
    fault: Matrix,
    suspects: usize,
    densities: Vec<Nearest>,
    mean: Matrix,
    variance: Matrix,
    /// For each piece, where it starts in each term, and the inverse of its length.
    pieces: Vec<[Vector; 2]>,
    sum: Matrix,
    terms: Vector,
    surprises: Vector,
    doubts: Vector,
    faults: Vector,
    output: Vector,
}

impl Distance {
    pub fn new(shape: &Shape, weights: &Weights, precision: Precision) -> Self {
        let nearest = |(at, &density)| Nearest::new(density, weights, &format!("density.{at}"));
        let knots: Vec<&[f32]> =
            weights.values("distance.knots").chunks(FAULT + 1 + shape.densities.len()).collect();
        let piece = |ends: &[&[f32]]| {
            let steepness: Vec<f32> = ends[0]
                .iter()
                .zip(ends[1])
                .map(|(from, to)| (to - from).max(1e-4).recip())
                .collect();
            [Vector::new(ends[0]), Vector::new(&steepness)]
        };
        let matrix = |name| weights.matrix(name, Precision::F32);
        Self {
            doubt: matrix("doubt"),
            sentinel: Trunk::new(&shape.sentinel, weights, precision, "sentinel"),
            fault: matrix("fault"),
            suspects: shape.suspects,
            densities: shape.densities.iter().enumerate().map(nearest).collect(),
            mean: matrix("distance.mean"),
            variance: matrix("distance.variance"),
            pieces: knots.windows(2).map(piece).collect(),
            sum: matrix("distance.sum"),
            terms: Vector::zeros(LANES),
            surprises: Vector::zeros(LANES),
            doubts: Vector::zeros(1),
            faults: Vector::zeros(shape.suspects),
            output: Vector::zeros(LANES),
        }
    }

    pub fn terms(&self) -> &[f32] {
        &self.terms[..FAULT + 1 + self.densities.len()]
    }

    /// Takes the doubt, the suspects' logits and the densities' distances from the network.
    #[inline(always)]
    pub fn measure<I: Isa>(&mut self, isa: I, cursor: Cursor, frame: &[f32], body: &Trunk) {
        for (term, nearest) in self.terms[FAULT + 1..].iter_mut().zip(&mut self.densities) {
            *term = nearest.step(isa, cursor, nearest.density.source.of(frame, body));
        }
        self.doubt.apply(isa, &body.summary, &mut self.doubts);
        self.sentinel.step(isa, cursor, frame, &[f32x16::splat(isa, 1.0); HISTORY / LANES]);
        self.fault.apply(isa, &self.sentinel.summary, &mut self.faults);
    }

    /// Takes the same values as [`Distance::measure`], in that order, from another device.
    pub fn set(&mut self, readings: &[f32]) {
        let (faults, distances) = readings[1..].split_at(self.suspects);
        self.doubts[0] = readings[0];
        self.faults[..faults.len()].copy_from_slice(faults);
        self.terms[FAULT + 1..][..distances.len()].copy_from_slice(distances);
    }

    /// ln n for the frame just taken, whose classes have the probabilities `p`.
    #[inline(always)]
    pub fn log_count<I: Isa>(&mut self, isa: I, p: &[f32]) -> f32 {
        let x = load(isa, &self.terms, 0).min(1e15);
        store(ln(x.abs() + (x * x + 1.0).sqrt()).copysign(x), &mut self.terms, 0);
        self.terms[0] = self.doubts[0];
        self.terms[FAULT] = self.fault_logit(isa);

        self.mean.apply(isa, p, &mut self.output);
        let deviation = load(isa, &self.terms, 0) - load(isa, &self.output, 0);
        self.variance.apply(isa, p, &mut self.output);
        let standard = deviation / load(isa, &self.output, 0).max(1e-6).sqrt();
        let mut pieces = f32x16::splat(isa, 0.0);
        for [start, steepness] in &self.pieces {
            pieces +=
                ((standard - load(isa, start, 0)) * load(isa, steepness, 0)).max(0.0).min(1.0);
        }
        store(pieces * SURPRISE, &mut self.surprises, 0);
        self.surprises[FAULT + 1 + self.densities.len()] = self.terms[FAULT];

        self.sum.apply(isa, &self.surprises, &mut self.output);
        let distance = self.output[..SUMS].iter().copied().fold(f32::MIN, f32::max);
        (LOG_COUNT - distance).clamp(LOG_COUNT_LIMITS[0], LOG_COUNT_LIMITS[1])
    }

    /// ln Σ exp of the sentinel's logit for each suspect.
    #[inline(always)]
    fn fault_logit<I: Isa>(&mut self, isa: I) -> f32 {
        self.faults[self.suspects..].fill(f32::MIN);
        let (largest, sum) = exponentiate(isa, &mut self.faults);
        largest + ln(f32x16::splat(isa, sum))[0]
    }
}
