//! Attention in which each new frame reads cached keys and values.
//!
//! A burst's frames pass one head's keys, or one strip of the values, while that is in the L1 cache.

use fearless_simd::{f32x16, prelude::*};

use super::TrunkShape;
use super::burst::{Burst, Loader, Table};
use super::history::{Keys, LagTable, Rows};
use crate::HISTORY;
use crate::kernel::vector::{exponentiate, load, starts, store};
use crate::kernel::{Isa, LANES};

/// The values' columns that are summed together: four vectors, which hides the latency of FMA.
const STRIP: usize = 4 * LANES;

#[derive(Clone, Debug)]
pub(super) struct Attention {
    heads: Vec<(Keys, LagTable)>,
    head_width: usize,
    strips: Vec<Rows>,
    /// For each head, each slot's weight.
    weights: Table,
    /// The head of each vector of a value.
    head_of: Vec<usize>,
}

impl Attention {
    pub fn new(shape: &TrunkShape, loader: Loader, block: &str) -> Self {
        let head_width = shape.width / shape.heads;
        let lag_bias = loader.weights.values(&format!("{block}.lag_bias")).chunks(shape.span);
        let strip = |first| Rows::new(HISTORY, STRIP.min(shape.width - first));
        Self {
            heads: lag_bias.map(|bias| (Keys::new(head_width), LagTable::new(bias))).collect(),
            head_width,
            strips: (0..shape.width).step_by(STRIP).map(strip).collect(),
            weights: loader.table(shape.heads * HISTORY),
            head_of: starts(shape.width).map(|at| at / head_width).collect(),
        }
    }

    /// Only caches the keys and the values.
    #[inline(always)]
    pub fn cache<I: Isa>(&mut self, isa: I, burst: Burst, keys_values: &Table) {
        for frame in 0..burst.frames {
            let (keys, values) = keys_values.row(frame).split_at(keys_values.width() / 2);
            for ((cached, _), key) in self.heads.iter_mut().zip(keys.chunks(self.head_width)) {
                cached.push(burst.cursor(frame), key);
            }
            for (at, strip) in self.strips.iter_mut().enumerate() {
                strip.push(isa, burst.cursor(frame), &values[at * STRIP..]);
            }
        }
    }

    /// Caches the keys, and takes softmax(q·k/√d + bias + ln g) for each head. That is computed as
    /// g·exp(…) to spare the logarithm.
    #[inline(always)]
    pub fn weigh<I: Isa>(
        &mut self,
        isa: I,
        burst: Burst,
        queries: &mut Table,
        keys_values: &Table,
        gates: Option<&Table>,
    ) {
        let (scale, scaled) = (1.0 / (self.head_width as f32).sqrt(), queries.first(burst.frames));
        for at in starts(scaled.len()) {
            store(load(isa, scaled, at) * scale, scaled, at);
        }
        for (head, (keys, lag_bias)) in self.heads.iter_mut().enumerate() {
            let columns = head * self.head_width..(head + 1) * self.head_width;
            for frame in 0..burst.frames {
                let cursor = burst.cursor(frame);
                keys.push(cursor, &keys_values.row(frame)[columns.clone()]);
                let query = &queries.row(frame)[columns.clone()];
                let mut scores = keys.scores(isa, lag_bias.by_slot(isa, cursor), query);
                let weights = &mut self.weights.row_mut(frame).as_chunks_mut::<HISTORY>().0[head];
                for (at, scores) in starts(HISTORY).zip(scores) {
                    store(scores, weights, at);
                }
                exponentiate(isa, weights);
                for (at, score) in starts(HISTORY).zip(&mut scores) {
                    *score = load(isa, weights, at);
                    if let Some(gates) = gates {
                        *score *= load(isa, gates.row(frame), at);
                    }
                }
                let factor = 1.0 / ((scores[0] + scores[1]) + (scores[2] + scores[3])).reduce_sum();
                for (at, score) in starts(HISTORY).zip(scores) {
                    store(score * factor, weights, at);
                }
            }
        }
    }

    /// Caches the values, and writes their weighted sums to `sums`.
    #[inline(always)]
    pub fn gather<I: Isa>(&mut self, isa: I, burst: Burst, keys_values: &Table, sums: &mut Table) {
        let width = sums.width();
        for (at, (strip, heads)) in self.strips.iter_mut().zip(self.head_of.chunks(4)).enumerate() {
            for frame in 0..burst.frames {
                strip.push(isa, burst.cursor(frame), &keys_values.row(frame)[width + at * STRIP..]);
                let (values, weights) = (strip.by_slot(), self.weights.row(frame).as_chunks().0);
                let sums = &mut sums.row_mut(frame)[at * STRIP..];
                match heads.len() {
                    1 => sum_slots::<I, 1>(isa, values, weights, heads, sums),
                    2 => sum_slots::<I, 2>(isa, values, weights, heads, sums),
                    3 => sum_slots::<I, 3>(isa, values, weights, heads, sums),
                    _ => sum_slots::<I, 4>(isa, values, weights, heads, sums),
                }
            }
        }
    }
}

/// Sums `values`, which has `N` vectors for each slot, each by the weights of its head.
#[inline(always)]
fn sum_slots<I: Isa, const N: usize>(
    isa: I,
    values: &[f32],
    by_head: &[[f32; HISTORY]],
    heads: &[usize],
    output: &mut [f32],
) {
    let mut weights = [&by_head[0]; N];
    for (weights, &head) in weights.iter_mut().zip(heads) {
        *weights = &by_head[head];
    }
    let mut sums = [f32x16::splat(isa, 0.0); N];
    let slots = &values.as_chunks::<LANES>().0.as_chunks::<N>().0[..HISTORY];
    for (slot, vectors) in slots.iter().enumerate() {
        for at in 0..N {
            let value = f32x16::load_array_ref(isa, &vectors[at]);
            sums[at] = value.mul_add_precise(weights[at][slot], sums[at]);
        }
    }
    for (at, sum) in sums.into_iter().enumerate() {
        store(sum, output, at * LANES);
    }
}
