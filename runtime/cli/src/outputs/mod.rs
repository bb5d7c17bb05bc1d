//! Where results go, for `onset run` and `onset serve` alike.

pub mod terminal;

use anyhow::Result;
use onset::{Manifest, Output};
use serde::Deserialize;

/// The outputs besides stdout. They are options of `onset run`, and `[output]` in the service's config.
#[derive(Clone, Debug, Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {}

/// The open outputs. They are called on an ordinary thread, and must not wait for a slow reader.
pub struct Outputs {}

impl Outputs {
    pub fn open(_settings: &Settings, _manifest: &Manifest) -> Result<Self> {
        Ok(Self {})
    }

    /// Takes a result of the model with this manifest, which is another after a swap.
    pub fn write(&mut self, _manifest: &Manifest, _output: Output) -> Result<()> {
        Ok(())
    }
}
