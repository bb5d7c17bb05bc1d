//! Varies raw signals as another vehicle, mounting or person would.

use onset::Channel;
use rand::RngExt;

use crate::random::{Random, factor, normal};

/// The logarithm of the largest change of pace.
pub const PACE: f32 = 0.2;
/// The typical turn of the mounting, in degrees.
const TURN: f32 = 12.0;
/// The logarithms of the largest gains: about a chunk's mean, of a triple, and of one channel.
const SWING: f32 = 0.15;
const GAIN: f32 = 0.1;
/// The typical offset, in units of the channel's scale.
const OFFSET: f32 = 0.05;
/// The chance that an optional channel is left out.
const ABSENCE: f64 = 0.2;

/// Turns every triple of `samples`, rows of this many channels, about `axis` by its length in radians.
pub fn rotate(samples: &mut [f32], channels: usize, triples: &[[usize; 3]], axis: [f32; 3]) {
    let angle = axis.iter().map(|a| a * a).sum::<f32>().sqrt().max(1e-9);
    let (k, (sin, cos)) = (axis.map(|a| a / angle), angle.sin_cos());
    // Rodrigues: R = I·cos + [k]ₓ·sin + k·kᵀ·(1 − cos)
    let cross = [[0.0, -k[2], k[1]], [k[2], 0.0, -k[0]], [-k[1], k[0], 0.0]];
    let matrix = [0, 1, 2].map(|i| {
        [0, 1, 2].map(|j| f32::from(i == j) * cos + cross[i][j] * sin + k[i] * k[j] * (1.0 - cos))
    });
    for row in samples.chunks_exact_mut(channels) {
        for triple in triples {
            let [x, y, z] = triple.map(|channel| row[channel]);
            // One absent axis must not take the other two with it.
            if !(x + y + z).is_nan() {
                triple
                    .iter()
                    .zip(matrix)
                    .for_each(|(&channel, [a, b, c])| row[channel] = a * x + b * y + c * z);
            }
        }
    }
}

/// Turns, scales and offsets one chunk. `strength` is 1 for the usual amount.
pub fn vary(
    samples: &mut [f32],
    scales: &[f32],
    triples: &[[usize; 3]],
    strength: f32,
    random: &mut Random,
) {
    let axis = [(); 3].map(|()| normal(random) * strength * TURN.to_radians() / 3f32.sqrt());
    rotate(samples, scales.len(), triples, axis);

    let mut gains: Vec<f32> = scales.iter().map(|_| factor(random, strength * GAIN)).collect();
    triples.iter().for_each(|&[x, y, z]| (gains[y], gains[z]) = (gains[x], gains[x]));
    let swing = factor(random, strength * SWING);
    let mut sums = vec![[0.0f32; 2]; scales.len()];
    for row in samples.chunks_exact(scales.len()) {
        for (sum, &value) in sums.iter_mut().zip(row).filter(|pair| !pair.1.is_nan()) {
            *sum = [sum[0] + value, sum[1] + 1.0];
        }
    }
    let line = |((gain, [sum, count]), scale): ((&f32, &[f32; 2]), &f32)| {
        let gain = gain * factor(random, strength * GAIN);
        [
            gain * swing,
            gain * (1.0 - swing) * sum / count.max(1.0)
                + normal(random) * strength * OFFSET * scale,
        ]
    };
    let lines: Vec<[f32; 2]> = gains.iter().zip(&sums).zip(scales).map(line).collect();
    for row in samples.chunks_exact_mut(scales.len()) {
        row.iter_mut()
            .zip(&lines)
            .for_each(|(value, [slope, offset])| *value = *value * slope + offset);
    }
}

/// Leaves optional channels out at random. They often go together, as one missing sensor's do.
pub fn drop_optional(samples: &mut [f32], channels: &[Channel], random: &mut Random) {
    let chance = [0.0, ABSENCE, 0.0, 4.0 * ABSENCE][random.random_range(0..4)];
    for (at, _) in channels
        .iter()
        .enumerate()
        .filter(|(_, channel)| channel.optional && random.random_bool(chance))
    {
        samples[at..].iter_mut().step_by(channels.len()).for_each(|value| *value = f32::NAN);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quarter_turn_about_z_takes_x_to_y() {
        let mut samples = [7.0, 1.0, 0.0, 2.0];
        rotate(&mut samples, 4, &[[1, 2, 3]], [0.0, 0.0, std::f32::consts::FRAC_PI_2]);
        assert!(
            samples
                .iter()
                .zip([7.0, 0.0, 1.0, 2.0])
                .all(|(got, expected)| (got - expected).abs() < 1e-6)
        );
    }
}
