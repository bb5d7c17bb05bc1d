//! Chooses when events start and end.

use onset::Thresholds;
use rayon::prelude::*;

use crate::data::{Dataset, Part};
use crate::metrics::events::{self, Segment, Tally};
use crate::metrics::tally;
use crate::scores::Scores;

/// With no budget, the share of per-frame argmax's false alarms that are allowed.
const OF_ARGMAX: f64 = 0.4;

/// The thresholds that find the most actions in `validation` within a `budget` of false alarms an
/// hour, with the fewest of those. Also says whether the budget is kept.
pub fn fit(
    data: &Dataset,
    validation: &[Scores],
    budget: Option<f64>,
    abnormal: f64,
) -> (Thresholds, bool) {
    let background = data.classes.background();
    let truth: Vec<_> =
        validation.iter().map(|scores| events::labelled(data, scores.stretch)).collect();
    let outcome = |find: &dyn Fn(&Scores) -> Vec<Segment>| {
        tally(data, validation, &truth, &validation.iter().map(find).collect::<Vec<_>>())
    };
    let argmax = outcome(&|scores| events::argmax(scores, background));
    let most_alarms = budget.unwrap_or(OF_ARGMAX * argmax.false_alarms_per_hour());
    let cost = |tally: Tally| {
        [
            (tally.false_alarms_per_hour() - most_alarms).max(0.0),
            -(tally.hits() as f64),
            tally.false_alarms as f64,
        ]
    };

    let mut candidates = candidates(&durations(data), abnormal);
    let costs: Vec<_> = candidates
        .par_iter()
        .map(|thresholds| cost(outcome(&|scores| events::detected(scores, thresholds, background))))
        .collect();
    let best =
        (1..costs.len()).fold(0, |best, next| if costs[next] < costs[best] { next } else { best });
    (candidates.swap_remove(best), budget.is_none() || costs[best][0] == 0.0)
}

/// The median frames of each class's actions in training.
fn durations(data: &Dataset) -> Vec<usize> {
    let mut lengths = vec![Vec::new(); data.classes.names.len()];
    for action in
        data.part(Part::Train).into_iter().flat_map(|stretch| events::labelled(data, stretch))
    {
        lengths[action.class].push(action.frames.len());
    }
    lengths.iter_mut().for_each(|lengths| lengths.sort_unstable());
    lengths.iter().map(|lengths| lengths.get(lengths.len() / 2).copied().unwrap_or(0)).collect()
}

/// In order of preference: those that react soonest first, and of those the nearest to one half. A
/// start waits for a share of its class's usual duration, so that long actions do not flicker and short
/// ones are not missed.
fn candidates(durations: &[usize], abnormal: f64) -> Vec<Thresholds> {
    let mut waits: Vec<Vec<u32>> = Vec::new();
    for most in [1, 2, 3, 4, 6, 9] {
        for percent in [4, 8, 15, 30] {
            let frames = durations
                .iter()
                .map(|duration| (duration * percent / 100).clamp(1, most) as u32)
                .collect();
            waits.extend((!waits.contains(&frames)).then_some(frames));
        }
    }
    let mut candidates = Vec::new();
    for start_frames in waits {
        for start in [0.5, 0.4, 0.6, 0.3, 0.7, 0.8, 0.9, 0.97] {
            for end_frames in [2, 1, 3, 5] {
                let ending = |end| Thresholds {
                    start,
                    start_frames: start_frames.clone(),
                    end,
                    end_frames,
                    abnormal,
                };
                candidates.extend([0.3, 0.15, 0.05].map(ending));
            }
        }
    }
    candidates
}
