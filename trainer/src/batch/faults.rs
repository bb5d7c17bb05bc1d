//! Breaks signals as wiring, drivers and configuration do.

use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::random::Random;

/// Breaks `samples`, rows of this many columns, in one way throughout. `sets` are the columns that
/// can fail together.
pub fn corrupt(samples: &mut [f32], columns: usize, sets: &[Vec<usize>], random: &mut Random) {
    let set = sets.choose(random).expect("there is a channel");
    let one = *set.choose(random).expect("a set has a column");
    let first = samples[..columns].to_vec();
    let mut change = |set: &[usize], new: &dyn Fn(usize, f32) -> f32| {
        samples
            .chunks_mut(columns)
            .for_each(|row| set.iter().for_each(|&at| row[at] = new(at, row[at])));
    };
    match random.random_range(0..11) {
        0..3 => {
            // From a factor of 3, below km/h for m/s, to 1000.
            let size = (1.1 + 5.8 * random.random::<f32>().powi(2)).exp();
            let gain = if random.random_bool(0.5) { size } else { size.recip() };
            change(set, &|_, value| value * gain);
        }
        3 => change(set, &|_, value| value * 0.0),
        4 => change(set, &|at, _| first[at]),
        5..7 => change(set, &|_, value| -value),
        _ => {
            // Neighbours, such as two axes of one sensor, are mixed up more often than others.
            let near: Vec<usize> = sets
                .iter()
                .filter(|set| set.contains(&one))
                .flatten()
                .copied()
                .filter(|&at| at != one)
                .collect();
            let other = near.choose(random).copied().filter(|_| random.random_bool(0.6));
            let other =
                other.unwrap_or_else(|| (one + random.random_range(1..columns.max(2))) % columns);
            samples.chunks_mut(columns).for_each(|row| row.swap(one, other));
        }
    }
}
