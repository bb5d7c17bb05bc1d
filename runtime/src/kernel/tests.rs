//! Every kernel this CPU has, against plain f64 arithmetic and against each other.

use fearless_simd::{f32x16, f64x8, prelude::*};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;
use crate::with_isa;

/// The result of `compute`, which must be the same on every kernel.
fn agreed<T: PartialEq + std::fmt::Debug>(mut compute: impl FnMut(Kernel) -> T) -> T {
    let best = compute(Kernel::best());
    for kernel in Kernel::available() {
        assert_eq!(compute(kernel), best, "{} differs", kernel.name());
    }
    best
}

fn random(random: &mut Pcg64, length: usize) -> Vec<f32> {
    (0..length).map(|_| random.random_range(-1.0..1.0)).collect()
}

/// The values that arithmetic with integers up to `levels` sees in place of `values`.
fn rounded(values: &[f32], levels: Option<f32>) -> Vec<f32> {
    let largest = values.iter().fold(0.0f32, |a, v| a.max(v.abs()));
    let round = |v: f32, levels: f32| (v / largest * levels).round_ties_even() * largest / levels;
    values.iter().map(|&v| levels.map_or(v, |levels| round(v, levels))).collect()
}

/// Each size has a whole tile of frames, and one more that goes alone.
#[test]
fn products_match_the_reference_at_every_size() {
    const FRAMES: usize = TILE + 1;
    let mut rng = Pcg64::seed_from_u64(1);
    let sizes = [(1, 1), (3, 7), (16, 16), (17, 41), (48, 5), (64, 192), (128, 128), (200, 301)];
    for (rows, columns) in sizes {
        let (weights, bias) = (random(&mut rng, rows * columns), random(&mut rng, rows));
        let inputs = [(); FRAMES].map(|()| Vector::new(&random(&mut rng, columns)).to_vec());
        let four_bits = if rows.min(columns) >= 128 { 7.0 } else { 127.0 };
        for (precision, levels) in [
            (Precision::F32, None),
            (Precision::Int8, Some(127.0)),
            (Precision::Int4, Some(four_bits)),
        ] {
            let outputs = agreed(|kernel| {
                let mut outputs = vec![f32::NAN; FRAMES * vector::padded(rows)];
                let mut matrix = Matrix::new(&weights, &bias, precision, FRAMES);
                with_isa!(kernel, isa => matrix.apply(isa, FRAMES, &inputs.concat(), &mut outputs));
                outputs
            });
            for (input, output) in inputs.iter().zip(outputs.chunks(vector::padded(rows))) {
                let input = rounded(input, levels.and(Some(127.0)));
                for (row, weights) in weights.chunks(columns).enumerate() {
                    let terms = rounded(weights, levels).into_iter().zip(&input);
                    let sum: f64 = terms.map(|(w, &x)| f64::from(w) * f64::from(x)).sum();
                    let error = f64::from(output[row] - bias[row]) - sum;
                    assert!(error.abs() < 2e-5, "{rows}x{columns} {precision:?}: off by {error}");
                }
                assert!(output[rows..].iter().all(|&padding| padding == 0.0));
            }
        }
    }
}

#[test]
fn integer_sums_do_not_saturate() {
    const FRAMES: usize = TILE + 1;
    let (rows, columns) = (128, 1040);
    for precision in [Precision::Int8, Precision::Int4] {
        for [weight, input] in [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]] {
            let outputs = agreed(|kernel| {
                let (weights, bias) = (vec![weight; rows * columns], vec![0.0; rows]);
                let (inputs, mut outputs) =
                    (vec![input; FRAMES * columns], vec![0.0; FRAMES * rows]);
                let mut matrix = Matrix::new(&weights, &bias, precision, FRAMES);
                with_isa!(kernel, isa => matrix.apply(isa, FRAMES, &inputs, &mut outputs));
                outputs
            });
            let exact = weight * input * columns as f32;
            assert!(outputs.iter().all(|output| (output - exact).abs() < 0.01), "{precision:?}");
        }
    }
}

