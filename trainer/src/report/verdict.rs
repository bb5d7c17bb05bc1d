//! Whether the model is good enough, in plain words.

use maud::{Markup, html};

use super::Facts;
use crate::data::listed;
use crate::metrics::percent;

/// The least event recall and precision of a good model, and of a usable one.
const GOOD: [f64; 2] = [0.9, 0.8];
const USABLE: [f64; 2] = [0.7, 0.5];
/// A class is weak below this average precision.
const WEAK: f64 = 0.7;
/// Fewer labelled actions than this say little.
const FEW: usize = 30;

pub fn verdict(Facts { scope, evaluation, .. }: &Facts) -> Markup {
    let events = &evaluation.events;
    let reaches = |[recall, precision]: [f64; 2]| {
        events.recall >= Some(recall) && events.precision >= Some(precision)
    };
    let named = |is: &dyn Fn(Option<f64>) -> bool| {
        listed(evaluation.classes.iter().filter(|class| is(class.ap)).map(|class| &class.name))
    };
    let (weak, untested) = (named(&|ap| ap.is_some_and(|ap| ap < WEAK)), named(&|ap| ap.is_none()));
    let (grade, headline) = match () {
        () if scope.seen_in_training > 0 || events.labelled == 0 => {
            ("fair", "No verdict: this is not a fair test.")
        }
        () if reaches(GOOD) && weak.is_empty() && untested.is_empty() => {
            ("good", "Good on this data.")
        }
        () if reaches(USABLE) => ("fair", "Usable, with weak points."),
        () => ("poor", "Not good enough to act on."),
    };
    let [low, high] = events.false_alarms_per_hour_ci95;
    html! {
        section .verdict .(grade) {
            h2 { (headline) }
            p {
                "It finds " (events.hits) " of " (events.labelled) " actions"
                @if let Some(delay) = events.median_delay_s { ", typically " (format!("{delay:.1}")) " s after they begin" }
                ". It raises " (format!("{:.1}", events.false_alarms_per_hour)) " false alarms an hour (95% interval "
                (format!("{low:.1} to {high:.1}")) ")."
            }
            ul {
                @if scope.seen_in_training > 0 { li { "The model has seen " (scope.seen_in_training) " of these recordings, so the scores flatter it." } }
                @if !weak.is_empty() { li { "Weak classes, which need more or cleaner labels: " (weak) "." } }
                @if !untested.is_empty() { li { "Not tested, since this data has none: " (untested) "." } }
                @if events.labelled < FEW { li { "So few actions make every figure here rough." } }
                @if evaluation.ece > 0.05 { li { "Its confidence is off by " (percent(evaluation.ece)) " points on average." } }
                @if evaluation.flagged > 0.05 { li { (percent(evaluation.flagged)) "% of frames are abnormal or unhealthy: this data is unlike the training data." } }
            }
            p .hint {
                "Good means at least " (percent(GOOD[0])) "% of actions found, " (percent(GOOD[1])) "% of starts right, and every class above "
                (percent(WEAK)) " AP. Whether that is enough depends on what a miss or a false alarm costs you."
            }
        }
    }
}
