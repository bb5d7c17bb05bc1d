//! A weight matrix, packed so that a product with one vector reads it once, front to back.
//!
//! Outputs are taken in panels of up to four vectors, whose sums stay in registers while the
//! inputs are broadcast over them one at a time (four at a time in int8).

use bytemuck::Zeroable;
use fearless_simd::{f32x16, i8x16, i32x16, prelude::*};
use serde::{Deserialize, Serialize};

use super::isa::{Isa, byte_in_line};
use super::vector::{LANES, Line, Vector, load, padded, starts, store, weigh_rows};

/// Outputs in a full panel.
const PANEL: usize = 4 * LANES;

/// How a matrix product is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// 32-bit floats.
    F32,
    /// 8-bit integers: one scale for each row of weights, and one for each input vector.
    Int8,
}

#[derive(Clone, Debug)]
enum Packed {
    F32(Vector),
    Int8 {
        weights: Vec<Line>,
        scales: Vector,
        /// -128·Σ row, which cancels the offset of an unsigned input.
        offsets: Vec<i32>,
        /// Room for the quantised input.
        input: Vec<i32>,
    },
}

/// `y = W·x + b`
#[derive(Clone, Debug)]
pub struct Matrix {
    columns: usize,
    bias: Vector,
    packed: Packed,
}

impl Matrix {
    /// Packs `weights`, which has one row for each value of `bias`.
    pub fn new(weights: &[f32], bias: &[f32], precision: Precision) -> Self {
        let (rows, columns) = (padded(bias.len()), weights.len() / bias.len());
        // Where a row's values go, in units of `group` columns.
        let place = |row: usize, groups: usize| {
            let panel = row - row % PANEL;
            (panel * groups + row % PANEL, PANEL.min(rows - panel))
        };
        let packed = match precision {
            Precision::F32 => {
                let mut packed = Vector::zeros(rows * columns);
                for (row, values) in weights.chunks(columns).enumerate() {
                    let (first, stride) = place(row, columns);
                    packed[first..]
                        .iter_mut()
                        .step_by(stride)
                        .zip(values)
                        .for_each(|(to, w)| *to = *w);
                }
                Packed::F32(packed)
            }
            Precision::Int8 => {
                let groups = padded(columns) / 4;
                let mut lines = vec![Line::zeroed(); rows * groups / LANES];
                let bytes: &mut [[i8; 64]] = bytemuck::cast_slice_mut(&mut lines);
                let (mut scales, mut offsets) = (Vector::zeros(rows), vec![0; rows]);
                for (row, values) in weights.chunks(columns).enumerate() {
                    let largest = values.iter().fold(f32::MIN_POSITIVE, |a, w| a.max(w.abs()));
                    scales[row] = largest / 127.0;
                    let (first, stride) = place(row, groups);
                    for (column, weight) in values.iter().enumerate() {
                        let byte = (weight / largest * 127.0).round_ties_even() as i8;
                        let line = (first + column / 4 * stride) / LANES;
                        bytes[line][byte_in_line(row % LANES, column % 4)] = byte;
                        offsets[row] -= 128 * i32::from(byte);
                    }
                }
                Packed::Int8 { weights: lines, scales, offsets, input: vec![0; groups] }
            }
        };
        Self { columns, bias: Vector::new(bias), packed }
    }

    /// Writes `W·input + b` to the front of `output`. Both are padded to whole vectors, and the
    /// padding of `input` is zero.
    #[inline(never)] // One copy for all layers keeps the step within the instruction cache.
    pub fn apply<I: Isa>(&mut self, isa: I, input: &[f32], output: &mut [f32]) {
        isa.vectorize(
            #[inline(always)]
            || {
                let scale = match &mut self.packed {
                    Packed::F32(_) => 1.0,
                    Packed::Int8 { input: bytes, .. } => {
                        quantise(isa, &input[..padded(self.columns)], bytes)
                    }
                };
                let rows = self.bias.len();
                for first in (0..rows).step_by(PANEL) {
                    let output = &mut output[first..];
                    match (rows - first) / LANES {
                        1 => self.panel::<I, 1>(isa, first, input, scale, output),
                        2 => self.panel::<I, 2>(isa, first, input, scale, output),
                        3 => self.panel::<I, 3>(isa, first, input, scale, output),
                        _ => self.panel::<I, 4>(isa, first, input, scale, output),
                    }
                }
            },
        );
    }

    /// Computes the `N` vectors of outputs from row `first` on.
    #[inline(always)]
    fn panel<I: Isa, const N: usize>(
        &self,
        isa: I,
        first: usize,
        input: &[f32],
        input_scale: f32,
        output: &mut [f32],
    ) {
        let mut sums = [f32x16::splat(isa, 0.0); N];
        for (vector, sum) in sums.iter_mut().enumerate() {
            *sum = load(isa, &self.bias, first + vector * LANES);
        }
        match &self.packed {
            Packed::F32(weights) => {
                let panel = &weights[first * self.columns..][..self.columns * N * LANES];
                sums = weigh_rows(isa, sums, &input[..self.columns], panel, N * LANES);
            }
            Packed::Int8 { weights, scales, offsets, input } => {
                let mut exact = [i32x16::splat(isa, 0); N];
                if I::UNSIGNED_INPUT {
                    for (sum, offsets) in exact.iter_mut().zip(offsets[first..].as_chunks().0) {
                        *sum = i32x16::load_array_ref(isa, offsets);
                    }
                }
                let panel = weights[first / LANES * input.len()..].as_chunks::<N>().0;
                let exact = isa.dot_panel(exact, panel, input);
                for (vector, sum) in sums.iter_mut().enumerate() {
                    let scale = load(isa, scales, first + vector * LANES) * input_scale;
                    *sum = exact[vector].to_float::<f32x16<I>>().mul_add_precise(scale, *sum);
                }
            }
        }
        for (vector, sum) in sums.into_iter().enumerate() {
            store(sum, output, vector * LANES);
        }
    }
}

/// Rounds `input` to bytes in the form that [`Isa::dot_panel`] takes, and returns their scale.
#[inline(always)]
fn quantise<I: Isa>(isa: I, input: &[f32], quantised: &mut [i32]) -> f32 {
    let mut largest = f32x16::splat(isa, 1e-20);
    for at in starts(input.len()) {
        largest = largest.max(load(isa, input, at).abs());
    }
    let largest = largest.reduce_max();
    let factor = 127.0 / largest;
    let bytes: &mut [i8] = bytemuck::cast_slice_mut(quantised);
    for at in starts(input.len()) {
        let (low, high) = isa.nearest(load(isa, input, at) * factor).split();
        let (low, high) = low.narrow(high).split();
        let narrow: i8x16<I> = low.narrow(high);
        let narrow = if I::UNSIGNED_INPUT { narrow ^ i8::MIN } else { narrow };
        narrow.store_slice(&mut bytes[at..at + LANES]);
    }
    largest / 127.0
}
