//! A residual causal convolution.

use super::history::{Cursor, Rows};
use super::{TAPS, TrunkShape, Weights};
use crate::Precision;
use crate::kernel::vector::{add, copy, normalise, silu};
use crate::kernel::{Isa, Matrix, Vector};

#[derive(Clone, Debug)]
pub(super) struct Convolution {
    matrix: Matrix,
    dilation: usize,
    inputs: Rows,
    taps: Vector,
    change: Vector,
}

impl Convolution {
    pub fn new(
        shape: &TrunkShape,
        weights: &Weights,
        precision: Precision,
        name: &str,
        dilation: usize,
    ) -> Self {
        Self {
            matrix: weights.matrix(name, precision),
            dilation,
            inputs: Rows::new((TAPS - 1) * dilation + 1, shape.width),
            taps: Vector::zeros(TAPS * shape.width),
            change: Vector::zeros(shape.width),
        }
    }

    /// h += silu(W·[u(t − 2d), u(t − d), u(t)] + b), where u is h normalised.
    #[inline(always)]
    pub fn step<I: Isa>(&mut self, isa: I, cursor: Cursor, state: &mut [f32]) {
        let (earlier, newest) = self.taps.split_at_mut((TAPS - 1) * state.len());
        normalise(isa, state, newest);
        self.inputs.push(isa, cursor, newest);
        for tap in 0..TAPS - 1 {
            let row = self.inputs.row(cursor, (TAPS - 1 - tap) * self.dilation);
            copy(isa, &mut earlier[tap * row.len()..][..row.len()], row);
        }
        self.matrix.apply(isa, &self.taps, &mut self.change);
        silu(isa, &mut self.change);
        add(isa, state, &self.change);
    }
}
