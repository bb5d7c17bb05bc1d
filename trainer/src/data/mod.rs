//! Labelled data, from a folder or a recipe to stretches of frames.

mod arrays;
mod catalogue;
mod channels;
mod classes;
pub mod draft;
#[cfg(test)]
pub mod example;
mod label_file;
mod labels;
mod logs;
mod ranges;
mod recipe;
mod recordings;
mod split;
mod stretch;
mod summary;
mod survey;
mod video;
mod workbook;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use anyhow::{Result, ensure};
use onset::features::{Extractor, Features};
use onset::framer::Framing;
use onset::{Bundle, Channel, Kernel};
use onset_io::Reading;
use onset_io::csv::key;

pub use classes::{Classes, Label};
pub use logs::VehicleFiles;
pub use recipe::{Backbone, LabelRules, Recipe};
pub use stretch::{Content, Part, Stretch};
pub use video::Footage;

/// What the user should know about their data.
pub type Notes = Vec<String>;

#[derive(Clone, Debug)]
pub struct Dataset {
    pub classes: Classes,
    pub channels: Vec<Channel>,
    pub framing: Framing,
    pub features: Features,
    /// How the files were read, unless they were arrays.
    pub reading: Option<Reading>,
    /// The videos' backbone, if the recordings have videos.
    pub footage: Option<Arc<Footage>>,
    pub stretches: Vec<Stretch>,
    /// The distinct faults of the channels, as in `speed stale`.
    pub faults: BTreeSet<String>,
    pub notes: Notes,
}

impl Dataset {
    /// Reads the data as `model` sees it. Only the parts that the recipe or the folders state are set.
    pub fn for_model(recipe: &Recipe, model: &Bundle) -> Result<Self> {
        Self::read(recipe, Some(model))
    }

    /// Reads the data, divides it, and fits the channels' scales to the training part.
    pub fn for_training(recipe: &Recipe) -> Result<Self> {
        Self::read(recipe, None)?.divided(recipe)
    }

    /// As [`Dataset::for_training`], but videos stay whole, and need no labels.
    pub fn for_extraction(recipe: &Recipe) -> Result<Self> {
        let mut data = Self::read(&Recipe { videos_need_no_labels: true, ..recipe.clone() }, None)?;
        if data.footage.is_none() {
            return data.divided(recipe);
        }
        data.stretches
            .iter_mut()
            .for_each(|stretch| stretch.part = stretch.part.or(Some(Part::Train)));
        ranges::fit(&mut data);
        Ok(data)
    }

    fn divided(self, recipe: &Recipe) -> Result<Self> {
        let (mut data, origin) = (self, recipe.origin.display());
        let present: Vec<_> = (data.classes.names.iter().zip(data.class_frames(None)))
            .filter(|class| class.1 > 0)
            .collect();
        ensure!(
            present.len() > 1,
            "{origin}: only one class ({}); training needs two, or one and background",
            listed(present.iter().map(|class| class.0))
        );
        let is_healthy = data.stretches.iter().any(|stretch| stretch.healthy.contains(&true));
        ensure!(is_healthy, "{origin}: no frame is healthy; {}", listed(&data.faults));
        data.stretches = split::complete(
            std::mem::take(&mut data.stretches),
            &data.classes,
            recipe.split.group.is_some(),
            &mut data.notes,
        );
        if !recipe.labels.unseen.is_empty() {
            data.cut_out_unseen();
        }
        data.keep_trained_classes();
        ensure!(
            data.classes.names.len() > 1,
            "{origin}: the training part has only one class ({})",
            listed(&data.classes.names)
        );
        let validated: usize = data.class_frames(Some(Part::Validation)).iter().sum();
        ensure!(validated > 0, "{origin}: too few labelled frames to hold any out for validation");
        ranges::fit(&mut data);
        Ok(data)
    }

    fn read(recipe: &Recipe, model: Option<&Bundle>) -> Result<Self> {
        let mut data = if arrays::applies(recipe) {
            arrays::load(recipe, model.map(Bundle::manifest), Notes::new())?
        } else {
            recordings::load(recipe, model, Notes::new())?
        };
        for stretch in &mut data.stretches {
            stretch.origin = (stretch.fingerprint()?, 0);
        }
        ensure!(
            !data.stretches.is_empty(),
            "{}: no recording is as long as one frame",
            recipe.origin.display()
        );
        Ok(data)
    }

