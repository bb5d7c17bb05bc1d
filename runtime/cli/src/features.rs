//! Runs a model on features which were computed elsewhere, from `.npy` files or a pipe.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use onset::{Detector, Manifest, Output};
use onset_io::Array;

/// Rows that are in memory at a time.
const ROWS: usize = 256;

/// The pipe in `features:PATH`.
fn pipe(input: &Path) -> Option<&str> {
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

/// Row zero is the first frame. `sink` is also told whether somebody may be waiting for the output.
pub fn run(
    mut detector: Detector,
    manifest: &Manifest,
    paths: &[PathBuf],
    stop: &AtomicBool,
    mut sink: impl FnMut(Output, bool),
) -> Result<()> {
    let (mut time, is_watched) = (0, is_pipe(&paths[0]));
    let mut sink = |output: Output| sink(output, is_watched);
    let streams = manifest.features.streams();
    let mut next = || {
        time += manifest.framing.period;
        time
    };
    if !is_watched {
        let mut offline = detector.offline(sink);
        return each_row(streams, paths, |features| {
            offline.push_features(next(), features);
            !stop.load(Ordering::Relaxed)
        });
    }
    let read = each_row(streams, paths, |features| {
        detector.push_features(next(), features, &mut sink);
        !stop.load(Ordering::Relaxed)
    });
    detector.finish(sink);
    read
}

/// Passes each frame's features to `each`, until that returns false. They come from one file for
/// each of the `streams`, in their order, or all from one pipe.
pub fn each_row(
    streams: &[(String, usize)],
    paths: &[PathBuf],
    mut each: impl FnMut(&[f32]) -> bool,
) -> Result<()> {
    if let (Some(pipe), 1) = (pipe(&paths[0]), paths.len()) {
        let width = streams.iter().map(|stream| stream.1).sum();
        return each_piped_row(pipe, width, each).with_context(|| paths[0].display().to_string());
    }
    let arrays = open(streams, paths)?;
    // Extractors differ by a row or two at the end.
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
    let arrays = paths.iter().map(|path| Array::open(path)).collect::<Result<Vec<_>, _>>()?;
    for (array, (name, width)) in arrays.iter().zip(streams) {
        let path = array.path.display();
        ensure!(
            array.columns == *width,
            "{path}: it has {} features, but {name} has {width}",
            array.columns
        );
        let folder = array.path.parent().and_then(|folder| folder.file_name());
        let other = streams
            .iter()
            .find(|other| other.0 != *name && folder.is_some_and(|folder| *folder == *other.0));
        ensure!(other.is_none(), "{path}: give the files in the order {}", names.join(", "));
    }
    Ok(arrays)
}

/// A row is `width` little-endian 32-bit floats.
fn each_piped_row(path: &str, width: usize, mut each: impl FnMut(&[f32]) -> bool) -> Result<()> {
    let pipe: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let (mut pipe, mut row, mut features) = (BufReader::new(pipe), vec![[0; 4]; width], Vec::new());
    while !pipe.fill_buf()?.is_empty() {
        pipe.read_exact(row.as_flattened_mut())
            .with_context(|| format!("it ends within a row of {width} 32-bit floats"))?;
        features.clear();
        features.extend(row.iter().copied().map(f32::from_le_bytes));
        if !each(&features) {
            break;
        }
    }
    Ok(())
}
