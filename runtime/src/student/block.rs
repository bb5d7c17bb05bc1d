//! An attention block with its feed-forward layer.

use super::TrunkShape;
use super::attention::Attention;
use super::burst::{Burst, Loader, Table};
use crate::kernel::vector::{add, silu};
use crate::kernel::{Isa, Matrix};

#[derive(Clone, Debug)]
pub(super) struct Block {
    query: Matrix,
    key_value: Matrix,
    output: Matrix,
    up: Matrix,
    down: Matrix,
    attention: Attention,
    normal: Table,
    keys_values: Table,
    projected: Table,
    hidden: Table,
}

impl Block {
    pub fn new(shape: &TrunkShape, loader: Loader, block: &str) -> Self {
        let matrix = |name| loader.matrix(&format!("{block}.{name}"));
        Self {
            query: matrix("query"),
            key_value: matrix("key_value"),
            output: matrix("output"),
            up: matrix("up"),
            down: matrix("down"),
            attention: Attention::new(shape, loader, block),
            normal: loader.table(shape.width),
            keys_values: loader.table(2 * shape.width),
            projected: loader.table(shape.width),
            hidden: loader.table(shape.hidden),
        }
    }

    /// Refines `state`. Keys and values come from `memory`, the convolutions' output, in every
    /// block, so more blocks reach no further back.
    #[inline(always)]
    pub fn step<I: Isa>(
        &mut self,
        isa: I,
        burst: Burst,
        memory: &Table,
        gates: Option<&Table>,
        state: &mut Table,
    ) {
        let frames = burst.frames;
        self.key_value.apply(isa, frames, memory, &mut self.keys_values);
        if !burst.is_judged {
            return self.attention.cache(isa, burst, &self.keys_values);
        }
        self.normal.normalise(isa, frames, state);
        self.query.apply(isa, frames, &self.normal, &mut self.projected);
        self.attention.weigh(isa, burst, &mut self.projected, &self.keys_values, gates);
        self.attention.gather(isa, burst, &self.keys_values, &mut self.normal);
        self.output.apply(isa, frames, &self.normal, &mut self.projected);
        add(isa, state.first(frames), &self.projected);

        self.normal.normalise(isa, frames, state);
        self.up.apply(isa, frames, &self.normal, &mut self.hidden);
        silu(isa, self.hidden.first(frames));
        self.down.apply(isa, frames, &self.hidden, &mut self.projected);
        add(isa, state.first(frames), &self.projected);
    }
}
