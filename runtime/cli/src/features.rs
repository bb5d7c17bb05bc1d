//! Runs a model that reads features which were computed elsewhere, from `.npy` files.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use onset::{Detector, Manifest, Output, Time};
use onset_io::Array;

/// Rows that are in memory at a time.
const ROWS: usize = 256;

/// Takes one file for each of the model's `streams`, in their order. Row zero is the first frame.
pub fn run(
    mut detector: Detector,
    manifest: &Manifest,
    streams: &[(String, usize)],
    paths: &[PathBuf],
    stop: &AtomicBool,
    mut sink: impl FnMut(Output),
) -> Result<()> {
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
    // Extractors differ by a row or two at the end.
    let length = arrays.iter().map(|array| array.length).min().unwrap_or(0);
    let mut features = Vec::new();
    for first in (0..length).step_by(ROWS).take_while(|_| !stop.load(Ordering::Relaxed)) {
        let rows = first..length.min(first + ROWS);
        let values =
            arrays.iter().map(|array| array.rows(rows.clone())).collect::<Result<Vec<_>, _>>()?;
        for row in rows {
            features.clear();
            for (values, array) in values.iter().zip(&arrays) {
                features
                    .extend_from_slice(&values[(row - first) * array.columns..][..array.columns]);
            }
            detector.push_features(
                (row as Time + 1) * manifest.framing.period,
                &features,
                &mut sink,
            );
        }
    }
    detector.finish(sink);
    Ok(())
}
