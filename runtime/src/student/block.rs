//! An attention block in which the newest frame reads cached keys and values.

use fearless_simd::{f32x16, prelude::*};

use super::history::{Cursor, Keys, LagTable, PerSlot, Rows};
use super::{TrunkShape, Weights};
use crate::kernel::vector::{add, exponentiate, load, normalise, silu, starts, store};
use crate::kernel::{Isa, LANES, Matrix, Vector};
use crate::{HISTORY, Precision};

#[derive(Clone, Debug)]
pub(super) struct Block {
    query: Matrix,
    key_value: Matrix,
    output: Matrix,
    up: Matrix,
    down: Matrix,
    lag_bias: Vec<LagTable>,
    keys: Keys,
    values: Rows,
    /// For each head, each slot's weight.
    attention: Vector,
    /// For each vector of a value, where its head's weights start in `attention`.
    head_of: Vec<usize>,
    normal: Vector,
    projected: Vector,
    hidden: Vector,
}

impl Block {
    pub fn new(shape: &TrunkShape, weights: &Weights, precision: Precision, block: &str) -> Self {
        let matrix = |name| weights.matrix(&format!("{block}.{name}"), precision);
        let lag_bias = weights.values(&format!("{block}.lag_bias"));
        Self {
            query: matrix("query"),
            key_value: matrix("key_value"),
            output: matrix("output"),
            up: matrix("up"),
            down: matrix("down"),
            lag_bias: lag_bias.chunks(shape.span).map(LagTable::new).collect(),
            keys: Keys::new(shape.width),
            values: Rows::new(HISTORY, shape.width),
            attention: Vector::zeros(shape.heads * HISTORY),
            head_of: starts(shape.width)
                .map(|at| at * shape.heads / shape.width * HISTORY)
                .collect(),
            normal: Vector::zeros(shape.width),
            projected: Vector::zeros(2 * shape.width),
            hidden: Vector::zeros(shape.hidden),
        }
    }

    /// Refines `state`. Keys and values come from `memory`, the convolutions' output, in every
    /// block, so more blocks reach no further back.
    #[inline(always)]
    pub fn step<I: Isa>(
        &mut self,
        isa: I,
        cursor: Cursor,
        memory: &[f32],
        gates: &PerSlot<I>,
        state: &mut [f32],
    ) {
        self.key_value.apply(isa, memory, &mut self.projected);
        let (key, value) = self.projected.split_at(state.len());
        self.keys.push(cursor, key);
        self.values.push(isa, cursor, value);

        normalise(isa, state, &mut self.normal);
        self.query.apply(isa, &self.normal, &mut self.projected);
        self.attend(isa, cursor, gates);
        self.gather(isa);
        self.output.apply(isa, &self.normal, &mut self.projected);
        add(isa, state, &self.projected);

        normalise(isa, state, &mut self.normal);
        self.up.apply(isa, &self.normal, &mut self.hidden);
        silu(isa, &mut self.hidden);
        self.down.apply(isa, &self.hidden, &mut self.projected);
        add(isa, state, &self.projected);
    }

    /// softmax(q·k/√d + bias + ln g) for each head, computed as g·exp(…) to spare the logarithm.
    #[inline(always)]
    fn attend<I: Isa>(&mut self, isa: I, cursor: Cursor, gates: &PerSlot<I>) {
        let head_width = self.normal.len() / self.lag_bias.len();
        let scale = 1.0 / (head_width as f32).sqrt();
        for at in starts(self.normal.len()) {
            store(load(isa, &self.projected, at) * scale, &mut self.projected, at);
        }
        let heads = self.attention.as_chunks_mut::<HISTORY>().0;
        for (head, (weights, lag_bias)) in heads.iter_mut().zip(&self.lag_bias).enumerate() {
            let first = head * head_width;
            let query = &self.projected[first..first + head_width];
            let scores = self.keys.scores(isa, lag_bias.by_slot(isa, cursor), query, first);
            for (at, scores) in starts(HISTORY).zip(scores) {
                store(scores, weights, at);
            }
            exponentiate(isa, weights);
            let mut gated = *gates;
            for (at, gated) in starts(HISTORY).zip(&mut gated) {
                *gated *= load(isa, weights, at);
            }
            let factor = 1.0 / ((gated[0] + gated[1]) + (gated[2] + gated[3])).reduce_sum();
            for (at, gated) in starts(HISTORY).zip(gated) {
                store(gated * factor, weights, at);
            }
        }
    }

    /// Writes the values' weighted sum to `normal`, four vectors at a time to hide FMA latency.
    #[inline(always)]
    fn gather<I: Isa>(&mut self, isa: I) {
        let (width, values) = (self.normal.len(), self.values.by_slot());
        let last = self.head_of.len() - 1;
        for first in (0..=last).step_by(4) {
            let vectors =
                [first, (first + 1).min(last), (first + 2).min(last), (first + 3).min(last)];
            let weights = vectors.map(|vector| &self.attention[self.head_of[vector]..][..HISTORY]);
            let mut sums = [f32x16::splat(isa, 0.0); 4];
            for slot in 0..HISTORY {
                let row = &values[slot * width..][..width];
                for lane in 0..4 {
                    let value = load(isa, row, vectors[lane] * LANES);
                    sums[lane] = value.mul_add_precise(weights[lane][slot], sums[lane]);
                }
            }
            for (vector, sum) in vectors.into_iter().zip(sums) {
                store(sum, &mut self.normal, vector * LANES);
            }
        }
    }
}
