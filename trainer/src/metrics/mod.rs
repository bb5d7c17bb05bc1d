//! The scores of a model, as the field computes them: on all frames pooled, with no look ahead.

mod deletion;
pub mod events;
mod ranking;
mod text;

use onset::Thresholds;
use onset::events::likeliest;
use rayon::prelude::*;
use serde::Serialize;

use crate::data::{Dataset, Label};
use crate::scores::Scores;
pub use deletion::Deletion;
use events::{EventScores, Segment, Tally};
pub use ranking::Ranking;
pub use text::percent;

const CALIBRATION_BINS: usize = 15;
const PORTIONS: usize = 10;

/// Shares and precisions are between 0 and 1.
#[derive(Clone, Debug, Serialize)]
pub struct Evaluation {
    /// Frames with a label that is scored.
    pub frames: usize,
    pub map: Option<f64>,
    pub mcap: Option<f64>,
    /// mcAP with the positives of each tenth of every action, and all negatives.
    pub mcap_by_portion: Vec<Option<f64>>,
    pub accuracy: f64,
    /// The expected calibration error of the likeliest class.
    pub ece: f64,
    /// The share of those frames that are abnormal or unhealthy.
    pub flagged: f64,
    pub unseen: Option<Unseen>,
    pub events: EventScores,
    /// The same for the runs of each frame's likeliest class.
    pub argmax_events: EventScores,
    pub classes: Vec<ClassScores>,
    /// Frames by labelled class, then by likeliest class.
    pub confusion: Vec<Vec<usize>>,
    #[serde(skip)]
    pub reliability: Vec<Bin>,
}

/// How well each uncertainty ranks the frames of unseen or ambiguous actions above the rest.
#[derive(Clone, Debug, Serialize)]
pub struct Unseen {
    pub frames: usize,
    pub auroc_total: f64,
    pub auroc_aleatoric: f64,
    pub auroc_epistemic: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct ClassScores {
    pub name: String,
    pub frames: usize,
    /// `None` for a class with no frames, which cannot be tested.
    pub ap: Option<f64>,
    pub cap: Option<f64>,
    pub events: EventScores,
    #[serde(skip)]
    pub curve: Vec<[f64; 2]>,
    #[serde(skip)]
    portions: Vec<Option<f64>>,
}

/// The frames whose confidence falls in one bin, with the sums of that and of their being right.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bin {
    pub frames: usize,
    pub confidence: f64,
    pub right: f64,
}

fn mean(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    let values: Vec<f64> = values.flatten().collect();
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// Every frame that is scored, with its classes.
fn scored<'a>(
    data: &'a Dataset,
    all: &'a [Scores],
) -> impl Iterator<Item = (&'a Scores<'a>, usize, &'a [usize])> {
    let frames =
        all.iter().flat_map(|scores| (0..scores.stretch.len()).map(move |frame| (scores, frame)));
    frames
        .map(|(scores, frame)| (scores, frame, data.classes.of(scores.stretch.labels[frame])))
        .filter(|frame| !frame.2.is_empty())
}

impl Evaluation {
    pub fn new(data: &Dataset, all: &[Scores], thresholds: &Thresholds) -> Self {
        let (count, background) = (data.classes.names.len(), data.classes.background());
        let (mut reliability, mut confusion, mut flagged) =
            (vec![Bin::default(); CALIBRATION_BINS], vec![vec![0; count]; count], 0);
        for (scores, frame, classes) in scored(data, all) {
            let class = likeliest(scores.p(frame));
            let (confidence, is_right) = (scores.p(frame)[class], classes.contains(&class));
            let bin = &mut reliability
                [((confidence * CALIBRATION_BINS as f64) as usize).min(CALIBRATION_BINS - 1)];
            *bin = Bin {
                frames: bin.frames + 1,
                confidence: bin.confidence + confidence,
                right: bin.right + f64::from(is_right),
            };
            confusion[if is_right { class } else { classes[0] }][class] += 1;
            flagged += usize::from(
                scores.epistemic(frame) > thresholds.abnormal || !scores.stretch.healthy[frame],
            );
        }
        let frames: usize = reliability.iter().map(|bin| bin.frames).sum();

        let truth: Vec<_> =
            all.iter().map(|scores| events::labelled(data, scores.stretch)).collect();
        let found: Vec<_> =
            all.iter().map(|scores| events::detected(scores, thresholds, background)).collect();
        let argmax: Vec<_> = all.iter().map(|scores| events::argmax(scores, background)).collect();
        let actions = (0..count).into_par_iter().filter(|&class| Some(class) != background);
        let classes: Vec<_> =
            actions.map(|class| ClassScores::new(data, all, class, &truth, &found)).collect();
        Self {
            frames,
            map: mean(classes.iter().map(|class| class.ap)),
            mcap: mean(classes.iter().map(|class| class.cap)),
            mcap_by_portion: (0..PORTIONS)
                .map(|portion| mean(classes.iter().map(|class| class.portions[portion])))
                .collect(),
            accuracy: reliability.iter().map(|bin| bin.right).sum::<f64>() / frames as f64,
            ece: reliability.iter().map(|bin| (bin.right - bin.confidence).abs()).sum::<f64>()
                / frames as f64,
            flagged: flagged as f64 / frames as f64,
            unseen: Unseen::new(all),
            events: tally(data, all, &truth, &found).scores(),
            argmax_events: tally(data, all, &truth, &argmax).scores(),
            classes,
            confusion,
            reliability,
        }
    }
}

