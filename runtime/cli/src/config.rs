//! The config of a board, which the service and the field commands share.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use onset_store::{Folder, Keyring, Store};
use serde::Deserialize;

use crate::device::Device;
use crate::outputs;

const USUAL: &str = "/etc/onset/onset.toml";

#[derive(clap::Args)]
pub struct Arguments {
    /// The board's config [default: /etc/onset/onset.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// `firmware-config/onset.toml` describes each key.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(skip)]
    pub path: PathBuf,
    pub inputs: Vec<PathBuf>,
    pub profile: Option<PathBuf>,
    pub dbc: Vec<PathBuf>,
    pub board: String,
    pub boards: PathBuf,
    pub device: Option<Device>,
    store: PathBuf,
    keys: PathBuf,
    pub trial_frames: u64,
    /// The share of a frame's period that a step may take.
    pub step_budget: f64,
    pub events: PathBuf,
    pub status: PathBuf,
    pub frames: bool,
    pub recorder: Recorder,
    pub output: outputs::Settings,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recorder {
    pub folder: Option<PathBuf>,
    pub before_s: f64,
    pub after_s: f64,
    pub quota_mb: f64,
    pub uncertain_below: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            path: PathBuf::new(),
            inputs: Vec::new(),
            profile: None,
            dbc: Vec::new(),
            board: "auto".into(),
            boards: "/usr/share/onset/boards".into(),
            device: None,
            store: "/var/lib/onset/store".into(),
            keys: "keys".into(),
            trial_frames: 3000,
            step_budget: 0.5,
            events: "/run/onset/events.sock".into(),
            status: "/run/onset/status.sock".into(),
            frames: false,
            recorder: Recorder::default(),
            output: outputs::Settings::default(),
        }
    }
}

impl Default for Recorder {
    fn default() -> Self {
        Self { folder: None, before_s: 10.0, after_s: 5.0, quota_mb: 500.0, uncertain_below: 0.6 }
    }
}

impl Arguments {
    /// The config. Only the usual one may be absent.
    pub fn load(&self) -> Result<Config> {
        let path = self.config.as_deref().unwrap_or(Path::new(USUAL));
        let text = match onset_io::read_text(path) {
            Err(error) if error.kind() == ErrorKind::NotFound && self.config.is_none() => {
                Ok(String::new())
            }
            read => read,
        };
        text.map_err(Into::into)
            .and_then(|text| Config::parse(path, &text))
            .with_context(|| path.display().to_string())
    }
}

impl Config {
    fn parse(path: &Path, text: &str) -> Result<Self> {
        let mut config: Self = onset_io::parse_toml(text).map_err(anyhow::Error::msg)?;
        let Recorder { before_s, after_s, quota_mb, uncertain_below, .. } = config.recorder;
        ensure!(config.trial_frames > 0, "trial_frames must be at least 1");
        ensure!(
            config.step_budget > 0.0 && config.step_budget <= 1.0,
            "step_budget must be above 0, and at most 1"
        );
        ensure!(
            [before_s, after_s].iter().all(|seconds| (0.0..=300.0).contains(seconds)),
            "before_s and after_s must be 0 to 300"
        );
        ensure!(
            quota_mb > 0.0 && (0.0..=1.0).contains(&uncertain_below),
            "quota_mb must be above 0, and uncertain_below 0 to 1"
        );

        let folder = path.parent().unwrap_or(Path::new(""));
        let Self { profile, boards, store, keys, events, status, recorder, dbc, .. } = &mut config;
        for path in [boards, store, keys, events, status]
            .into_iter()
            .chain(profile)
            .chain(&mut recorder.folder)
        {
            *path = folder.join(&path);
        }
        for dbc in dbc {
            *dbc = onset_io::dbc_in(folder, dbc);
        }
        Ok(Self { path: path.into(), ..config })
    }

    pub fn store(&self) -> Store {
        Store(Folder(self.store.clone()))
    }

    pub fn keyring(&self) -> Keyring {
        Keyring::new(&self.keys)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_packaged_config_comments_out_is_valid() {
        let text = include_str!("../../../firmware-config/onset.toml");
        let is_setting =
            |line: &str| line.split_once(" = ").is_some_and(|(key, _)| !key.contains(' '));
        let lines = text
            .lines()
            .map(|line| line.strip_prefix("# ").filter(|line| is_setting(line)).unwrap_or(line));
        let config =
            Config::parse(Path::new(USUAL), &lines.collect::<Vec<_>>().join("\n")).unwrap();
        assert_eq!(
            (config.keys.to_str(), config.trial_frames),
            (Some("/etc/onset/keys"), Config::default().trial_frames)
        );
    }
}
