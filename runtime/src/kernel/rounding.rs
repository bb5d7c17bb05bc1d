//! Weights and inputs as small integers.

use fearless_simd::{f32x16, i8x16, prelude::*};
use serde::{Deserialize, Serialize};

use super::isa::Isa;
use super::vector::{LANES, load, starts};

/// A matrix with fewer rows or columns keeps 8 bits: it is cheap to read, and has no redundancy to
/// average the errors out.
const NARROW: usize = 128;

/// How a matrix product is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// 32-bit floats.
    F32,
    /// 8-bit integers: one scale for each row of weights, and one for each input vector.
    Int8,
    /// As `Int8`, with 4-bit weights in the matrices of at least 128 rows and columns.
    Int4,
}

impl Precision {
    /// The precision that a matrix of this size gets.
    pub fn of_matrix(self, rows: usize, columns: usize) -> Self {
        if self == Self::Int4 && rows.min(columns) < NARROW { Self::Int8 } else { self }
    }

    /// Rounds a row of weights to `bytes`, and returns the scale that gives their values back. A
    /// 4-bit weight is a byte's upper half, so the same products serve both widths.
    pub fn round(self, row: &[f32], bytes: &mut [i8]) -> f32 {
        // Adding this leaves the nearest integer, with ties to even, in the lowest bits.
        const WHOLE: f32 = 12_582_912.0;
        let (levels, step) = if self == Self::Int4 { (7.0, 16) } else { (127.0, 1) };
        let magnitudes = row.iter().map(|weight| weight.abs().to_bits());
        let largest = f32::from_bits(magnitudes.fold(f32::MIN_POSITIVE.to_bits(), u32::max));
        for (byte, weight) in bytes.iter_mut().zip(row) {
            *byte = ((weight / largest * levels + WHOLE).to_bits() as i8).wrapping_mul(step);
        }
        largest / (levels * f32::from(step))
    }
}

/// Rounds `input` to bytes in the form that [`Isa::dot_panel`] takes, and returns their scale.
#[inline(always)]
pub(super) fn quantise<I: Isa>(isa: I, input: &[f32], quantised: &mut [i32]) -> f32 {
    let mut largest = f32x16::splat(isa, 1e-20);
    for at in starts(input.len()) {
        largest = largest.max(load(isa, input, at).abs());
    }
    let largest = largest.reduce_max();
    let factor = 127.0 / largest;
    let bytes = bytemuck::cast_slice_mut::<_, i8>(quantised).as_chunks_mut::<LANES>().0;
    for (bytes, values) in bytes.iter_mut().zip(input.as_chunks().0) {
        let (low, high) = isa.nearest(f32x16::load_array_ref(isa, values) * factor).split();
        let (low, high) = low.narrow(high).split();
        let narrow: i8x16<I> = low.narrow(high);
        let narrow = if I::UNSIGNED_INPUT { narrow ^ i8::MIN } else { narrow };
        narrow.store_slice(bytes);
    }
    largest / 127.0
}
