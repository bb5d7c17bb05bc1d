//! Chooses when events start and end.

use onset::Thresholds;
use rayon::prelude::*;

use crate::data::Dataset;
use crate::metrics::events::{self, Tally};
use crate::metrics::tally;
use crate::scores::Scores;

/// How many false alarms one missed action is worth.
const MISS: f64 = 2.0;

/// The thresholds with the fewest errors on `validation`, or with a `budget` of false alarms an
/// hour, those that find the most within it. Also says whether the budget is kept.
pub fn fit(
    data: &Dataset,
    validation: &[Scores],
    budget: Option<f64>,
    abnormal: f64,
) -> (Thresholds, bool) {
    let mut candidates = Vec::new();
    for start_frames in [1, 2, 3, 4, 6, 9] {
        for start in [0.5, 0.4, 0.6, 0.3, 0.7, 0.8, 0.9, 0.95, 0.99] {
            for end_frames in [2, 1, 3, 5] {
                let ends = [0.3, 0.2, 0.1, 0.05].into_iter();
                candidates.extend(ends.map(|end| Thresholds {
                    start,
                    start_frames,
                    end,
                    end_frames,
                    abnormal,
                }));
            }
        }
    }
    let truth: Vec<_> =
        validation.iter().map(|scores| events::labelled(data, scores.stretch)).collect();
    let outcome = |thresholds: &Thresholds| {
        let found: Vec<_> = validation
            .iter()
            .map(|scores| events::detected(scores, *thresholds, data.classes.background()))
            .collect();
        tally(data, validation, &truth, &found)
    };
    let tallies: Vec<Tally> = candidates.par_iter().map(outcome).collect();
    // Of equals the first is taken, which reacts soonest and is nearest to one half.
    let cost = |tally: &Tally| {
        let misses = (tally.labelled - tally.hits()) as f64;
        match budget {
            None => [0.0, MISS * misses + tally.false_alarms as f64, 0.0],
            Some(budget) => [
                (tally.false_alarms_per_hour() - budget).max(0.0),
                misses,
                tally.false_alarms as f64,
            ],
        }
    };
    let costs = tallies.iter().map(cost).enumerate();
    let (best, cost) = costs
        .reduce(|best, next| if next.1 < best.1 { next } else { best })
        .expect("there are candidates");
    (candidates[best], cost[0] == 0.0)
}
