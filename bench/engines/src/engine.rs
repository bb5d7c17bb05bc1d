//! What is timed.

use anyhow::Result;

/// The frames of one call.
#[derive(Clone, Copy)]
pub struct Frames {
    /// How many it reads.
    pub read: usize,
    /// How many of those, the newest, get a result. The next call starts this many later.
    pub judged: usize,
}

/// A student in some runtime, with its history.
pub trait Engine {
    fn frames(&self) -> Frames;

    /// Finds α and the uncertainties. `features` has a row for each frame that is read.
    fn call(&mut self, features: &[f32]) -> Result<()>;

    /// The last call's α, with a row for each frame that was judged.
    fn alpha(&self) -> Result<Vec<f32>>;
}
