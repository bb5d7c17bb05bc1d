//! Line plots as SVG.

use maud::{Markup, html};

const SIZE: [f64; 2] = [420.0, 320.0];
/// Left, top, right and bottom.
const FRAME: [f64; 4] = [48.0, 12.0, 400.0, 274.0];

/// The colour of a class or series. Neighbours are far apart in hue.
pub fn colour(index: usize) -> String {
    format!("hsl({:.0} 65% {}%)", (210.0 + 137.5 * index as f64) % 360.0, [42, 55, 32][index % 3])
}

/// The `points` attribute of a polyline.
pub fn points(points: impl Iterator<Item = [f64; 2]>) -> String {
    points.map(|[x, y]| format!("{x:.1},{y:.1}")).collect::<Vec<_>>().join(" ")
}

pub struct Axis<'a> {
    pub title: &'a str,
    /// Values with their labels. The first and last are the axis's ends.
    pub ticks: Vec<(f64, String)>,
}

impl<'a> Axis<'a> {
    /// Five equal steps.
    pub fn linear(title: &'a str, low: f64, high: f64) -> Self {
        let tick = |step: u32| low + (high - low) * f64::from(step) / 5.0;
        Self {
            title,
            ticks: (0..=5)
                .map(|step| (tick(step), ((tick(step) * 100.0).round() / 100.0).to_string()))
                .collect(),
        }
    }

    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        let (low, high) = (self.ticks[0].0, self.ticks[self.ticks.len() - 1].0);
        from + (to - from) * (value - low) / (high - low)
    }
}

pub struct Series<'a> {
    pub name: &'a str,
    pub colour: String,
    pub points: Vec<[f64; 2]>,
    /// Whether each point is marked and the series is named in the plot.
    pub marked: bool,
}

pub fn plot(x: &Axis, y: &Axis, series: &[Series]) -> Markup {
    let [left, top, right, bottom] = FRAME;
    let place = |&[a, b]: &[f64; 2]| {
        [x.place(a, left, right), y.place(b, bottom, top)].map(|at| (at * 10.0).round() / 10.0)
    };
    html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (SIZE[0]) " " (SIZE[1]) } width=(SIZE[0]) font-family="sans-serif" font-size="11" fill="#333" role="img" {
            title { (y.title) " against " (x.title) }
            rect width="100%" height="100%" fill="white" {}
            @for (value, label) in x.ticks.iter().filter(|tick| !tick.1.is_empty()) {
                @let at = x.place(*value, left, right);
                line x1=(at) x2=(at) y1=(top) y2=(bottom) stroke="#e6e6e6" {}
                text x=(at) y=(bottom + 15.0) text-anchor="middle" { (label) }
            }
            @for (value, label) in &y.ticks {
                @let at = y.place(*value, bottom, top);
                line x1=(left) x2=(right) y1=(at) y2=(at) stroke="#e6e6e6" {}
                text x=(left - 6.0) y=(at + 4.0) text-anchor="end" { (label) }
            }
            text x=((left + right) / 2.0) y=(SIZE[1] - 10.0) text-anchor="middle" { (x.title) }
            text transform={ "translate(12 " ((top + bottom) / 2.0) ") rotate(-90)" } text-anchor="middle" { (y.title) }
            @for line in series {
                polyline points=(points(line.points.iter().map(place))) fill="none" stroke=(line.colour) stroke-width="1.6" { title { (line.name) } }
            }
            @for (row, line) in series.iter().filter(|line| line.marked).enumerate() {
                @for [cx, cy] in line.points.iter().map(place) { circle cx=(cx) cy=(cy) r="3" fill=(line.colour) {} }
                text x=(right - 6.0) y=(bottom - 8.0 - 14.0 * row as f64) text-anchor="end" fill=(line.colour) { (line.name) }
            }
        }
    }
}
