//! Runs a backbone's layers on one core.

use std::borrow::Cow;
use std::convert::Infallible;

use fearless_simd::{Simd, f32x16, prelude::*};
use onset::kernel::math::exp;
use onset::kernel::vector::{add, dot, exponentiate, load, starts, store};
use onset::kernel::{LANES, Vector};
use onset::{Kernel, with_isa};

use super::layer::{Convolution, Layer, Store};
use super::product::{Rows, add_product, pack};

/// Vectors of `depth` values, row by row.
#[derive(Clone)]
struct Grid {
    rows: usize,
    columns: usize,
    depth: usize,
    values: Vector,
}

impl Grid {
    fn zeros(rows: usize, columns: usize, depth: usize) -> Self {
        Self { rows, columns, depth, values: Vector::zeros(rows * columns * depth) }
    }

    fn of_vector(values: &[f32]) -> Self {
        Self { rows: 1, columns: 1, depth: values.len(), values: Vector::new(values) }
    }

    /// With a border of zeros.
    fn padded(&self, border: usize) -> Cow<'_, Self> {
        if border == 0 {
            return Cow::Borrowed(self);
        }
        let mut padded = Self::zeros(self.rows + 2 * border, self.columns + 2 * border, self.depth);
        for (row, values) in
            self.values.chunks(self.columns * self.depth).take(self.rows).enumerate()
        {
            let start = ((row + border) * padded.columns + border) * self.depth;
            padded.values[start..][..values.len()].copy_from_slice(values);
        }
        Cow::Owned(padded)
    }

    /// The rows and columns of its square windows, and where each begins.
    fn windows(&self, size: usize, stride: usize) -> (usize, usize, Vec<usize>) {
        let [rows, columns] = [self.rows, self.columns].map(|side| (side - size) / stride + 1);
        let start = |at| (at / columns * self.columns + at % columns) * stride * self.depth;
        (rows, columns, (0..rows * columns).map(start).collect())
    }
}

#[derive(Clone, Copy)]
pub struct Cpu(pub Kernel);

impl Store for Cpu {
    type Weights = Vector;
    type Error = Infallible;

    fn convolution(&self, layer: &Convolution) -> Result<Vector, Infallible> {
        let (inputs, area) = (layer.inputs, layer.size * layer.size);
        let weight =
            |output, term| layer.weights[(output * inputs + term % inputs) * area + term / inputs];
        Ok(pack(self.0, [layer.bias.len(), area * inputs], weight))
    }

    fn values(&self, values: Vec<f32>) -> Result<Vector, Infallible> {
        Ok(Vector::new(&values))
    }
}

impl Cpu {
    /// The features of a square of `side` normalised RGB pixels.
    pub fn run(self, layers: &[Layer<Vector>], pixels: &[f32], side: usize) -> Vec<f32> {
        let input = Grid { rows: side, columns: side, depth: 3, values: Vector::new(pixels) };
        self.through(layers, &input).values.to_vec()
    }

    fn through<'a>(self, layers: &[Layer<Vector>], input: &'a Grid) -> Cow<'a, Grid> {
        let mut grid = Cow::Borrowed(input);
        for layer in layers {
            match layer {
                Layer::Convolution(layer) => grid = Cow::Owned(self.convolve(layer, &grid)),
                Layer::Attention { heads } => grid = Cow::Owned(self.attend(*heads, &grid)),
                Layer::Sum([main, shortcut]) => {
                    let mut sum = self.through(main, &grid).into_owned();
                    let shortcut = self.through(shortcut, &grid);
                    with_isa!(self.0, isa => add(isa, &mut sum.values, &shortcut.values));
                    grid = Cow::Owned(sum);
                }
                light => with_isa!(self.0, isa => apply(isa, light, grid.to_mut())),
            }
        }
        grid
    }

    fn convolve(self, layer: &Convolution<Vector>, input: &Grid) -> Grid {
        let input = input.padded(layer.padding);
        let (rows, columns, starts) = input.windows(layer.size, layer.stride);
        let mut output = Grid::zeros(rows, columns, layer.bias.len());
        output.values.chunks_mut(output.depth).for_each(|sums| sums.copy_from_slice(&layer.bias));
        let windows = Rows {
            input: &input.values,
            starts: &starts,
            runs: layer.size,
            length: layer.size * input.depth,
            stride: input.columns * input.depth,
        };
        add_product(self.0, &windows, &layer.weights, &mut output.values, output.depth);
        output
    }

    fn attend(self, heads: usize, input: &Grid) -> Grid {
        let (tokens, width, values) = (input.columns, input.depth / 3, &*input.values);
        let (size, padded) = (width / heads, tokens.next_multiple_of(4 * LANES));
        let mut output = Grid::zeros(1, tokens, width);
        let [token_starts, score_starts] = [input.depth, padded]
            .map(|stride| (0..tokens).map(|at| at * stride).collect::<Vec<_>>());
        for head in (0..width).step_by(size) {
            let part = |part: usize, token: usize, at: usize| {
                values.get(token * input.depth + part * width + head + at).copied().unwrap_or(0.0)
            };
            let rows = |input, starts, length| Rows { input, starts, runs: 1, length, stride: 0 };
            let keys = pack(self.0, [padded, size], |token, at| part(1, token, at));
            let mut scores = Vector::zeros(tokens * padded);
            let queries = rows(&values[head..], &token_starts, size);
            add_product(self.0, &queries, &keys, &mut scores, padded);
            with_isa!(self.0, isa => for scores in scores.chunks_mut(padded) {
                scores[tokens..].fill(f32::MIN);
                let share = exponentiate(isa, scores).1.recip();
                for score in scores {
                    *score *= share;
                }
            });
            let mixed = pack(self.0, [size, tokens], |at, token| part(2, token, at));
            let shares = rows(&scores, &score_starts, tokens);
            add_product(self.0, &shares, &mixed, &mut output.values[head..], width);
        }
        output
    }
}

