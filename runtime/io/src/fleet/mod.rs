//! Scoring many stored recordings with one model, as `onset scan` and the Python package do.

mod folder;
mod moments;
mod scorer;

pub use folder::{Log, find};
pub use moments::{Moment, rank};
pub use scorer::{Scorer, Summary};
