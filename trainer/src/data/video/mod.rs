//! Recordings with a video: the recipe's `[video]`, and which files those are.

#[cfg(feature = "video")]
mod cache;
#[cfg_attr(not(feature = "video"), path = "absent.rs")]
mod footage;
#[cfg(feature = "video")]
mod hub;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use onset::{CAMERA, Channel, Manifest, VIDEO_ENDINGS, is_video};
use onset_io::{FileRule, Pattern, listing};
use serde::Deserialize;

use super::{Recipe, logs};
pub use footage::Footage;

pub const USUAL_BACKBONE: &str = "timm/resnet18.a1_in1k";

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VideoRules {
    /// A folder, a model on Hugging Face, or `none`.
    pub backbone: String,
    /// Whether the backbone sees the centre, as it was trained to, and not the whole picture.
    pub crop: bool,
    pub motion: bool,
    /// Seconds without a picture after which the camera is stale, and with one after which it is frozen.
    pub timeout: Option<f64>,
    pub frozen_after: Option<f64>,
    /// Where features are kept.
    pub cache: Option<PathBuf>,
}

impl Default for VideoRules {
    fn default() -> Self {
        let backbone = USUAL_BACKBONE.into();
        Self { backbone, crop: true, motion: true, timeout: None, frozen_after: None, cache: None }
    }
}

/// `rules` with one for videos, if the recordings have those; or else with none.
///
/// Videos are read if the model has a camera, or the recipe asks for them. Without either, they are
/// read if there are no other recordings, or in a build for video if those share their names.
pub fn complete(
    recipe: &Recipe,
    model: Option<&Manifest>,
    mut rules: Vec<FileRule>,
) -> Result<Vec<FileRule>> {
    let (videos, others): (Vec<_>, Vec<_>) =
        listing::files(&recipe.root)?.into_iter().partition(|file| is_video(file.as_ref()));
    let is_stated =
        rules.iter().any(|rule| videos.iter().any(|video| rule.pattern.blanks(video).is_some()));
    if is_stated && model.is_some_and(|model| !model.features.has_camera()) {
        rules.retain(|rule| videos.iter().all(|video| rule.pattern.blanks(video).is_none()));
    }
    let is_asked_for = model.map(|model| model.features.has_camera());
    let is_asked_for = is_asked_for.or(recipe.video.as_ref().map(|_| true));
    let is_asked_for = is_asked_for.or((recipe.is_written && !rules.is_empty()).then_some(false));
    if is_stated || is_asked_for == Some(false) || (videos.is_empty() && is_asked_for.is_none()) {
        return Ok(rules);
    }
    ensure!(
        !videos.is_empty(),
        "{}: it holds no videos ({})",
        recipe.root.display(),
        VIDEO_ENDINGS.join(", ")
    );

    let rule = rules.first().cloned().unwrap_or_default();
    let stem = |file: &String| Path::new(file).with_extension("");
    let stems: BTreeSet<_> = videos.iter().map(stem).collect();
    let recordings = others.iter().filter(|file| logs::is_readable(&recipe.root, file, &rule));
    let paired: Vec<bool> = recordings.map(|file| stems.contains(&stem(file))).collect();
    let has_sensors = model.map_or(paired.contains(&true), |model| model.channels.len() > 1);
    if is_asked_for.is_none() && !paired.is_empty() && !(has_sensors && cfg!(feature = "video")) {
        return Ok(rules);
    }
    if has_sensors && rules.is_empty() {
        rules.push(rule);
    } else if !has_sensors && (model.is_some() || !recipe.is_written) {
        rules.clear();
    }
    let pattern = format!("**/*.{{{}}}", VIDEO_ENDINGS.join(","));
    rules.push(FileRule {
        pattern: Pattern::try_from(pattern).expect("a valid pattern"),
        ..FileRule::default()
    });
    Ok(rules)
}

/// The camera's channel, for frames at this rate.
pub fn channel(recipe: &Recipe, fps: f64) -> Result<Channel> {
    let (usual, timeout) =
        (Channel::periodic(CAMERA, fps), recipe.video.as_ref().and_then(|rules| rules.timeout));
    ensure!(timeout.is_none_or(|timeout| timeout > 0.0), "video.timeout must be positive");
    Ok(Channel { timeout: timeout.or(usual.timeout.map(|usual| usual.max(1.0))), ..usual })
}
