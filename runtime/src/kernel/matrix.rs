//! A weight matrix, packed so that a product reads it once, front to back.
//!
//! Outputs are taken in panels of up to four vectors, whose sums stay in registers while the
//! inputs are broadcast over them one at a time (four at a time as integers). Several frames pass
//! a panel while it is in the cache, and get the same bits as each would alone.

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::{f32x16, i32x16, prelude::*};

use super::isa::{Isa, Tiles, byte_in_line};
use super::rounding::{Precision, quantise};
use super::vector::{LANES, Line, Vector, load, padded, starts, store, weigh_panel};

/// Outputs in a full panel.
const PANEL: usize = 4 * LANES;
/// The frames that share each load of a weight, where there are registers for their sums.
pub const TILE: usize = 6;

#[derive(Clone, Debug)]
enum Packed {
    F32(Vector),
    Integers(Integers),
}

#[derive(Clone, Debug)]
struct Integers {
    lines: Vec<Line>,
    /// Whether a byte has two weights: one in its lower half, and four columns on in its upper.
    has_halves: bool,
    scales: Vector,
    /// -128·Σ row, which cancels the offset of an unsigned input.
    offsets: Vec<i32>,
    /// Room for each frame's quantised input, and its scale.
    inputs: Vec<i32>,
    input_scales: Vec<f32>,
    /// -128·Σ input, which cancels the offset of unsigned weights.
    input_offsets: Vec<i32>,
}

/// `y = W·x + b`
#[derive(Clone, Debug)]
pub struct Matrix {
    columns: usize,
    bias: Vector,
    packed: Packed,
}

/// Where the first of a row's `units` is packed, and how far apart they are.
fn place(row: usize, rows: usize, units: usize) -> (usize, usize) {
    let panel = row - row % PANEL;
    (panel * units + row % PANEL, PANEL.min(padded(rows) - panel))
}

impl Integers {
    fn new(weights: &[f32], rows: usize, precision: Precision, frames: usize) -> Self {
        let (columns, has_halves) = (weights.len() / rows, precision == Precision::Int4);
        let units = padded(columns) / if has_halves { 8 } else { 4 };
        let mut lines = vec![Line::zeroed(); padded(rows) * units / LANES];
        let packed: &mut [[i8; 64]] = bytemuck::cast_slice_mut(&mut lines);
        let (mut scales, mut offsets) = (Vector::zeros(rows), vec![0; padded(rows)]);
        let mut bytes = vec![0; padded(columns)];
        for (row, values) in weights.chunks(columns).enumerate() {
            scales[row] = precision.round(values, &mut bytes);
            offsets[row] = -128 * bytes.iter().copied().map(i32::from).sum::<i32>();
            let (first, stride) = place(row, rows, units);
            let within = [0, 1, 2, 3].map(|column| byte_in_line(row % LANES, column));
            let lines = packed[first / LANES..].iter_mut().step_by(stride / LANES);
            for (line, unit) in lines.zip(bytes.chunks_exact(bytes.len() / units)) {
                for (column, at) in within.into_iter().enumerate() {
                    let byte = unit[column];
                    line[at] = if has_halves { (byte >> 4 & 15) | unit[column + 4] } else { byte };
                }
            }
        }
        let (inputs, input_scales) = (vec![0; frames * bytes.len() / 4], vec![0.0; frames]);
        Self {
            lines,
            has_halves,
            scales,
            offsets,
            inputs,
            input_scales,
            input_offsets: vec![0; frames],
        }
    }

    /// Quantises the first `frames` rows of `input`.
    #[inline(always)]
    fn take<I: Isa>(&mut self, isa: I, frames: usize, input: &[f32], width: usize) {
        for (frame, scale) in self.input_scales[..frames].iter_mut().enumerate() {
            let quantised = &mut self.inputs[frame * width / 4..][..width / 4];
            *scale = quantise(isa, &input[frame * width..][..width], quantised);
            if I::UNSIGNED_HALVES && self.has_halves {
                let bytes: &[i8] = bytemuck::cast_slice(quantised);
                self.input_offsets[frame] =
                    -128 * bytes.iter().copied().map(i32::from).sum::<i32>();
            }
        }
    }

    /// Adds to `sums` the products of the panel at row `first` with the inputs from `frame` on.
    #[inline(always)]
    fn add_to<I: Isa, const N: usize, const M: usize>(
        &self,
        isa: I,
        sums: &mut [[f32x16<I>; N]; M],
        [first, frame, fours]: [usize; 3],
    ) {
        let mut start = [i32x16::splat(isa, 0); N];
        if I::UNSIGNED_INPUT {
            for (sum, offsets) in start.iter_mut().zip(self.offsets[first..].as_chunks().0) {
                *sum = i32x16::load_array_ref(isa, offsets);
            }
        }
        let inputs = rows_from::<_, M>(&self.inputs[frame * fours..], fours, fours);
        let units = fours >> usize::from(self.has_halves);
        let panel = &self.lines[first / LANES * units..].as_chunks::<N>().0[..units];
        let exact = match self.has_halves {
            true => isa.dot_panel::<N, M, true>([start; M], panel, inputs),
            false => isa.dot_panel::<N, M, false>([start; M], panel, inputs),
        };
        let (scales, input_scales) = (&self.scales[first..], &self.input_scales[frame..][..M]);
        for at in 0..M {
            for (vector, sum) in sums[at].iter_mut().enumerate() {
                let mut exact = exact[at][vector];
                if I::UNSIGNED_HALVES {
                    exact += self.input_offsets[frame + at];
                }
                let scale = load(isa, scales, vector * LANES) * input_scales[at];
                *sum = exact.to_float::<f32x16<I>>().mul_add_precise(scale, *sum);
            }
        }
    }
}

