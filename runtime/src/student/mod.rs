//! The attention-masked evidential student, at one frame's cost for each step.
//!
//! A frame is standardised, masked and embedded, passes the causal convolutions, and then reads
//! the cached keys and values of the frames before it. The result is a function of the last
//! [`TrunkShape::reach`] frames alone, whether it came alone or in a burst.

mod attention;
mod block;
mod burst;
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
pub use burst::LONGEST_BURST;
use burst::{Burst, Loader, Table};
pub use density::{Density, Form, Source};
use distance::Distance;
pub use evidence::Evidence;
pub use history::Cursor;
use mask::Mask;
pub(crate) use offload::Engine;
pub use offload::{Accelerator, DeviceFault, Fallback};
pub use shape::{GATE_WIDTH, Shape, TAPS, TrunkShape, is_rounded, layer};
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
    longest_burst: usize,
    frames: Table,
    logits: Table,
    /// The frame of the last burst that was concluded last.
    concluded: usize,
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
        let loader = Loader::new(shape, weights, precision);
        let mut student = Self {
            kernel,
            features: shape.features,
            classes: shape.classes,
            mean: Vector::new(weights.values("input.mean")),
            factor: Vector::new(&factor),
            mask: Mask::new(shape, loader),
            body: Trunk::new(&shape.body, loader, "body"),
            head: loader.matrix("head"),
            distance: Distance::new(shape, loader),
            cursor: Cursor::FRESH,
            longest_burst: loader.frames,
            frames: loader.table(shape.features),
            logits: loader.table(shape.classes),
            concluded: 0,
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
        self.frames.row_mut(0).fill(f32::NAN);
        let slot = (newest.slot + HISTORY - newest.frames) % HISTORY;
        self.run(Burst { first: Cursor { slot, frames: 0 }, frames: 1, is_judged: true });
        let width = self.features;
        let mut slots = (1..=newest.frames).map(|after| (slot + after) % HISTORY);
        while self.advance(slots.by_ref().map(|slot| &frames[slot * width..][..width]), true) > 0 {}
    }

    /// Adds a frame to the history and judges it. A NaN feature counts as the training mean.
    ///
    /// # Panics
    /// If `features` or `evidence` has the wrong length for the [`Shape`].
    pub fn step(&mut self, features: &[f32], evidence: &mut Evidence) {
        self.advance([features].into_iter(), true);
        self.conclude(0, evidence);
    }

    /// [`Student::step`] for each row of `features`, with `each` called after it. The results are the
    /// same to the bit, and come several times faster for a large model.
    pub fn steps(
        &mut self,
        features: &[f32],
        evidence: &mut Evidence,
        mut each: impl FnMut(&Self, &Evidence),
    ) {
        for burst in features.chunks(self.longest_burst * self.features) {
            for frame in 0..self.advance(burst.chunks(self.features), true) {
                self.conclude(frame, evidence);
                each(self, evidence);
            }
        }
    }

    /// Judges the last row of `features`, from a fresh history. The rows before it are not judged,
    /// which spares most of their work and leaves only [`Evidence::softmax`] right until a reset.
    pub(crate) fn judge_last(&mut self, features: &[f32], evidence: &mut Evidence) {
        self.reset();
        let mut earlier = features.chunks(self.features);
        let last = earlier.next_back();
        while self.advance(earlier.by_ref(), false) > 0 {}
        self.advance(last.into_iter(), true);
        self.conclude(0, evidence);
    }

    /// What the distances of the frame just judged were measured on, for the trainer to fit them.
    pub fn source(&self, source: Source) -> &[f32] {
        let row = source.of(&self.frames, &self.body).row(self.concluded);
        if source == Source::Frame { &row[..self.features] } else { row }
    }

    /// The distance terms of the frame just judged, before they are standardised and joined.
    pub fn distance_terms(&self) -> &[f32] {
        self.distance.terms()
    }

    /// Takes as many of `frames` through the network as one burst holds, and returns how many.
    fn advance<'a>(&mut self, frames: impl Iterator<Item = &'a [f32]>, is_judged: bool) -> usize {
        let mut burst = Burst { first: self.cursor.next(), frames: 0, is_judged };
        for features in frames.take(self.longest_burst) {
            self.frames.row_mut(burst.frames)[..self.features].copy_from_slice(features);
            burst.frames += 1;
        }
        if burst.frames > 0 {
            self.run(burst);
        }
        burst.frames
    }

    #[inline(never)] // Every kind of caller shares one copy of the code.
    fn run(&mut self, burst: Burst) {
        self.cursor = burst.cursor(burst.frames - 1);
        with_isa!(self.kernel, isa => self.measure(isa, burst));
    }

    /// Takes an [`Accelerator`]'s readings as a burst of one frame.
    fn take(&mut self, readings: &[f32]) {
        let (logits, terms) = readings.split_at(self.classes);
        self.logits[..self.classes].copy_from_slice(logits);
        self.distance.set(terms);
    }

    /// Judges a frame of the last burst, once. This has no history, and always runs on the CPU.
    #[inline(never)] // As above.
    fn conclude(&mut self, frame: usize, evidence: &mut Evidence) {
        assert_eq!(evidence.alpha().len(), self.classes, "evidence for another model");
        self.concluded = frame;
        with_isa!(self.kernel, isa => self.conclude_with(isa, evidence));
    }

    #[inline(always)]
    fn measure<I: Isa>(&mut self, isa: I, burst: Burst) {
        for frame in 0..burst.frames {
            let frame = self.frames.row_mut(frame);
            for at in starts(frame.len()) {
                let x = (load(isa, frame, at) - load(isa, &self.mean, at))
                    * load(isa, &self.factor, at);
                let x = x.is_nan().select(f32x16::splat(isa, 0.0), x);
                store(x.max(-FEATURE_LIMIT).min(FEATURE_LIMIT), frame, at);
            }
        }
        self.mask.step(isa, burst, &self.frames);
        self.body.step(isa, burst, &self.mask.masked, Some(&self.mask.gates));
        if burst.is_judged {
            self.head.apply(isa, burst.frames, &self.body.summary, &mut self.logits);
            self.distance.measure(isa, burst, &self.frames, &self.body);
        }
    }

    #[inline(always)]
    fn conclude_with<I: Isa>(&mut self, isa: I, evidence: &mut Evidence) {
        let softmax = self.logits.row_mut(self.concluded);
        softmax[self.classes..].fill(f32::MIN);
        let (_, sum) = exponentiate(isa, softmax);
        for at in starts(softmax.len()) {
            store(load(isa, softmax, at) / sum, softmax, at);
        }
        let log_count = self.distance.log_count(isa, self.concluded, softmax);
        evidence.set(isa, softmax, log_count);
    }
}
