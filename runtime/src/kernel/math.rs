//! exp, ln and digamma, the same to the bit on every CPU, which the system's are not.

use fearless_simd::{Simd, f32x16, f64x8, i32x16, i64x8, prelude::*};

/// Below this, [`exp`] gives zero. Its results then stay normal even when multiplied by small
/// values; subnormal ones are many times slower on some CPUs.
const EXP_FLOOR: f32 = -60.0;

/// eˣ to a relative error of 3e-7, for x in -60..=87. Zero below that range, e⁸⁷ above it.
#[inline(always)]
pub fn exp<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    let simd = x.simd;
    // ln 2 in two parts, so that n·ln 2 is subtracted without rounding (Cody and Waite).
    const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
    let bounded = x.max(EXP_FLOOR).min(87.0);
    let n = (bounded * std::f32::consts::LOG2_E).round_ties_even();
    let r = n.mul_add_precise(-LN_2[1], n.mul_add_precise(-LN_2[0], bounded));
    let mut series = f32x16::splat(simd, 1.0 / 720.0);
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add_precise(r, coefficient);
    }
    let power: f32x16<S> = ((n.to_int::<i32x16<S>>() + 127) << 23).bitcast();
    x.simd_lt(EXP_FLOOR).select(f32x16::splat(simd, 0.0), series * power)
}

/// 1 / (1 + e⁻ˣ)
#[inline(always)]
pub fn sigmoid<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    f32x16::splat(x.simd, 1.0) / (exp(-x.max(EXP_FLOOR)) + 1.0)
}

/// Splits x into 2ⁿ·m with m near 1, then sums ln m = 2·atanh((m − 1)/(m + 1)).
macro_rules! logarithm {
    ($x:ident, $floats:ident, $integers:ident, $float:ident, $terms:literal) => {{
        const SHIFT: u32 = $float::MANTISSA_DIGITS - 1;
        let bits: $integers<S> = $x.bitcast();
        let n = (bits - std::$float::consts::FRAC_1_SQRT_2.to_bits().cast_signed()) >> SHIFT;
        let m: $floats<S> = (bits - (n << SHIFT)).bitcast();
        let s = (m - 1.0) / (m + 1.0);
        let mut series = $floats::splat($x.simd, 0.0);
        for term in (0..$terms).rev() {
            series = series.mul_add_precise(s * s, 2.0 / (2 * term + 1) as $float);
        }
        n.to_float::<$floats<S>>().mul_add_precise(std::$float::consts::LN_2, series * s)
    }};
}

/// ln x for normal, positive x, to an error of 3e-7 times the larger of 1 and the result.
#[inline(always)]
pub fn ln<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    logarithm!(x, f32x16, i32x16, f32, 4)
}

/// ln x for normal, positive x, to an error of 1e-14 times the larger of 1 and the result.
#[inline(always)]
pub fn ln_f64<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    logarithm!(x, f64x8, i64x8, f64, 9)
}

/// ψ(a + 1) − ln a for positive a, to an error of 1e-10. Both terms grow while their difference
/// shrinks, so it is computed as one.
#[inline(always)]
pub fn digamma_excess<S: Simd>(a: f64x8<S>) -> f64x8<S> {
    // ψ(a + 1) = ψ(b) − Σ 1/(a + k) for k in 1..7, with b = a + 7; the sum as one fraction.
    let (mut numerator, mut denominator) = (f64x8::splat(a.simd, 1.0), a + 1.0);
    for k in [2.0, 3.0, 4.0, 5.0, 6.0] {
        numerator = numerator.mul_add_precise(a + k, denominator);
        denominator *= a + k;
    }
    // ψ(b) ≈ ln b − 1/2b − 1/12b² + 1/120b⁴ − 1/252b⁶ + 1/240b⁸ (Abramowitz and Stegun 6.3.18).
    let b = a + 7.0;
    let inverse = f64x8::splat(a.simd, 1.0) / b;
    let mut series = f64x8::splat(a.simd, 0.0);
    for coefficient in [1.0 / 240.0, -1.0 / 252.0, 1.0 / 120.0, -1.0 / 12.0] {
        series = (series + coefficient) * (inverse * inverse);
    }
    ln_f64(b / a) + (series - inverse * 0.5 - numerator / denominator)
}
