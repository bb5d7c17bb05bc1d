//! Frames that wait together are judged together, layer by layer, so that a layer's weights are
//! read from memory once for all of them. A live frame is a burst of one.

use std::ops::{Deref, DerefMut};

use super::{Cursor, Shape, Weights, is_rounded};
use crate::kernel::vector::{normalise, padded};
use crate::kernel::{Isa, Matrix, TILE, Vector};
use crate::{HISTORY, Precision};

/// The most frames in a burst of any model.
pub const LONGEST_BURST: usize = 8 * TILE;

/// The places of consecutive frames in the history.
#[derive(Clone, Copy, Debug)]
pub(super) struct Burst {
    pub first: Cursor,
    pub frames: usize,
    /// If not, the frames only join the mask's and the body's history.
    pub is_judged: bool,
}

impl Burst {
    /// The place of the frame `at` in the burst.
    #[inline(always)]
    pub fn cursor(self, at: usize) -> Cursor {
        let Cursor { slot, frames } = self.first;
        Cursor { slot: (slot + at) % HISTORY, frames: HISTORY.min(frames + at) }
    }
}

/// A row of whole vectors for each frame of a burst. As a slice it is the rows one after another.
#[derive(Clone, Debug)]
pub(super) struct Table {
    values: Vector,
    width: usize,
}

impl Table {
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    pub fn row(&self, at: usize) -> &[f32] {
        &self.values[at * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, at: usize) -> &mut [f32] {
        &mut self.values[at * self.width..][..self.width]
    }

    /// The rows of the first `frames`.
    #[inline(always)]
    pub fn first(&mut self, frames: usize) -> &mut [f32] {
        &mut self.values[..frames * self.width]
    }

    /// Sets the rows of the first `frames` to those of `other`, normalised.
    #[inline(always)]
    pub fn normalise<I: Isa>(&mut self, isa: I, frames: usize, other: &Table) {
        for at in 0..frames {
            normalise(isa, other.row(at), self.row_mut(at));
        }
    }
}

impl Deref for Table {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.values
    }
}

impl DerefMut for Table {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }
}

/// Makes a student's matrices and tables, with room for its longest burst.
#[derive(Clone, Copy)]
pub(super) struct Loader<'a> {
    pub weights: &'a Weights,
    precision: Precision,
    pub frames: usize,
}

impl<'a> Loader<'a> {
    pub fn new(shape: &Shape, weights: &'a Weights, precision: Precision) -> Self {
        // Weights that stay in the cache gain nothing from long bursts, whose tables take memory.
        let frames = if shape.parameters() > 250_000 { LONGEST_BURST } else { TILE };
        Self { weights, precision, frames }
    }

    /// Packs `NAME.weight` and `NAME.bias`.
    pub fn matrix(&self, name: &str) -> Matrix {
        let [weight, bias] =
            ["weight", "bias"].map(|part| self.weights.values(&format!("{name}.{part}")));
        let precision = if is_rounded(name) { self.precision } else { Precision::F32 };
        Matrix::new(weight, bias, precision, self.frames)
    }

    pub fn table(&self, width: usize) -> Table {
        Table { values: Vector::zeros(self.frames * padded(width)), width: padded(width) }
    }
}
