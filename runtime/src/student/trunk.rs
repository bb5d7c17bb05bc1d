//! An embedding, its causal convolutions and its attention blocks.

use super::block::Block;
use super::convolution::Convolution;
use super::history::{Cursor, PerSlot};
use super::{TrunkShape, Weights};
use crate::Precision;
use crate::kernel::vector::normalise;
use crate::kernel::{Isa, Matrix, Vector};

#[derive(Clone, Debug)]
pub(super) struct Trunk {
    embed: Matrix,
    convolutions: Vec<Convolution>,
    blocks: Vec<Block>,
    state: Vector,
    /// The convolutions' output for the newest frame, normalised.
    pub memory: Vector,
    /// The last hidden layer, normalised.
    pub summary: Vector,
}

impl Trunk {
    pub fn new(shape: &TrunkShape, weights: &Weights, precision: Precision, name: &str) -> Self {
        let convolution = |(at, &dilation)| {
            Convolution::new(shape, weights, precision, &format!("{name}.conv.{at}"), dilation)
        };
        let block = |at| Block::new(shape, weights, precision, &format!("{name}.block.{at}"));
        Self {
            embed: weights.matrix(&format!("{name}.embed"), precision),
            convolutions: shape.dilations.iter().enumerate().map(convolution).collect(),
            blocks: (0..shape.blocks).map(block).collect(),
            state: Vector::zeros(shape.width),
            memory: Vector::zeros(shape.width),
            summary: Vector::zeros(shape.width),
        }
    }

    #[inline(never)] // The body and the sentinel share one copy of the code.
    pub fn step<I: Isa>(&mut self, isa: I, cursor: Cursor, frame: &[f32], gates: &PerSlot<I>) {
        isa.vectorize(
            #[inline(always)]
            || {
                self.embed.apply(isa, frame, &mut self.state);
                for convolution in &mut self.convolutions {
                    convolution.step(isa, cursor, &mut self.state);
                }
                normalise(isa, &self.state, &mut self.memory);
                for block in &mut self.blocks {
                    block.step(isa, cursor, &self.memory, gates, &mut self.state);
                }
                normalise(isa, &self.state, &mut self.summary);
            },
        );
    }
}
