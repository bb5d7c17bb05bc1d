//! An evaluation as readable text.

use std::fmt;

use super::Evaluation;
use super::events::EventScores;

/// A share as a percentage with one decimal, or a dash.
pub fn percent(share: impl Into<Option<f64>>) -> String {
    share.into().map_or("-".into(), |share| format!("{:.1}", 100.0 * share))
}

impl fmt::Display for EventScores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            labelled,
            hits,
            false_alarms,
            false_alarms_per_hour: rate,
            false_alarms_per_hour_ci95: [low, high],
            ..
        } = self;
        write!(
            f,
            "{hits} of {labelled} found (recall {}, precision {}), ",
            percent(self.recall),
            percent(self.precision)
        )?;
        write!(
            f,
            "{false_alarms} false alarms ({rate:.1} an hour, 95% interval {low:.1} to {high:.1}), segment F1 {}",
            percent(self.segment_f1)
        )?;
        self.median_delay_s.map_or(Ok(()), |delay| write!(f, ", median delay {delay:.1} s"))
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.classes.iter().map(|class| class.name.chars().count()).fold(5, usize::max);
        writeln!(f, "{:width$}  frames     AP    cAP  actions  found  false alarms", "class")?;
        for class in &self.classes {
            let EventScores { labelled, hits, false_alarms, .. } = class.events;
            let (ap, cap, mark) = (
                percent(class.ap),
                percent(class.cap),
                if class.ap.is_none() { "  not tested" } else { "" },
            );
            writeln!(
                f,
                "{:width$} {:7} {ap:>6} {cap:>6} {labelled:8} {hits:6} {false_alarms:13}{mark}",
                class.name, class.frames
            )?;
        }
        writeln!(
            f,
            "mAP {}, mcAP {}, accuracy {} over {} frames",
            percent(self.map),
            percent(self.mcap),
            percent(self.accuracy),
            self.frames
        )?;
        writeln!(
            f,
            "mcAP by tenth of each action: {}",
            self.mcap_by_portion.iter().map(|&m| percent(m)).collect::<Vec<_>>().join(" ")
        )?;
        writeln!(
            f,
            "calibration error {:.3}; {}% of frames abnormal or unhealthy",
            self.ece,
            percent(self.flagged)
        )?;
        if let Some(unseen) = &self.unseen {
            let [epistemic, total, aleatoric] =
                [unseen.auroc_epistemic, unseen.auroc_total, unseen.auroc_aleatoric].map(percent);
            writeln!(
                f,
                "unseen actions ({} frames): AUROC {epistemic} epistemic, {total} total, {aleatoric} aleatoric",
                unseen.frames
            )?;
        }
        writeln!(f, "events: {}\nargmax: {}", self.events, self.argmax_events)
    }
}
