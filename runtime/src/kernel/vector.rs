//! Aligned storage, and operations on slices whose length is a multiple of [`LANES`].

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Simd, f32x4, f32x16, prelude::*};

/// Values in one vector.
pub const LANES: usize = 16;

/// Added to the mean square in [`normalise`].
pub const NORM_EPSILON: f32 = 1e-5;

/// `length` rounded up to whole vectors.
pub const fn padded(length: usize) -> usize {
    length.next_multiple_of(LANES)
}

/// One cache line. A load that straddles two costs twice as much.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line([u8; 64]);

/// Floats on cache-line boundaries, padded with zeros to whole vectors.
#[derive(Clone, Debug)]
pub struct Vector(Vec<Line>);

impl Vector {
    /// At least `length` zeros.
    pub fn zeros(length: usize) -> Self {
        Self(vec![Line::zeroed(); length.div_ceil(LANES)])
    }

    /// A padded copy of `values`.
    pub fn new(values: &[f32]) -> Self {
        let mut vector = Self::zeros(values.len());
        vector[..values.len()].copy_from_slice(values);
        vector
    }
}

impl Deref for Vector {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Vector {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// The vector that starts at `values[at]`.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> f32x16<S> {
    f32x16::from_slice(simd, &values[at..at + LANES])
}

/// Writes `vector` from `values[at]` on.
#[inline(always)]
pub fn store<S: Simd>(vector: f32x16<S>, values: &mut [f32], at: usize) {
    vector.store_slice(&mut values[at..at + LANES]);
}

/// Where each vector of a slice of this length starts.
#[inline(always)]
pub fn starts(length: usize) -> impl Iterator<Item = usize> {
    (0..length / LANES).map(|vector| vector * LANES)
}

/// `to = from`, without the call to `memcpy` that costs more than a short copy.
#[inline(always)]
pub fn copy<S: Simd>(simd: S, to: &mut [f32], from: &[f32]) {
    for at in starts(to.len()) {
        store(load(simd, from, at), to, at);
    }
}

/// `sum += term`
#[inline(always)]
pub fn add<S: Simd>(simd: S, sum: &mut [f32], term: &[f32]) {
    for at in starts(sum.len()) {
        store(load(simd, sum, at) + load(simd, term, at), sum, at);
    }
}

/// `x = x·σ(x)`
#[inline(always)]
pub fn silu<S: Simd>(simd: S, values: &mut [f32]) {
    for at in starts(values.len()) {
        let x = load(simd, values, at);
        store(x * super::math::sigmoid(x), values, at);
    }
}

/// Σ a·b
#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let mut sum = f32x16::splat(simd, 0.0);
    for at in starts(a.len()) {
        sum = load(simd, a, at).mul_add_precise(load(simd, b, at), sum);
    }
    sum.reduce_sum()
}

/// RMS normalisation: `output = input / sqrt(mean(input²) + ε)`. Returns the factor.
#[inline(always)]
pub fn normalise<S: Simd>(simd: S, input: &[f32], output: &mut [f32]) -> f32 {
    let factor = 1.0 / (dot(simd, input, input) / input.len() as f32 + NORM_EPSILON).sqrt();
    for at in starts(input.len()) {
        store(load(simd, input, at) * factor, output, at);
    }
    factor
}

/// Replaces each value by `exp(value - largest)`, and returns the largest and the sum: a softmax
/// but for the division.
#[inline(always)]
pub fn exponentiate<S: Simd>(simd: S, values: &mut [f32]) -> (f32, f32) {
    let mut largest = f32x16::splat(simd, f32::MIN);
    for at in starts(values.len()) {
        largest = largest.max(load(simd, values, at));
    }
    let largest = largest.reduce_max();
    let mut sum = f32x16::splat(simd, 0.0);
    for at in starts(values.len()) {
        let weight = super::math::exp(load(simd, values, at) - largest);
        store(weight, values, at);
        sum += weight;
    }
    (largest, sum.reduce_sum())
}

/// Adds to `sums` the rows of `rows`, each times its weight. A row starts every `stride` values,
/// and its first `N` vectors are used.
#[inline(always)]
pub fn weigh_rows<S: Simd, const N: usize>(
    simd: S,
    mut sums: [f32x16<S>; N],
    weights: &[f32],
    rows: &[f32],
    stride: usize,
) -> [f32x16<S>; N] {
    for (at, &weight) in weights.iter().enumerate() {
        weigh_row(simd, &mut sums, weight, &rows[at * stride..]);
    }
    sums
}

/// [`weigh_rows`] where the rows have no gaps, for `M` equally long lists of weights that share each
/// load of a row.
#[inline(always)]
pub fn weigh_panel<S: Simd, const N: usize, const M: usize>(
    simd: S,
    mut sums: [[f32x16<S>; N]; M],
    mut weights: [&[f32]; M],
    rows: &[f32],
) -> [[f32x16<S>; N]; M] {
    let mut rows = &rows.as_chunks::<LANES>().0.as_chunks::<N>().0[..weights[0].len()];
    // Arm multiplies by any lane of a register, so four rows can share one load of their weights.
    if cfg!(target_arch = "aarch64") && M == 1 {
        let (fours, whole);
        ((fours, weights[0]), (whole, rows)) = (weights[0].as_chunks(), rows.as_chunks::<4>());
        for (four, [a, b, c, d]) in fours.iter().zip(whole) {
            let four = f32x4::load_array_ref(simd, four);
            weigh_row(simd, &mut sums[0], four[0], a.as_flattened());
            weigh_row(simd, &mut sums[0], four[1], b.as_flattened());
            weigh_row(simd, &mut sums[0], four[2], c.as_flattened());
            weigh_row(simd, &mut sums[0], four[3], d.as_flattened());
        }
    }
    for weights in &mut weights {
        *weights = &weights[..rows.len()];
    }
    for (at, row) in rows.iter().enumerate() {
        for (sums, weights) in sums.iter_mut().zip(&weights) {
            weigh_row(simd, sums, weights[at], row.as_flattened());
        }
    }
    sums
}

#[inline(always)]
fn weigh_row<S: Simd, const N: usize>(
    simd: S,
    sums: &mut [f32x16<S>; N],
    weight: f32,
    row: &[f32],
) {
    let row = &row[..N * LANES];
    for (vector, sum) in sums.iter_mut().enumerate() {
        *sum = load(simd, row, vector * LANES).mul_add_precise(weight, *sum);
    }
}
