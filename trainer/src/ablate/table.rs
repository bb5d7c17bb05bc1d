//! The results of `ablate`, as a Markdown table and as plots.

use serde::Serialize;

use super::studies::Study;
use crate::metrics::percent;
use crate::report::plot::{Axis, Series, colour, plot};

/// Means over the seeds.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub map: f64,
    /// The lowest and the highest seed's mAP.
    pub map_range: [f64; 2],
    /// With the mounting turned, if there are triples to turn, and with dropouts.
    pub map_turned: Option<f64>,
    pub map_dropouts: f64,
    pub ece: f64,
    /// Whether the runtime cannot run this variant.
    pub scored_in_trainer: bool,
}

#[derive(Serialize)]
pub struct Row {
    pub study: Study,
    pub variant: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

pub fn markdown(rows: &[Row]) -> String {
    let mut table = String::from(
        "| Study | Variant | mAP | Range | Turned mount | Dropouts | Calibration error |\n|---|---|--:|--:|--:|--:|--:|\n",
    );
    for Row { study, variant, outcome } in rows {
        let (study, mark, ece) =
            (study.name(), if outcome.scored_in_trainer { " †" } else { "" }, outcome.ece);
        let ([map, dropouts], [low, high]) =
            ([outcome.map, outcome.map_dropouts].map(percent), outcome.map_range.map(percent));
        table += &format!(
            "| {study} | {variant}{mark} | {map} | {low}–{high} | {} | {dropouts} | {ece:.3} |\n",
            percent(outcome.map_turned)
        );
    }
    if rows.iter().any(|row| row.outcome.scored_in_trainer) {
        table += "\n† Scored in the trainer, since the runtime cannot run it.\n";
    }
    table
}

/// The plot of one study's rows.
pub fn svg(rows: &[Row]) -> String {
    type Figure = fn(&Outcome) -> Option<f64>;
    let figures: [(&str, Figure); 3] = [
        ("dropouts", |o| Some(o.map_dropouts)),
        ("turned mount", |o| o.map_turned),
        ("clean", |o| Some(o.map)),
    ];
    let line = |(index, (name, figure)): (usize, (&'static str, Figure))| {
        let points: Vec<_> = rows
            .iter()
            .zip(0..)
            .filter_map(|(row, x)| Some([f64::from(x), 100.0 * figure(&row.outcome)?]))
            .collect();
        (!points.is_empty()).then(|| Series {
            name,
            colour: colour(2 - index),
            points,
            marked: true,
        })
    };
    let series: Vec<_> = figures.into_iter().enumerate().filter_map(line).collect();
    let lowest = series
        .iter()
        .flat_map(|line| &line.points)
        .fold(100.0, |lowest, point| point[1].min(lowest));
    let variants = rows.iter().zip(0..).map(|(row, x)| (f64::from(x), row.variant.clone()));
    let ticks = [(-0.5, String::new())]
        .into_iter()
        .chain(variants)
        .chain([(rows.len() as f64 - 0.5, String::new())])
        .collect();
    plot(
        &Axis { title: &rows[0].study.name(), ticks },
        &Axis::linear("mAP", ((lowest / 5.0).floor() * 5.0 - 10.0).max(0.0), 100.0),
        &series,
    )
    .into_string()
}
