//! What takes the place of videos in a build without the `video` feature.

use std::path::Path;

use anyhow::{Result, bail};
use onset::{Bundle, Input, Streams, Time};
use onset_io::Recording;

use crate::data::Recipe;

/// There is never one.
#[derive(Debug)]
pub enum Footage {}

impl Footage {
    pub fn open(recipe: &Recipe, _: Option<&Bundle>) -> Result<Self> {
        bail!(
            "{}: this onset-train was built without video; build it with \
             `cargo build --release -p onset-train --features video`",
            recipe.origin.display()
        )
    }

    pub fn streams(&self) -> Vec<(String, usize)> {
        match *self {}
    }

    pub fn span(&self, _: &Path, _: Time) -> Result<Option<[Time; 2]>> {
        match *self {}
    }

    pub fn play(
        &self,
        _: &Path,
        _: Option<Recording>,
        _: usize,
        _: Time,
        _: impl FnMut(Input, &(dyn Streams + 'static)),
    ) -> Result<std::sync::Arc<dyn Streams>> {
        match *self {}
    }

    pub fn attach(&self, _: Bundle, _: &[&str]) -> Result<Bundle> {
        match *self {}
    }
}
