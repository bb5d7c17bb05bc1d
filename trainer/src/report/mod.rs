//! One self-contained HTML page about a model's results. It has no script, and `maud` escapes every
//! name that comes from a user's files.

mod mask;
pub mod plot;
mod timeline;
mod verdict;

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use onset::Bundle;

use crate::data::Dataset;
use crate::eval::Scope;
use crate::metrics::events::EventScores;
use crate::metrics::{Evaluation, percent};
use crate::scores::Scores;
use plot::{Axis, Series, colour, plot};

pub struct Facts<'a> {
    pub title: &'a str,
    pub bundle: &'a Bundle,
    pub data: &'a Dataset,
    pub scope: &'a Scope,
    pub scores: &'a [Scores<'a>],
    pub evaluation: &'a Evaluation,
}

pub fn page(facts: &Facts) -> Result<String> {
    let Facts { title, scope, evaluation, .. } = facts;
    let figures = [
        (percent(evaluation.map), "mAP"),
        (percent(evaluation.mcap), "mcAP"),
        (percent(evaluation.events.recall), "% of actions found"),
        (percent(evaluation.events.precision), "% of starts right"),
        (format!("{:.3}", evaluation.ece), "calibration error"),
        (percent(evaluation.flagged), "% of frames flagged"),
    ];
    let unseen = evaluation
        .unseen
        .as_ref()
        .map(|unseen| (percent(unseen.auroc_epistemic), "AUROC for unseen actions"));
    let mistakes = facts.mistakes();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (title) }
                p .hint { (scope.recordings) " recordings (" (scope.split) "), " (evaluation.frames) " frames" }
                (verdict::verdict(facts))
                .row { @for (value, name) in figures.into_iter().chain(unseen) { .figure { b { (value) } (name) } } }
                h2 { "Classes" }
                .wide { (classes(facts)) }
                .row { (plots(facts)) }
                h2 { "Timelines" }
                p .hint { "The recordings with the worst mistakes. Epistemic uncertainty is on a log scale, and abnormal above the dashed line." }
                (timeline::timelines(facts, &mistakes))
                h2 { "Worst mistakes" }
                .wide { (timeline::mistakes(facts, &mistakes)) }
                h2 { "Confusion" }
                p .hint { "Percent of each labelled class's frames (rows), by likeliest class (columns)." }
                .wide { (confusion(facts)) }
                h2 { "The mask, by channel and lag" }
                (mask::mask(facts)?)
            }
        }
    };
    Ok(page.into_string())
}

impl Facts<'_> {
    fn colour_of(&self, name: &str) -> String {
        colour(self.data.classes.names.iter().position(|class| class == name).unwrap_or(0))
    }
}

fn classes(facts: &Facts) -> Markup {
    let Evaluation { classes, events, argmax_events, map, .. } = facts.evaluation;
    let cells = |events: &EventScores| {
        html! {
            td { (events.labelled) } td { (percent(events.recall)) } td { (percent(events.precision)) } td { (events.false_alarms) }
            td { (events.median_delay_s.map_or("-".into(), |delay| format!("{delay:.1}"))) } td { (percent(events.segment_f1)) }
        }
    };
    html! {
        table {
            tr { th .text { "Class" } @for title in ["Frames", "AP", "Actions", "Recall", "Precision", "False alarms", "Delay (s)", "Segment F1"] { th { (title) } } }
            @for class in classes {
                tr {
                    td .text { span .swatch style={ "background:" (facts.colour_of(&class.name)) } {} (class.name) }
                    td { (class.frames) } td { (percent(class.ap)) } (cells(&class.events))
                }
            }
            tr { th .text { "All" } td {} td { (percent(*map)) } (cells(events)) }
            tr .hint { td .text { "Per-frame argmax" } td {} td {} (cells(argmax_events)) }
        }
    }
}

fn plots(facts: &Facts) -> Markup {
    let Evaluation { classes, reliability, .. } = facts.evaluation;
    let curves = classes.iter().map(|class| Series {
        name: &class.name,
        colour: facts.colour_of(&class.name),
        points: class.curve.clone(),
        marked: false,
    });
    let bins = reliability
        .iter()
        .filter(|bin| bin.frames >= 10)
        .map(|bin| [bin.confidence, bin.right].map(|sum| sum / bin.frames as f64));
    let reliability = [
        Series {
            name: "perfect",
            colour: "#bbb".into(),
            points: vec![[0.0; 2], [1.0; 2]],
            marked: false,
        },
        Series {
            name: "bins of 10 frames or more",
            colour: colour(0),
            points: bins.collect(),
            marked: true,
        },
    ];
    let unit = |title| Axis::linear(title, 0.0, 1.0);
    html! {
        div { h2 { "Precision and recall, per frame" } (plot(&unit("recall"), &unit("precision"), &curves.collect::<Vec<_>>())) }
        div { h2 { "Reliability" } (plot(&unit("confidence"), &unit("share that is right"), &reliability)) }
    }
}

fn confusion(facts: &Facts) -> Markup {
    let names = &facts.data.classes.names;
    html! {
        table {
            tr { td {} @for name in names { th .turned { (name) } } }
            @for (name, row) in names.iter().zip(&facts.evaluation.confusion) {
                tr {
                    td .text { (name) }
                    @for &frames in row {
                        @let share = frames as f64 / row.iter().sum::<usize>().max(1) as f64;
                        @if frames == 0 { td {} } @else {
                            td title={ (frames) " frames" } style=(format!("background:rgb(70 140 200/{:.2})", 0.7 * share.sqrt())) { (format!("{:.0}", 100.0 * share)) }
                        }
                    }
                }
            }
        }
    }
}
