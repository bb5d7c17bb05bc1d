//! Seeded randomness that depends on neither the number of threads nor on a restart.

use rand::{RngExt, SeedableRng};
use sha2::{Digest, Sha256};

pub type Random = rand_pcg::Pcg64;

/// The generator for one use, such as one batch of one stage.
pub fn generator(seed: u64, purpose: &str, index: usize) -> Random {
    Random::from_seed(Sha256::digest(format!("{seed} {purpose} {index}")).into())
}

/// A draw from the standard normal distribution.
pub fn normal(random: &mut Random) -> f32 {
    random.sample(rand_distr::StandardNormal)
}

/// A factor whose logarithm is uniform within ±`size`.
pub fn factor(random: &mut Random, size: f32) -> f32 {
    (size * random.random_range(-1.0..1.0f32)).exp()
}
