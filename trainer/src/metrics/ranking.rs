//! Scores of a ranking. Tied scores share a threshold, as in scikit-learn.

/// The counts of positives and negatives at or above each distinct score, highest first.
pub struct Ranking(Vec<[f64; 2]>);

impl Ranking {
    pub fn new(scored: impl IntoIterator<Item = (f32, bool)>) -> Self {
        let mut scored: Vec<(f32, bool)> = scored.into_iter().collect();
        // The stable sort is quick on input that is mostly in order already.
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut counts = [0.0; 2];
        let at_threshold = |tied: &[(f32, bool)]| {
            tied.iter().for_each(|&(_, positive)| counts[usize::from(!positive)] += 1.0);
            counts
        };
        Self(scored.chunk_by(|a, b| a.0 == b.0).map(at_threshold).collect())
    }

    fn totals(&self) -> [f64; 2] {
        self.0.last().copied().unwrap_or_default()
    }

    /// The mean over positives of TP / (TP + FP/w). `None` if there are none.
    fn weighted_precision(&self, w: f64) -> Option<f64> {
        let ([positives, _], mut before) = (self.totals(), 0.0);
        let term = |&[hits, misses]: &[f64; 2]| {
            (hits - std::mem::replace(&mut before, hits)) * hits / (hits + misses / w)
        };
        (positives > 0.0).then(|| self.0.iter().map(term).sum::<f64>() / positives)
    }

    pub fn average_precision(&self) -> Option<f64> {
        self.weighted_precision(1.0)
    }

    /// Average precision as if positives and negatives were equally many (De Geest et al., 2016).
    pub fn calibrated_average_precision(&self) -> Option<f64> {
        let [positives, negatives] = self.totals();
        self.weighted_precision(negatives.max(1.0) / positives)
    }

    /// The area under the ROC curve. `None` without both positives and negatives.
    pub fn auroc(&self) -> Option<f64> {
        let ([positives, negatives], mut before) = (self.totals(), [0.0; 2]);
        let trapezium = |&now: &[f64; 2]| {
            let before = std::mem::replace(&mut before, now);
            (now[1] - before[1]) * (now[0] + before[0]) / 2.0
        };
        (positives * negatives > 0.0)
            .then(|| self.0.iter().map(trapezium).sum::<f64>() / (positives * negatives))
    }

    /// Recall and precision, at the first threshold to reach each hundredth of recall.
    pub fn curve(&self) -> Vec<[f64; 2]> {
        let [positives, _] = self.totals();
        let point = |hundredth: u32| {
            let reached = self.0.partition_point(|counts| {
                counts[0] < (f64::from(hundredth) / 100.0 * positives).max(1.0)
            });
            self.0
                .get(reached)
                .map(|[hits, misses]| [f64::from(hundredth) / 100.0, hits / (hits + misses)])
        };
        (0..=100).filter_map(point).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are scikit-learn's `average_precision_score` (for the calibrated one, with
    /// negatives weighted by positives/negatives) and `roc_auc_score`.
    #[test]
    fn scores_match_scikit_learn_with_ties() {
        let ranking = Ranking::new((0..500).map(|n| {
            let positive = n * n % 7 == 1;
            ((n * 37 % 23 + if positive { 6 } else { 0 }) as f32, positive)
        }));
        assert!((ranking.average_precision().unwrap() - 0.595_574_241_393_145).abs() < 1e-12);
        assert!(
            (ranking.calibrated_average_precision().unwrap() - 0.752_114_940_637_718).abs() < 1e-12
        );
        assert!((ranking.auroc().unwrap() - 0.733_648_704_236_940).abs() < 1e-12);
    }

    #[test]
    fn a_class_without_positives_has_no_score() {
        let ranking = Ranking::new([(0.3, false)]);
        assert_eq!((ranking.average_precision(), ranking.auroc()), (None, None));
    }
}
