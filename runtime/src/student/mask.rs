//! The attention mask, factored as A[i, j] = g[i]·s[i, j] so that cached frames stay valid.

use super::history::{Cursor, Keys, LagTable, PerSlot};
use super::{GATE_WIDTH, Shape, Weights};
use crate::Precision;
use crate::kernel::math::sigmoid;
use crate::kernel::vector::{load, silu, starts, store};
use crate::kernel::{Isa, Matrix, Vector};

#[derive(Clone, Debug)]
pub(super) struct Mask {
    hidden: Matrix,
    select: Matrix,
    gate: Matrix,
    lag_bias: LagTable,
    keys: Keys,
    summary: Vector,
    query_key: Vector,
}

impl Mask {
    pub fn new(shape: &Shape, weights: &Weights, precision: Precision) -> Self {
        Self {
            hidden: weights.matrix("mask.hidden", precision),
            select: weights.matrix("mask.select", precision),
            gate: weights.matrix("mask.gate", Precision::F32),
            lag_bias: LagTable::new(weights.values("mask.lag_bias")),
            keys: Keys::new(GATE_WIDTH),
            summary: Vector::zeros(shape.mask_width),
            query_key: Vector::zeros(2 * GATE_WIDTH),
        }
    }

    /// Writes 2·s·`frame` to `masked`, and returns g.
    #[inline(always)]
    pub fn step<I: Isa>(
        &mut self,
        isa: I,
        cursor: Cursor,
        frame: &[f32],
        masked: &mut [f32],
    ) -> PerSlot<I> {
        self.hidden.apply(isa, frame, &mut self.summary);
        silu(isa, &mut self.summary);
        self.gate.apply(isa, &self.summary, &mut self.query_key);
        let (query, key) = self.query_key.split_at(GATE_WIDTH);
        self.keys.push(cursor, key);

        self.select.apply(isa, &self.summary, masked);
        for at in starts(frame.len()) {
            store(sigmoid(load(isa, masked, at)) * 2.0 * load(isa, frame, at), masked, at);
        }

        let mut gates = self.keys.scores(isa, self.lag_bias.by_slot(isa, cursor), query, 0);
        for gate in &mut gates {
            *gate = sigmoid(*gate);
        }
        gates
    }
}
