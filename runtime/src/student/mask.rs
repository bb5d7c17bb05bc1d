//! The attention mask, factored as A[i, j] = g[i]·s[i, j] so that cached frames stay valid.

use super::burst::{Burst, Loader, Table};
use super::history::{Keys, LagTable};
use super::{GATE_WIDTH, Shape};
use crate::HISTORY;
use crate::kernel::math::sigmoid;
use crate::kernel::vector::{load, silu, starts, store};
use crate::kernel::{Isa, Matrix};

#[derive(Clone, Debug)]
pub(super) struct Mask {
    hidden: Matrix,
    select: Matrix,
    gate: Matrix,
    lag_bias: LagTable,
    keys: Keys,
    summary: Table,
    query_key: Table,
    /// 2·s times the frame.
    pub masked: Table,
    /// g, by slot.
    pub gates: Table,
}

impl Mask {
    pub fn new(shape: &Shape, loader: Loader) -> Self {
        Self {
            hidden: loader.matrix("mask.hidden"),
            select: loader.matrix("mask.select"),
            gate: loader.matrix("mask.gate"),
            lag_bias: LagTable::new(loader.weights.values("mask.lag_bias")),
            keys: Keys::new(GATE_WIDTH),
            summary: loader.table(shape.mask_width),
            query_key: loader.table(2 * GATE_WIDTH),
            masked: loader.table(shape.features),
            gates: loader.table(HISTORY),
        }
    }

    #[inline(always)]
    pub fn step<I: Isa>(&mut self, isa: I, burst: Burst, frames: &Table) {
        self.hidden.apply(isa, burst.frames, frames, &mut self.summary);
        silu(isa, self.summary.first(burst.frames));
        self.gate.apply(isa, burst.frames, &self.summary, &mut self.query_key);
        self.select.apply(isa, burst.frames, &self.summary, &mut self.masked);
        let masked = self.masked.first(burst.frames);
        for at in starts(masked.len()) {
            store(sigmoid(load(isa, masked, at)) * 2.0 * load(isa, frames, at), masked, at);
        }

        for frame in 0..burst.frames {
            let (query, key) = self.query_key.row(frame).split_at(GATE_WIDTH);
            let cursor = burst.cursor(frame);
            self.keys.push(cursor, key);
            if !burst.is_judged {
                continue;
            }
            let scores = self.keys.scores(isa, self.lag_bias.by_slot(isa, cursor), query);
            for (at, score) in starts(HISTORY).zip(scores) {
                store(sigmoid(score), self.gates.row_mut(frame), at);
            }
        }
    }
}