    fn cut_out_unseen(&mut self) {
        let cut = |stretch: &Stretch| {
            let runs = stretch.runs(|frame| {
                stretch.part == Some(Part::Test) || stretch.labels[frame] != Label::UNSEEN
            });
            runs.into_iter().filter(|run| run.1).map(|run| stretch.slice(run.0)).collect::<Vec<_>>()
        };
        self.stretches = self.stretches.iter().flat_map(cut).collect();
    }

    /// A class with no training frames cannot be learnt, so its other frames become unseen.
    fn keep_trained_classes(&mut self) {
        let keep: Vec<bool> =
            self.class_frames(Some(Part::Train)).iter().map(|&frames| frames > 0).collect();
        let lost = (0..keep.len())
            .filter(|&class| !keep[class] && Some(class) != self.classes.background());
        let lost: Vec<_> = lost.map(|class| &self.classes.names[class]).collect();
        if !lost.is_empty() {
            self.notes.push(format!(
                "these classes have no healthy training frames, so the model leaves them out: {}",
                listed(lost)
            ));
        }
        let relabel = self.classes.retain(&keep);
        for stretch in &mut self.stretches {
            stretch.labels.iter_mut().for_each(|label| *label = relabel(*label));
            if let Content::Samples { labels, .. } = &mut stretch.content {
                labels.iter_mut().for_each(|label| *label = relabel(*label));
            }
        }
    }

    pub fn part(&self, part: Part) -> Vec<&Stretch> {
        self.stretches.iter().filter(|stretch| stretch.part == Some(part)).collect()
    }

    /// The frames of each class in one part, or in all. Unhealthy frames are not trained on.
    pub fn class_frames(&self, part: Option<Part>) -> Vec<usize> {
        let mut frames = vec![0; self.classes.names.len()];
        for stretch in
            self.stretches.iter().filter(|stretch| part.is_none() || stretch.part == part)
        {
            let counted = stretch
                .labels
                .iter()
                .zip(&stretch.healthy)
                .filter(|frame| *frame.1 || part != Some(Part::Train));
            counted
                .flat_map(|frame| self.classes.of(*frame.0))
                .for_each(|&class| frames[class] += 1);
        }
        frames
    }

    pub fn feature_count(&self) -> usize {
        self.features.count(&self.channels)
    }

    pub fn extractor(&self) -> Extractor {
        Extractor::new(&self.features, &self.channels, self.framing.slots, Kernel::best())
    }

    /// Passes the frames' features to `each`, a few hundred at a time, with the first one's position.
    pub fn each_block(
        &self,
        stretch: &Stretch,
        mut each: impl FnMut(usize, Vec<f32>),
    ) -> Result<()> {
        const BLOCK: usize = 10 * onset::student::LONGEST_BURST;
        let (mut extractor, count) = (self.extractor(), self.feature_count());
        for first in (0..stretch.len()).step_by(BLOCK) {
            each(
                first,
                stretch.features(first..stretch.len().min(first + BLOCK), &mut extractor, count)?,
            );
        }
        Ok(())
    }

    /// Passes each frame's position and features to `each`.
    pub fn each_frame(&self, stretch: &Stretch, mut each: impl FnMut(usize, &[f32])) -> Result<()> {
        self.each_block(stretch, |first, features| {
            let frames = (first..).zip(features.chunks(self.feature_count()));
            frames.for_each(|(frame, features)| each(frame, features));
        })
    }
}

/// Whether two names are one to a person: case, spacing and a number's leading zeros aside.
fn same_name(a: &str, b: &str) -> bool {
    let signs = |name: &str| [name.trim().starts_with('-'), name.trim().ends_with('-')];
    match (a.trim().parse::<f64>(), b.trim().parse::<f64>()) {
        (Ok(a), Ok(b)) if a.is_finite() => a == b,
        _ => a == b || (key(a) == key(b) && signs(a) == signs(b)),
    }
}

/// The first few items, for a message.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 12;
    let items: Vec<String> =
        items.into_iter().map(|item| item.to_string().escape_debug().to_string()).collect();
    let more = if items.len() > SHOWN {
        format!(" and {} more", items.len() - SHOWN)
    } else {
        String::new()
    };
    items[..items.len().min(SHOWN)].join(", ") + &more
}
