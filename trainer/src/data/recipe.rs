//! The TOML file that says how to read a data set.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use onset_io::{FileRule, TimeUnit, Vehicle};
use serde::{Deserialize, Deserializer, Serialize};

use super::logs::{self, VehicleFiles};
use super::video::VideoRules;
use crate::settings::Settings;

/// The recipe that a data folder may hold.
pub const FILE_NAME: &str = "recipe.toml";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    /// What the user named, for messages.
    #[serde(skip)]
    pub origin: PathBuf,
    /// The data folder, from the recipe's own. `$NAME` is an environment variable.
    pub root: PathBuf,
    /// Whether it comes from a file, and is not just a folder's defaults.
    #[serde(skip)]
    pub is_written: bool,
    pub fps: Option<f64>,
    /// The rate that channels are held onto.
    pub sample_rate: Option<f64>,
    pub files: Vec<FileRule>,
    /// From the recipe's folder, as `root` is.
    #[serde(deserialize_with = "one_or_more")]
    pub dbc: Vec<PathBuf>,
    pub profile: Option<PathBuf>,
    /// The profile and the DBCs, once they are read.
    #[serde(skip)]
    pub vehicle: Arc<Vehicle>,
    pub arrays: Option<ArrayRules>,
    pub video: Option<VideoRules>,
    #[serde(skip)]
    pub videos_need_no_labels: bool,
    pub channels: ChannelRules,
    pub channel: BTreeMap<String, ChannelRule>,
    pub labels: LabelRules,
    pub split: SplitRules,
    pub training: Settings,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChannelRules {
    pub r#use: Option<Vec<String>>,
    pub ignore: Vec<String>,
    pub triples: Option<Vec<[String; 3]>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChannelRule {
    pub unit: Option<String>,
    pub limits: Option<[f32; 2]>,
    pub optional: bool,
    pub on_change: Option<bool>,
    pub timeout: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LabelRules {
    pub column: Option<String>,
    /// Whether a recording's folder names its one class.
    pub folder: bool,
    #[serde(skip_serializing)]
    pub sheet: Option<SheetRule>,
    pub rename: BTreeMap<String, String>,
    /// Where labels overlap, the first of these wins.
    pub rank: Vec<String>,
    /// Classes whose frames feed the history, but no loss or score.
    pub ignore: Vec<String>,
    /// Classes that are cut out of training, and that `eval` expects to be abnormal.
    pub unseen: Vec<String>,
}

/// One sheet of intervals for all recordings.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SheetRule {
    pub path: PathBuf,
    /// The columns' names, if it has no header.
    pub columns: Option<Vec<String>>,
    /// The column that says which recording a row is for: by name, or by the blank of this name.
    pub recording: Option<String>,
    pub time_unit: Option<TimeUnit>,
    /// If set, `start` and `end` number the first and last of samples at this rate, ...
    pub rate: Option<f64>,
    /// ... counting from this.
    pub first_sample: i64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SplitRules {
    /// A blank of the file patterns, a column, or `folder`. Groups are held out whole.
    pub group: Option<String>,
    /// Recordings or groups, by name; `*` stands for any text.
    #[serde(deserialize_with = "names")]
    pub train: Option<Vec<String>>,
    #[serde(deserialize_with = "names")]
    pub validation: Option<Vec<String>>,
    #[serde(deserialize_with = "names")]
    pub test: Option<Vec<String>>,
}

/// The research layouts: a folder of `.npy` files for each stream, and one of targets.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ArrayRules {
    pub streams: Option<Vec<String>>,
    pub targets: Option<String>,
    /// `data_info.json`, and the data set's key in it.
    pub info: Option<PathBuf>,
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Backbone {
    /// For videos: a model on Hugging Face, a folder with its files, or none [default: the recipe's, or timm/resnet18.a1_in1k]
    #[arg(long, value_name = "MODEL", hide = !cfg!(feature = "video"))]
    backbone: Option<String>,
}

/// A list of texts or numbers.
fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    let text = |value: toml::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(Some(Vec::deserialize(deserializer)?.into_iter().map(text).collect()))
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    let paths = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(path) => Ok(vec![path.into()]),
        paths => paths.try_into(),
    };
    paths.map_err(serde::de::Error::custom)
}

impl Recipe {
    /// The recipe in the file `data`, or in the folder `data`, or else that folder's defaults.
    /// The files that are `given` take the place of its own.
    pub fn load(data: &Path, given: &VehicleFiles) -> Result<Self> {
        let mut recipe = Self::find(data)?;
        recipe.find_vehicle(given)?;
        Ok(recipe)
    }

