//! A data folder for training: a recipe, a sheet of labels, a Label Studio export and a recording.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use data::{Dataset, Recipe};
use tempfile::TempDir;

// The trainer is a program, and all of it but this module needs candle.
#[allow(dead_code, unused_imports)]
#[path = "../../trainer/src/data/mod.rs"]
mod data;

mod settings {
    pub type Settings = toml::Table;
}

const FILES: [&str; 3] = ["labels.csv", "labels.json", "drive.csv"];

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    // On one thread, an input always covers the same code.
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    TempDir::new().unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [recipe, contents @ ..] = onset_fuzz::parts::<4>(input);
    let Ok(recipe) = onset_io::parse_toml::<Recipe>(&String::from_utf8_lossy(recipe)) else {
        return;
    };
    // Nothing outside the folder is read.
    let is_within = |path: &Path| FILES.iter().any(|file| path == *file);
    if recipe.arrays.is_some() || !recipe.labels.sheet.iter().all(|sheet| is_within(&sheet.path)) {
        return;
    }
    for (name, content) in FILES.into_iter().zip(contents) {
        let path = FOLDER.path().join(name);
        let _ = std::fs::remove_file(&path);
        if !content.is_empty() {
            std::fs::write(path, content).unwrap();
        }
    }
    let _ = Dataset::for_training(&Recipe { root: FOLDER.path().into(), ..recipe });
});
