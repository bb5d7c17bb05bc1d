//! Vector arithmetic, written once over 16-lane vectors and compiled for each instruction set.
//!
//! Every kernel uses the same lanes, the same order of summation and fused multiply-add, so all
//! instruction sets give the same bits. Only the four-byte dot product in [`Isa`] differs.

mod isa;
pub mod math;
mod matrix;
pub mod vector;

pub use isa::{Isa, Kernel};
pub use matrix::{Matrix, Precision};
pub use vector::{LANES, Vector};

#[cfg(test)]
mod tests;
