//! Vector arithmetic, written once over 16-lane vectors and compiled for each instruction set.
//!
//! Every kernel uses the same lanes, the same order of summation and fused multiply-add, so all
//! instruction sets give the same bits. Only the exact int8 sums in [`Isa`] differ in method.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod isa;
pub mod math;
mod matrix;
#[cfg(target_arch = "aarch64")]
mod neon;
mod rounding;
pub mod vector;

pub use isa::{Isa, Kernel, Tiles};
pub use matrix::{Matrix, TILE};
pub use rounding::Precision;
pub use vector::{LANES, Vector};

#[cfg(test)]
mod tests;
