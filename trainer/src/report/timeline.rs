//! Truth, detections, confidence and uncertainty over time, and the worst mistakes.

use maud::{Markup, html};
use onset::events::likeliest;
use onset::seconds;

use super::Facts;
use super::plot::{colour, points};
use crate::metrics::events::{self, Segment, Tally};
use crate::scores::Scores;

const TIMELINES: usize = 8;
const MISTAKES: usize = 20;
const WIDTH: f64 = 900.0;
/// The most frames in one timeline, so that each can still be seen.
const FRAMES: usize = 3000;

pub struct Mistake<'a> {
    scores: &'a Scores<'a>,
    segment: Segment,
    is_miss: bool,
    /// The summed probability that was wrongly given or withheld.
    size: f64,
}

impl Facts<'_> {
    fn segments(&self, scores: &Scores) -> [Vec<Segment>; 2] {
        let found = events::detected(
            scores,
            &self.bundle.manifest().thresholds,
            self.data.classes.background(),
        );
        [events::labelled(self.data, scores.stretch), found]
    }

    /// The false alarms and misses, worst first.
    pub fn mistakes(&self) -> Vec<Mistake<'_>> {
        let mut mistakes = Vec::new();
        for scores in self.scores {
            let [truth, found] = self.segments(scores);
            for (segments, is_miss) in Tally::default()
                .add(self.data, scores.stretch, &truth, &found)
                .into_iter()
                .zip([false, true])
            {
                mistakes.extend(segments.into_iter().map(|segment| {
                    let is_there = |frame: usize| {
                        self.data.classes.of(scores.stretch.labels[frame]).contains(&segment.class)
                    };
                    let size = segment
                        .frames
                        .clone()
                        .map(|frame| {
                            (scores.p(frame)[segment.class] - f64::from(is_there(frame))).abs()
                        })
                        .sum();
                    Mistake { scores, segment: segment.clone(), is_miss, size }
                }));
            }
        }
        mistakes.sort_by(|a, b| b.size.total_cmp(&a.size));
        mistakes
    }
}

pub fn mistakes(facts: &Facts, mistakes: &[Mistake]) -> Markup {
    let names = &facts.data.classes.names;
    html! {
        @if mistakes.is_empty() { p { "None." } } @else {
            table {
                tr { th .text { "File" } th { "From (s)" } th { "To (s)" } th .text { "Mistake" } th .text { "Labelled" } th .text { "Likeliest" } }
                @for Mistake { scores, segment, is_miss, .. } in mistakes.iter().take(MISTAKES) {
                    @let (stretch, middle) = (scores.stretch, segment.frames.start + segment.frames.len() / 2);
                    tr {
                        td .text { (stretch.recording) }
                        @for frame in [segment.frames.start, segment.frames.end - 1] { td { (format!("{:.1}", seconds(stretch.times[frame]))) } }
                        td .text { @if *is_miss { "missed " } @else { "false " } (names[segment.class]) }
                        td .text { (facts.data.classes.of(stretch.labels[middle]).first().map_or("-", |&class| &names[class])) }
                        td .text { (names[likeliest(scores.p(middle))]) }
                    }
                }
            }
        }
    }
}

/// The stretches with the worst mistakes, each around its worst.
pub fn timelines(facts: &Facts, mistakes: &[Mistake]) -> Markup {
    let worst = mistakes.iter().map(|mistake| (mistake.scores, mistake.segment.frames.start));
    let mut shown: Vec<(&Scores, usize)> = Vec::new();
    for (scores, frame) in worst.chain(facts.scores.iter().map(|scores| (scores, 0))) {
        if shown.len() < TIMELINES && !shown.iter().any(|other| std::ptr::eq(other.0, scores)) {
            shown.push((scores, frame));
        }
    }
    html! { @for (scores, frame) in shown { (timeline(facts, scores, frame)) } }
}

fn timeline(facts: &Facts, scores: &Scores, around: usize) -> Markup {
    let (stretch, abnormal) = (scores.stretch, facts.bundle.manifest().thresholds.abnormal);
    let length = stretch.len().min(FRAMES);
    let first = around.saturating_sub(length / 2).min(stretch.len() - length);
    let x = |frame: usize| {
        (10.0 * WIDTH * (frame.clamp(first, first + length) - first) as f64 / length as f64).round()
            / 10.0
    };
    let line = |top: f64, height: &dyn Fn(usize) -> f64| {
        points(
            (first..first + length)
                .map(|frame| [x(frame), top + 36.0 * (1.0 - height(frame).clamp(0.0, 1.0))]),
        )
    };
    html! {
        h3 { (stretch.recording) }
        svg .timeline viewBox="-76 0 986 140" role="img" {
            @for (label, y) in [("labelled", 11), ("detected", 28), ("confidence", 60), ("epistemic", 104)] { text x="-6" y=(y) text-anchor="end" { (label) } }
            @for (segments, y) in facts.segments(scores).iter().zip([0, 17]) {
                rect y=(y) width=(WIDTH) height="14" fill="#f1f1f1" {}
                @for Segment { class, frames } in segments.iter().filter(|s| x(s.frames.end) > x(s.frames.start)) {
                    rect x=(x(frames.start)) y=(y) width=(format!("{:.1}", x(frames.end) - x(frames.start))) height="14" fill=(colour(*class)) {
                        title { (facts.data.classes.names[*class]) }
                    }
                }
            }
            polyline points=(line(38.0, &|frame| scores.p(frame)[likeliest(scores.p(frame))])) stroke="#24527a" {}
            line x2=(WIDTH) y1="91" y2="91" stroke="#c0392b" stroke-dasharray="3 3" { title { "abnormal above this line" } }
            polyline points=(line(82.0, &|frame| 0.75 + (scores.epistemic(frame) / abnormal).ln() / 8.0)) stroke="#8a5a00" {}
            @for step in 0..=6 {
                @let frame = first + (length - 1) * step / 6;
                text x=(x(frame)) y="134" text-anchor=(if step == 6 { "end" } else { "start" }) { (format!("{:.0} s", seconds(stretch.times[frame]))) }
            }
        }
    }
}
