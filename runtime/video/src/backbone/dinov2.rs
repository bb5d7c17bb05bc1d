//! DINOv2 as transformers stores it. The features are the class token after the last normalisation.

use onset::kernel::LANES;

use super::layer::{Convolution, Layer};
use super::tensors::{Result, Tensors};

/// The layers for pictures of `side` pixels, and the number of features.
pub fn layers(
    tensors: &Tensors,
    side: usize,
    heads: usize,
    epsilon: f32,
) -> Result<(Vec<Layer>, usize)> {
    let mut patches = tensors.convolution("embeddings.patch_embeddings.projection", 3)?;
    let (width, grid) = (patches.bias.len(), side / patches.size);
    patches.stride = patches.size;
    if grid == 0 || heads == 0 || !width.is_multiple_of(heads.saturating_mul(LANES)) {
        return Err(format!("{heads} heads or {side} pixels do not fit its weights"));
    }
    let norm = |name: &str| -> Result<Layer> {
        let [gain, bias] =
            ["weight", "bias"].map(|part| tensors.vector(&format!("{name}.{part}"), width));
        Ok(Layer::Norm { gain: gain?, bias: bias?, epsilon })
    };
    let linear = |name: String, inputs: usize, outputs: Option<usize>| {
        let layer = tensors.convolution(&name, inputs)?;
        let fits = layer.size == 1 && outputs.is_none_or(|outputs| layer.bias.len() == outputs);
        if fits { Ok(layer) } else { Err(format!("{name} has the wrong shape")) }
    };
    let mut layers =
        vec![Layer::Convolution(patches), Layer::Tokens(positions(tensors, width, grid)?)];
    let blocks = (0..).map(|block| format!("encoder.layer.{block}"));
    for name in blocks.take_while(|name| tensors.has(&format!("{name}.norm1.weight"))) {
        let [query, key, value] = ["query", "key", "value"]
            .map(|part| linear(format!("{name}.attention.attention.{part}"), width, Some(width)));
        let mut joined = query?;
        joined.scale(&vec![((width / heads) as f32).sqrt().recip(); width]);
        for Convolution { weights, bias, .. } in [key?, value?] {
            joined.weights.extend(weights);
            joined.bias.extend(bias);
        }
        let mut mixed = linear(format!("{name}.attention.output.dense"), width, Some(width))?;
        mixed.scale(&tensors.vector(&format!("{name}.layer_scale1.lambda1"), width)?);
        let up = linear(format!("{name}.mlp.fc1"), width, None)?;
        let mut down = linear(format!("{name}.mlp.fc2"), up.bias.len(), Some(width))?;
        down.scale(&tensors.vector(&format!("{name}.layer_scale2.lambda1"), width)?);

        let [joined, mixed, up, down] = [joined, mixed, up, down].map(Layer::Convolution);
        let attend =
            vec![norm(&format!("{name}.norm1"))?, joined, Layer::Attention { heads }, mixed];
        let transform = vec![norm(&format!("{name}.norm2"))?, up, Layer::Gelu, down];
        layers.extend([attend, transform].map(|branch| Layer::Sum([branch, Vec::new()])));
    }
    layers.extend([Layer::First, norm("layernorm")?]);
    Ok((layers, width))
}

/// The class token with its position, and then the positions resampled onto this grid.
fn positions(tensors: &Tensors, width: usize, grid: usize) -> Result<Vec<f32>> {
    let (_, learnt) = tensors.any("embeddings.position_embeddings")?;
    let side = (learnt.len() / width).saturating_sub(1).isqrt();
    if side == 0 || learnt.len() != (side * side + 1) * width {
        return Err("its positions are not a square grid".into());
    }
    let mut all = tensors.vector("embeddings.cls_token", width)?;
    all.iter_mut().zip(&learnt).for_each(|(token, position)| *token += position);
    all.resize((grid * grid + 1) * width, 0.0);
    for (at, sum) in all[width..].chunks_mut(width).enumerate() {
        for (row, down) in cubic_taps(at / grid, grid, side) {
            for (column, across) in cubic_taps(at % grid, grid, side) {
                let position = &learnt[(1 + row * side + column) * width..];
                sum.iter_mut().zip(position).for_each(|(sum, value)| *sum += down * across * value);
            }
        }
    }
    Ok(all)
}

/// The sources and weights of one of `to` points among `from`: Keys' cubic with PyTorch's a = −0.75.
fn cubic_taps(at: usize, to: usize, from: usize) -> [(usize, f32); 4] {
    const A: f32 = -0.75;
    let centre = (at as f32 + 0.5) * from as f32 / to as f32 - 0.5;
    [-1.0, 0.0, 1.0, 2.0].map(|step| {
        let source = centre.floor() + step;
        let weight = match (source - centre).abs() {
            x if x <= 1.0 => ((A + 2.0) * x - (A + 3.0)) * x * x + 1.0,
            x => A * (((x - 5.0) * x + 8.0) * x - 4.0),
        };
        ((source.max(0.0) as usize).min(from - 1), weight)
    })
}
