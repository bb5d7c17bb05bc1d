//! Finds the recordings in a folder.

use std::fs;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::listing::{is_hidden, is_labels, name_of, walk};
use crate::{Error, FileRule, Pattern, Result};

const EXTENSIONS: [&str; 8] = ["csv", "tsv", "log", "asc", "blf", "mf4", "mcap", "npy"];
/// Logs that cannot be read as they are. They are listed too, so that each fails by name.
const PACKED: [&str; 6] = ["db3", "gz", "xz", "zip", "zst", "zstd"];
/// What makes a folder one ROS 2 bag.
const BAG: &str = "metadata.yaml";

/// One stored recording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Log {
    /// Its first file, from the folder that was searched.
    pub name: String,
    /// Its files, in the order of the reading rules.
    pub paths: Vec<PathBuf>,
}

/// The recordings under `root`. Where there are several `rules`, the files whose patterns' blanks are
/// filled alike are one recording. A folder that cannot be read is given too, so that it fails alone.
pub fn find(root: &Path, rules: &[FileRule]) -> Result<Vec<Log>> {
    fs::read_dir(root).map_err(|why| Error::new(root.display(), why))?;
    let file_patterns: Vec<_> = rules.iter().map(|rule| last_part(&rule.pattern)).collect();

    // Each recording has a place for each rule's file.
    let (mut logs, mut groups) = (Vec::<Vec<Option<PathBuf>>>::new(), FxHashMap::default());
    for path in files_and_bags(root) {
        let name = name_of(&path, root);
        let whole = rules.iter().map(|rule| &rule.pattern);
        let fitting = fit(whole, &name).or_else(|| fit(file_patterns.iter(), &name));
        let has_extension = |known: &&str| name.to_lowercase().ends_with(&format!(".{known}"));
        let place = fitting.map(|(rule, group)| (*groups.entry(group).or_insert(logs.len()), rule));
        match place {
            Some((at, rule)) if logs.get(at).is_none_or(|files| files[rule].is_none()) => {
                logs.resize(logs.len().max(at + 1), vec![None; rules.len()]);
                logs[at][rule] = Some(path);
            }
            None if !path.is_dir() && !EXTENSIONS.iter().chain(&PACKED).any(has_extension) => {}
            _ => logs.push(vec![Some(path)]),
        }
    }
    if logs.is_empty() {
        let cause = format!("found no files that end in {}", EXTENSIONS.join(", "));
        return Err(Error::new(root.display(), cause));
    }
    let log = |files: Vec<Option<PathBuf>>| {
        let paths: Vec<_> = files.into_iter().flatten().collect();
        Log { name: name_of(&paths[0], root), paths }
    };
    Ok(logs.into_iter().map(log).collect())
}

fn last_part(pattern: &Pattern) -> Pattern {
    let part = pattern.as_str().rsplit('/').next().unwrap_or_default();
    Pattern::try_from(part.to_owned()).unwrap_or_else(|_| pattern.clone())
}

/// The first of `patterns` that fits the end of `name`, and what the files of its recording share.
/// A fleet's folders are deeper than those of training, so any may come before the pattern.
fn fit<'a>(patterns: impl Iterator<Item = &'a Pattern>, name: &str) -> Option<(usize, String)> {
    patterns.enumerate().find_map(|(rule, pattern)| {
        let mut starts = [0].into_iter().chain(name.match_indices('/').map(|(at, _)| at + 1));
        starts.find_map(|start| {
            let blanks = pattern.blanks(&name[start..])?.into_iter().map(|blank| blank.1);
            Some((rule, format!("{}\0{}", &name[..start], blanks.collect::<Vec<_>>().join("\0"))))
        })
    })
}

/// The files and bags under `root` but for labels, and whatever cannot be read. A folder that links
/// lead to again is taken once.
fn files_and_bags(root: &Path) -> Vec<PathBuf> {
    let (mut entries, mut seen, mut found) = (walk(root), FxHashSet::default(), Vec::new());
    while let Some(entry) = entries.next() {
        match entry {
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => found.extend(error.path().map(PathBuf::from)),
            Ok(file) if !file.file_type().is_dir() => found.push(file.into_path()),
            Ok(folder) => {
                let path = folder.into_path();
                if path.canonicalize().is_ok_and(|real| !seen.insert(real)) {
                    entries.skip_current_dir();
                } else if path.join(BAG).is_file() && crate::ros::files_of(&path).is_ok() {
                    entries.skip_current_dir();
                    found.push(path);
                }
            }
        }
    }
    // The walk reports a broken link even if it is hidden.
    found.retain(|path| path == root || !(is_labels(path) || is_hidden(path)));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_that_fill_the_same_blanks_are_one_recording_at_any_depth() {
        let root = tempfile::tempdir().unwrap();
        let names = "imu_1.csv pro_1.csv a/ice/pro_1.csv a/ice/imu_1.csv b/ice/imu_1.csv c.BLF \
                     c.labels.csv notes.md .cache/d.csv";
        for path in names.split(' ').map(|name| root.path().join(name)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        std::os::unix::fs::symlink(root.path(), root.path().join("a/circle")).unwrap();
        let rules = ["{terrain}/imu_{run}.csv", "{terrain}/pro_{run}.csv"].map(|text| FileRule {
            pattern: text.to_owned().try_into().unwrap(),
            ..FileRule::default()
        });
        let logs = find(root.path(), &rules).unwrap();
        let found: Vec<_> = logs.iter().map(|log| (&log.name[..], log.paths.len())).collect();
        let expected =
            [("a/ice/imu_1.csv", 2), ("b/ice/imu_1.csv", 1), ("c.BLF", 1), ("imu_1.csv", 2)];
        assert_eq!(found, expected);
    }
}