    /// Reads the profile and the DBCs, and with no rule for files sees whether they are logs.
    pub fn find_vehicle(&mut self, given: &VehicleFiles) -> Result<()> {
        let mut files =
            given.clone().or(VehicleFiles { dbc: self.dbc.clone(), profile: self.profile.clone() });
        let load = |files: &VehicleFiles| Vehicle::load(files.profile.as_deref(), &files.dbc);
        let mut vehicle = load(&files)?;
        if self.files.is_empty() && !super::arrays::applies(self) {
            self.files = vehicle.file_rules().into();
            let are_logs = self
                .files
                .is_empty()
                .then(|| logs::rule(&self.root, vehicle.has_dbc()))
                .transpose()?
                .flatten();
            if let Some(rule) = are_logs {
                let found = VehicleFiles::in_folder(&self.root)?;
                files.profile = files.profile.or(found.profile.clone());
                self.files.push(rule);
                vehicle = load(&files)?;
                if !vehicle.has_dbc() {
                    files = files.or(found);
                    vehicle = load(&files)?;
                }
            }
        }
        (self.dbc, self.profile, self.vehicle) = (files.dbc, files.profile, vehicle.into());
        Ok(())
    }

    fn find(data: &Path) -> Result<Self> {
        let name = || data.display().to_string();
        let is_folder = fs::metadata(data).with_context(name)?.is_dir();
        let file = if is_folder { data.join(FILE_NAME) } else { data.into() };
        if is_folder && !file.exists() {
            return Ok(Self { origin: data.into(), root: data.into(), ..Self::default() });
        }
        let endings = ["csv", "log", "asc", "blf", "mf4", "mcap", "npy"];
        let is_recording = onset::is_video(data)
            || data
                .extension()
                .is_some_and(|own| endings.iter().any(|ending| own.eq_ignore_ascii_case(ending)));
        ensure!(
            is_folder || !is_recording,
            "{}: give the recordings' folder or a recipe, not one file",
            name()
        );
        Self::read(&file).with_context(|| file.display().to_string())
    }

    fn read(file: &Path) -> Result<Self> {
        let text = onset_io::read_text(file)?;
        let mut recipe: Self = onset_io::parse_toml(&text).map_err(anyhow::Error::msg)?;
        if let Some(VideoRules { backbone, .. }) = &mut recipe.video
            && let folder = file.with_file_name(&backbone)
            && folder.is_dir()
        {
            *backbone = folder.to_string_lossy().into();
        }
        let cache = recipe.video.as_mut().and_then(|video| video.cache.as_mut());
        let (folder, plain) = (
            file.parent().unwrap_or(file),
            [&mut recipe.root].into_iter().chain(&mut recipe.profile).chain(cache),
        );
        for (path, is_dbc) in
            plain.map(|path| (path, false)).chain(recipe.dbc.iter_mut().map(|path| (path, true)))
        {
            let written = path.to_string_lossy().into_owned();
            let expanded = shellexpand::env(&written)
                .map_err(|error| anyhow!("set ${} to the data's folder", error.var_name))?;
            *path = if is_dbc {
                onset_io::dbc_in(folder, expanded.as_ref().as_ref())
            } else {
                folder.join(expanded.as_ref())
            };
        }
        if recipe.root.as_os_str().is_empty() {
            recipe.root = ".".into();
        }
        ensure!(recipe.root.is_dir(), "its root, {}, is not a folder", recipe.root.display());
        (recipe.origin, recipe.is_written) = (file.into(), true);
        Ok(recipe)
    }

    /// Takes the backbone that the command line names, if it names one.
    pub fn set_backbone(&mut self, given: &Backbone) {
        if let Some(backbone) = &given.backbone {
            self.video.get_or_insert_default().backbone.clone_from(backbone);
        }
    }

    /// What the recipe says about a channel.
    pub fn rule_of(&self, channel: &str) -> ChannelRule {
        let mut rules = self.channel.iter().filter(|(name, _)| super::same_name(name, channel));
        rules.next().map(|(_, rule)| rule.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
#[path = "../../../fuzz/src/damage.rs"]
mod damage;
#[cfg(test)]
#[path = "../../../fuzz/src/parts.rs"]
mod parts;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Dataset;

    #[test]
    fn a_damaged_recipe_or_sheet_is_read_or_refused() {
        let mut read = 0;
        damage::each_damaged("dataset/", |bytes| {
            let folder = tempfile::tempdir().unwrap();
            let names = [FILE_NAME, "labels.csv", "labels.json", "drive.csv"];
            for (name, content) in names.into_iter().zip(parts::parts::<4>(bytes)) {
                if !content.is_empty() {
                    fs::write(folder.path().join(name), content).unwrap();
                }
            }
            let recipe = Recipe::load(folder.path(), &VehicleFiles::default());
            read += usize::from(recipe.and_then(|recipe| Dataset::for_training(&recipe)).is_ok());
        });
        assert!(read >= 4, "the whole seeds must be read");
    }
}
