//! What a folder of recordings holds, for training and for scans alike.

use std::path::Path;

use walkdir::{DirEntry, FilterEntry, WalkDir};

use crate::{Error, Result};

/// Everything under `root` that is not hidden, in order and through links.
pub(crate) fn walk(root: &Path) -> FilterEntry<impl FnMut(&DirEntry) -> bool> {
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path()))
}

/// Whether a file or folder is an editor's or a system's own, by its name.
pub(crate) fn is_hidden(path: &Path) -> bool {
    let name = lowercase_name(path);
    name.starts_with(['.', '~']) || name == "__macosx"
}

/// Whether a file holds labels, by its name.
pub fn is_labels(path: impl AsRef<Path>) -> bool {
    let name = lowercase_name(path.as_ref());
    name == "labels.csv" || name.ends_with(".labels.csv")
}

fn lowercase_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// `path` from `root`, or all of it if it is the root.
pub(crate) fn name_of(path: &Path, root: &Path) -> String {
    let relative = path.strip_prefix(root).ok().filter(|rest| !rest.as_os_str().is_empty());
    relative.unwrap_or(path).to_string_lossy().into_owned()
}

/// Every file under `root` that is not hidden, from the root, in order.
pub fn files(root: &Path) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in walk(root) {
        let entry = entry.map_err(|why| Error::new(root.display(), why))?;
        if entry.file_type().is_file() {
            files.push(name_of(entry.path(), root));
        }
    }
    Ok(files)
}

/// The number in the name of one of the flight recorder's files, `clip-NUMBER-HASH.ENDING`.
pub fn clip_number(path: impl AsRef<Path>) -> Option<u64> {
    let (number, hash) =
        path.as_ref().file_stem()?.to_str()?.strip_prefix("clip-")?.split_once('-')?;
    let is_hash = hash.len() == 8 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    number.parse().ok().filter(|_| is_hash && number.len() >= 6)
}

/// Whether it is a clip's recording, which is in a model's channels whatever the vehicle.
pub fn is_clip(path: impl AsRef<Path>) -> bool {
    clip_number(&path).is_some() && path.as_ref().extension().is_some_and(|ending| ending == "csv")
}