/// What became of the detections `found` in each stretch.
pub fn tally(
    data: &Dataset,
    all: &[Scores],
    truth: &[Vec<Segment>],
    found: &[Vec<Segment>],
) -> Tally {
    let mut tally = Tally::default();
    for ((scores, truth), found) in all.iter().zip(truth).zip(found) {
        tally.add(data, scores.stretch, truth, found);
    }
    tally
}

impl ClassScores {
    fn new(
        data: &Dataset,
        all: &[Scores],
        class: usize,
        truth: &[Vec<Segment>],
        found: &[Vec<Segment>],
    ) -> Self {
        let only = |lists: &[Vec<Segment>]| -> Vec<Vec<Segment>> {
            lists
                .iter()
                .map(|list| list.iter().filter(|segment| segment.class == class).cloned().collect())
                .collect()
        };
        let (truth, found) = (only(truth), only(found));
        let frames = || {
            scored(data, all).map(|(scores, frame, classes)| {
                (scores.p(frame)[class] as f32, classes.contains(&class))
            })
        };
        let ranking = Ranking::new(frames());
        let mut negatives: Vec<_> = frames().filter(|frame| !frame.1).collect();
        negatives.sort_by(|a, b| b.0.total_cmp(&a.0));
        let portion = |portion: usize| {
            let actions = all.iter().zip(&truth).flat_map(|(scores, truth)| {
                truth.iter().map(move |action| (scores, &action.frames))
            });
            let positives = actions.flat_map(|(scores, frames)| {
                let within = frames.clone().filter(move |frame| {
                    (frame - frames.start) * PORTIONS / frames.len() == portion
                });
                within.map(move |frame| (scores.p(frame)[class] as f32, true))
            });
            Ranking::new(negatives.iter().copied().chain(positives)).calibrated_average_precision()
        };
        Self {
            name: data.classes.names[class].clone(),
            frames: frames().count() - negatives.len(),
            ap: ranking.average_precision(),
            cap: ranking.calibrated_average_precision(),
            events: tally(data, all, &truth, &found).scores(),
            curve: ranking.curve(),
            portions: (0..PORTIONS).map(portion).collect(),
        }
    }
}

impl Unseen {
    fn new(all: &[Scores]) -> Option<Self> {
        let frames = || {
            all.iter()
                .flat_map(|scores| scores.stretch.labels.iter().zip(&scores.uncertainties))
                .filter(|frame| *frame.0 != Label::IGNORED)
        };
        let auroc = |kind: usize| {
            Ranking::new(
                frames().map(|(&label, figures)| (figures[kind] as f32, label == Label::UNSEEN)),
            )
            .auroc()
        };
        let count = frames().filter(|frame| *frame.0 == Label::UNSEEN).count();
        Some(Self {
            frames: count,
            auroc_total: auroc(0)?,
            auroc_aleatoric: auroc(1)?,
            auroc_epistemic: auroc(2)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use onset::{Evidence, Kernel, with_isa};

    use super::*;
    use crate::data::example::noise;

    #[test]
    fn a_model_that_misses_each_beginning_scores_as_worked_out_by_hand() {
        let data = noise();
        let (mut scores, mut evidence) = (Scores::new(&data.stretches[0], 3), Evidence::new(3));
        for (frame, label) in data.stretches[0].labels.iter().enumerate() {
            // 0.8 for the right class, but for the background in the first fifth of an action.
            let likeliest = if frame % 25 < 5 { 0 } else { label.0 };
            let alpha = (0..3).map(|class| if class == likeliest { 8.0 } else { 1.0 });
            with_isa!(Kernel::best(), isa => evidence.set_alpha(isa, alpha));
            scores.push(&evidence);
        }
        let found = Evaluation::new(&data, &[scores], &Thresholds::usual(3));
        let is = |value: Option<f64>, expected: f64| (value.unwrap() - expected).abs() < 1e-9;
        assert!(is(Some(found.accuracy), 13.0 / 15.0) && is(Some(found.ece), 13.0 / 15.0 - 0.8));
        assert!(is(found.map, 0.8 + 0.2 / 3.0) && is(found.mcap, 0.8 + 0.2 / 2.0));
        assert!(
            found
                .mcap_by_portion
                .iter()
                .enumerate()
                .all(|(tenth, &mcap)| is(mcap, if tenth < 2 { 0.5 } else { 1.0 }))
        );
        assert_eq!(found.confusion, [[200, 0, 0], [40, 160, 0], [40, 0, 160]]);
    }
}
