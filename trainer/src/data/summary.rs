//! What `fit` found, for the user to check before it trains.

use std::collections::BTreeSet;
use std::fmt;

use onset::seconds;

use super::{Dataset, Part, listed};

impl fmt::Display for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = seconds(self.framing.period);
        writeln!(
            f,
            "Frames: {} a second, {} features",
            (1e4 / period).round() / 1e4,
            self.feature_count()
        )?;
        let streams =
            self.features.streams().iter().map(|(name, width)| format!("{name} ({width})"));
        if streams.len() > 0 {
            writeln!(f, "Streams: {}", listed(streams))?;
        }
        if let Some((_, triples)) = self.features.statistics() {
            self.write_channels(triples, f)?;
        }

        let width = self.classes.names.iter().map(|name| name.chars().count()).fold(12, usize::max);
        writeln!(f, "{:width$}  {:>10} {:>10} {:>10}", "", "train", "validation", "test")?;
        let recordings = |part| {
            self.part(part).iter().map(|stretch| &stretch.recording).collect::<BTreeSet<_>>().len()
        };
        let [train, validation, test] = Part::ALL.map(recordings);
        writeln!(f, "{:width$}  {train:10} {validation:10} {test:10}", "Recordings")?;
        writeln!(f, "Frames")?;
        let frames = Part::ALL.map(|part| self.class_frames(Some(part)));
        for (class, name) in self.classes.names.iter().enumerate() {
            let counts @ [a, b, c] = frames.each_ref().map(|frames| frames[class]);
            let mark = match counts {
                [_, 0, 0] if test > 0 => "  missing from validation and test: cannot be tested",
                [_, 0, _] => "  missing from validation",
                [_, _, 0] if test > 0 => "  missing from test: cannot be tested",
                _ => "",
            };
            writeln!(f, "  {name:width$}{a:10} {b:10} {c:10}{mark}")?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))
    }
}

impl Dataset {
    fn write_channels(&self, triples: &[[usize; 3]], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Channels, held at {:.1} Hz:",
            self.framing.slots as f64 / seconds(self.framing.period)
        )?;
        self.channels.iter().try_for_each(|channel| writeln!(f, "  {channel}"))?;
        for triple in triples {
            writeln!(
                f,
                "  triple: {}",
                listed(triple.map(|channel| &self.channels[channel].name))
            )?;
        }
        let (mut gaps, mut frames, mut recordings) = (0, 0, BTreeSet::new());
        for stretch in &self.stretches {
            for (run, _) in
                stretch.runs(|frame| stretch.healthy[frame]).into_iter().filter(|run| !run.1)
            {
                (gaps, frames) = (gaps + 1, frames + run.len());
                recordings.insert(&stretch.recording);
            }
        }
        match gaps {
            0 => writeln!(f, "Gaps and bad values: none"),
            _ => writeln!(
                f,
                "Gaps and bad values: {gaps} ({}), over {frames} frames that are not trained on, in {}",
                listed(&self.faults),
                listed(recordings)
            ),
        }
    }
}
