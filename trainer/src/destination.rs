//! Writes results without losing what was there.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use atomic_write_file::AtomicWriteFile;

/// Fails now if `path` could not be written later, or if it holds something other than `kind`, whose
/// files have this `beginning`.
pub fn check_destination(path: &Path, kind: &str, beginning: &[u8]) -> Result<()> {
    let check = || {
        let mut there = Vec::new();
        if path.exists() {
            ensure!(path.is_file(), "it is not a regular file");
            File::open(path)?.take(beginning.len() as u64).read_to_end(&mut there)?;
        }
        ensure!(there.is_empty() || there == beginning, "it exists and is not {kind}");
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        Ok(AtomicWriteFile::open(path)?.discard()?)
    };
    check().with_context(|| path.display().to_string())
}

/// Replaces `path` with `bytes`, or leaves it as it was.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = AtomicWriteFile::open(path)?;
        file.write_all(bytes)?;
        file.commit()
    };
    write().with_context(|| path.display().to_string())
}
