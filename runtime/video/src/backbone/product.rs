//! The matrix product behind every convolution and attention on the CPU.
//!
//! A convolution's windows are read where they lie, so no copy of them is made. Each sum takes its
//! terms in one order whatever the tile, so every instruction set gives the same bits.

use fearless_simd::{Simd, f32x16, prelude::*};
use onset::kernel::vector::{load, store};
use onset::kernel::{LANES, Vector};
use onset::{Kernel, with_isa};

/// Rows of a tile. With one vector of outputs they fill AVX2's and NEON's registers, and with four
/// AVX-512's.
const TILE: usize = 6;
const WIDE: usize = 4;
/// Rows and terms that are taken at a time, so that their inputs and weights stay in the cache.
const ROWS: usize = 48 * TILE;
const TERMS: usize = 384;

/// Where each row's terms lie in the input: `runs` runs of `length`, `stride` apart, from its start.
pub struct Rows<'a> {
    pub input: &'a [f32],
    pub starts: &'a [usize],
    pub runs: usize,
    pub length: usize,
    pub stride: usize,
}

/// The outputs in one panel of weights.
fn panel_width(kernel: Kernel, outputs: usize) -> usize {
    let is_wide = kernel.name() == "avx512" && outputs.is_multiple_of(WIDE * LANES);
    if is_wide { WIDE * LANES } else { LANES }
}

/// Stores `weight(output, term)` in the order in which [`add_product`] reads it.
pub fn pack(
    kernel: Kernel,
    [outputs, terms]: [usize; 2],
    weight: impl Fn(usize, usize) -> f32,
) -> Vector {
    let (width, mut packed) = (panel_width(kernel, outputs), Vector::zeros(outputs * terms));
    for (panel, values) in packed.chunks_mut(width * terms).enumerate() {
        for (term, values) in values.chunks_mut(width).enumerate() {
            for (output, value) in (panel * width..).zip(values) {
                *value = weight(output, term);
            }
        }
    }
    packed
}

/// Adds each row's product with `packed` to its row of `sums`, which start `stride` apart.
pub fn add_product(kernel: Kernel, rows: &Rows, packed: &[f32], sums: &mut [f32], stride: usize) {
    if panel_width(kernel, packed.len() / (rows.runs * rows.length)) == LANES {
        with_isa!(kernel, isa => add_blocks::<_, 1>(isa, rows, packed, sums, stride));
    } else {
        with_isa!(kernel, isa => add_blocks::<_, WIDE>(isa, rows, packed, sums, stride));
    }
}

#[inline(always)]
fn add_blocks<S: Simd, const N: usize>(
    simd: S,
    rows: &Rows,
    packed: &[f32],
    sums: &mut [f32],
    stride: usize,
) {
    let weights = packed.as_chunks::<LANES>().0.as_chunks::<N>().0;
    let last = rows.starts.len() - 1;
    for block in (0..=last).step_by(ROWS) {
        for (panel, weights) in weights.chunks(rows.runs * rows.length).enumerate() {
            for (run, weights) in weights.chunks(rows.length).enumerate() {
                for (piece, weights) in weights.chunks(TERMS).enumerate() {
                    let input = &rows.input[run * rows.stride + piece * TERMS..];
                    for first in (block..=last).take(ROWS).step_by(TILE) {
                        // The last tile repeats its last row, and stores the same sums twice.
                        let tile: [usize; TILE] = std::array::from_fn(|at| last.min(first + at));
                        let inputs = tile.map(|row| rows.starts[row]);
                        let outputs = tile.map(|row| row * stride + panel * N * LANES);
                        add_tile(simd, input, inputs, weights, sums, outputs);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn add_tile<S: Simd, const N: usize>(
    simd: S,
    input: &[f32],
    inputs: [usize; TILE],
    weights: &[[[f32; LANES]; N]],
    sums: &mut [f32],
    outputs: [usize; TILE],
) {
    let mut rows = [input; TILE];
    let mut tile = [[f32x16::splat(simd, 0.0); N]; TILE];
    for row in 0..TILE {
        rows[row] = &input[inputs[row]..][..weights.len()];
        for (vector, sum) in tile[row].iter_mut().enumerate() {
            *sum = load(simd, sums, outputs[row] + vector * LANES);
        }
    }
    for (term, weights) in weights.iter().enumerate() {
        for row in 0..TILE {
            let value = f32x16::splat(simd, rows[row][term]);
            for (sum, weights) in tile[row].iter_mut().zip(weights) {
                *sum = f32x16::load_array_ref(simd, weights).mul_add_precise(value, *sum);
            }
        }
    }
    for row in 0..TILE {
        for (vector, sum) in tile[row].iter().enumerate() {
            store(*sum, sums, outputs[row] + vector * LANES);
        }
    }
}
