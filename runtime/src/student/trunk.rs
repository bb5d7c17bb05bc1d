//! An embedding, its causal convolutions and its attention blocks.

use super::TrunkShape;
use super::block::Block;
use super::burst::{Burst, Loader, Table};
use super::convolution::Convolutions;
use crate::kernel::{Isa, Matrix};

#[derive(Clone, Debug)]
pub(super) struct Trunk {
    embed: Matrix,
    convolutions: Convolutions,
    blocks: Vec<Block>,
    state: Table,
    /// The convolutions' output, normalised.
    pub memory: Table,
    /// The last hidden layer, normalised.
    pub summary: Table,
}

impl Trunk {
    pub fn new(shape: &TrunkShape, loader: Loader, name: &str) -> Self {
        let block = |at| Block::new(shape, loader, &format!("{name}.block.{at}"));
        Self {
            embed: loader.matrix(&format!("{name}.embed")),
            convolutions: Convolutions::new(shape, loader, name),
            blocks: (0..shape.blocks).map(block).collect(),
            state: loader.table(shape.width),
            memory: loader.table(shape.width),
            summary: loader.table(shape.width),
        }
    }

    /// `gates` has a row of the mask's g for each frame. Without it, g is one.
    #[inline(never)] // The body and the sentinel share one copy of the code.
    pub fn step<I: Isa>(&mut self, isa: I, burst: Burst, frames: &Table, gates: Option<&Table>) {
        isa.vectorize(
            #[inline(always)]
            || {
                self.embed.apply(isa, burst.frames, frames, &mut self.state);
                self.convolutions.step(isa, burst, &mut self.state);
                self.memory.normalise(isa, burst.frames, &self.state);
                for block in &mut self.blocks {
                    block.step(isa, burst, &self.memory, gates, &mut self.state);
                }
                self.summary.normalise(isa, burst.frames, &self.state);
            },
        );
    }
}
