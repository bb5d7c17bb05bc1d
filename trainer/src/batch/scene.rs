//! Varies a camera's features as another room, person or distance would.
//!
//! Each change is a multiple of the difference between two frames from anywhere, so it suits each
//! feature's own scale.

use rand::RngExt;

use crate::random::{Random, factor};

/// The chance that the appearance is left out, so that the model also learns from all else.
const ABSENCE: f64 = 0.15;
/// The largest multiples: for a chunk's appearance as a whole, for each of its features, and for
/// each feature of each frame.
const SHIFT: f32 = 0.3;
const OFFSET: f32 = 3.0;
const NOISE: f32 = 1.0;
/// The logarithm of the largest gain of the motion.
const GAIN: f32 = 0.2;

/// Varies one chunk's `rows`, in which the first `appearance` features are the backbone's.
pub fn vary(
    rows: &mut [f32],
    appearance: usize,
    others: [&[f32]; 2],
    may_be_absent: bool,
    strength: f32,
    random: &mut Random,
) {
    let is_absent = may_be_absent && random.random_bool(ABSENCE);
    let shift = if is_absent { f32::NAN } else { SHIFT * random.random::<f32>() };
    let (gain, width) = (factor(random, strength * GAIN), others[0].len());
    let mut any = |most: f32| random.random_range(-most..most);
    for (at, (a, b)) in others[0].iter().zip(others[1]).enumerate() {
        // A frame of a stale camera has no features.
        let unit = Some(strength * (a - b)).filter(|unit| unit.is_finite()).unwrap_or(0.0);
        let (gain, offset) = if at < appearance { (1.0, shift + any(OFFSET)) } else { (gain, 0.0) };
        for value in rows[at..].iter_mut().step_by(width) {
            *value = *value * gain + unit * (offset + any(NOISE));
        }
    }
}
