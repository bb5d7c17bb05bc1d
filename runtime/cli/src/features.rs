//! Features which were computed elsewhere, as inputs name them and as `.npy` files hold them.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use onset_io::{Address, Array};

/// Rows that are in memory at a time.
const ROWS: usize = 256;

/// The pipe in `features:PATH`.
pub fn pipe(input: &Path) -> Option<&str> {
    input.to_str()?.strip_prefix("features:")
}

/// Whether `input` names a pipe of features.
pub fn is_pipe(input: &Path) -> bool {
    pipe(input).is_some()
}

/// Whether the inputs of a camera's model begin with features, and not with a video.
pub fn are_given(paths: &[PathBuf]) -> bool {
    let is_array = paths[0].extension().is_some_and(|ending| ending == "npy");
    is_pipe(&paths[0]) || (is_array && !paths.iter().any(|path| onset::is_video(path)))
}

/// Passes each frame's features to `each`, until that returns false. They come from one file for
/// each of the `streams`, in their order.
pub fn each_row(
    streams: &[(String, usize)],
    paths: &[PathBuf],
    mut each: impl FnMut(&[f32]) -> bool,
) -> Result<()> {
    let arrays = open(streams, paths)?;
    let length = arrays.iter().map(|array| array.length).min().unwrap_or(0);
    let mut features = Vec::new();
    for first in (0..length).step_by(ROWS) {
        let rows = first..length.min(first + ROWS);
        let values =
            arrays.iter().map(|array| array.rows(rows.clone())).collect::<Result<Vec<_>, _>>()?;
        for row in rows {
            features.clear();
            for (values, array) in values.iter().zip(&arrays) {
                features
                    .extend_from_slice(&values[(row - first) * array.columns..][..array.columns]);
            }
            if !each(&features) {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn open(streams: &[(String, usize)], paths: &[PathBuf]) -> Result<Vec<Array>> {
    let names: Vec<_> = streams.iter().map(|(name, width)| format!("{name} ({width})")).collect();
    ensure!(
        paths.len() == streams.len(),
        "this model reads feature files; give a .npy file for each of {}",
        names.join(", ")
    );
    // A URL is refused first, since the reader's message would print its password.
    let open = |path: &PathBuf| Address::parse(path).and_then(|_| Array::open(path));
    let arrays = paths.iter().map(open).collect::<Result<Vec<_>, _>>()?;
    for (array, (name, width)) in arrays.iter().zip(streams) {
        let path = array.path.display();
        ensure!(
            array.columns == *width,
            "{path}: it has {} features, but {name} has {width}",
            array.columns
        );
        // Extractors differ by a row or two at the end, where flow has no next picture.
        let Array { path: first, length, .. } = &arrays[0];
        ensure!(
            array.length.abs_diff(*length) <= 4,
            "{path}: it has {} rows, but {} has {length}",
            array.length,
            first.display()
        );
        let folder = array.path.parent().and_then(|folder| folder.file_name());
        let other = streams
            .iter()
            .find(|other| other.0 != *name && folder.is_some_and(|folder| *folder == *other.0));
        ensure!(other.is_none(), "{path}: give the files in the order {}", names.join(", "));
    }
    Ok(arrays)
}
