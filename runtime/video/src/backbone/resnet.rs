//! timm's plain ResNets, of any depth. The features are the mean of the last grid.

use super::layer::Layer;
use super::tensors::{Result, Tensors};

/// PyTorch's default for batch normalisation.
const EPSILON: f32 = 1e-5;

/// The layers, and the number of features.
pub fn layers(tensors: &Tensors) -> Result<(Vec<Layer>, usize)> {
    let mut width = 3;
    let stem = normalised(tensors, ["conv1", "bn1"].map(Into::into), &mut width, 2)?;
    let mut layers = vec![stem, Layer::Relu, Layer::MaxPool];
    for stage in 1..=4 {
        for block in 0.. {
            let name = format!("layer{stage}.{block}");
            if block > 0 && !tensors.has(&format!("{name}.conv1.weight")) {
                break;
            }
            let stride = if stage > 1 && block == 0 { 2 } else { 1 };
            layers.extend([residual(tensors, &name, &mut width, stride)?, Layer::Relu]);
        }
    }
    layers.push(Layer::Mean);
    Ok((layers, width))
}

fn residual(tensors: &Tensors, name: &str, width: &mut usize, stride: usize) -> Result<Layer> {
    let (mut main, mut shortcut, mut shortcut_width) = (Vec::new(), Vec::new(), *width);
    let depth = if tensors.has(&format!("{name}.conv3.weight")) { 3 } else { 2 };
    for at in 1..=depth {
        let names = [format!("{name}.conv{at}"), format!("{name}.bn{at}")];
        // In both kinds of block, the first 3×3 convolution takes the stride.
        main.push(normalised(tensors, names, width, if at == depth - 1 { stride } else { 1 })?);
        main.extend((at < depth).then_some(Layer::Relu));
    }
    if stride > 1 || shortcut_width != *width {
        let names = [0, 1].map(|at| format!("{name}.downsample.{at}"));
        shortcut.push(normalised(tensors, names, &mut shortcut_width, stride)?);
    }
    if shortcut_width != *width {
        return Err(format!("the branches of {name} differ in width"));
    }
    Ok(Layer::Sum([main, shortcut]))
}

/// A convolution with the batch normalisation after it folded in.
fn normalised(
    tensors: &Tensors,
    [name, norm]: [String; 2],
    width: &mut usize,
    stride: usize,
) -> Result<Layer> {
    let mut convolution = tensors.convolution(&name, *width)?;
    if convolution.size.is_multiple_of(2) {
        return Err(format!("{name} has an even size"));
    }
    (convolution.stride, convolution.padding) = (stride, convolution.size / 2);
    *width = convolution.bias.len();
    let part = |part: &str| tensors.vector(&format!("{norm}.{part}"), *width);
    let (gain, variance) = (part("weight")?, part("running_var")?);
    let factors =
        gain.iter().zip(variance).map(|(gain, variance)| gain / (variance + EPSILON).sqrt());
    convolution.bias.iter_mut().zip(part("running_mean")?).for_each(|(bias, mean)| *bias -= mean);
    convolution.scale(&factors.collect::<Vec<_>>());
    convolution.bias.iter_mut().zip(part("bias")?).for_each(|(bias, shift)| *bias += shift);
    Ok(Layer::Convolution(convolution))
}
