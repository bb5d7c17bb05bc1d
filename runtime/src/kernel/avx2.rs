//! Integer products with AVX2, which multiplies unsigned bytes by signed ones into 16-bit pairs.

use std::arch::x86_64::*;

use fearless_simd::{Avx2, i8x32, i16x16, i32x8, i32x16, kernel, prelude::*};

use super::isa::{Isa, Tiles};
use super::vector::Line;

/// The lines of 4-bit weights whose products fit 16 bits: 4 × 4 × 15 × 127.
const RUN: usize = 4;

impl Isa for Avx2 {
    const UNSIGNED_HALVES: bool = true;
    const TILES: Tiles = Tiles::OfVectors;

    #[inline(always)]
    fn dot_panel<const N: usize, const M: usize, const HALVES: bool>(
        self,
        mut sums: [[i32x16<Self>; N]; M],
        panel: &[[Line; N]],
        inputs: [&[i32]; M],
    ) -> [[i32x16<Self>; N]; M] {
        if !HALVES {
            for (sums, input) in sums.iter_mut().zip(inputs) {
                *sums = dot_bytes(self, *sums, panel, input);
            }
            return sums;
        }
        let mut sides = [[[i32x8::splat(self, 0); 2]; N]; M];
        // A row has whole vectors of columns, so two lines are left over, or none.
        let (runs, rest) = panel.as_chunks::<RUN>();
        add_halves(self, &mut sides, runs, inputs, 0);
        add_halves(self, &mut sides, rest.as_chunks::<2>().0, inputs, runs.len() * RUN);
        for (sum, [low, high]) in sums.as_flattened_mut().iter_mut().zip(sides.as_flattened()) {
            *sum += low.combine(*high);
        }
        sums
    }
}

#[inline(always)]
fn dot_bytes<const N: usize>(
    avx2: Avx2,
    mut sums: [i32x16<Avx2>; N],
    panel: &[[Line; N]],
    input: &[i32],
) -> [i32x16<Avx2>; N] {
    for (lines, &four) in panel.iter().zip(input) {
        let four = spread(avx2, four);
        for (at, sum) in sums.iter_mut().enumerate() {
            let low = signed_pairs(avx2, load(avx2, lines, 2 * at), four);
            let high = signed_pairs(avx2, load(avx2, lines, 2 * at + 1), four);
            *sum += widen(low, 1).combine(widen(high, 1));
        }
    }
    sums
}

/// Adds the products of `runs`, which begin at the panel's line `start`. Eight rows' weights are
/// unpacked once, and stay in registers for all frames.
#[inline(always)]
fn add_halves<const N: usize, const M: usize, const R: usize>(
    avx2: Avx2,
    sums: &mut [[[i32x8<Avx2>; 2]; N]; M],
    runs: &[[[Line; N]; R]],
    inputs: [&[i32]; M],
    start: usize,
) {
    let mut by_run: [&[[[i32; 2]; R]]; M] = [&[]; M];
    for (by_run, input) in by_run.iter_mut().zip(inputs) {
        *by_run = &input[2 * start..].as_chunks().0.as_chunks().0[..runs.len()];
    }
    for (at, run) in runs.iter().enumerate() {
        let mut inputs = [&by_run[0][at]; M];
        for (input, by_run) in inputs.iter_mut().zip(&by_run) {
            *input = &by_run[at];
        }
        for side in 0..2 * N {
            let mut weights = [[i8x32::splat(avx2, 0); 2]; R];
            for (weights, lines) in weights.iter_mut().zip(run) {
                *weights = unsigned_halves(load(avx2, lines, side));
            }
            for (sums, input) in sums.iter_mut().zip(&inputs) {
                let mut short = i16x16::splat(avx2, 0);
                for (&[lower, upper], &[first, second]) in weights.iter().zip(*input) {
                    short += pairs(avx2, lower, spread(avx2, first));
                    short += pairs(avx2, upper, spread(avx2, second));
                }
                sums.as_flattened_mut()[side] += widen(short, 16);
            }
        }
    }
}

/// The weights of eight rows.
#[inline(always)]
fn load(avx2: Avx2, lines: &[Line], side: usize) -> i8x32<Avx2> {
    i8x32::load_array_ref(avx2, &bytemuck::cast_slice(lines)[side])
}

#[inline(always)]
fn spread(avx2: Avx2, four: i32) -> i8x32<Avx2> {
    i32x8::splat(avx2, four).bitcast()
}

/// The lower and the upper half of each byte, each as its value plus 8.
#[inline(always)]
fn unsigned_halves(bytes: i8x32<Avx2>) -> [i8x32<Avx2>; 2] {
    let raised = bytes ^ 0x88u8.cast_signed();
    let shifted: i8x32<Avx2> = (raised.bitcast::<i16x16<Avx2>>() >> 4).bitcast();
    [raised & 15, shifted & 15]
}

/// The sum of each two neighbouring products.
#[inline(always)]
fn pairs(avx2: Avx2, unsigned: i8x32<Avx2>, signed: i8x32<Avx2>) -> i16x16<Avx2> {
    kernel!(
        #[inline(always)]
        fn multiply(avx2: Avx2, unsigned: __m256i, signed: __m256i) -> i16x16<Avx2> {
            _mm256_maddubs_epi16(unsigned, signed).simd_into(avx2)
        }
    );
    multiply(avx2, unsigned.into(), signed.into())
}

/// As [`pairs`]. Moving the input's sign onto the weights keeps the sums within 16 bits.
#[inline(always)]
fn signed_pairs(avx2: Avx2, weights: i8x32<Avx2>, input: i8x32<Avx2>) -> i16x16<Avx2> {
    kernel!(
        #[inline(always)]
        fn multiply(avx2: Avx2, weights: __m256i, input: __m256i) -> i16x16<Avx2> {
            let (magnitude, signed) = (_mm256_abs_epi8(input), _mm256_sign_epi8(weights, input));
            _mm256_maddubs_epi16(magnitude, signed).simd_into(avx2)
        }
    );
    multiply(avx2, weights.into(), input.into())
}

/// The sum of each two neighbours, times `factor`.
#[inline(always)]
fn widen(pairs: i16x16<Avx2>, factor: i16) -> i32x8<Avx2> {
    kernel!(
        #[inline(always)]
        fn add(avx2: Avx2, pairs: __m256i, factor: i16) -> i32x8<Avx2> {
            _mm256_madd_epi16(pairs, _mm256_set1_epi16(factor)).simd_into(avx2)
        }
    );
    add(pairs.simd, pairs.into(), factor)
}