#[test]
fn exp_and_ln_keep_their_stated_bounds() {
    for step in 0..=2940 {
        let x = -60.0 + step as f32 * 0.05;
        let y = agreed(|k| with_isa!(k, isa => math::exp(f32x16::splat(isa, x))[0]));
        assert!((f64::from(y) / f64::from(x).exp() - 1.0).abs() < 3e-7, "exp({x})");
        let (exact, scale) = (f64::from(y).ln(), f64::from(x.abs().max(1.0)));
        let single = agreed(|k| with_isa!(k, isa => math::ln(f32x16::splat(isa, y))[0]));
        assert!((f64::from(single) - exact).abs() < 3e-7 * scale, "ln({y})");
        let double = agreed(|k| with_isa!(k, isa => math::ln_f64(f64x8::splat(isa, y.into()))[0]));
        assert!((double - exact).abs() < 1e-14 * scale, "ln({y})");
    }
    assert_eq!(agreed(|k| with_isa!(k, isa => math::exp(f32x16::splat(isa, f32::MIN))[0])), 0.0);
}

#[test]
fn digamma_matches_the_harmonic_numbers() {
    const EULER: f64 = 0.577_215_664_901_532_9;
    for n in [1, 2, 3, 10, 1000, 20_000] {
        let exact = (1..=n).map(|k| 1.0 / f64::from(k)).sum::<f64>() - EULER - f64::from(n).ln();
        let got = agreed(|k| with_isa!(k, i => math::digamma_excess(f64x8::splat(i, n.into()))[0]));
        assert!((got - exact).abs() < 1e-10, "{n}: {got} against {exact}");
    }
}

#[test]
fn normalisation_and_softmax_match_the_reference() {
    let input = random(&mut Pcg64::seed_from_u64(2), 48);
    let (normal, weights, sum) = agreed(|kernel| {
        let (mut normal, mut weights) = (vec![0.0; 48], input.clone());
        with_isa!(kernel, isa => vector::normalise(isa, &input, &mut normal));
        let (_, sum) = with_isa!(kernel, isa => vector::exponentiate(isa, &mut weights));
        (normal, weights, sum)
    });
    let rms = (input.iter().map(|x| x * x).sum::<f32>() / 48.0 + vector::NORM_EPSILON).sqrt();
    let total: f32 = input.iter().map(|x| x.exp()).sum();
    for (at, x) in input.iter().enumerate() {
        assert!((normal[at] - x / rms).abs() < 1e-6);
        assert!((weights[at] / sum - x.exp() / total).abs() < 1e-7);
    }
}

#[test]
fn ties_round_to_even() {
    for (x, nearest) in [(0.5, 0), (1.5, 2), (2.5, 2), (-2.5, -2), (-126.51, -127), (0.49, 0)] {
        assert_eq!(agreed(|k| with_isa!(k, isa => isa.nearest(f32x16::splat(isa, x))[0])), nearest);
    }
}

/// Arm takes a panel's rows four at a time, and the last of other rows may end before its stride does.
#[test]
fn rows_are_weighed_in_order_whatever_their_count() {
    let (mut rng, stride) = (Pcg64::seed_from_u64(3), 3 * LANES);
    for count in 1..=9 {
        let weights = random(&mut rng, count);
        let rows = random(&mut rng, (count - 1) * stride + LANES);
        let panel: Vec<f32> = rows.chunks(stride).flat_map(|row| &row[..LANES]).copied().collect();
        let [apart, together]: [[f32; LANES]; 2] = agreed(|kernel| {
            with_isa!(kernel, isa => {
                let ones = [f32x16::splat(isa, 1.0)];
                let apart = vector::weigh_rows(isa, ones, &weights, &rows, stride)[0];
                [apart.into(), vector::weigh_panel(isa, [ones], [&weights], &panel)[0][0].into()]
            })
        });
        assert_eq!(apart, together);
        for (lane, sum) in apart.into_iter().enumerate() {
            let terms = rows[lane..].iter().step_by(stride).zip(&weights);
            assert_eq!(sum, terms.fold(1.0, |sum, (x, weight)| x.mul_add(*weight, sum)));
        }
    }
}
