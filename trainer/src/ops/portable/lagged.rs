//! Operations that read earlier rows, as dense products between a tile of rows and those it reads.
//!
//! Gathering rows would take less arithmetic, but on a GPU candle adds their gradients back one
//! index after another.

use candle_core::backend::BackendStorage;
use candle_core::{CpuStorage, CudaStorage, CustomOp2, DType, Layout, Result, Shape, Tensor};
use onset::student::TAPS;

use crate::ops::Chunks;

/// The most rows in a tile, whose memory grows with their square. A shard is one tile.
const TILE: usize = crate::batch::ROWS;

struct Tile {
    /// The first of its rows and their number, and the same for the rows that it reads.
    rows: (usize, usize),
    read: (usize, usize),
    /// For each row and lag, the position among those read.
    sources: Tensor,
}

impl Tile {
    fn own(&self, x: &Tensor) -> Result<Tensor> {
        x.narrow(0, self.rows.0, self.rows.1)
    }

    fn earlier(&self, x: &Tensor) -> Result<Tensor> {
        x.narrow(0, self.read.0, self.read.1)
    }

    fn sources_by_head(&self, heads: usize) -> Result<Tensor> {
        self.sources.broadcast_left(heads)?.contiguous()
    }
}

/// Stacks the results of `each` for all tiles of `x`.
fn tiled(
    x: &Tensor,
    chunks: &Chunks,
    lags: impl Iterator<Item = usize> + Clone,
    each: impl Fn(Tile) -> Result<Tensor>,
) -> Result<Tensor> {
    let mut sources = Vec::new();
    for rows in chunks.ranges() {
        for at in 0..rows.len() as isize {
            let source = |lag| rows.start + chunks.source(at - lag as isize, rows.len());
            sources.extend(lags.clone().map(|lag| source(lag) as u32));
        }
    }
    let lags = lags.count();
    let tile = |(at, sources): (usize, &[u32])| {
        let (first, last) = sources.iter().fold((u32::MAX, 0), |(a, b), &s| (a.min(s), b.max(s)));
        let rows = sources.len() / lags;
        let sources = sources.iter().map(|source| source - first).collect();
        each(Tile {
            rows: (at * TILE, rows),
            read: (first as usize, (last + 1 - first) as usize),
            sources: Tensor::from_vec(sources, (rows, lags), x.device())?,
        })
    };
    Tensor::cat(&sources.chunks(TILE * lags).enumerate().map(tile).collect::<Result<Vec<_>>>()?, 0)
}

/// From a row for each frame to a matrix for each head.
fn by_head(x: &Tensor, heads: usize) -> Result<Tensor> {
    x.reshape((x.dim(0)?, heads, ()))?.transpose(0, 1)?.contiguous()
}

fn by_row(x: &Tensor) -> Result<Tensor> {
    x.transpose(0, 1)?.flatten_from(1)
}

pub fn taps(x: &Tensor, chunks: &Chunks, dilation: usize) -> Result<Tensor> {
    tiled(x, chunks, (0..TAPS).rev().map(|tap| tap * dilation), |tile| {
        let positions = Tensor::arange(0, tile.read.1 as u32, x.device())?;
        let chosen = tile.sources.reshape(((), 1))?.broadcast_eq(&positions)?;
        let taps = chosen.to_dtype(DType::F32)?.matmul(&tile.earlier(x)?.contiguous()?)?;
        taps.reshape((tile.rows.1, ()))
    })
}

pub fn lagged_scores(
    query: &Tensor,
    key: &Tensor,
    bias: &Tensor,
    scale: f32,
    chunks: &Chunks,
) -> Result<Tensor> {
    let (heads, lags) = bias.dims2()?;
    let scores = tiled(query, chunks, 0..lags, |tile| {
        let (query, key) =
            (by_head(&tile.own(query)?, heads)?, by_head(&tile.earlier(key)?, heads)?);
        by_row(&query.matmul(&key.t()?)?.gather(&tile.sources_by_head(heads)?, 2)?)
    })?;
    (scores * f64::from(scale))?.broadcast_add(&bias.flatten_all()?)
}

/// Passes on its first input, a scatter of the second to these positions, and gives it a gradient.
/// That of candle's `scatter_add` fails unless both have the same shape.
struct Scattered(Tensor);

impl CustomOp2 for Scattered {
    fn name(&self) -> &'static str {
        "scattered"
    }

    fn cpu_fwd(
        &self,
        dense: &CpuStorage,
        layout: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        Ok((dense.try_clone(layout)?, layout.shape().clone()))
    }

    fn cuda_fwd(
        &self,
        dense: &CudaStorage,
        layout: &Layout,
        _: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        Ok((dense.try_clone(layout)?, layout.shape().clone()))
    }

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        slopes: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        Ok((None, Some(slopes.contiguous()?.gather(&self.0, 2)?)))
    }
}

pub fn lagged_mix(
    weights: &Tensor,
    values: &Tensor,
    heads: usize,
    chunks: &Chunks,
) -> Result<Tensor> {
    tiled(weights, chunks, 0..weights.dim(1)? / heads, |tile| {
        let zeros = Tensor::zeros((heads, tile.rows.1, tile.read.1), DType::F32, weights.device())?;
        let (band, sources) = (by_head(&tile.own(weights)?, heads)?, tile.sources_by_head(heads)?);
        let dense = zeros.scatter_add(&sources, &band.detach(), 2)?;
        let dense = dense.apply_op2(&band, Scattered(sources))?;
        by_row(&dense.matmul(&by_head(&tile.earlier(values)?, heads)?)?)
    })
}
