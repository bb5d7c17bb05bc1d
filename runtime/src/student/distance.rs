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

use super::burst::{Burst, Loader, Table};
use super::density::Nearest;
use super::trunk::Trunk;
use super::{Shape, layer};
use crate::kernel::math::ln;
use crate::kernel::vector::{exponentiate, load, store};
use crate::kernel::{Isa, LANES, Matrix, Vector};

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
    doubts: Table,
    faults: Table,
    /// Each density's distance, where its term is.
    distances: Table,
    terms: Vector,
    surprises: Vector,
    output: Vector,
}

impl Distance {
    pub fn new(shape: &Shape, loader: Loader) -> Self {
        let nearest = |(at, &density)| Nearest::new(density, loader, &format!("density.{at}"));
        let knots: Vec<&[f32]> = loader
            .weights
            .values("distance.knots")
            .chunks(FAULT + 1 + shape.densities.len())
            .collect();
        let piece = |ends: &[&[f32]]| {
            let steepness: Vec<f32> = ends[0]
                .iter()
                .zip(ends[1])
                .map(|(from, to)| (to - from).max(1e-4).recip())
                .collect();
            [Vector::new(ends[0]), Vector::new(&steepness)]
        };
        Self {
            doubt: loader.matrix("doubt"),
            sentinel: Trunk::new(&shape.sentinel, loader, "sentinel"),
            fault: loader.matrix("fault"),
            suspects: shape.suspects,
            densities: shape.densities.iter().enumerate().map(nearest).collect(),
            mean: loader.matrix("distance.mean"),
            variance: loader.matrix("distance.variance"),
            pieces: knots.windows(2).map(piece).collect(),
            sum: loader.matrix("distance.sum"),
            doubts: loader.table(1),
            faults: loader.table(shape.suspects),
            distances: loader.table(LANES),
            terms: Vector::zeros(LANES),
            surprises: Vector::zeros(LANES),
            output: Vector::zeros(LANES),
        }
    }

    pub fn terms(&self) -> &[f32] {
        &self.terms[..FAULT + 1 + self.densities.len()]
    }

    /// Takes the doubt, the suspects' logits and the densities' distances from the network.
    #[inline(always)]
    pub fn measure<I: Isa>(&mut self, isa: I, burst: Burst, frames: &Table, body: &Trunk) {
        for (term, nearest) in (FAULT + 1..).zip(&mut self.densities) {
            nearest.step(isa, burst, nearest.density.source.of(frames, body));
            for frame in 0..burst.frames {
                self.distances.row_mut(frame)[term] = nearest.distance(isa, frame);
            }
        }
        self.doubt.apply(isa, burst.frames, &body.summary, &mut self.doubts);
        self.sentinel.step(isa, burst, frames, None);
        self.fault.apply(isa, burst.frames, &self.sentinel.summary, &mut self.faults);
    }

    /// Takes the same values as [`Distance::measure`] for one frame, in that order, from another device.
    pub fn set(&mut self, readings: &[f32]) {
        let (faults, distances) = readings[1..].split_at(self.suspects);
        self.doubts[0] = readings[0];
        self.faults[..faults.len()].copy_from_slice(faults);
        self.distances[FAULT + 1..][..distances.len()].copy_from_slice(distances);
    }

    /// ln n for a frame of the last burst, whose classes have the probabilities `p`.
    #[inline(always)]
    pub fn log_count<I: Isa>(&mut self, isa: I, frame: usize, p: &[f32]) -> f32 {
        let x = load(isa, self.distances.row(frame), 0).min(1e15);
        store(ln(x.abs() + (x * x + 1.0).sqrt()).copysign(x), &mut self.terms, 0);
        self.terms[0] = self.doubts.row(frame)[0];
        self.terms[FAULT] = self.fault_logit(isa, frame);

        self.mean.apply(isa, 1, p, &mut self.output);
        let deviation = load(isa, &self.terms, 0) - load(isa, &self.output, 0);
        self.variance.apply(isa, 1, p, &mut self.output);
        let standard = deviation / load(isa, &self.output, 0).max(1e-6).sqrt();
        let mut pieces = f32x16::splat(isa, 0.0);
        for [start, steepness] in &self.pieces {
            pieces +=
                ((standard - load(isa, start, 0)) * load(isa, steepness, 0)).max(0.0).min(1.0);
        }
        store(pieces * SURPRISE, &mut self.surprises, 0);
        self.surprises[FAULT + 1 + self.densities.len()] = self.terms[FAULT];

        self.sum.apply(isa, 1, &self.surprises, &mut self.output);
        let distance = self.output[..SUMS].iter().copied().fold(f32::MIN, f32::max);
        (LOG_COUNT - distance).clamp(LOG_COUNT_LIMITS[0], LOG_COUNT_LIMITS[1])
    }

    /// ln Σ exp of the sentinel's logit for each suspect.
    #[inline(always)]
    fn fault_logit<I: Isa>(&mut self, isa: I, frame: usize) -> f32 {
        let faults = self.faults.row_mut(frame);
        faults[self.suspects..].fill(f32::MIN);
        let (largest, sum) = exponentiate(isa, faults);
        largest + ln(f32x16::splat(isa, sum))[0]
    }
}
