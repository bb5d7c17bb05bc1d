//! The attention-masked evidential student, at one frame's cost for each step.
//!
//! A frame is standardised, masked and embedded, passes the causal convolutions, and then reads
//! the cached keys and values of the frames before it. The result is a function of the last
//! [`TrunkShape::reach`] frames alone.

mod block;
mod convolution;
mod density;
pub mod distance;
mod evidence;
mod history;
mod mask;
mod offload;
mod shape;
mod trunk;
mod weights;

use fearless_simd::{f32x16, prelude::*};

use crate::kernel::vector::{exponentiate, load, starts, store};
use crate::kernel::{Isa, Matrix, Vector};
use crate::{HISTORY, Kernel, Precision, Result, with_isa};
pub use density::{Density, Form, Source};
use distance::Distance;
pub use evidence::Evidence;
pub use history::Cursor;
use mask::Mask;
pub(crate) use offload::Engine;
pub use offload::{Accelerator, DeviceFault, Fallback};
pub use shape::{GATE_WIDTH, Shape, TAPS, TrunkShape, layer};
use trunk::Trunk;
pub use weights::{Tensor, Weights};

/// Standardised features are limited to this many standard deviations.
pub const FEATURE_LIMIT: f32 = 10.0;

/// The network and its history.
#[derive(Clone, Debug)]
pub struct Student {
    kernel: Kernel,
    features: usize,
    classes: usize,
    mean: Vector,
    factor: Vector,
    mask: Mask,
    body: Trunk,
    head: Matrix,
    distance: Distance,
    cursor: Cursor,
    frame: Vector,
    masked: Vector,
    softmax: Vector,
    /// Takes the results of the steps that fill a history.
    unused: Option<Evidence>,
}

impl Student {
    /// Checks `weights` against `shape`, and packs them. The history is fresh.
    pub fn new(
        shape: &Shape,
        weights: &Weights,
        precision: Precision,
        kernel: Kernel,
    ) -> Result<Self> {
        shape.validate()?;
        weights.validate(&shape.tensors())?;
        let factor: Vec<f32> =
            weights.values("input.scale").iter().map(|scale| scale.recip()).collect();
        let mut student = Self {
            kernel,
            features: shape.features,
            classes: shape.classes,
            mean: Vector::new(weights.values("input.mean")),
            factor: Vector::new(&factor),
            mask: Mask::new(shape, weights, precision),
            body: Trunk::new(&shape.body, weights, precision, "body"),
            head: weights.matrix("head", Precision::F32),
            distance: Distance::new(shape, weights, precision),
            cursor: Cursor::FRESH,
            frame: Vector::zeros(shape.features),
            masked: Vector::zeros(shape.features),
            softmax: Vector::zeros(shape.classes),
            unused: Some(Evidence::new(shape.classes)),
        };
        student.reset();
        Ok(student)
    }

    /// The instruction set in use.
    pub fn kernel(&self) -> Kernel {
        self.kernel
    }

    /// Fills the history with mean frames, as at the start of a recording in training.
    pub fn reset(&mut self) {
        self.replay(Cursor::FRESH, &[]);
    }

    /// Rebuilds the history that ends at `newest`, from its frames' features by slot. Each frame
    /// returns to its own slot, because the slots set the order of summation.
    fn replay(&mut self, newest: Cursor, frames: &[f32]) {
        let mut unused = self.unused.take().expect("put back below");
        self.frame.fill(f32::NAN);
        let slot = (newest.slot + HISTORY - newest.frames) % HISTORY;
        self.run(Cursor { slot, frames: 0 }, &mut unused);
        for _ in 0..newest.frames {
            let first = self.cursor.next().slot * self.features;
            self.step(&frames[first..first + self.features], &mut unused);
        }
        self.unused = Some(unused);
    }

    /// Adds a frame to the history and judges it. A NaN feature counts as the training mean.
    ///
    /// # Panics
    /// If `features` or `evidence` has the wrong length for the [`Shape`].
    pub fn step(&mut self, features: &[f32], evidence: &mut Evidence) {
        assert_eq!(evidence.alpha().len(), self.classes, "evidence for another model");
        self.frame[..self.features].copy_from_slice(features);
        self.run(self.cursor.next(), evidence);
    }

    /// What the distances of the newest frame were measured on, for the trainer to fit them.
    pub fn source(&self, source: Source) -> &[f32] {
        source.of(&self.frame[..self.features], &self.body)
    }

    /// The newest frame's distance terms, before they are standardised and joined.
    pub fn distance_terms(&self) -> &[f32] {
        self.distance.terms()
    }

    fn run(&mut self, cursor: Cursor, evidence: &mut Evidence) {
        self.cursor = cursor;
        with_isa!(self.kernel, isa => self.measure(isa, cursor));
        self.conclude(evidence);
    }

    /// Turns an [`Accelerator`]'s readings into evidence.
    fn take(&mut self, readings: &[f32], evidence: &mut Evidence) {
        assert_eq!(evidence.alpha().len(), self.classes, "evidence for another model");
        let (logits, terms) = readings.split_at(self.classes);
        self.softmax[..self.classes].copy_from_slice(logits);
        self.distance.set(terms);
        self.conclude(evidence);
    }

    /// The end of a step, which has no history and always runs on the CPU.
    #[inline(never)] // Its two callers share one copy of the code.
    fn conclude(&mut self, evidence: &mut Evidence) {
        with_isa!(self.kernel, isa => self.conclude_with(isa, evidence));
    }

    #[inline(always)]
    fn measure<I: Isa>(&mut self, isa: I, cursor: Cursor) {
        for at in starts(self.frame.len()) {
            let x = (load(isa, &self.frame, at) - load(isa, &self.mean, at))
                * load(isa, &self.factor, at);
            let x = x.is_nan().select(f32x16::splat(isa, 0.0), x);
            store(x.max(-FEATURE_LIMIT).min(FEATURE_LIMIT), &mut self.frame, at);
        }
        let gates = self.mask.step(isa, cursor, &self.frame, &mut self.masked);
        self.body.step(isa, cursor, &self.masked, &gates);
        self.head.apply(isa, &self.body.summary, &mut self.softmax);
        self.distance.measure(isa, cursor, &self.frame, &self.body);
    }

    #[inline(always)]
    fn conclude_with<I: Isa>(&mut self, isa: I, evidence: &mut Evidence) {
        self.softmax[self.classes..].fill(f32::MIN);
        let (_, sum) = exponentiate(isa, &mut self.softmax);
        for at in starts(self.softmax.len()) {
            store(load(isa, &self.softmax, at) / sum, &mut self.softmax, at);
        }
        let log_count = self.distance.log_count(isa, &self.softmax);
        evidence.set(isa, &self.softmax, log_count);
    }
}
