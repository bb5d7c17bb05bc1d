//! The TOML file that says how to read a data set.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use onset_io::{FileRule, TimeUnit};
use serde::{Deserialize, Deserializer, Serialize};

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
    pub arrays: Option<ArrayRules>,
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

/// A list of texts or numbers.
fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    let text = |value: toml::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(Some(Vec::deserialize(deserializer)?.into_iter().map(text).collect()))
}

impl Recipe {
    /// The recipe in the file `data`, or in the folder `data`, or else that folder's defaults.
    pub fn load(data: &Path) -> Result<Self> {
        let name = || data.display().to_string();
        let is_folder = fs::metadata(data).with_context(name)?.is_dir();
        let file = if is_folder { data.join(FILE_NAME) } else { data.into() };
        if is_folder && !file.exists() {
            return Ok(Self { origin: data.into(), root: data.into(), ..Self::default() });
        }
        let is_recording =
            data.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
        ensure!(
            is_folder || !is_recording,
            "{}: give the recordings' folder or a recipe, not one file",
            name()
        );
        Self::read(&file).with_context(|| file.display().to_string())
    }

    fn read(file: &Path) -> Result<Self> {
        let text = onset_io::read_text(file)?;
        let mut recipe: Self = toml::from_str(&text).map_err(|error| {
            let before = &text[..error.span().map_or(0, |span| span.start)];
            anyhow!(
                "line {}: {}",
                before.matches('\n').count() + 1,
                error.message().replace('\n', "; ")
            )
        })?;
        let root = recipe.root.to_string_lossy();
        let root = shellexpand::env(&root)
            .map_err(|error| anyhow!("set ${} to the data's folder", error.var_name))?;
        recipe.root = file.parent().unwrap_or(file).join(root.as_ref());
        if recipe.root.as_os_str().is_empty() {
            recipe.root = ".".into();
        }
        ensure!(recipe.root.is_dir(), "its root, {}, is not a folder", recipe.root.display());
        (recipe.origin, recipe.is_written) = (file.into(), true);
        Ok(recipe)
    }

    /// What the recipe says about a channel.
    pub fn rule_of(&self, channel: &str) -> ChannelRule {
        let mut rules = self.channel.iter().filter(|(name, _)| super::same_name(name, channel));
        rules.next().map(|(_, rule)| rule.clone()).unwrap_or_default()
    }
}
