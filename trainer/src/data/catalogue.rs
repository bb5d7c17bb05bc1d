//! Finds the files that make up each recording.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use onset::is_video;
use onset_io::listing::{files, is_clip, is_labels};
use onset_io::{FileRule, Options, Pattern, Reader, Wishes};

use super::{Notes, Part, Recipe, listed, logs, same_name};

/// One recording, before it is read.
#[derive(Clone, Debug)]
pub struct Entry {
    /// What fills its pattern's blanks, joined by `/`.
    pub name: String,
    pub files: Vec<(PathBuf, FileRule)>,
    /// The first file, from the root.
    pub relative: PathBuf,
    blanks: Vec<(String, String)>,
}

impl Entry {
    pub fn video(&self) -> Option<&Path> {
        self.files.iter().map(|file| file.0.as_path()).find(|path| is_video(path))
    }

    /// Whether the flight recorder wrote it, so that no profile or rule applies.
    pub fn is_clip(&self) -> bool {
        is_clip(&self.relative)
    }

    /// Its files but the video.
    pub fn sensors(&self) -> Vec<(PathBuf, FileRule)> {
        self.files.iter().filter(|file| !is_video(&file.0)).cloned().collect()
    }

    /// A reader of its sensors.
    pub fn open(&self, wishes: Wishes, recipe: &Recipe) -> onset_io::Result<Reader> {
        let vehicle = if self.is_clip() { Default::default() } else { recipe.vehicle.clone() };
        let options = Options { vehicle, ..Options::default() };
        Reader::open_ruled(&self.sensors(), wishes, &options)
    }

    /// What fills the named blank. `folder` is the first file's folder, but for those that name a part.
    pub fn blank(&self, name: &str) -> Option<&str> {
        let filled = self
            .blanks
            .iter()
            .find(|blank| same_name(&blank.0, name))
            .map(|blank| blank.1.as_str());
        filled.or_else(|| {
            self.folders()
                .filter(|folder| name == "folder" && Part::of_folder(folder).is_none())
                .last()
        })
    }

    /// The folders of the first file, from the root down.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.relative.parent().into_iter().flatten().filter_map(|folder| folder.to_str())
    }

    /// Whether a list or a sheet means this recording by `text`.
    pub fn is_called(&self, text: &str) -> bool {
        let text = text.replace('\\', "/");
        let is_file =
            |path: &Path| path.ends_with(&text) || path.with_extension("").ends_with(&text);
        is_named(&self.name, &text) || self.files.iter().any(|file| is_file(&file.0))
    }
}

/// Whether `text`, in which `*` stands for any part of a name, means `name`.
pub fn is_named(name: &str, text: &str) -> bool {
    let fits =
        || Pattern::try_from(text.to_owned()).is_ok_and(|pattern| pattern.blanks(name).is_some());
    same_name(name, text) || (text.contains('*') && fits())
}

/// The recordings under `root` that have a file for each of `rules`, leaving out the file `sheet`.
pub fn find(
    root: &Path,
    rules: &[FileRule],
    sheet: Option<&Path>,
    notes: &mut Notes,
) -> Result<Vec<Entry>> {
    let mut files = files(root)?;
    files.retain(|file| !is_labels(file) && Some(Path::new(file)) != sheet);
    let mut entries = BTreeMap::<String, Entry>::new();
    for rule in rules {
        for file in &files {
            let (is_clip, plain) = (rules.len() == 1 && is_clip(file), FileRule::default());
            let among_logs =
                || plain.pattern.blanks(file).filter(|_| is_clip && logs::is_rule(rule));
            let Some(blanks) = rule.pattern.blanks(file).or_else(among_logs) else { continue };
            let rule = if is_clip { &plain } else { rule };
            if logs::is_stray(rule, &root.join(file)) {
                continue;
            }
            let name = blanks.iter().map(|blank| blank.1).collect::<Vec<_>>().join("/");
            let named =
                blanks.iter().filter_map(|&(name, text)| Some((name?.to_owned(), text.to_owned())));
            let new = || Entry {
                name: name.clone(),
                files: Vec::new(),
                relative: file.into(),
                blanks: named.collect(),
            };
            entries
                .entry(name.clone())
                .or_insert_with(new)
                .files
                .push((root.join(file), rule.clone()));
        }
    }
    if let Some(entry) = entries.values().find(|entry| entry.files.len() > rules.len()) {
        let files = listed(entry.files.iter().map(|file| file.0.display()));
        anyhow::bail!("{files} have one name; keep one, or choose with a pattern in a recipe");
    }
    let (whole, partial): (Vec<_>, Vec<_>) =
        entries.into_values().partition(|entry| entry.files.len() == rules.len());
    if !partial.is_empty() {
        let names = listed(partial.iter().map(|entry| entry.relative.display()));
        notes.push(format!(
            "left out {} recordings that lack one of their files: {names}",
            partial.len()
        ));
    }
    let has_two_videos = |entry: &&Entry| entry.files.len() > entry.sensors().len() + 1;
    if let Some(entry) = whole.iter().find(has_two_videos) {
        anyhow::bail!("{}: a recording can have only one video", entry.relative.display());
    }
    let patterns = listed(rules.iter().map(|rule| rule.pattern.as_str()));
    ensure!(!whole.is_empty(), "{}: no recordings fit {patterns}", root.display());
    Ok(whole)
}
