//! Integer products on 64-bit Arm: with `sdot` where the CPU has it, and by widening where not.
//!
//! `fearless_simd` has one token for both kinds of CPU, so the choice is made here, for each panel.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use fearless_simd::{Neon, f32x16, i8x16, i16x8, i32x4, i32x16, kernel, prelude::*};

use super::Isa;
use super::isa::UPPER_HALF;
use super::vector::Line;

/// Whether the CPU has `sdot`. Orin and Thor do; Nano, TX2 and Xavier do not.
#[inline(always)]
pub(super) fn has_dot_product() -> bool {
    is_aarch64_feature_detected!("dotprod")
}

/// Where [`by_widening`] expects a weight in a line. A register's low half has two columns of four
/// rows, and its high half their other two, so that both halves' products fall into the same lanes.
pub(super) fn byte_for_widening(row: usize, column: usize) -> usize {
    row / 4 * 16 + column / 2 * 8 + row % 4 * 2 + column % 2
}

impl Isa for Neon {
    #[inline(always)]
    fn nearest(self, values: f32x16<Self>) -> i32x16<Self> {
        kernel!(
            #[inline(always)]
            fn convert(neon: Neon, values: float32x4x4_t) -> i32x16<Neon> {
                let float32x4x4_t(a, b, c, d) = values;
                let [a, b, c, d] = [a, b, c, d].map(|values| vcvtnq_s32_f32(values));
                int32x4x4_t(a, b, c, d).simd_into(neon)
            }
        );
        convert(self, values.into())
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    fn dot_panel<const N: usize, const M: usize, const HALVES: bool>(
        self,
        mut sums: [[i32x16<Self>; N]; M],
        panel: &[[Line; N]],
        inputs: [&[i32]; M],
    ) -> [[i32x16<Self>; N]; M] {
        for (sums, input) in sums.iter_mut().zip(inputs) {
            *sums = if has_dot_product() {
                // SAFETY: the CPU has the extension that the function is compiled for.
                unsafe { by_sdot::<N, HALVES>(self, *sums, panel, input) }
            } else {
                by_widening::<N, HALVES>(self, *sums, panel, input)
            };
        }
        sums
    }
}

/// The 4-bit weights in the lower and in the upper halves of `bytes`.
#[inline(always)]
fn halves(neon: Neon, bytes: int8x16_t) -> [int8x16_t; 2] {
    let bytes: i8x16<Neon> = bytes.simd_into(neon);
    [(bytes << 4).into(), (bytes & UPPER_HALF).into()]
}

/// Replaces each register of `sums` by `add` of it and the weights of its four rows.
#[inline(always)]
fn update<const N: usize>(
    neon: Neon,
    sums: &mut [i32x16<Neon>; N],
    lines: &[Line; N],
    add: impl Fn(int32x4_t, int8x16_t) -> int32x4_t,
) {
    for (sum, line) in sums.iter_mut().zip(lines) {
        let int32x4x4_t(a, b, c, d) = (*sum).into();
        let weights: &[[i8; 16]; 4] = bytemuck::cast_ref(line);
        let add = |sum, at: usize| add(sum, i8x16::load_array_ref(neon, &weights[at]).into());
        *sum = int32x4x4_t(add(a, 0), add(b, 1), add(c, 2), add(d, 3)).simd_into(neon);
    }
}

#[inline(always)]
fn by_widening<const N: usize, const HALVES: bool>(
    neon: Neon,
    mut sums: [i32x16<Neon>; N],
    panel: &[[Line; N]],
    input: &[i32],
) -> [i32x16<Neon>; N] {
    let fours: &[[i16; 2]] = bytemuck::cast_slice(input);
    let spread = |pairs: [i16; 2]| pairs.map(|pair| i16x8::splat(neon, pair).into());
    if HALVES {
        for (lines, eight) in panel.iter().zip(fours.as_chunks::<2>().0) {
            let [first, second] = eight.map(spread);
            update(neon, &mut sums, lines, |sum, bytes| {
                let [lower, upper] = halves(neon, bytes);
                widen(widen(sum, lower, first), upper, second)
            });
        }
        return sums;
    }
    for (lines, &four) in panel.iter().zip(fours) {
        let four = spread(four);
        update(neon, &mut sums, lines, |sum, weights| widen(sum, weights, four));
    }
    sums
}

/// Multiplies the halves of `weights` by those of `low` and `high`, and adds four products to each
/// lane. No value is -128, so two fit 16 bits. From intrinsics, LLVM makes four instructions.
#[inline(always)]
#[allow(unsafe_code)]
fn widen(mut sum: int32x4_t, weights: int8x16_t, [low, high]: [int16x8_t; 2]) -> int32x4_t {
    // SAFETY: the instructions touch only these registers, and every 64-bit Arm CPU has them.
    unsafe {
        asm!(
            "smull {products:v}.8h, {weights:v}.8b, {low:v}.8b",
            "smlal2 {products:v}.8h, {weights:v}.16b, {high:v}.16b",
            "sadalp {sum:v}.4s, {products:v}.8h",
            sum = inout(vreg) sum,
            weights = in(vreg) weights,
            low = in(vreg) low,
            high = in(vreg) high,
            products = out(vreg) _,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}

/// Takes sixteen columns for each load of the input, since loads are what limits it.
#[inline]
#[target_feature(enable = "dotprod")]
fn by_sdot<const N: usize, const HALVES: bool>(
    neon: Neon,
    mut sums: [i32x16<Neon>; N],
    panel: &[[Line; N]],
    input: &[i32],
) -> [i32x16<Neon>; N] {
    if HALVES {
        for ([a, b], input) in panel.as_chunks().0.iter().zip(input.as_chunks().0) {
            let input = i32x4::load_array_ref(neon, input).into();
            update(neon, &mut sums, a, |sum, bytes| {
                let [lower, upper] = halves(neon, bytes);
                sdot::<1>(sdot::<0>(sum, lower, input), upper, input)
            });
            update(neon, &mut sums, b, |sum, bytes| {
                let [lower, upper] = halves(neon, bytes);
                sdot::<3>(sdot::<2>(sum, lower, input), upper, input)
            });
        }
        return sums;
    }
    for ([a, b, c, d], input) in panel.as_chunks().0.iter().zip(input.as_chunks().0) {
        let input = i32x4::load_array_ref(neon, input).into();
        update(neon, &mut sums, a, |sum, weights| sdot::<0>(sum, weights, input));
        update(neon, &mut sums, b, |sum, weights| sdot::<1>(sum, weights, input));
        update(neon, &mut sums, c, |sum, weights| sdot::<2>(sum, weights, input));
        update(neon, &mut sums, d, |sum, weights| sdot::<3>(sum, weights, input));
    }
    sums
}

/// `vdotq_laneq_s32`, which is not in stable Rust.
#[inline]
#[target_feature(enable = "dotprod")]
#[allow(unsafe_code)]
fn sdot<const LANE: usize>(mut sum: int32x4_t, weights: int8x16_t, input: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction touches only these registers, and the target feature provides it.
    unsafe {
        asm!(
            "sdot {:v}.4s, {:v}.16b, {:v}.4b[{}]",
            inout(vreg) sum,
            in(vreg) weights,
            in(vreg) input,
            const LANE,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}
