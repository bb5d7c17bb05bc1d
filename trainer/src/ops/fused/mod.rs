//! Fused operations with their own backward passes, on the runtime's vector kernels.
//!
//! candle's stock operations are scalar, and several of its fused ones silently pass no gradient.

mod backward;
mod band;
mod dense;
mod loss;
mod pointwise;
mod softmax;

pub use backward::gradients;
pub use band::{lagged_mix, lagged_scores};
use candle_core::{CpuStorage, CustomOp3, Device, Layout, Result, Shape, Storage, Tensor};
pub use dense::{linear, product, sum, taps};
pub use loss::{cross_entropy, huber, logistic};
pub use pointwise::{dropout_factors, ln_gamma, normalise, residual, select, silu};
pub use softmax::softmax;

use super::{Chunks, values};

/// A matrix in row-major order. A vector is one row.
#[derive(Clone, Copy)]
struct View<'a> {
    values: &'a [f32],
    columns: usize,
    /// Whether a gradient is wanted for it.
    tracked: bool,
}

impl<'a> View<'a> {
    fn new(storage: &'a CpuStorage, layout: &Layout, tracked: bool) -> Result<Self> {
        let (start, end) = layout
            .contiguous_offsets()
            .ok_or(candle_core::Error::RequiresContiguous { op: "fused" })?;
        Ok(Self {
            values: &storage.as_slice()?[start..end],
            columns: layout.dims().last().copied().unwrap_or(1),
            tracked,
        })
    }

    fn rows(&self) -> usize {
        self.values.len() / self.columns
    }
}

/// The gradient of each input, where it has one.
type Gradients = [Option<Vec<f32>>; 3];

/// An operation on up to three tensors. Those that it does not have repeat the first.
trait Fused: Send + Sync + 'static {
    /// The result, which has the first input's rows.
    fn forward(&self, inputs: [View; 3]) -> Vec<f32>;
    fn backward(&self, inputs: [View; 3], output: View, gradient: View) -> Gradients;
}

struct Op<F>(F);

fn apply(op: impl Fused, inputs: &[&Tensor]) -> Result<Tensor> {
    let input = |at: usize| inputs.get(at).unwrap_or(&inputs[0]).contiguous();
    input(0)?.apply_op3(&input(1)?, &input(2)?, Op(op))
}

impl<F: Fused> CustomOp3 for Op<F> {
    fn name(&self) -> &'static str {
        std::any::type_name::<F>()
    }

    fn cpu_fwd(
        &self,
        a: &CpuStorage,
        la: &Layout,
        b: &CpuStorage,
        lb: &Layout,
        c: &CpuStorage,
        lc: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let inputs = [View::new(a, la, false)?, View::new(b, lb, false)?, View::new(c, lc, false)?];
        let (output, rows) = (self.0.forward(inputs), inputs[0].rows());
        let shape = (rows, output.len() / rows).into();
        Ok((CpuStorage::F32(output), shape))
    }

    fn bwd(
        &self,
        a: &Tensor,
        b: &Tensor,
        c: &Tensor,
        output: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let tensors = [a, b, c, output, &gradient.contiguous()?];
        let stored = tensors.map(Tensor::storage_and_layout);
        let view = |at: usize| match &*stored[at].0 {
            Storage::Cpu(storage) => View::new(storage, stored[at].1, tensors[at].track_op()),
            _ => candle_core::bail!("{} runs on the CPU", self.name()),
        };
        let [da, db, dc] = self.0.backward([view(0)?, view(1)?, view(2)?], view(3)?, view(4)?);
        let like = |values: Option<Vec<f32>>, input: &Tensor| {
            let values = values.and_then(|values| backward::divert(input, values));
            values.map(|v| Tensor::from_vec(v, input.shape(), &Device::Cpu)).transpose()
        };
        Ok((like(da, a)?, like(db, b)?, like(dc, c)?))
    }
}
