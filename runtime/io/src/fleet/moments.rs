//! The moments that are least like the training data, and so most worth labelling.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use onset::{FrameResult, SECOND, Time, seconds};
use serde::{Deserialize, Serialize};

use super::Summary;

/// Moments are further apart than this, so that a short incident counts once.
const APART: Time = 10 * SECOND;
/// The most moments that are kept of one recording.
const KEPT: usize = 20;
/// Frames after a fresh start or a fault, in which the history is itself unusual.
const SETTLING: usize = 16;

/// A peak of epistemic uncertainty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    /// Seconds on the recording's own clock.
    pub t: f64,
    /// Seconds from the recording's first frame.
    pub offset: f64,
    /// The frame's epistemic uncertainty.
    pub epistemic: f64,
    /// Whether that is above the bundle's threshold.
    pub abnormal: bool,
    /// The likeliest class.
    pub action: String,
}

#[derive(Clone, Copy)]
struct Candidate {
    time: Time,
    epistemic: f64,
    class: usize,
    abnormal: bool,
}

/// Watches one recording. A broken sensor needs no label, so only healthy frames count.
#[derive(Default)]
pub(super) struct Peaks {
    first: Option<Time>,
    settled: usize,
    candidates: Vec<Candidate>,
}

impl Peaks {
    pub fn observe(&mut self, frame: &FrameResult) {
        let FrameResult { time, fresh, ref evidence, abnormal, ref health, .. } = *frame;
        self.first.get_or_insert(time);
        self.settled = if fresh || !health.is_ok() { 0 } else { self.settled + 1 };
        if self.settled >= SETTLING {
            let (epistemic, class) = (evidence.epistemic, evidence.class());
            self.candidates.push(Candidate { time, epistemic, class, abnormal });
        }
    }

    /// The highest first.
    pub fn moments(mut self, classes: &[String]) -> Vec<Moment> {
        let mut moments = Vec::new();
        while let Some(peak) = highest(self.candidates.iter().copied(), |frame| frame.epistemic)
            && moments.len() < KEPT
        {
            self.candidates.retain(|other| other.time.abs_diff(peak.time) > APART as u64);
            moments.push(Moment {
                t: seconds(peak.time),
                offset: seconds(peak.time.saturating_sub(self.first.unwrap_or(0))),
                epistemic: peak.epistemic,
                abnormal: peak.abnormal,
                action: classes[peak.class].clone(),
            });
        }
        moments
    }
}

/// The first of the highest.
fn highest<T>(items: impl Iterator<Item = T>, height: impl Fn(&T) -> f64) -> Option<T> {
    items.reduce(|best, item| if height(&item) > height(&best) { item } else { best })
}

/// The `top` moments of all, with their logs' names, the highest first. A log gives `per_log` at
/// most, so that one odd vehicle does not fill the list.
pub fn rank(summaries: &[Summary], per_log: usize, top: usize) -> Vec<(&str, &Moment)> {
    let mut heap = BinaryHeap::new();
    for (position, Summary { log, moments, .. }) in summaries.iter().enumerate() {
        for (at, moment) in moments.iter().take(per_log).enumerate() {
            // Positive floats are in the order of their bits.
            heap.push((moment.epistemic.max(0.0).to_bits(), Reverse((&log[..], position, at))));
        }
    }
    let ranked = std::iter::from_fn(|| heap.pop()).take(top);
    ranked
        .map(|(_, Reverse((log, position, at)))| (log, &summaries[position].moments[at]))
        .collect()
}
