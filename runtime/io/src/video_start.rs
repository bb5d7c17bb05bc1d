//! Where a video lies on the clock of the sensors beside it. Its pictures and its labels both count from there.

use std::path::Path;

use onset::{MAX_TIME, SECOND, Time, nanoseconds};

use crate::{Error, Result, read_text};

/// Sensors whose first sample is this near zero count from the start of the video.
const NEAR_ZERO: Time = 60 * SECOND;

/// When `video` begins: at the seconds that `NAME.start` beside it holds, or else at zero, or at the
/// sensors' `first` sample if that is more than a minute from zero.
pub fn video_start(video: &Path, first: Option<Time>) -> Result<Time> {
    let path = video.with_extension("start");
    if !path.is_file() {
        return Ok(first.filter(|first| first.abs() > NEAR_ZERO).unwrap_or(0));
    }
    let text = read_text(&path).map_err(|error| Error::new(path.display(), error))?;
    let seconds = text.trim().parse().ok().filter(|seconds: &f64| seconds.is_finite());
    let start = seconds.map(nanoseconds).filter(|start| start.unsigned_abs() < MAX_TIME as u64 / 2);
    start.ok_or_else(|| Error::new(path.display(), "it must hold one number of seconds"))
}