/// The first `M` rows of `values`, each cut to `length`.
#[inline(always)]
fn rows_from<T, const M: usize>(values: &[T], stride: usize, length: usize) -> [&[T]; M] {
    let mut rows = [&values[..length]; M];
    for (at, row) in rows.iter_mut().enumerate() {
        *row = &values[at * stride..][..length];
    }
    rows
}

impl Matrix {
    /// Packs `weights`, which has one row for each value of `bias`, for up to `frames` at a time.
    pub fn new(weights: &[f32], bias: &[f32], precision: Precision, frames: usize) -> Self {
        let (rows, columns) = (bias.len(), weights.len() / bias.len());
        let packed = match precision.of_matrix(rows, columns) {
            Precision::F32 => {
                let mut packed = Vector::zeros(padded(rows) * columns);
                for (row, values) in weights.chunks(columns).enumerate() {
                    let (first, stride) = place(row, rows, columns);
                    let places = packed[first..].iter_mut().step_by(stride);
                    places.zip(values).for_each(|(to, weight)| *to = *weight);
                }
                Packed::F32(packed)
            }
            precision => Packed::Integers(Integers::new(weights, rows, precision, frames)),
        };
        Self { columns, bias: Vector::new(bias), packed }
    }

    /// Writes `W·x + b` to `output` for the first `frames` rows x of `input`. The rows of both are
    /// padded to whole vectors, and the padding of `input` is zero.
    #[inline(never)] // One copy for all layers keeps the step within the instruction cache.
    pub fn apply<I: Isa>(&mut self, isa: I, frames: usize, input: &[f32], output: &mut [f32]) {
        isa.vectorize(
            #[inline(always)]
            || {
                if let Packed::Integers(integers) = &mut self.packed {
                    integers.take(isa, frames, input, padded(self.columns));
                }
                let mut tiled = 0;
                if I::TILES != Tiles::None && frames >= TILE {
                    tiled = frames - frames % TILE;
                    self.multiply_tiles(isa, tiled, input, output);
                }
                self.multiply::<I, 1>(isa, tiled..frames, input, output);
            },
        );
    }

    #[inline(never)] // A single frame's way stays short.
    fn multiply_tiles<I: Isa>(&self, isa: I, frames: usize, input: &[f32], output: &mut [f32]) {
        isa.vectorize(
            #[inline(always)]
            || match (I::TILES, &self.packed) {
                (Tiles::OfVectors, Packed::F32(weights)) => {
                    self.multiply_by_vector(isa, weights, frames, input, output)
                }
                _ => self.multiply::<I, TILE>(isa, 0..frames, input, output),
            },
        );
    }

    /// Takes whole tiles of frames through one vector of a panel at a time.
    #[inline(always)]
    fn multiply_by_vector<I: Isa>(
        &self,
        isa: I,
        weights: &[f32],
        frames: usize,
        input: &[f32],
        output: &mut [f32],
    ) {
        let (rows, columns, width) = (self.bias.len(), self.columns, padded(self.columns));
        for row in starts(rows) {
            let (first, stride) = place(row, rows, columns);
            for frame in (0..frames).step_by(TILE) {
                let inputs = rows_from::<_, TILE>(&input[frame * width..], width, columns);
                let mut sums = [load(isa, &self.bias, row); TILE];
                for column in 0..columns {
                    let weights = load(isa, weights, first + column * stride);
                    for (sum, input) in sums.iter_mut().zip(&inputs) {
                        *sum = weights.mul_add_precise(input[column], *sum);
                    }
                }
                for (at, sum) in sums.into_iter().enumerate() {
                    store(sum, output, (frame + at) * rows + row);
                }
            }
        }
    }

    /// Takes `frames` through each panel, `M` at a time.
    #[inline(always)]
    fn multiply<I: Isa, const M: usize>(
        &self,
        isa: I,
        frames: Range<usize>,
        input: &[f32],
        output: &mut [f32],
    ) {
        let rows = self.bias.len();
        for first in (0..rows.div_ceil(PANEL)).map(|panel| panel * PANEL) {
            for tile in 0..frames.len() / M {
                let corner = [first, frames.start + tile * M];
                match (rows - first) / LANES {
                    1 => self.tile::<I, 1, M>(isa, corner, input, output),
                    2 => self.tile::<I, 2, M>(isa, corner, input, output),
                    3 => self.tile::<I, 3, M>(isa, corner, input, output),
                    _ => self.tile::<I, 4, M>(isa, corner, input, output),
                }
            }
        }
    }

    /// Computes `N` vectors of outputs from row `first` on, for `M` frames from `frame` on.
    #[inline(always)]
    fn tile<I: Isa, const N: usize, const M: usize>(
        &self,
        isa: I,
        [first, frame]: [usize; 2],
        input: &[f32],
        output: &mut [f32],
    ) {
        let (rows, columns, width) = (self.bias.len(), self.columns, padded(self.columns));
        let mut bias = [f32x16::splat(isa, 0.0); N];
        for (vector, sum) in bias.iter_mut().enumerate() {
            *sum = load(isa, &self.bias, first + vector * LANES);
        }
        let mut sums = [bias; M];
        match &self.packed {
            Packed::F32(weights) => {
                let inputs = rows_from(&input[frame * width..], width, columns);
                sums = weigh_panel(isa, sums, inputs, &weights[first * columns..]);
            }
            Packed::Integers(integers) => {
                integers.add_to(isa, &mut sums, [first, frame, width / 4])
            }
        }
        for (at, sums) in sums.iter().enumerate() {
            let output = &mut output[(frame + at) * rows + first..][..N * LANES];
            for (vector, &sum) in sums.iter().enumerate() {
                store(sum, output, vector * LANES);
            }
        }
    }
}
