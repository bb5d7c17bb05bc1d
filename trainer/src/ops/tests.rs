//! The portable operations against the fused ones: values and gradients, on each device.

use candle_core::Var;

use super::*;
use crate::device::tests::on_each_device;
use crate::random::{generator, normal};

fn noise(count: usize, size: f32, seed: usize) -> Vec<f32> {
    let mut random = generator(0, "operands", seed);
    // Exact zeros are where the slope of |x| or of a maximum would go wrong.
    (0..count).map(|at| if at % 7 == 3 { 0.0 } else { size * normal(&mut random) }).collect()
}

/// Applies `operation` to random matrices of these shapes, whose values have this spread.
#[track_caller]
fn compare(
    shapes: &[[usize; 2]],
    size: f32,
    operation: impl Fn(&[Tensor]) -> Result<Tensor> + Sync,
) {
    let results = || -> Result<Vec<Vec<f32>>> {
        let input = |(at, &[rows, columns]): (usize, &[usize; 2])| {
            Ok(Var::from_tensor(&matrix(noise(rows * columns, size, at), columns)?)?.into_inner())
        };
        let inputs = shapes.iter().enumerate().map(input).collect::<Result<Vec<_>>>()?;
        let output = operation(&inputs)?;
        let weights = matrix(noise(output.elem_count(), 1.0, 9), 1)?.reshape(output.shape())?;
        let gradients = (&output * weights)?.sum_all()?.backward()?;
        let gradients = inputs.iter().map(|input| gradients.get(input).expect("a gradient"));
        [&output].into_iter().chain(gradients).map(values).collect()
    };
    let fused = results().unwrap();
    for portable in on_each_device(results) {
        for (part, (fused, portable)) in fused.iter().zip(portable.unwrap()).enumerate() {
            let largest = fused.iter().fold(0.0, |largest, value| value.abs().max(largest));
            assert!(largest > 0.0 && fused.len() == portable.len(), "part {part}");
            for (a, b) in fused.iter().zip(portable) {
                assert!((a - b).abs() <= 3e-5 * largest, "part {part}: {a} against {b}");
            }
        }
    }
}

#[test]
fn operations_on_rows_agree() {
    for size in [1.0, 60.0] {
        compare(&[[9, 7], [5, 7], [1, 5]], size, |x| linear(&x[0], &x[1], &x[2].flatten_all()?));
        compare(&[[9, 7]], size, |x| silu(&x[0]));
        compare(&[[9, 7]; 2], size, |x| select(&x[0], &x[1]));
        compare(&[[9, 7]; 2], size, |x| residual(&x[0], &x[1], 0.3, 77));
        compare(&[[9, 32]], size, |x| normalise(&x[0]));
        compare(&[[9, 48]], size, |x| softmax(&x[0], 16, None));
        compare(&[[9, 7]], size, |x| ln_gamma(&(x[0].sqr()? + 0.01)?));
    }
    compare(&[[9, 48], [9, 32]], 8.0, |x| softmax(&x[0], 16, Some(&x[1])));
}

#[test]
fn operations_on_lags_agree() {
    // Chunks shorter than the lags, one across a tile's edge, and whole windows.
    let windows = Chunks { lengths: vec![30; 19].into(), wrap: true };
    for chunks in [Chunks::causal([1, 5, 40]), Chunks::causal([500, 70]), windows] {
        let rows = chunks.lengths.iter().sum();
        compare(&[[rows, 16]], 1.0, |x| taps(&x[0], &chunks, 3));
        let scores = |x: &[Tensor]| lagged_scores(&x[0], &x[1], &x[2], 0.3, &chunks);
        compare(&[[rows, 48], [rows, 48], [3, 32]], 1.0, scores);
        compare(&[[rows, 3 * 32], [rows, 48]], 1.0, |x| lagged_mix(&x[0], &x[1], 3, &chunks));
    }
}

#[test]
fn losses_agree() {
    let signed = noise(9 * 7, 1.0, 5);
    let positive: Vec<f32> = signed.iter().map(|value| value.abs()).collect();
    for size in [1.0, 60.0] {
        compare(&[[9, 7]], size, |x| cross_entropy(&x[0], &positive));
        compare(&[[9, 7]], size, |x| huber(&x[0], &signed, &positive[..9]));
        compare(&[[9, 7]], size, |x| logistic(&x[0], &signed));
    }
}
