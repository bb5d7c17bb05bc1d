//! Attention over a band of lags. A band has a column for each head and lag, so the work grows with
//! the span, not with the square of a chunk's length.

use candle_core::{Result, Tensor};
use fearless_simd::{f32x16, prelude::*};
use onset::kernel::LANES;
use onset::kernel::vector::{load, starts, store, weigh_rows};
use onset::{Kernel, with_isa};

use super::dense::column_sums;
use super::{Chunks, Fused, Gradients, View, apply};

#[derive(Clone)]
struct Band {
    chunks: Chunks,
    heads: usize,
    lags: usize,
    scale: f32,
}

impl Band {
    /// A chunk's rows from the last to the first and then those before it, so that row t's lags are
    /// consecutive from `length - 1 - t` on.
    fn backwards(&self, rows: std::ops::Range<usize>) -> impl Iterator<Item = usize> {
        let length = rows.len();
        (0..length + self.lags).map(move |at| {
            rows.start + self.chunks.source(length as isize - 1 - at as isize, length)
        })
    }

    /// band[t, head, lag] += scale · a[t, head]·b[t − lag, head]
    fn score(&self, a: View, b: View, band: &mut [f32]) {
        let (width, head_width) = (a.columns, a.columns / self.heads);
        for rows in self.chunks.ranges() {
            let stride = rows.len() + self.lags;
            let mut columns = vec![0.0; width * stride];
            for (at, row) in self.backwards(rows.clone()).enumerate() {
                for (column, value) in columns.chunks_mut(stride).zip(&b.values[row * width..]) {
                    column[at] = value * self.scale;
                }
            }
            with_isa!(Kernel::best(), isa => for row in rows.clone() {
                for head in 0..self.heads {
                    let query = &a.values[row * width + head * head_width..][..head_width];
                    let keys = &columns[head * head_width * stride + (rows.end - 1 - row)..];
                    let band = &mut band[(row * self.heads + head) * self.lags..];
                    for lag in starts(self.lags) {
                        let [sum] = weigh_rows(isa, [load(isa, band, lag)], query, &keys[lag..], stride);
                        store(sum, band, lag);
                    }
                }
            });
        }
    }

    /// The weights of the head that owns column `at` of a row of this width.
    #[inline(always)]
    fn weights<'a>(&self, band: View<'a>, row: usize, at: usize, width: usize) -> &'a [f32] {
        &band.values[(row * self.heads + at * self.heads / width) * self.lags..][..self.lags]
    }

    /// result[t, head] = scale · Σ band[t, head, lag]·b[t − lag, head]
    fn gather(&self, band: View, b: View) -> Vec<f32> {
        let (width, mut result) = (b.columns, vec![0.0; b.values.len()]);
        for rows in self.chunks.ranges() {
            let sources: Vec<usize> = self.backwards(rows.clone()).collect();
            let mut earlier = vec![[0.0; LANES]; sources.len()];
            with_isa!(Kernel::best(), isa => for at in starts(width) {
                for (earlier, row) in earlier.iter_mut().zip(&sources) {
                    store(load(isa, b.values, row * width + at), earlier, 0);
                }
                for row in rows.clone() {
                    let weights = self.weights(band, row, at, width).as_chunks::<4>().0;
                    let values = earlier[rows.end - 1 - row..].as_chunks::<4>().0;
                    // Four sums, so that no addition waits for the last.
                    let mut sums = [f32x16::splat(isa, 0.0); 4];
                    for (weights, values) in weights.iter().zip(values) {
                        for ((sum, &weight), value) in sums.iter_mut().zip(weights).zip(values) {
                            *sum = load(isa, value, 0).mul_add_precise(weight, *sum);
                        }
                    }
                    let sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
                    store(sum * self.scale, &mut result, row * width + at);
                }
            });
        }
        result
    }

    /// result[t − lag, head] += scale · band[t, head, lag]·a[t, head]
    fn scatter(&self, band: View, a: View) -> Vec<f32> {
        let (width, mut result) = (a.columns, vec![0.0; a.values.len()]);
        for rows in self.chunks.ranges() {
            let mut sums = vec![[0.0; LANES]; rows.len() + self.lags];
            with_isa!(Kernel::best(), isa => for at in starts(width) {
                sums.fill([0.0; LANES]);
                for row in rows.clone() {
                    let value = load(isa, a.values, row * width + at) * self.scale;
                    for (sum, &weight) in sums[rows.end - 1 - row..].iter_mut().zip(self.weights(band, row, at, width)) {
                        store(value.mul_add_precise(weight, load(isa, sum, 0)), sum, 0);
                    }
                }
                for (row, sum) in self.backwards(rows.clone()).zip(&sums) {
                    store(load(isa, &result, row * width + at) + load(isa, sum, 0), &mut result, row * width + at);
                }
            });
        }
        result
    }
}

struct Scores(Band);

impl Fused for Scores {
    fn forward(&self, [query, key, bias]: [View; 3]) -> Vec<f32> {
        let mut band = bias.values.repeat(query.rows());
        self.0.score(query, key, &mut band);
        band
    }

    fn backward(&self, [query, key, bias]: [View; 3], _: View, slopes: View) -> Gradients {
        [
            Some(self.0.gather(slopes, key)),
            Some(self.0.scatter(slopes, query)),
            bias.tracked.then(|| column_sums(slopes)),
        ]
    }
}

pub fn lagged_scores(
    query: &Tensor,
    key: &Tensor,
    bias: &Tensor,
    scale: f32,
    chunks: &Chunks,
) -> Result<Tensor> {
    let (heads, lags) = bias.dims2()?;
    apply(Scores(Band { chunks: chunks.clone(), heads, lags, scale }), &[query, key, bias])
}

struct Mix(Band);

impl Fused for Mix {
    fn forward(&self, [weights, values, _]: [View; 3]) -> Vec<f32> {
        self.0.gather(weights, values)
    }

    fn backward(&self, [weights, values, _]: [View; 3], _: View, slopes: View) -> Gradients {
        let mut band = vec![0.0; weights.values.len()];
        self.0.score(slopes, values, &mut band);
        [Some(band), Some(self.0.scatter(weights, slopes)), None]
    }
}

pub fn lagged_mix(
    weights: &Tensor,
    values: &Tensor,
    heads: usize,
    chunks: &Chunks,
) -> Result<Tensor> {
    let lags = weights.dim(1)? / heads;
    apply(Mix(Band { chunks: chunks.clone(), heads, lags, scale: 1.0 }), &[weights, values])
}
