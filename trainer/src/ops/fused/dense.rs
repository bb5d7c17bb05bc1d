//! Linear layers, and the gathering of a convolution's taps.

use candle_core::{Result, Tensor};
use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use fearless_simd::Simd;
use onset::kernel::{LANES, vector};
use onset::student::TAPS;
use onset::{Kernel, with_isa};

use super::{Chunks, Fused, Gradients, View, apply};

/// The columns of a product that are computed at a time. On wider ones faer turns to a slow way of
/// packing, which costs a fifth more.
const STRIP: usize = 192;

/// Stores or adds `a·b`, on this thread: whole batches run in parallel, not their products.
fn multiply(result: &mut [f32], accumulate: Accum, a: MatRef<f32>, b: MatRef<f32>) {
    let mut result = MatMut::from_row_major_slice_mut(result, a.nrows(), b.ncols());
    for first in (0..b.ncols()).step_by(STRIP) {
        let count = STRIP.min(b.ncols() - first);
        let strip = result.as_mut().subcols_mut(first, count);
        matmul(strip, accumulate, a, b.subcols(first, count), 1.0, Par::Seq);
    }
}

/// `a·b` in row-major order.
pub fn product(a: MatRef<f32>, b: MatRef<f32>) -> Vec<f32> {
    let mut result = vec![0.0; a.nrows() * b.ncols()];
    multiply(&mut result, Accum::Replace, a, b);
    result
}

fn mat(view: View<'_>) -> MatRef<'_, f32> {
    MatRef::from_row_major_slice(view.values, view.rows(), view.columns)
}

/// The sum of vectors of one length, in order.
pub fn sum(terms: impl IntoIterator<Item = Vec<f32>>) -> Option<Vec<f32>> {
    terms.into_iter().reduce(|mut sum, term| {
        with_isa!(Kernel::best(), isa => add(isa, &mut sum, &term));
        sum
    })
}

/// `sum += term`, for a term of any length.
#[inline(always)]
fn add(simd: impl Simd, sum: &mut [f32], term: &[f32]) {
    let (whole, rest) = sum.split_at_mut(term.len() / LANES * LANES);
    vector::add(simd, whole, term);
    rest.iter_mut().zip(&term[whole.len()..]).for_each(|(sum, term)| *sum += term);
}

/// The sum of the rows.
pub(super) fn column_sums(view: View) -> Vec<f32> {
    let mut sums = vec![0.0; view.columns];
    with_isa!(Kernel::best(), isa => for row in view.values.chunks(view.columns) {
        add(isa, &mut sums, row);
    });
    sums
}

struct Linear;

impl Fused for Linear {
    fn forward(&self, [x, weight, bias]: [View; 3]) -> Vec<f32> {
        let mut y = bias.values.repeat(x.rows());
        multiply(&mut y, Accum::Add, mat(x), mat(weight).transpose());
        y
    }

    fn backward(&self, [x, weight, bias]: [View; 3], _: View, dy: View) -> Gradients {
        [
            x.tracked.then(|| product(mat(dy), mat(weight))),
            weight.tracked.then(|| product(mat(dy).transpose(), mat(x))),
            bias.tracked.then(|| column_sums(dy)),
        ]
    }
}

pub fn linear(x: &Tensor, weight: &Tensor, bias: &Tensor) -> Result<Tensor> {
    apply(Linear, &[x, weight, bias])
}

struct Taps {
    chunks: Chunks,
    dilation: usize,
}

impl Taps {
    /// The row that each tap of each row reads, oldest tap first.
    fn sources(&self) -> impl Iterator<Item = usize> {
        self.chunks.ranges().flat_map(move |rows| {
            (0..rows.len() * TAPS).map(move |at| {
                let position =
                    (at / TAPS) as isize - ((TAPS - 1 - at % TAPS) * self.dilation) as isize;
                rows.start + self.chunks.source(position, rows.len())
            })
        })
    }
}

impl Fused for Taps {
    fn forward(&self, [x, ..]: [View; 3]) -> Vec<f32> {
        let mut taps = Vec::with_capacity(TAPS * x.values.len());
        self.sources()
            .for_each(|row| taps.extend_from_slice(&x.values[row * x.columns..][..x.columns]));
        taps
    }

    fn backward(&self, [x, ..]: [View; 3], _: View, dy: View) -> Gradients {
        let mut dx = vec![0.0; x.values.len()];
        let sources: Vec<usize> = self.sources().collect();
        with_isa!(Kernel::best(), isa => for (row, tap) in sources.iter().zip(dy.values.chunks(x.columns)) {
            add(isa, &mut dx[row * x.columns..], tap);
        });
        [Some(dx), None, None]
    }
}

pub fn taps(x: &Tensor, chunks: &Chunks, dilation: usize) -> Result<Tensor> {
    apply(Taps { chunks: chunks.clone(), dilation }, &[x])
}
