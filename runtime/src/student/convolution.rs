//! Residual causal convolutions.

use super::burst::{Burst, Loader, Table};
use super::history::Rows;
use super::{TAPS, TrunkShape};
use crate::kernel::vector::{add, copy, normalise, silu};
use crate::kernel::{Isa, Matrix};

#[derive(Clone, Debug)]
struct Layer {
    matrix: Matrix,
    dilation: usize,
    inputs: Rows,
}

#[derive(Clone, Debug)]
pub(super) struct Convolutions {
    layers: Vec<Layer>,
    taps: Table,
    change: Table,
}

impl Convolutions {
    pub fn new(shape: &TrunkShape, loader: Loader, trunk: &str) -> Self {
        let layer = |(at, &dilation)| Layer {
            matrix: loader.matrix(&format!("{trunk}.conv.{at}")),
            dilation,
            inputs: Rows::new((TAPS - 1) * dilation + 1, shape.width),
        };
        Self {
            layers: shape.dilations.iter().enumerate().map(layer).collect(),
            taps: loader.table(TAPS * shape.width),
            change: loader.table(shape.width),
        }
    }

    /// For each layer, h += silu(W·[u(t − 2d), u(t − d), u(t)] + b), where u is h normalised.
    #[inline(always)]
    pub fn step<I: Isa>(&mut self, isa: I, burst: Burst, state: &mut Table) {
        for Layer { matrix, dilation, inputs } in &mut self.layers {
            for at in 0..burst.frames {
                let (earlier, newest) =
                    self.taps.row_mut(at).split_at_mut((TAPS - 1) * state.width());
                normalise(isa, state.row(at), newest);
                inputs.push(isa, burst.cursor(at), newest);
                for tap in 0..TAPS - 1 {
                    let row = inputs.row(burst.cursor(at), (TAPS - 1 - tap) * *dilation);
                    copy(isa, &mut earlier[tap * row.len()..][..row.len()], row);
                }
            }
            matrix.apply(isa, burst.frames, &self.taps, &mut self.change);
            silu(isa, self.change.first(burst.frames));
            add(isa, state.first(burst.frames), &self.change);
        }
    }
}
