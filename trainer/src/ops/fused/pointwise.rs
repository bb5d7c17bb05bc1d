//! Operations on each value, or each row, alone.

use candle_core::{Result, Tensor};
use fearless_simd::{Simd, f32x16, prelude::*, u32x16};
use onset::kernel::LANES;
use onset::kernel::math::sigmoid;
use onset::kernel::vector::{self, NORM_EPSILON, dot, load, padded, starts, store};
use onset::{Kernel, with_isa};
use statrs::function::gamma;

use super::{Fused, Gradients, View, apply};

/// Applies `$body` to each vector of the slices, which may end in part of one.
macro_rules! map {
    ($isa:ident, $at:ident, $first:ident = $values:expr $(, $name:ident = $more:expr)* => $body:expr) => {{
        let mut result = vec![0.0; padded($values.len())];
        with_isa!(Kernel::best(), $isa => for $at in starts(result.len()) {
            let $first = load_padded($isa, $values, $at);
            $(let $name = load_padded($isa, $more, $at);)*
            store($body, &mut result, $at);
        });
        result.truncate($values.len());
        result
    }};
}

#[inline(always)]
fn load_padded<S: Simd>(simd: S, values: &[f32], at: usize) -> f32x16<S> {
    if at + LANES <= values.len() {
        return load(simd, values, at);
    }
    f32x16::from_fn(simd, |lane| values.get(at + lane).copied().unwrap_or(0.0))
}

struct Silu;

impl Fused for Silu {
    fn forward(&self, [x, ..]: [View; 3]) -> Vec<f32> {
        map!(isa, at, x = x.values => x * sigmoid(x))
    }

    fn backward(&self, [x, ..]: [View; 3], y: View, dy: View) -> Gradients {
        [
            Some(
                map!(isa, at, x = x.values, y = y.values, dy = dy.values => dy * (y - sigmoid(x) * (y - 1.0))),
            ),
            None,
            None,
        ]
    }
}

pub fn silu(x: &Tensor) -> Result<Tensor> {
    apply(Silu, &[x])
}

struct Masked;

impl Fused for Masked {
    fn forward(&self, [logits, x, _]: [View; 3]) -> Vec<f32> {
        map!(isa, at, z = logits.values, x = x.values => sigmoid(z) * 2.0 * x)
    }

    fn backward(&self, [logits, x, _]: [View; 3], y: View, dy: View) -> Gradients {
        let dz =
            map!(isa, at, z = logits.values, y = y.values, dy = dy.values => dy * y * sigmoid(-z));
        [
            Some(dz),
            x.tracked
                .then(|| map!(isa, at, z = logits.values, dy = dy.values => dy * sigmoid(z) * 2.0)),
            None,
        ]
    }
}

pub fn select(logits: &Tensor, x: &Tensor) -> Result<Tensor> {
    apply(Masked, &[logits, x])
}

struct Residual {
    dropout: f32,
    seed: u32,
}

impl Residual {
    /// 0 or 1/(1 − dropout) for the values from `at` on: a hash, so that no mask need be kept.
    #[inline(always)]
    fn kept<S: Simd>(&self, simd: S, at: usize) -> f32x16<S> {
        let mut hash =
            u32x16::from_fn(simd, |lane| lane as u32) + (at as u32).wrapping_add(self.seed);
        // MurmurHash3's finaliser.
        hash = (hash ^ (hash >> 16)) * 0x85eb_ca6b;
        hash = (hash ^ (hash >> 13)) * 0xc2b2_ae35;
        let uniform: f32x16<S> = (hash >> 8).to_float();
        let dropped = uniform.simd_lt(self.dropout * 16_777_216.0);
        dropped.select(f32x16::splat(simd, 0.0), f32x16::splat(simd, 1.0 / (1.0 - self.dropout)))
    }
}

impl Fused for Residual {
    fn forward(&self, [state, change, _]: [View; 3]) -> Vec<f32> {
        map!(isa, at, state = state.values, change = change.values => state + change * self.kept(isa, at))
    }

    fn backward(&self, _: [View; 3], _: View, dy: View) -> Gradients {
        [
            Some(dy.values.into()),
            Some(map!(isa, at, dy = dy.values => dy * self.kept(isa, at))),
            None,
        ]
    }
}

pub fn residual(state: &Tensor, change: &Tensor, dropout: f32, seed: u32) -> Result<Tensor> {
    apply(Residual { dropout, seed }, &[state, change])
}

/// What [`residual`] multiplies each of this many changes by.
pub fn dropout_factors(count: usize, dropout: f32, seed: u32) -> Vec<f32> {
    let (residual, ones) = (Residual { dropout, seed }, vec![1.0; count]);
    map!(isa, at, one = &ones => one * residual.kept(isa, at))
}

struct Normalise;

impl Fused for Normalise {
    fn forward(&self, [x, ..]: [View; 3]) -> Vec<f32> {
        let mut y = vec![0.0; x.values.len()];
        with_isa!(Kernel::best(), isa => for (x, y) in x.values.chunks(x.columns).zip(y.chunks_mut(x.columns)) {
            vector::normalise(isa, x, y);
        });
        y
    }

    /// dx = (dy − y·mean(y·dy)) / rms(x)
    fn backward(&self, [x, ..]: [View; 3], y: View, dy: View) -> Gradients {
        let (mut dx, width) = (vec![0.0; x.values.len()], x.columns);
        with_isa!(Kernel::best(), isa => for (row, dx) in dx.chunks_mut(width).enumerate() {
            let [x, y, dy] = [x, y, dy].map(|view| &view.values[row * width..][..width]);
            let factor = 1.0 / (dot(isa, x, x) / width as f32 + NORM_EPSILON).sqrt();
            let along = dot(isa, y, dy) / width as f32;
            for at in starts(width) {
                store((load(isa, dy, at) - load(isa, y, at) * along) * factor, dx, at);
            }
        });
        [Some(dx), None, None]
    }
}

pub fn normalise(x: &Tensor) -> Result<Tensor> {
    apply(Normalise, &[x])
}

struct LnGamma;

impl Fused for LnGamma {
    fn forward(&self, [x, ..]: [View; 3]) -> Vec<f32> {
        x.values.iter().map(|&x| gamma::ln_gamma(x.into()) as f32).collect()
    }

    fn backward(&self, [x, ..]: [View; 3], _: View, dy: View) -> Gradients {
        [
            Some(
                x.values
                    .iter()
                    .zip(dy.values)
                    .map(|(&x, dy)| gamma::digamma(x.into()) as f32 * dy)
                    .collect(),
            ),
            None,
            None,
        ]
    }
}

pub fn ln_gamma(x: &Tensor) -> Result<Tensor> {
    apply(LnGamma, &[x])
}