/// The layers that need no product.
#[inline(always)]
fn apply<S: Simd>(simd: S, layer: &Layer<Vector>, grid: &mut Grid) {
    let (count, depth) = (grid.rows * grid.columns, grid.depth);
    match layer {
        Layer::Relu => {
            for at in starts(grid.values.len()) {
                store(load(simd, &grid.values, at).max(0.0), &mut grid.values, at);
            }
        }
        Layer::Gelu => {
            for at in starts(grid.values.len()) {
                store(gelu(load(simd, &grid.values, at)), &mut grid.values, at);
            }
        }
        Layer::MaxPool => *grid = pool(simd, &grid.padded(1)),
        Layer::Tokens(positions) => {
            let mut values = positions.clone();
            add(simd, &mut values[depth..], &grid.values);
            *grid = Grid { rows: 1, columns: count + 1, depth, values };
        }
        Layer::Norm { gain, bias, epsilon } => {
            for token in grid.values.chunks_mut(depth) {
                normalise(simd, token, gain, bias, *epsilon);
            }
        }
        Layer::Mean => {
            let mut sum = Grid::zeros(1, 1, depth);
            for vector in grid.values.chunks(depth) {
                add(simd, &mut sum.values, vector);
            }
            sum.values.iter_mut().for_each(|value| *value /= count as f32);
            *grid = sum;
        }
        Layer::First => *grid = Grid::of_vector(&grid.values[..depth]),
        Layer::Convolution(_) | Layer::Attention { .. } | Layer::Sum(_) => {
            unreachable!("`through` runs these")
        }
    }
}

#[inline(always)]
fn pool<S: Simd>(simd: S, input: &Grid) -> Grid {
    let ((rows, columns, windows), depth) = (input.windows(3, 2), input.depth);
    let mut output = Grid::zeros(rows, columns, depth);
    for (largest, start) in output.values.chunks_mut(depth).zip(windows) {
        for tap in 0..9 {
            let vector = &input.values[start + (tap / 3 * input.columns + tap % 3) * depth..];
            for at in starts(depth) {
                store(load(simd, largest, at).max(load(simd, vector, at)), largest, at);
            }
        }
    }
    output
}

#[inline(always)]
fn normalise<S: Simd>(simd: S, token: &mut [f32], gain: &[f32], bias: &[f32], epsilon: f32) {
    let (mut sum, count) = (f32x16::splat(simd, 0.0), token.len() as f32);
    for at in starts(token.len()) {
        sum += load(simd, token, at);
    }
    let mean = sum.reduce_sum() / count;
    for value in token.iter_mut() {
        *value -= mean;
    }
    let factor = (dot(simd, token, token) / count + epsilon).sqrt().recip();
    for ((value, gain), bias) in token.iter_mut().zip(gain).zip(bias) {
        *value = *value * factor * gain + bias;
    }
}

/// x·Φ(x), with erfc to an error of 2e-7 (Abramowitz and Stegun 7.1.26).
#[inline(always)]
fn gelu<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    let z = x.abs() * std::f32::consts::FRAC_1_SQRT_2;
    let t = f32x16::splat(x.simd, 1.0) / (z * 0.327_591_1 + 1.0);
    let mut series = f32x16::splat(x.simd, 0.0);
    for coefficient in [1.061_405_4, -1.453_152, 1.421_413_8, -0.284_496_72, 0.254_829_6] {
        series = (series + coefficient) * t;
    }
    x.max(0.0) - x.abs() * 0.5 * series * exp(-z * z)
}
